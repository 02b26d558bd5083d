// Starts the console, and shows the view that the address names.

import { byId } from "./dom.js";
import { watchServer } from "./live.js";
import { startTrying } from "./try.js";

let hasTried = false;

function showView() {
  const isTry = location.hash === "#try";
  byId("live-view", HTMLElement).hidden = isTry;
  byId("try-view", HTMLElement).hidden = !isTry;
  document.title = `${isTry ? "Try" : "Live"} · Cantab`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (isTry ? "#try" : "#live") ? "page" : null;
  }
  if (isTry && !hasTried) startTrying();
  hasTried ||= isTry;
}

window.addEventListener("hashchange", showView);
showView();
void watchServer();
