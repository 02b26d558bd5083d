// Finding and making elements. A string only ever becomes a text node.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${kind.name} #${id}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Node[]} children
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * One of the server's messages as a sentence, with what stands between backticks set as code.
 * @param {string} message
 */
export function prose(message) {
  const parts = message.replace(/^[a-z]/, (first) => first.toUpperCase()).split(/`` (.+?) ``|`([^`]+)`/);
  return parts.flatMap((part, index) => (part ? [index % 3 === 0 ? part : element("code", "", part)] : []));
}

/**
 * Lets the arrow keys, Home and End move among a list's rows.
 * @param {HTMLElement} list
 * @param {string} selector
 */
export function moveByArrows(list, selector) {
  list.addEventListener("keydown", (event) => {
    const rows = [...list.querySelectorAll(selector)];
    const at = rows.findIndex((row) => row === event.target);
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key];
    const next = at < 0 || to === undefined ? undefined : rows[to];
    if (!(next instanceof HTMLElement || next instanceof SVGElement)) return;
    event.preventDefault();
    next.focus();
  });
}

/**
 * @param {string} className
 * @param {() => void} act
 * @param {(Node | string)[]} children
 */
export function button(className, act, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", act);
  return made;
}

/**
 * Replaces a list's buttons, and keeps the keyboard at the same place among them.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} items
 */
export function refill(list, items) {
  const at = [...list.querySelectorAll("button")].findIndex((other) => other === document.activeElement);
  list.replaceChildren(...items);
  list.querySelectorAll("button")[at]?.focus();
}
