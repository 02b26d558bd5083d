// The Tables view: one page of one table's rows.

import { causeOf, parse, request } from "./api.js";
import { byId, element, prose } from "./dom.js";
import { counted, spelled, stamp } from "./format.js";

const PAGE = "100";

const choice = byId("table-choice", HTMLSelectElement);
const where = byId("table-where", HTMLInputElement);
const more = byId("table-more", HTMLButtonElement);
const notice = byId("table-notice", HTMLElement);
const readAt = byId("table-read-at", HTMLElement);
const table = byId("table-rows", HTMLElement);
/** @type {string | null} Where the following page starts. */
let next = null;
let reading = new AbortController();

/** @param {import("./api.js").Fields[]} rows */
function draw(rows) {
  const names = [...new Set(rows.flatMap(Object.keys))].filter((name) => !["type", "began", "time"].includes(name));
  const cells = (/** @type {import("./api.js").Fields} */ row) => [
    ...names.map((name) => (name in row ? spelled(row[name]) : "")),
    row.time ? stamp(spelled(row.time)) : "",
  ];
  const heading = element("tr", "", ...[...names, "Changed"].map((name) => element("th", "", name)));
  const lines = rows.map((row) => element("tr", "", ...cells(row).map((cell) => element("td", "", cell))));
  table.replaceChildren(...(rows.length > 0 ? [element("thead", "", heading), element("tbody", "", ...lines)] : []));
}

/** @param {string | null} after */
export async function showTables(after = null) {
  reading.abort();
  const { signal } = (reading = new AbortController());
  const get = async (/** @type {string} */ path) => parse(await (await request(path, { signal })).text());
  let rows = [];
  try {
    /** @type {{name: string, rows: number}[]} */
    const tables = (await get("v1/tables")).tables;
    const chosen = tables.find(({ name }) => name === choice.value) ?? tables[0];
    const option = (/** @type {{name: string, rows: number}} */ it) =>
      new Option(`${it.name} (${counted(it.rows, "row")})`, it.name, false, it === chosen);
    choice.replaceChildren(...tables.map(option));
    if (!chosen) throw new Error("the rules have no table that this token may read");
    const query = new URLSearchParams({ limit: PAGE });
    if (where.value.trim()) query.set("where", where.value);
    if (after !== null) query.set("after", after);
    ({ rows, next } = await get(`v1/tables/${encodeURIComponent(chosen.name)}?${query}`));
    notice.textContent = rows.length > 0 ? "" : query.has("where") ? "No row meets the condition." : "No rows.";
    readAt.textContent = `Read at ${stamp(new Date().toISOString())}`;
  } catch (error) {
    if (signal.aborted) return;
    [next, readAt.textContent] = [null, ""];
    notice.replaceChildren(...prose(causeOf(error)));
  }
  more.disabled = next === null;
  draw(rows);
}

byId("table-form", HTMLElement).addEventListener("submit", (event) => {
  event.preventDefault();
  void showTables();
});
choice.addEventListener("change", () => showTables());
more.addEventListener("click", () => showTables(next));
