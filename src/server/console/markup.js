// Puts the server's drawings and explanations into the page.
//
// The server escapes what it quotes. Even so, its markup is only parsed apart from the page, and then rebuilt from the
// few elements and attributes that a drawing needs.

import { request } from "./api.js";

const TAGS = new Set(
  "svg g path rect text title section div p h1 h2 small pre code i span table tbody tr th td details summary".split(
    " ",
  ),
);
const ATTRIBUTES = new Set(
  "class width height x y rx d transform text-anchor role aria-label aria-hidden tabindex colspan open data-rule".split(
    " ",
  ),
);
/** A drawing shrinks this far to fit, and then scrolls. */
const SMALLEST_SCALE = 0.7;

const asItIs = { createHTML: (/** @type {string} */ text) => text };
/** @type {typeof asItIs} */
const policy = Reflect.get(window, "trustedTypes")?.createPolicy("drawing", asItIs) ?? asItIs;

const sheets = await Promise.all(
  ["console/explain.css", "console/embedded.css"].map(async (path) =>
    new CSSStyleSheet().replace(await (await request(path)).text()),
  ),
);

/**
 * @param {Node} node
 * @returns {Node[]}
 */
function rebuild(node) {
  if (node instanceof Text) return [new Text(node.data)];
  if (!(node instanceof Element && TAGS.has(node.localName))) return [];
  const copy = document.createElementNS(node.namespaceURI, node.localName);
  for (const { name, value } of node.attributes) if (ATTRIBUTES.has(name)) copy.setAttribute(name, value);
  for (const child of node.childNodes) copy.append(...rebuild(child));
  if (copy instanceof SVGSVGElement && copy.hasAttribute("height")) letShrink(copy);
  return [copy];
}

/** @param {SVGSVGElement} drawing */
function letShrink(drawing) {
  const width = Number(drawing.getAttribute("width"));
  drawing.setAttribute("viewBox", `0 0 ${width} ${drawing.getAttribute("height")}`);
  drawing.style.width = `clamp(${width * SMALLEST_SCALE}px, 100%, ${width}px)`;
  drawing.style.height = "auto";
}

/** @param {string} markup */
export function drawing(markup) {
  return [...new DOMParser().parseFromString(policy.createHTML(markup), "text/html").body.childNodes].flatMap(rebuild);
}

/**
 * The explanation's style was written for a whole page, so it gets a tree to itself.
 * @param {HTMLElement} host
 * @param {string} markup
 */
export function showExplained(host, markup) {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = sheets;
  root.replaceChildren(...drawing(markup));
}
