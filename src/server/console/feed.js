// The latest detections, newest first.

import { Refusal, parse, stream } from "./api.js";
import { detectionRow, wordsOf } from "./detection.js";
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
  /** The oldest detection that has been a row, and would still be one with no filter. */
  #oldestShown = Infinity;
  /** Whether the log had events from before those that the feed has read. */
  #isPartial = false;
  /** @type {AbortController | undefined} */
  #reading;
  /** @type {string[]} The latest lines that are not yet rows, oldest first. */
  #undrawn = [];
  #undrawnCount = 0;
  /** @type {number | undefined} While it is paused, the first event that came after that. */
  #pausedAt;
  #isFiltered = false;
  #isForbidden = false;
  /** Why it cannot tell what has been detected. It is empty while its stream is open. */
  #doubt = "the server has not answered yet";
  /** Where the log ended when its stream was last known to be open. */
  #seenUpTo = 0;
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
    if (!this.#doubt) this.#seenUpTo = log.next;
    if (isAnother) {
      [this.#isForbidden, this.#pausedAt, this.#oldestShown] = [false, undefined, Infinity];
      this.#restart();
      this.#notice.textContent = "The server has restarted with a new log.";
    } else if (!this.#reading && !this.#isForbidden) {
      void this.#read(log);
    }
  }

  /** @param {string} cause */
  stop(cause) {
    this.#doubt = cause;
    this.#reading?.abort();
    this.#reading = undefined;
  }

  #restart() {
    this.stop("the server has not answered yet");
    this.#list.replaceChildren();
    this.#notice.replaceChildren();
    [this.#next, this.#seenUpTo, this.#undrawn, this.#undrawnCount] = [0, 0, [], 0];
    this.#onRule(this.rule);
    if (this.#log) void this.#read(this.#log);
  }

  /** @param {import("./api.js").Log} log */
  async #read(log) {
    const reading = (this.#reading = new AbortController());
    // It looks back only so far at its start. After a break it goes on from where it was, however far back that is.
    if (this.#next === 0) {
      this.#next = Math.min(Math.max(log.first, log.next - LOOK_BACK), this.#oldestShown);
      this.#isPartial = this.#next > log.first;
    }
    if (log.first > Math.max(this.#next, this.#seenUpTo)) this.#showGap();
    const from = String(Math.max(this.#next, log.first));
    const type = this.rule.replace(/[,*]/g, "?") || "*";
    const wanted = this.#text.value.trim().replace(/\s+/g, " ").toLowerCase();
    this.#isFiltered = Boolean(this.rule || wanted);
    try {
      // Firefox gives no answer until its body has begun, so a quiet stream has to send something.
      const query = { detections: "true", type, from, log: log.id, qos: "best-effort", keep_alive: "1s" };
      await stream(query, reading.signal, (lines) => this.#take(lines, wanted));
    } catch (error) {
      // Any other failure is the connection's, which the header shows and the next status puts right.
      this.#isForbidden = error instanceof Refusal && error.status === 403;
      if (this.#isForbidden && error instanceof Refusal) this.#notice.replaceChildren(...prose(error.message));
    }
    if (this.#reading === reading) this.stop("its stream has ended");
  }

  #showGap() {
    setText(this.#notice, "Some detections may be missing here: the log was trimmed before the page could read them.");
  }

  /**
   * With no filter, only lines that get to be rows are parsed, since there may be very many.
   * @param {string[]} lines
   * @param {string} wanted
   */
  #take(lines, wanted) {
    this.#doubt = "";
    /** @type {string[]} Those that a new filter finds from before a pause. */
    const earlier = [];
    for (const line of lines.filter((other) => other.startsWith('{"seq":'))) {
      const event = line.slice(line.indexOf('"event":') + '"event":'.length);
      const seq = parseInt(line.slice('{"seq":'.length));
      this.#next = seq + 1;
      if (event.startsWith('{"type":"sys.Gap"')) {
        if (event.includes("best-effort")) setText(this.#notice, "Some detections came too fast, and were skipped.");
        else this.#showGap();
      } else if (!wanted || wordsOf(parse(line).event).toLowerCase().includes(wanted)) {
        const isEarlier = seq < (this.#pausedAt ?? 0) && this.#undrawnCount === 0;
        (isEarlier ? earlier : this.#undrawn).push(line);
        this.#undrawnCount += isEarlier ? 0 : 1;
      }
    }
    this.#addRows(earlier.slice(-MOST_ROWS));
    this.#undrawn = this.#undrawn.slice(-MOST_ROWS);
  }

  /** Rows stay where they are while someone is reading them, or is about to click one. */
  #isHeld() {
    const isInUse = this.#list.scrollTop > 0 || this.#list.querySelector("[open], :focus-visible, :hover") !== null;
    return this.#pausedAt !== undefined || isInUse;
  }

  #togglePause() {
    this.#pausedAt = this.#isHeld() ? undefined : this.#next;
    if (this.#pausedAt === undefined) {
      this.#list.querySelectorAll("details").forEach((details) => (details.open = false));
      this.#list.scrollTop = 0;
    }
    this.#draw();
  }

  /** @param {string[]} lines Oldest first. */
  #addRows(lines) {
    for (const line of lines) {
      const delivery = parse(line);
      this.offerRule(delivery.event.type);
      const row = detectionRow(delivery);
      row.dataset.seq = String(delivery.seq);
      this.#list.prepend(row);
    }
    while (this.#list.children.length > MOST_ROWS) this.#list.lastElementChild?.remove();
    const last = this.#list.lastElementChild;
    if (lines.length === 0 || !(last instanceof HTMLElement)) return;
    this.#oldestShown = Math.min(Number(last.dataset.seq), this.#isFiltered ? this.#oldestShown : Infinity);
  }

  #draw() {
    const isHeld = this.#isHeld();
    if (!isHeld) {
      this.#addRows(this.#undrawn);
      [this.#undrawn, this.#undrawnCount] = [[], 0];
    }
    const resume = this.#undrawnCount > 0 ? `Show ${compact(this.#undrawnCount)} new` : "Resume";
    const nothing = this.#isFiltered ? "No recent detection fits the filter." : "No recent detections.";
    this.#pause.classList.toggle("primary", this.#undrawnCount > 0);
    setText(this.#pause, isHeld ? resume : "Pause");
    const unknown = `The page does not know what has been detected: ${this.#doubt}.`;
    const reach = this.#isPartial
      ? ` The page has looked back over ${LOOK_BACK.toLocaleString("en")} events or more.`
      : "";
    const known = `${nothing}${reach} New ones will show here as they are made.`;
    setText(this.#empty, this.#isForbidden ? "" : this.#doubt ? unknown : known);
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
