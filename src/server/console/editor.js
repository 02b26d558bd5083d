// A plain text area, over a copy of its text that has the colours, line numbers and underlines.

import { element } from "./dom.js";

/** @typedef {import("./api.js").Problem} Problem */

/** Past either of these, making the copy would slow typing down. */
const MOST_LINES = 1_000;
const MOST_CHARACTERS = 200_000;

/** Only for colour: the server's parser is the judge. Each group's name is a class. */
export const RULE_WORDS = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"(?:\\.|[^"\\])*"?|'[^']*'?)/,
    /`[^`]*`/,
    /(?<number>\d[\w.]*|\$\w+)/,
    /(?<keyword>(?:input|event|let|rule|private|by|match|select|report|suppress|until|quiet|emit)\b(?![.:]))/,
    /(?<operator>->|[;|&]|(?:within|unless|where|wait|for|any|not|and|or|in|matches|like)\b(?![.:]))/,
    /(?<name>\p{Lu}[\p{L}\d_]*)/u,
    /[\p{L}_][\p{L}\d_.]*/u,
  ]
    .map((part) => part.source)
    .join("|"),
  "gu",
);

export class Editor {
  #host;
  #words;
  #area = element("textarea", "");
  #copy = element("div", "copy");

  /**
   * @param {HTMLElement} host
   * @param {{label: string, placeholder: string, words?: RegExp, onEdit: () => void}} options
   */
  constructor(host, { label, placeholder, words, onEdit }) {
    this.#host = host;
    this.#words = words;
    Object.assign(this.#area, { ariaLabel: label, placeholder, spellcheck: false, autocapitalize: "off" });
    this.#copy.ariaHidden = "true";
    host.append(element("div", "sheet", this.#copy, this.#area));
    this.#area.addEventListener("input", () => {
      this.underline([]);
      onEdit();
    });
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    this.#area.value = text;
    this.underline([]);
    this.#host.scrollTo(0, 0);
  }

  /** @param {Problem[]} problems */
  underline(problems) {
    const lines = this.text.length > MOST_CHARACTERS ? [] : this.text.split("\n");
    const isPlain = lines.length === 0 || lines.length > MOST_LINES;
    const paint = (/** @type {string} */ line, /** @type {number} */ index) =>
      this.#paint(
        line,
        problems.filter((problem) => problem.line === index + 1),
      );
    this.#host.classList.toggle("plain", isPlain);
    this.#copy.replaceChildren(...(isPlain ? [] : lines.map(paint)));
    if (!isPlain) this.#area.scrollTo(0, 0);
  }

  /**
   * @param {string} line
   * @param {Problem[]} problems
   */
  #paint(line, problems) {
    const marks = problems.map((problem) => ({ ...rangeOf(problem, line), name: problem.severity }));
    const words = [...(this.#words ? line.matchAll(this.#words) : [])].map(({ 0: word, index, groups = {} }) => ({
      start: index,
      end: index + word.length,
      name: Object.keys(groups).find((name) => groups[name]) ?? "",
    }));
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
