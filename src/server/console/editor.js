// A plain text area, over a copy of its text that has the colours, line numbers and underlines.

import { element } from "./dom.js";

/** @typedef {import("./api.js").Problem} Problem */

/** Past either of these, making the copy would slow typing down. */
const MOST_LINES = 20_000;
const MOST_CHARACTERS = 1_000_000;

/** Only for colour: the server's parser is the judge. Each group's name is a class. */
export const RULE_WORDS = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"(?:\\.|[^"\\])*"?|'[^']*'?)/,
    /`[^`]*`/,
    /(?<number>\d[\w.]*|\$\w+)/,
    /(?<keyword>(?:input|event|let|rule|table|from|keep|private|by|match|select|report|suppress|until|quiet|emit)\b(?![.:]))/,
    /(?<operator>->|[;|&]|(?:within|unless|where|wait|for|per|every|any|not|and|or|in|matches|i?like)\b(?![.:]))/,
    /(?<name>\p{Lu}[\p{L}\d_]*)/u,
    /[\p{L}_][\p{L}\d_.]*/u,
  ]
    .map((part) => part.source)
    .join("|"),
  "gu",
);

export class Editor {
  #host;
  #options;
  #area = element("textarea", "");
  #copy = element("div", "copy");
  /** @type {string[]} What each line of the copy was painted from. */
  #painted = [];

  /**
   * @param {HTMLElement} host
   * @param {{label: string, words?: RegExp, onEdit: (text: string) => void}} options
   */
  constructor(host, options) {
    this.#host = host;
    this.#options = options;
    this.#copy.ariaHidden = "true";
    host.append(element("div", "sheet", this.#copy, this.#area));
  }

  get text() {
    return this.#area.value;
  }

  /**
   * It makes a new text area, so that undoing cannot bring back parts of the last text.
   * @param {string} value
   * @param {string} placeholder
   * @param {boolean} readOnly
   */
  load(value, placeholder, readOnly) {
    const { label: ariaLabel, onEdit } = this.#options;
    const area = element("textarea", "");
    Object.assign(area, { value, placeholder, readOnly, ariaLabel, spellcheck: false, autocapitalize: "off" });
    area.addEventListener("input", () => {
      this.underline([]);
      onEdit(area.value);
    });
    this.#area.replaceWith(area);
    this.#area = area;
    this.#host.scrollTo(0, 0);
  }

  /**
   * Only the lines between the first and the last that differ are painted again.
   * @param {Problem[]} problems
   */
  underline(problems) {
    const all = this.text.length > MOST_CHARACTERS ? [] : this.text.split("\n");
    const lines = all.length > MOST_LINES ? [] : all;
    const byLine = Map.groupBy(problems, (problem) => (problem.line ?? 0) - 1);
    const wanted = lines.map((line, index) => `${line}\n${JSON.stringify(byLine.get(index))}`);
    const [old, most] = [this.#painted, Math.min(this.#painted.length, wanted.length)];
    let [same, sameAtEnd] = [0, 0];
    while (same < most && old[same] === wanted[same]) same += 1;
    while (same + sameAtEnd < most && old.at(-1 - sameAtEnd) === wanted.at(-1 - sameAtEnd)) sameAtEnd += 1;
    const rows = [...this.#copy.children];
    rows.slice(same, old.length - sameAtEnd).forEach((row) => row.remove());
    for (let index = same; index < lines.length - sameAtEnd; index += 1) {
      const row = this.#paint(lines[index] ?? "", byLine.get(index) ?? []);
      this.#copy.insertBefore(row, rows[old.length - sameAtEnd] ?? null);
    }
    this.#painted = wanted;
    this.#host.classList.toggle("plain", lines.length === 0);
    if (lines.length > 0) this.#area.scrollTo(0, 0);
  }

  /**
   * @param {string} line
   * @param {Problem[]} problems
   */
  #paint(line, problems) {
    const marks = problems.map((problem) => ({ ...rangeOf(problem, line), name: problem.severity }));
    const words = [...(this.#options.words ? line.matchAll(this.#options.words) : [])].map(
      ({ 0: word, index, groups = {} }) => ({
        start: index,
        end: index + word.length,
        name: Object.keys(groups).find((name) => groups[name]) ?? "",
      }),
    );
    const spans = [...words, ...marks].filter((span) => span.name);
    const cuts = [...new Set([0, ...spans.flatMap((span) => [span.start, span.end])])].sort((a, b) => a - b);
    const pieces = cuts.map((start, index) => {
      const names = spans.filter((span) => span.start <= start && start < span.end).map((span) => span.name);
      const piece = line.slice(start, cuts[index + 1]);
      return names.length > 0 ? element("span", names.join(" "), piece) : piece;
    });
    return element("div", problems.map((problem) => `has-${problem.severity}`).join(" "), ...pieces);
  }

  /** @param {Problem} problem */
  select(problem) {
    const lines = this.text.split("\n", problem.line ?? 1);
    const { start, end } = rangeOf(problem, lines.pop() ?? "");
    const before = lines.reduce((length, line) => length + line.length + 1, 0);
    this.#area.setSelectionRange(before + start, before + end);
    this.#area.focus();
    const painted = this.#copy.children[lines.length];
    if (painted) painted.scrollIntoView({ block: "nearest", inline: "start" });
    else this.#area.scrollTo(0, lines.length * parseFloat(getComputedStyle(this.#area).lineHeight));
  }
}

/**
 * The server counts characters, and JavaScript counts UTF-16 units. A problem with no column has the whole line.
 * @param {Problem} problem
 * @param {string} line
 */
function rangeOf({ column = 1, length = Infinity }, line) {
  const offset = (/** @type {number} */ count) => [...line].slice(0, count).join("").length;
  return { start: offset(column - 1), end: offset(column - 1 + Math.max(length, 1)) };
}
