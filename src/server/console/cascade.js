// The server's drawing of the cascade, with each rule's figures written into its box.

import { byId, element, moveByArrows, shape } from "./dom.js";
import { compact, counted, rate } from "./format.js";
import { drawing } from "./markup.js";
import { Rate } from "./rates.js";
import { zoomable } from "./zoom.js";

/** @typedef {import("./api.js").Rule} Rule */

/** A drawing wider than this gets more of the window than the feed does. */
const WIDE = 800;

export class Cascade {
  #host = byId("cascade", HTMLElement);
  /** @type {{box: Element, rule: number, name: string, tip: Element, meter: Rate}[]} */
  #nodes = [];
  #choose;
  #applyZoom = zoomable(this.#host);

  /** @param {(name: string) => void} choose Is told of the rule that is clicked. */
  constructor(choose) {
    this.#choose = choose;
    moveByArrows(this.#host, "[role=button]");
  }

  /** @param {import("./api.js").Status} status */
  draw({ rules, cascade }) {
    this.#nodes = [];
    if (!rules || !cascade) {
      this.#host.replaceChildren(element("p", "note", "The cascade needs a token that is an admin for every rule."));
      return;
    }
    if (rules.length === 0) {
      const link = Object.assign(element("a", "", "Try some"), { href: "#try" });
      this.#host.replaceChildren(element("p", "note", "No rules are running. ", link, " on a sample."));
      return;
    }
    this.#host.replaceChildren(...drawing(cascade));
    const picture = this.#host.querySelector("svg");
    picture?.classList.toggle("wide", Number(picture.getAttribute("width")) > WIDE);
    // An image would hide its buttons from a screen reader.
    picture?.setAttribute("role", "group");
    this.#host.querySelector("title")?.remove();
    for (const box of this.#host.querySelectorAll("[data-rule]")) {
      const place = Number(box.getAttribute("data-rule"));
      const rule = rules[place];
      if (!rule || !(box instanceof SVGElement)) continue;
      const tip = box.appendChild(shape("title", {}));
      this.#nodes.push({ box, rule: place, name: rule.name, tip, meter: new Rate() });
      if (!rule.private) this.#makeButton(box, rule.name);
    }
    // The Tab key stops at one rule, and the arrow keys reach the others.
    this.#host.querySelector("[role=button]")?.setAttribute("tabindex", "0");
    this.#applyZoom();
    const undrawn = rules.length - this.#nodes.length;
    const remark = `${counted(undrawn, "rule")} not drawn; Health lists every one`;
    byId("cascade-hint", HTMLElement).textContent = undrawn > 0 ? remark : "Rates are over the last minute";
  }

  /**
   * @param {SVGElement} box
   * @param {string} name
   */
  #makeButton(box, name) {
    box.setAttribute("role", "button");
    box.tabIndex = -1;
    box.addEventListener("click", () => this.#choose(name));
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      this.#choose(name);
    });
  }

  /** @param {Rule[]} rules Those that were drawn. */
  showFigures(rules) {
    for (const { box, rule: place, tip, meter } of this.#nodes) {
      const [rule, line] = [rules[place], box.querySelector("text:last-of-type")];
      if (!rule || !line) continue;
      box.classList.toggle("firing", meter.read(rule.detections));
      line.textContent = `${rate(meter.watched())} · ${compact(rule.attempts)} waiting`;
      tip.textContent = `${rule.name}: ${counted(rule.detections, "detection")} in all, ${line.textContent}`;
    }
  }

  /** @param {string} chosen */
  mark(chosen) {
    for (const { box, name } of this.#nodes) {
      if (box.hasAttribute("role")) box.setAttribute("aria-pressed", String(name === chosen));
    }
  }
}
