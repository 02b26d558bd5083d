// The whole server's figures, above the cascade.

import { byId, element, shape } from "./dom.js";
import { compact, counted, rate } from "./format.js";
import { Rate } from "./rates.js";

const list = byId("figures", HTMLElement);
const rates = { events: new Rate(), detections: new Rate() };
/** @type {string | undefined} That of the rules whose detections are being counted. */
let countedEdition;

/** @param {number[]} history */
function sparkline(history) {
  const highest = Math.max(...history) || 1;
  const step = 100 / Math.max(history.length - 1, 1);
  const line = history.map((value, index) => `${index * step},${29 - (27 * value) / highest}`).join(" ");
  return shape(
    "svg",
    { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" },
    shape("polygon", { points: history.length > 1 ? `0,30 ${line} 100,30` : "" }),
    shape("polyline", { points: line }),
  );
}

/**
 * @param {string} name
 * @param {string} figure
 * @param {string} remark
 */
function tile(name, figure, remark, className = "") {
  const parts = [element("dt", "", name), element("dd", "figure", figure), element("dd", "hint", remark)];
  return element("div", `panel ${className}`, ...parts);
}

/**
 * @param {string} name
 * @param {Rate} meter
 * @param {number} count
 * @param {string} since What the count is of.
 */
function rateTile(name, meter, count, since) {
  meter.read(count);
  const made = tile(name, rate(meter.watched()), `${compact(count)} ${since}`);
  made.append(element("dd", "spark", sparkline(meter.history())));
  return made;
}

/** @param {import("./api.js").Status} status */
export function showFigures({ events, rules, edition }) {
  if (edition !== countedEdition) [rates.detections, countedEdition] = [new Rate(), edition];
  list.hidden = !events || !rules;
  if (!events || !rules) return;
  /** @param {"detections" | "attempts" | "dropped"} field */
  const total = (field, of = rules) => of.reduce((sum, rule) => sum + rule[field], 0);
  const { rejected, late } = events;
  const dropped = total("dropped");
  const ruleCount = rules.filter(({ rows }) => rows === undefined).length;
  const waitingRemark = dropped ? `${compact(dropped)} dropped at the limit` : `in ${counted(ruleCount, "rule")}`;
  const published = rules.filter((rule) => !rule.private);
  list.replaceChildren(
    rateTile("Events", rates.events, events.accepted, "since the broker started"),
    rateTile("Detections", rates.detections, total("detections", published), "since these rules were added"),
    tile("Waiting attempts", compact(total("attempts")), waitingRemark, dropped ? "amiss" : ""),
    tile(
      "Rejected or late",
      compact(rejected + late),
      `${compact(rejected)} rejected, ${compact(late)} late`,
      rejected + late ? "amiss" : "",
    ),
  );
}
