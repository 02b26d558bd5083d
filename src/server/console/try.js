// Runs a trial whenever the rules, the events or what is to be explained have changed.

import { Refusal, causeOf, request, runTrial } from "./api.js";
import { byId, prose } from "./dom.js";
import { Editor, RULE_WORDS } from "./editor.js";
import { showOutcome, showProblems } from "./results.js";
import { textOf } from "./sample.js";

const AFTER_TYPING_MS = 250;
const RETRY_MS = 2_000;

const view = byId("try-view", HTMLElement);
const source = byId("source", HTMLSelectElement);
const format = byId("format", HTMLSelectElement);
const sampleName = byId("sample-name", HTMLInputElement);
const key = byId("key", HTMLInputElement);
const results = byId("results", HTMLElement);
const refusal = byId("refusal", HTMLElement);
const diagnostics = byId("diagnostics", HTMLElement);
const rules = new Editor(byId("rules-editor", HTMLElement), {
  label: "Rules",
  placeholder: "rule Pair by id { match A -> B within 1m }",
  words: RULE_WORDS,
  onEdit: keepDraft,
});
const events = new Editor(byId("events-editor", HTMLElement), {
  label: "Events",
  placeholder: "Paste or drop JSON, CSV, TSV or a log",
  onEdit: keepDraft,
});

/** @type {{rules: string, events: string, format: string, name?: string} | null} */
let draft = JSON.parse(sessionStorage.getItem("draft") ?? "null");
let chosenRule = "";
let running = new AbortController();
let timer = 0;

/** @param {number} delay In milliseconds. A trial that is under way is given up, which stops it on the server too. */
function runAfter(delay) {
  running.abort();
  clearTimeout(timer);
  results.ariaBusy = "true";
  timer = setTimeout(run, delay);
}

async function run() {
  const { signal } = (running = new AbortController());
  const wishes = {
    format: format.value || undefined,
    name: sampleName.value || undefined,
    rule: chosenRule,
    key: key.value || undefined,
  };
  try {
    const outcome = await runTrial({ rules: rules.text, events: events.text, ...wishes }, signal);
    showProblems(diagnostics, rules, outcome.diagnostics);
    showProblems(byId("problems", HTMLElement), events, outcome.problems);
    showOutcome(outcome, wishes.key, explain);
    finish("");
  } catch (error) {
    if (signal.aborted) return;
    const problems = error instanceof Refusal ? error.diagnostics : [];
    showProblems(diagnostics, rules, problems);
    finish(problems.length > 0 ? "the rules have errors, so these are the results from before" : causeOf(error));
    if (!(error instanceof Refusal) || error.status === 503) timer = setTimeout(run, RETRY_MS);
  }
}

/** @param {string} cause Why the results are not of what the editors hold, if they are not. */
function finish(cause) {
  refusal.replaceChildren(...prose(cause));
  results.classList.toggle("stale", cause !== "");
  results.ariaBusy = "false";
}

/** @type {import("./results.js").Explain} */
function explain(rule, wantedKey) {
  [chosenRule, key.value] = [rule, wantedKey];
  runAfter(0);
}

function offerDraft() {
  source.querySelector("[value=draft]")?.removeAttribute("disabled");
  source.value = "draft";
}

function keepDraft() {
  draft = { rules: rules.text, events: events.text, format: format.value, name: sampleName.value };
  offerDraft();
  try {
    sessionStorage.setItem("draft", JSON.stringify(draft));
  } catch {
    // It is too large for the browser to keep, and an older one must not come back in its place.
    sessionStorage.removeItem("draft");
  }
  runAfter(AFTER_TYPING_MS);
}

/** @param {string} choice */
async function fetchSource(choice) {
  const text = async (/** @type {string} */ path) => (await request(path)).text();
  if (choice === "draft" && draft) return draft;
  if (choice === "running") return { rules: await text("v1/rules"), events: draft?.events ?? "", format: "" };
  const sample = `console/examples/${choice}`;
  return { rules: await text(sample.replace(/\w+$/, "cep")), events: await text(sample), format: "" };
}

async function loadSource() {
  const choice = source.value;
  try {
    const loaded = await fetchSource(choice);
    if (choice !== source.value) return;
    [rules.text, events.text, format.value] = [loaded.rules, loaded.events, loaded.format];
    sampleName.value = choice === "draft" || choice === "running" ? (draft?.name ?? "") : "";
    explain("", "");
  } catch (error) {
    refusal.replaceChildren(...prose(causeOf(error)));
  }
}

/** @param {File[]} files One whose name ends in `.cep` has rules, and any other has events. */
async function loadFiles(files) {
  for (const file of files) {
    try {
      const hasRules = /\.cep$/i.test(file.name);
      (hasRules ? rules : events).text = await textOf(file);
      if (!hasRules) sampleName.value = file.name;
      keepDraft();
    } catch (error) {
      refusal.replaceChildren(...prose(error instanceof Error ? error.message : String(error)));
    }
  }
}

function acceptFiles() {
  const picker = byId("file", HTMLInputElement);
  byId("open-file", HTMLElement).addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    void loadFiles([...(picker.files ?? [])]);
    picker.value = "";
  });
  for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    view.addEventListener(name, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      view.classList.toggle("dropping", name === "dragover");
      if (name === "drop") void loadFiles([...event.dataTransfer.files]);
    });
  }
}

export function startTrying() {
  source.addEventListener("change", loadSource);
  format.addEventListener("change", keepDraft);
  sampleName.addEventListener("input", keepDraft);
  key.addEventListener("input", () => runAfter(AFTER_TYPING_MS));
  acceptFiles();
  if (draft) offerDraft();
  void loadSource();
}
