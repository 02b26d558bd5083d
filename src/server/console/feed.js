// The latest detections, newest first.

import { Refusal, parse, stream } from "./api.js";
import { detectionRow } from "./detection.js";
import { byId, moveByArrows, prose } from "./dom.js";
import { compact } from "./format.js";

const MOST_ROWS = 200;
const MOST_RULE_NAMES = 2_000;
/** How many of the log's events are searched when the feed starts, or its filter changes. */
const LOOK_BACK = 100_000;
const DRAW_EVERY_MS = 200;

export class Feed {
  #list = byId("feed", HTMLElement);
  #rule = byId("feed-rule", HTMLSelectElement);
  #text = byId("feed-text", HTMLInputElement);
  #pause = byId("feed-pause", HTMLButtonElement);
  #notice = byId("feed-notice", HTMLElement);
  #empty = byId("feed-empty", HTMLElement);
  /** @type {Set<string>} */
  #ruleNames = new Set();
  /** @type {import("./api.js").Log | undefined} */
  #log;
  /** The first event that the feed has not passed. */
  #next = 0;
  /** @type {AbortController | undefined} */
  #reading;
  /** @type {string[]} The latest lines that are not yet rows, oldest first. */
  #undrawn = [];
  #undrawnCount = 0;
  #isPaused = false;
  #isForbidden = false;
  #onRule;

  /** @param {(name: string) => void} onRule Is told of the rule that the feed is narrowed to. */
  constructor(onRule) {
    this.#onRule = onRule;
    let typing = 0;
    this.#rule.addEventListener("change", () => this.#restart());
    this.#text.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => this.#restart(), 200);
    });
    this.#pause.addEventListener("click", () => this.#togglePause());
    moveByArrows(this.#list, "summary");
    setInterval(() => this.#draw(), DRAW_EVERY_MS);
  }

  get rule() {
    return this.#rule.value;
  }

  /** @param {string} name To narrow the feed to, or to stop narrowing it to. */
  toggleRule(name) {
    this.#rule.value = name === this.rule ? "" : name;
    this.#restart();
  }

  /** @param {string} name */
  offerRule(name) {
    if (this.#ruleNames.has(name) || this.#ruleNames.size >= MOST_RULE_NAMES) return;
    this.#ruleNames.add(name);
    this.#rule.append(new Option(name, name));
  }

  /**
   * Carries on from where it was, unless it is already reading or this is another log.
   * @param {import("./api.js").Log} log
   */
  follow(log) {
    const isAnother = this.#log !== undefined && this.#log.id !== log.id;
    this.#log = log;
    if (isAnother) {
      this.#isForbidden = false;
      this.#restart();
      this.#notice.textContent = "The server has restarted with a new log.";
    } else if (!this.#reading && !this.#isForbidden) {
      void this.#read(log);
    }
  }

  stop() {
    this.#reading?.abort();
    this.#reading = undefined;
  }

  #restart() {
    this.stop();
    this.#list.replaceChildren();
    this.#notice.replaceChildren();
    [this.#next, this.#undrawn, this.#undrawnCount, this.#isPaused] = [0, [], 0, false];
    this.#onRule(this.rule);
    if (this.#log) void this.#read(this.#log);
  }

  /** @param {import("./api.js").Log} log */
  async #read(log) {
    const reading = (this.#reading = new AbortController());
    const from = String(Math.max(this.#next, log.first, log.next - LOOK_BACK));
    const type = this.rule.replace(/[,*]/g, "?") || "*";
    const wanted = this.#text.value.trim().toLowerCase();
    try {
      const query = { detections: "true", type, from, log: log.id, qos: "best-effort" };
      await stream(query, reading.signal, (lines) => this.#take(lines, wanted));
    } catch (error) {
      // Any other failure is the connection's, which the header shows and the next status mends.
      this.#isForbidden = error instanceof Refusal && error.status === 403;
      if (this.#isForbidden && error instanceof Refusal) this.#notice.replaceChildren(...prose(error.message));
    }
    if (this.#reading === reading) this.#reading = undefined;
  }

  /**
   * Only lines that get to be rows are parsed, since there may be very many.
   * @param {string[]} lines
   * @param {string} wanted
   */
  #take(lines, wanted) {
    for (const line of lines) {
      const event = line.slice(line.indexOf('"event":') + '"event":'.length);
      this.#next = parseInt(line.slice('{"seq":'.length)) + 1;
      if (event.startsWith('{"type":"sys.Gap"')) {
        if (event.includes("best-effort")) setText(this.#notice, "Some detections came too fast, and were skipped.");
      } else if (!wanted || event.toLowerCase().includes(wanted)) {
        this.#undrawn.push(line);
        this.#undrawnCount += 1;
      }
    }
    this.#undrawn = this.#undrawn.slice(-MOST_ROWS);
  }

  /** Rows stay where they are while someone is reading them. */
  #isHeld() {
    return this.#isPaused || this.#list.scrollTop > 0 || this.#list.querySelector("[open], :focus-visible") !== null;
  }

  #togglePause() {
    this.#isPaused = !this.#isHeld();
    if (!this.#isPaused) {
      this.#list.querySelectorAll("details").forEach((details) => (details.open = false));
      this.#list.scrollTop = 0;
    }
    this.#draw();
  }

  #draw() {
    const isHeld = this.#isHeld();
    if (!isHeld) {
      for (const line of this.#undrawn) {
        const delivery = parse(line);
        this.offerRule(delivery.event.type);
        this.#list.prepend(detectionRow(delivery));
      }
      [this.#undrawn, this.#undrawnCount] = [[], 0];
      while (this.#list.children.length > MOST_ROWS) this.#list.lastElementChild?.remove();
    }
    const resume = this.#undrawnCount > 0 ? `Show ${compact(this.#undrawnCount)} new` : "Resume";
    const nothing = this.rule || this.#text.value ? "No recent detection fits the filter." : "No recent detections.";
    this.#pause.classList.toggle("primary", this.#undrawnCount > 0);
    setText(this.#pause, isHeld ? resume : "Pause");
    setText(this.#empty, this.#isForbidden ? "" : `${nothing} New ones will show here as they are made.`);
  }
}

/**
 * Leaves the same text alone, so that a screen reader does not say it again.
 * @param {HTMLElement} target
 * @param {string} text
 */
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}
