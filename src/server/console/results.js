// Shows what came of a trial.

import { cellsOf } from "./detection.js";
import { byId, element, moveByArrows, prose } from "./dom.js";
import { compact, counted } from "./format.js";
import { drawing, showExplained } from "./markup.js";

/** @typedef {(rule: string, key: string) => void} Explain */

const found = byId("found", HTMLElement);
const choices = byId("rule-choices", HTMLElement);
moveByArrows(found, "button");

/**
 * Replaces a list's buttons, and keeps the keyboard at the same place among them.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} items
 */
function refill(list, items) {
  const at = [...list.querySelectorAll("button")].findIndex((button) => button === document.activeElement);
  list.replaceChildren(...items);
  list.querySelectorAll("button")[at]?.focus();
}

/**
 * @param {string} className
 * @param {() => void} act
 * @param {(Node | string)[]} children
 */
function button(className, act, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", act);
  return made;
}

/**
 * @param {HTMLElement} list
 * @param {import("./editor.js").Editor} editor
 * @param {import("./api.js").Problem[]} problems
 */
export function showProblems(list, editor, problems) {
  editor.underline(problems);
  const items = problems.map((problem) => {
    const { severity, line, column, message, help } = problem;
    const place = line === null ? "" : ` ${[line, column].filter(Boolean).join(":")}`;
    const words = element("span", "", ...prose(message), help ? element("span", "hint", ...prose(help)) : "");
    const label = element("span", "place", severity + place);
    return element(
      "li",
      "",
      button(severity, () => editor.select(problem), label, words),
    );
  });
  refill(list, items);
}

/**
 * @param {import("./api.js").Outcome} outcome
 * @param {string | undefined} chosenKey
 * @param {Explain} explain
 */
export function showOutcome(outcome, chosenKey, explain) {
  const { detections, more_detections: more, rules } = outcome;
  const rows = detections.map(({ key, event }) => {
    const row = button("row", () => explain(String(event.type), key), ...cellsOf(event, true));
    row.ariaPressed = String(event.type === outcome.rule && key === chosenKey);
    return element("li", "", row);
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
  byId("records", HTMLElement).textContent = counted(outcome.records, "record");

  const chips = rules.map(({ name, detections: count }) => {
    const chip = button("chip", () => explain(name, ""), name, element("span", "hint", compact(count)));
    chip.ariaPressed = String(name === outcome.rule);
    return chip;
  });
  refill(choices, chips);
  const nothing = element("p", "note", "Write a rule, such as ", element("code", "", "rule Pair { match A -> B }"));
  byId("automaton", HTMLElement).replaceChildren(...(outcome.automaton ? drawing(outcome.automaton) : [nothing]));
  showExplained(byId("explanation", HTMLElement), outcome.explanation ?? "");
}
