// The Health view: how each input, output, link and rule is doing.

import { byId, element, prose } from "./dom.js";
import { compact, counted, size, span, stamp } from "./format.js";

/** @typedef {import("./api.js").Status} Status */

const search = byId("rule-search", HTMLInputElement);
/** @type {Status | undefined} */
let latest;
search.addEventListener("input", () => latest && showHealth(latest));

/** @param {string[]} figures */
function numbers(...figures) {
  return figures.map((figure) => element("td", "number", figure));
}

/**
 * @param {{name: string, state: string, error: string | null}} part
 * @param {string[]} figures
 * @param {Node[]} remarks
 */
function row({ name, state, error }, figures, ...remarks) {
  const cause = error ? [element("p", "cause", ...prose(error))] : [];
  const cells = [element("td", `state ${state}`, state), ...numbers(...figures)];
  return element("tr", "", element("th", "", name), ...cells, element("td", "text", ...cause, ...remarks));
}

/** @param {import("./api.js").Filter} filter */
function spellFilter({ types, where, detections }) {
  return `${detections ? "detections " : ""}${types.join(", ")}${where ? ` where ${where}` : ""}`;
}

/**
 * @param {import("./api.js").Link} link
 * @param {string} direction
 * @param {import("./api.js").Flow} [flow]
 */
function linkRows(link, direction, flow) {
  if (!flow) return [];
  const carried = `${compact(flow.events)} · ${size(flow.bytes)}`;
  const spared = `${compact(flow.spared_events)} · ${size(flow.spared_bytes)}`;
  const filter = element("code", "", flow.filters.map(spellFilter).join("; ") || "nothing");
  return [row({ ...link, name: `${direction} ${link.name}` }, [span(flow.lag), carried, spared], filter)];
}

/** @param {import("./api.js").Rule} rule */
function ruleRow({ name, rows, detections, attempts, suppressed, keyless, dropped }) {
  const made = rows === undefined ? compact(detections) : counted(rows, "row");
  const figures = numbers(made, ...[attempts, suppressed, keyless, dropped].map(compact));
  return element("tr", "", element("th", "", name), ...figures, element("td", "text"));
}

/**
 * @param {string} id That of a table's body.
 * @param {HTMLElement[]} rows
 */
function fill(id, rows, isShown = rows.length > 0) {
  const body = byId(id, HTMLElement);
  Object.assign(body.closest("section") ?? {}, { hidden: !isShown });
  // Drawing the same rows again would drop a selection in them.
  if (rows.map((made) => made.textContent).join("") !== body.textContent) body.replaceChildren(...rows);
}

/**
 * @param {Status} status
 * @returns {import("./api.js").Part[]}
 */
export function troubledParts({ inputs = [], outputs = [], links = [] }) {
  return [...inputs, ...outputs, ...links].filter(({ state }) => state !== "up");
}

/** @param {Status} status */
export function showHealth(status) {
  const { inputs = [], outputs = [], links = [], rules = [], warnings = [], hold } = (latest = status);
  const troubles = troubledParts(status).map(
    ({ name, state, error }) => `\`${name}\` is ${state}${error ? `: ${error}` : ""}`,
  );
  const notes = status.inputs
    ? [troubles, hold?.waiting_for ?? [], warnings].flat()
    : ["most of this view needs an admin's token"];
  fill(
    "warnings",
    notes.map((note) => element("p", "notice", ...prose(note))),
  );
  fill(
    "inputs",
    inputs.map((input) => {
      const last = input.last_arrival ? stamp(input.last_arrival) : "never";
      return row(input, [compact(input.events), last, input.lag === null ? "" : span(input.lag)]);
    }),
  );
  fill(
    "outputs",
    outputs.map((output) => {
      const counts = [output.delivered, output.undelivered, output.throttled, output.backlog].map(compact);
      return row(output, [...counts, span(output.lag)]);
    }),
  );
  fill(
    "links",
    links.flatMap((link) => [...linkRows(link, "from", link.taken), ...linkRows(link, "to", link.sent)]),
  );
  const wanted = search.value.trim().toLowerCase();
  fill("rule-figures", rules.filter(({ name }) => name.toLowerCase().includes(wanted)).map(ruleRow), rules.length > 0);
}
