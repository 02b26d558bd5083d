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
  if (seconds < 120) return `${Number(seconds.toPrecision(2))}s`;
  return seconds < 7_200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3_600)}h`;
}

/** @param {number | undefined} perSecond */
export function rate(perSecond) {
  if (perSecond === undefined) return "–/min";
  return perSecond >= 10 ? `${compact(Math.round(perSecond))}/s` : `${compact(Math.round(perSecond * 60))}/min`;
}

/**
 * A UTC time to the second, with no date if that is today's. Any other spelling stays as it is.
 * @param {string} time
 */
export function stamp(time) {
  const [, date, clock] = /^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)[.\d]*Z$/.exec(time) ?? [];
  if (!date || !clock) return time;
  return new Date().toISOString().startsWith(date) ? clock : `${date} ${clock}`;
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
