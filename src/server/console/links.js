// How each link to another broker is doing, with a row for each direction.

import { byId, element, prose } from "./dom.js";
import { compact, size, span } from "./format.js";

const panel = byId("links-panel", HTMLElement);
const body = byId("links", HTMLElement);

/** @param {import("./api.js").Filter} filter */
function spellFilter({ types, where, detections }) {
  return `${detections ? "detections " : ""}${types.join(", ")}${where ? ` where ${where}` : ""}`;
}

/**
 * @param {import("./api.js").Link} link
 * @param {string} direction
 * @param {import("./api.js").Flow} flow
 */
function row({ name, state, error }, direction, flow) {
  const filter = element("code", "", flow.filters.map(spellFilter).join("; ") || "nothing");
  return element(
    "tr",
    "",
    element("th", "", `${direction} ${name}`),
    element("td", `state ${state}`, state),
    element("td", "number", span(Number(flow.lag))),
    element("td", "number", `${compact(flow.events)} · ${size(flow.bytes)}`),
    element("td", "number", `${compact(flow.spared_events)} · ${size(flow.spared_bytes)}`),
    element("td", "text", ...(error ? [element("p", "cause", ...prose(error))] : []), filter),
  );
}

/** @param {import("./api.js").Link[]} links */
export function showLinks(links) {
  panel.hidden = links.length === 0;
  const rows = links.flatMap((link) => [
    ...(link.taken ? [row(link, "from", link.taken)] : []),
    ...(link.sent ? [row(link, "to", link.sent)] : []),
  ]);
  // Drawing the same rows again would drop a selection in them.
  if (rows.map((made) => made.textContent).join("") !== body.textContent) body.replaceChildren(...rows);
}
