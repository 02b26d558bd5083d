// Starts the console, and shows the view that the address names.

import { byId } from "./dom.js";
import { watchServer } from "./live.js";
import { showTables } from "./tables.js";
import { startTrying } from "./try.js";

const links = [...document.querySelectorAll("nav a")];
let hasTried = false;

function showView() {
  const current = links.find((link) => link.getAttribute("href") === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    byId(`${link.getAttribute("href")?.slice(1)}-view`, HTMLElement).hidden = link !== current;
  }
  document.title = `${current?.textContent} · Cantab`;
  if (location.hash === "#tables") void showTables();
  if (location.hash === "#try" && !hasTried) {
    hasTried = true;
    startTrying();
  }
}

window.addEventListener("hashchange", showView);
showView();
void watchServer();
