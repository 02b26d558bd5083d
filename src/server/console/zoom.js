// Buttons that make a panel's drawing larger or smaller.

import { button, element } from "./dom.js";

const STEP = 1.4;
const [SMALLEST, LARGEST] = [0.1, 3];

/**
 * Gives a function to call whenever the drawing has been replaced.
 * @param {HTMLElement} host
 */
export function zoomable(host) {
  /** @type {number | undefined} Until a button is pressed, the drawing fits itself. */
  let scale;
  const picture = () => host.querySelector("svg");
  const fullWidth = () => Number(picture()?.getAttribute("width"));
  const apply = () => scale && picture()?.style.setProperty("width", `${scale * fullWidth()}px`);
  const zoom = (/** @type {number} */ factor) => {
    const present = (picture()?.getBoundingClientRect().width ?? 0) / fullWidth() || 1;
    scale = Math.min(Math.max(present * factor, SMALLEST), LARGEST);
    // What is in the middle of the panel stays there.
    const across = (host.scrollLeft + host.clientWidth / 2) / host.scrollWidth;
    const down = (host.scrollTop + host.clientHeight / 2) / host.scrollHeight;
    apply();
    host.scrollTo(across * host.scrollWidth - host.clientWidth / 2, down * host.scrollHeight - host.clientHeight / 2);
  };
  const smaller = Object.assign(
    button("", () => zoom(1 / STEP), "−"),
    { ariaLabel: "Zoom out" },
  );
  const larger = Object.assign(
    button("", () => zoom(STEP), "+"),
    { ariaLabel: "Zoom in" },
  );
  host.previousElementSibling?.append(element("div", "zoom", smaller, larger));
  return apply;
}
