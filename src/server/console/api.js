// The server's routes, and the token that they may need.

import { byId } from "./dom.js";

/**
 * @typedef {Record<string, unknown>} Fields
 * @typedef {{seq: number, event: Fields, detection?: boolean, type?: string, time?: string}} Delivery
 * @typedef {"detections" | "attempts" | "dropped" | "suppressed" | "keyless"} Count
 * @typedef {{name: string, private: boolean, rows?: number} & Record<Count, number>} Rule
 * @typedef {{id: string, first: number, next: number}} Log
 * @typedef {{accepted: number, rejected: number, late: number}} Totals
 * @typedef {{types: string[], where: string | null, detections: boolean}} Filter
 * @typedef {{filters: Filter[], events: number, bytes: number, spared_events: number, spared_bytes: number, lag: number}} Flow
 * @typedef {{name: string, state: string, error: string | null}} Part
 * @typedef {Part & {taken?: Flow, sent?: Flow}} Link
 * @typedef {Part & {events: number, last_arrival: string | null, lag: number | null}} Input
 * @typedef {Part & Record<"delivered" | "undelivered" | "throttled" | "backlog" | "lag", number>} Output
 * @typedef {object} Status
 * @property {Log} log
 * @property {Totals} [events]
 * @property {Rule[]} [rules]
 * @property {Input[]} [inputs]
 * @property {Output[]} [outputs]
 * @property {Link[]} [links]
 * @property {{waiting_for: string | null}} [hold]
 * @property {string[]} [warnings]
 * @property {string[]} [input_flags]
 * @property {string} [edition]
 * @property {string} [cascade]
 * @typedef {{events: Delivery[], complete: boolean, timeline: string}} Trace
 * @typedef {object} Problem
 * @property {"error" | "warning"} severity
 * @property {string} message
 * @property {string | null} help
 * @property {string | null} file
 * @property {number | null} line
 * @property {number} [column]
 * @property {number} [length]
 * @typedef {{name?: string, text?: string, base64?: string}} TrialFile
 * @typedef {{rule_files: TrialFile[], samples: TrialFile[], format?: string, rule?: string, key?: string, at?: string}} Trial
 * @typedef {object} Outcome
 * @property {Problem[]} diagnostics
 * @property {Problem[]} problems
 * @property {number} records
 * @property {number} left_out
 * @property {Rule[]} rules
 * @property {{key: string, event: Fields}[]} detections
 * @property {number} more_detections
 * @property {string} [rule]
 * @property {string} [automaton]
 * @property {string} [explanation]
 */

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{error?: string, diagnostics?: Problem[]}} answer
   */
  constructor(status, answer) {
    super(answer.error ?? `the server answered with the status ${status}`);
    this.status = status;
    this.diagnostics = answer.diagnostics ?? [];
  }
}

/** A number that JavaScript would not write as it came, such as a 64-bit id. */
export class Digits {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  valueOf() {
    return Number(this.text);
  }
}

/** @param {string} text */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const revive = (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? new Digits(context.source) : value;
  return JSON.parse(text, revive);
}

/** @param {unknown} error */
export function causeOf(error) {
  if (error instanceof DOMException && error.name === "TimeoutError") return "the server does not answer";
  if (error instanceof TypeError || error instanceof DOMException) return "the server cannot be reached";
  return error instanceof Error ? error.message : String(error);
}

const dialog = byId("token-dialog", HTMLDialogElement);
const field = byId("token", HTMLInputElement);
const changeToken = byId("change-token", HTMLButtonElement);
let hasBeenAnswered = false;

changeToken.hidden = !sessionStorage.getItem("token");
changeToken.addEventListener("click", () => {
  sessionStorage.removeItem("token");
  location.reload();
});
dialog.addEventListener("submit", () => {
  sessionStorage.setItem("token", field.value.trim());
  field.value = "";
  changeToken.hidden = false;
  // Nothing that the last token was shown may stay.
  if (hasBeenAnswered) location.reload();
});

/** @param {boolean} wasRefused */
function askForToken(wasRefused) {
  byId("token-refusal", HTMLElement).textContent = wasRefused ? "That token is not one of this server's." : "";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

/**
 * Paths are relative, so that the console works below a proxy's prefix too.
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {number} [patience] Milliseconds for each try. Waiting for a token does not count.
 */
export async function request(path, options = {}, patience) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
    const signal = patience ? AbortSignal.timeout(patience) : options.signal;
    const response = await fetch(path, { ...options, headers, signal, cache: "no-store" });
    hasBeenAnswered ||= response.ok && path.startsWith("v1/");
    if (response.ok) return response;
    if (response.status !== 401) throw new Refusal(response.status, await response.json().catch(() => ({})));
    if (token === sessionStorage.getItem("token")) await askForToken(token !== null);
  }
}

/**
 * @param {boolean} cascade
 * @returns {Promise<Status>}
 */
export async function getStatus(cascade) {
  return (await request(`v1/status?cascade=${cascade}`, {}, 10_000)).json();
}

/**
 * @param {number} seq
 * @returns {Promise<Trace>}
 */
export async function getTrace(seq) {
  return parse(await (await request(`v1/detections/${seq}`)).text());
}

/**
 * @param {Trial} trial
 * @param {AbortSignal} signal
 * @returns {Promise<Outcome>}
 */
export async function runTrial(trial, signal) {
  return parse(await (await request("v1/trials", { method: "POST", body: JSON.stringify(trial), signal })).text());
}

/**
 * Gives `take` the stream's lines as they come, unparsed, until it ends. Its first call, with none, says that it is open.
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @param {(lines: string[]) => void} take
 */
export async function stream(query, signal, take) {
  const response = await request(`v1/events?${new URLSearchParams(query)}`, { signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  take([]);
  for (let read = await reader?.read(); read?.value && !signal.aborted; read = await reader?.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    take(lines);
  }
}
