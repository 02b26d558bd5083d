// An event as a row, and a detection as a row that opens to its events.

import { causeOf, getTrace } from "./api.js";
import { element, prose } from "./dom.js";
import { counted, spelled, stamp } from "./format.js";
import { showExplained } from "./markup.js";

const MOST_EVENTS = 200;
const MOST_FIELDS = 40;
const LONGEST_VALUE = 400;

/** @param {string} text */
function cut(text) {
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

/**
 * Those that `--events` adds, as opposed to a field of that name that a rule emits.
 * @param {import("./api.js").Fields} detection
 * @returns {import("./api.js").Fields[] | undefined}
 */
function carriedEvents({ events }) {
  return Array.isArray(events) && events.every((event) => event?.constructor === Object) ? events : undefined;
}

/**
 * Those that a row shows after the time and the type.
 * @param {import("./api.js").Fields} event
 * @param {boolean} isDetection
 */
function fieldsOf(event, isDetection) {
  const hidden = ["type", "time", ...(isDetection ? ["began", carriedEvents(event) && "events"] : [])];
  return Object.entries(event).filter(([name]) => !hidden.includes(name));
}

/**
 * The time, the type and the other fields.
 * @param {import("./api.js").Fields} event
 * @param {boolean} isDetection
 */
export function cellsOf(event, isDetection) {
  const { type, time } = event;
  const fields = fieldsOf(event, isDetection);
  const pairs = fields
    .slice(0, MOST_FIELDS)
    .flatMap(([name, value]) => [
      element("span", "", element("span", "hint", cut(name)), " ", cut(spelled(value))),
      " ",
    ]);
  const when = element("span", "time", time === undefined ? "" : cut(stamp(spelled(time))));
  when.title = time === undefined ? "" : cut(spelled(time));
  return [
    when,
    element("span", isDetection ? "type detected" : "type", type === undefined ? "" : cut(spelled(type))),
    element("span", "fields", ...pairs, fields.length > MOST_FIELDS ? "…" : ""),
  ];
}

/**
 * The same words of a detection, for a filter to search.
 * @param {import("./api.js").Fields} event
 */
export function wordsOf(event) {
  const pairs = fieldsOf(event, true).map(([name, value]) => `${name} ${spelled(value)}`);
  return [stamp(spelled(event.time)), spelled(event.type), ...pairs].join(" ").replace(/\s+/g, " ");
}

/**
 * A way to see all of an event, if its row has been cut.
 * @param {import("./api.js").Fields} event
 */
export function wholeOf(event) {
  const fields = Object.entries(event).filter(([name]) => name !== "events" || !carriedEvents(event));
  const pairs = fields.map(([name, value]) => [name, spelled(value)]);
  if (pairs.length <= MOST_FIELDS && pairs.flat().every((text) => text.length <= LONGEST_VALUE)) return [];
  const text = pairs.map((pair) => pair.join(" ")).join("\n");
  return [element("details", "whole", element("summary", "", "Show all of it"), element("pre", "", text))];
}

/**
 * @param {import("./api.js").Delivery} delivery
 * @returns {HTMLElement}
 */
export function detectionRow({ seq, event }) {
  const inside = element("div", "inside");
  const details = element("details", "", element("summary", "row", ...cellsOf(event, true)), inside);
  details.addEventListener("toggle", () => {
    if (details.open) void showEvents(seq, event, inside);
    else inside.replaceChildren();
  });
  return element("li", "", details);
}

/**
 * @param {number} seq
 * @param {import("./api.js").Fields} detection
 * @param {HTMLElement} inside
 */
async function showEvents(seq, detection, inside) {
  /** @param {import("./api.js").Fields} event */
  const plainRow = (event) => element("li", "row", ...cellsOf(event, false), ...wholeOf(event));
  /**
   * An input may spell its type and its time in any way, so those that the broker read are shown.
   * @param {import("./api.js").Delivery} delivery
   */
  const rowOf = (delivery) => {
    const { event, type, time } = delivery;
    return delivery.detection ? detectionRow(delivery) : plainRow({ ...event, type: type || undefined, time });
  };
  inside.replaceChildren(element("p", "hint", "Finding its events…"));
  try {
    const { events, complete, timeline } = await getTrace(seq);
    const picture = element("div", "timeline");
    showExplained(picture, timeline);
    const rows = events.map(rowOf);
    const remark = `${counted(events.length, "event")} shown. Others are past the limit, or not this token's to read.`;
    inside.replaceChildren(picture, element("ol", "rows", ...rows), complete ? "" : element("p", "hint", remark));
  } catch (error) {
    const carried = carriedEvents(detection);
    inside.replaceChildren(
      carried
        ? element("ol", "rows", ...carried.slice(0, MOST_EVENTS).map(plainRow))
        : element("p", "notice", ...prose(causeOf(error))),
    );
  }
  inside.prepend(...wholeOf(detection));
}
