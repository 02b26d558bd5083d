// Numbers, times and fields as people read them.

import { Digits } from "./api.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export function compact(number) {
  return COMPACT.format(number);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${Number(Number(seconds.toPrecision(2)).toFixed(3))}s`;
  return seconds < 7_200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3_600)}h`;
}

/**
 * Until a minute has been watched, it says what was seen, and does not scale that up.
 * @param {{count: number, seconds: number}} watched
 */
export function rate({ count, seconds }) {
  if (seconds > 0 && count / seconds >= 10) return `${compact(Math.round(count / seconds))}/s`;
  return seconds >= 55 ? `${compact(count)}/min` : `${compact(count)} in ${Math.round(seconds)}s`;
}

/**
 * A UTC time to the second. Any other spelling stays as it is.
 * @param {string} time
 */
export function stamp(time) {
  return time.replace(/^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)[.\d]*Z$/, "$1 $2");
}

/**
 * As JSON, but text that stands alone has no quotes.
 * @param {unknown} value
 * @returns {string}
 */
export function spelled(value, isInside = false) {
  if (value instanceof Digits) return value.text;
  if (Array.isArray(value)) return `[${value.map((item) => spelled(item, true)).join(", ")}]`;
  if (value === null || typeof value !== "object") {
    return typeof value === "string" && value && !isInside ? value : JSON.stringify(value);
  }
  const members = Object.entries(value).map(([name, member]) => `${name}: ${spelled(member, true)}`);
  return `{${members.join(", ")}}`;
}
