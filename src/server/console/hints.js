// What to do about a broker that has had no events, has had some that its rules could not take, or has a part down.

import { parse, stream } from "./api.js";
import { byId, element, prose } from "./dom.js";
import { spelled } from "./format.js";
import { troubledParts } from "./health.js";

/** How many of the log's events are searched for the cause. */
const LOOK_BACK = 100_000;
const REMEDIES = {
  late: "If senders lag, give `serve` a longer `--lateness`. If a wrong stamp has moved the clock, use `cantab rewind`.",
  rejected: "Mend the sender, or say in the rules' `input` block how its records are written.",
};

const panel = byId("hints", HTMLElement);
/** @type {Record<"late" | "rejected", {count: number, cause: string, next: number}>} */
const known = { late: { count: 0, cause: "", next: 0 }, rejected: { count: 0, cause: "", next: 0 } };

/**
 * The first of the broker's own events of this type from `from` on, in words.
 * @param {string} type
 * @param {number} from
 */
async function causeFrom(type, from) {
  const reading = new AbortController();
  let cause = "";
  await stream({ type, from: String(from), follow: "false" }, reading.signal, (lines) => {
    const event = lines.map((line) => parse(line).event).find((other) => other.type === type);
    if (!event) return;
    cause = `from ${spelled(event.input)}: ${spelled(event.error)}`;
    reading.abort();
  }).catch(() => {});
  return cause;
}

/** @param {import("./api.js").Status} status */
export function showHints(status) {
  const { events, log } = status;
  const parts = [];
  if (events && events.accepted + events.rejected === 0 && log.next - log.first < 2) {
    // An event made up for the purpose would set the clock, and the user's own older ones would be late.
    const command = `curl ${new URL("v1/events", location.href)} --data-binary @events.jsonl`;
    const token = sessionStorage.getItem("token") ? ' -H "Authorization: Bearer $CANTAB_TOKEN"' : "";
    const ways = `To publish a file, run \`cantab pub FILE --server ${location.origin}\` or \`${command}${token}\``;
    parts.push(element("p", "", ...prose(`no events have come yet. ${ways}`)));
  }
  const troubles = troubledParts(status).map(({ name, state }) => `\`${name}\` is ${state}`);
  if (troubles.length > 0) parts.push(element("p", "", ...prose(`${troubles.join(", ")}. Health says why.`)));
  for (const [kind, type] of /** @type {const} */ ([
    ["late", "sys.Late"],
    ["rejected", "sys.Rejected"],
  ])) {
    const [last, count] = [known[kind], events?.[kind] ?? 0];
    if (count > 0 && count !== last.count) {
      const from = Math.max(count > last.count ? last.next : 0, log.first, log.next - LOOK_BACK);
      void causeFrom(type, from).then((cause) => (last.cause = cause || last.cause));
      last.next = log.next;
    }
    last.count = count;
    const example = last.cause ? `One came ${last.cause}` : `\`cantab sub ${type} --from start\` shows why`;
    if (count > 0) parts.push(element("p", "", ...prose(`some events were ${kind}. ${example}. ${REMEDIES[kind]}`)));
  }
  // Drawing the same text again would drop a selection in it.
  if (parts.map((part) => part.textContent).join("") !== panel.textContent) panel.replaceChildren(...parts);
}
