// Shows what came of a trial.

import { cellsOf, wholeOf } from "./detection.js";
import { button, byId, element, moveByArrows, refill } from "./dom.js";
import { compact, counted } from "./format.js";
import { drawing, showExplained } from "./markup.js";
import { zoomable } from "./zoom.js";

/** @typedef {(rule: string, detection?: {key: string, time: string}) => void} Explain */

const found = byId("found", HTMLElement);
const choices = byId("rule-choices", HTMLElement);
const automaton = byId("automaton", HTMLElement);
const explanation = byId("explanation", HTMLElement);
const applyZoom = zoomable(automaton);
moveByArrows(found, "button");

/**
 * @param {import("./api.js").Outcome} outcome
 * @param {{key?: string, at?: string}} chosen
 * @param {Explain} explain
 */
export function showOutcome(outcome, chosen, explain) {
  const { detections, more_detections: more, rules } = outcome;
  const rows = detections.map(({ key, event }) => {
    const time = String(event.time);
    const row = button("row", () => explain(String(event.type), { key, time }), ...cellsOf(event, true));
    row.ariaPressed = String(event.type === outcome.rule && key === (chosen.key ?? "") && time === chosen.at);
    return element("li", "", row, ...wholeOf(event));
  });
  refill(
    found,
    rows.length > 0 ? rows : [element("li", "note", "None. The explanation shows how far each attempt got.")],
  );

  const waiting = rules.reduce((sum, rule) => sum + rule.attempts, 0);
  const dropped = rules.reduce((sum, rule) => sum + rule.dropped, 0);
  const remarks = [
    `${(detections.length + more).toLocaleString("en")} found`,
    more > 0 && `the first ${detections.length.toLocaleString("en")} listed`,
    waiting > 0 && `${counted(waiting, "attempt")} still waiting`,
    dropped > 0 && `${compact(dropped)} dropped at the limit on attempts`,
  ];
  byId("found-count", HTMLElement).textContent = remarks.filter(Boolean).join(" · ");
  const leftOut = outcome.left_out > 0 ? `, ${outcome.left_out.toLocaleString("en")} left out` : "";
  byId("records", HTMLElement).textContent = counted(outcome.records, "record") + leftOut;

  const chips = rules.map(({ name, detections: count }) => {
    const chip = button("chip", () => explain(name), name, element("span", "hint", compact(count)));
    chip.ariaPressed = String(name === outcome.rule);
    return chip;
  });
  refill(choices, chips);
  const nothing = element("p", "note", "Write a rule, such as ", element("code", "", "rule Pair { match A -> B }"));
  automaton.replaceChildren(...(outcome.automaton ? drawing(outcome.automaton) : [nothing]));
  applyZoom();
  showExplained(explanation, outcome.explanation ?? "");
  bringChosenIntoView();
}

/** Only the panel scrolls, so that the list of detections stays under the pointer. */
function bringChosenIntoView() {
  const mark = explanation.shadowRoot?.querySelector(".timeline .chosen");
  const timeline = mark?.closest(".timeline");
  if (!mark || !timeline) return;
  const frame = timeline.getBoundingClientRect();
  timeline.scrollLeft += mark.getBoundingClientRect().left - (frame.left + frame.width / 2);
  explanation.scrollTop += frame.top - explanation.getBoundingClientRect().top;
}
