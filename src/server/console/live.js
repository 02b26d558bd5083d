// Asks for the server's status over and over, which also brings the feed back after any break.

import { Refusal, causeOf, getStatus } from "./api.js";
import { Cascade } from "./cascade.js";
import { byId } from "./dom.js";
import { Feed } from "./feed.js";
import { showFigures } from "./figures.js";
import { showHealth } from "./health.js";
import { showHints } from "./hints.js";
import { noteRunningRules } from "./try.js";

const ASK_EVERY_MS = 1_000;
const LONGEST_PAUSE_MS = 5_000;
/** Counting attempts takes the broker's time, so a slow answer earns it this many times as long in peace. */
const PEACE = 20;

const connection = byId("connection", HTMLElement);
/** @type {Cascade} */
const cascade = new Cascade((name) => feed.toggleRule(name));
const feed = new Feed((name) => cascade.mark(name));
/** @type {string | undefined | null} The rules that are drawn. `null` before any status. */
let edition = null;

/**
 * @param {string} text
 * @param {boolean} isUp
 */
function showConnection(text, isUp) {
  if (connection.textContent !== text) connection.textContent = text;
  document.body.dataset.connection = isUp ? "up" : "down";
}

/** Gives the milliseconds to wait before the next. */
async function refresh() {
  const started = performance.now();
  let status = await getStatus(false);
  const took = performance.now() - started;
  const isFirst = edition === null;
  if (status.edition !== edition) {
    status = await getStatus(true);
    edition = status.edition;
    cascade.draw(status);
    cascade.mark(feed.rule);
    noteRunningRules(status);
    status.rules?.filter((rule) => !rule.private).forEach((rule) => feed.offerRule(rule.name));
  }
  cascade.showFigures(status.rules ?? []);
  showFigures(status);
  showHints(status);
  showHealth(status);
  feed.follow(status.log);
  showConnection("Connected", true);
  // The first may have waited for a token.
  return isFirst ? ASK_EVERY_MS : Math.min(Math.max(PEACE * took, ASK_EVERY_MS), LONGEST_PAUSE_MS);
}

export async function watchServer() {
  for (;;) {
    if (document.hidden) {
      // A browser allows a server only a few connections, for all its tabs together.
      feed.stop("this tab was hidden");
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    const pause = await refresh().catch((error) => {
      feed.stop(causeOf(error));
      showConnection(error instanceof Refusal ? `Refused: ${error.message}` : "Reconnecting…", false);
      return ASK_EVERY_MS;
    });
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
