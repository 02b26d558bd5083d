// Runs a trial whenever the rules, the events or what is to be explained have changed.

import { Refusal, causeOf, runTrial } from "./api.js";
import { byId, element, prose } from "./dom.js";
import { RULE_WORDS } from "./editor.js";
import { Pane } from "./pane.js";
import { showOutcome } from "./results.js";
import { documentOf, isRuleFile } from "./sample.js";
import { isEdited, keep, lastChoice, lostFiles, remember, takeRunningRules, workspaceOf } from "./workspace.js";

/** @typedef {import("./workspace.js").Document} Document */

const AFTER_TYPING_MS = 250;
const RETRY_MS = 2_000;

const view = byId("try-view", HTMLElement);
const source = byId("source", HTMLSelectElement);
const reset = byId("reset", HTMLButtonElement);
const format = byId("format", HTMLSelectElement);
const sampleName = byId("sample-name", HTMLInputElement);
const key = byId("key", HTMLInputElement);
const results = byId("results", HTMLElement);
const refusal = byId("refusal", HTMLElement);
const fileRefusals = byId("file-refusals", HTMLElement);
const rules = new Pane(byId("rules-editor", HTMLElement), byId("diagnostics", HTMLElement), {
  label: "Rules",
  placeholder: "rule Pair by id { match A -> B within 1m }",
  words: RULE_WORDS,
  onEdit: keepEdits,
});
const samples = new Pane(byId("events-editor", HTMLElement), byId("problems", HTMLElement), {
  label: "Events",
  placeholder: "Paste or drop JSON, CSV, TSV or a log",
  onEdit: keepEdits,
});

/** @type {import("./workspace.js").Workspace} */
let workspace = { rules: [], samples: [], format: "" };
/** The choice that `workspace` is of, which the menu is ahead of while another is fetched. */
let choice = "";
/** @type {{rule: string, at?: string, key?: string}} The key is a chosen detection's, which may have spaces around it. */
let focus = { rule: "" };
/** @type {string[]} The input settings that the broker's flags give. */
let inputFlags = [];
let running = new AbortController();
let timer = 0;

/** @param {number} delay In milliseconds. A trial that is under way is given up, which stops it on the server too. */
function runAfter(delay) {
  running.abort();
  clearTimeout(timer);
  results.ariaBusy = "true";
  timer = setTimeout(run, delay);
}

/** @param {Document} document */
function asFile({ name, text, base64 }) {
  return { name: name || undefined, ...(base64 ? { base64 } : { text }) };
}

async function run() {
  const { signal } = (running = new AbortController());
  const wishes = { ...focus, format: workspace.format || undefined, key: (focus.key ?? key.value.trim()) || undefined };
  const files = { rule_files: workspace.rules.map(asFile), samples: workspace.samples.map(asFile) };
  try {
    const outcome = await runTrial({ ...files, ...wishes }, signal);
    rules.showProblems(outcome.diagnostics);
    samples.showProblems(outcome.problems);
    showOutcome(outcome, wishes, explain);
    finish("");
  } catch (error) {
    if (signal.aborted) return;
    const problems = error instanceof Refusal ? error.diagnostics : [];
    rules.showProblems(problems);
    finish(problems.length > 0 ? "the rules have errors, so these are the results from before" : causeOf(error));
    if (!(error instanceof Refusal) || error.status === 503) timer = setTimeout(run, RETRY_MS);
  }
}

/** @param {string} cause Why the results are not of what the editors hold, if they are not. */
function finish(cause) {
  refusal.replaceChildren(...prose(cause));
  results.classList.toggle("stale", cause !== "");
  if (cause) byId("records", HTMLElement).replaceChildren();
  results.ariaBusy = "false";
}

/** @type {import("./results.js").Explain} */
function explain(rule, detection) {
  focus = { rule, at: detection?.time, key: detection?.key ?? focus.key };
  key.value = detection?.key ?? key.value;
  runAfter(0);
}

function keepEdits() {
  keep(choice, workspace);
  showChoices();
  runAfter(AFTER_TYPING_MS);
}

function showChoices() {
  for (const option of source.options) {
    option.text = option.text.replace(/ \(edited\)$/, "") + (isEdited(option.value) ? " (edited)" : "");
  }
  reset.hidden = !isEdited(choice);
  format.value = workspace.format;
  sampleName.hidden = workspace.samples.length > 1;
  sampleName.value = workspace.samples[0]?.name ?? "";
}

/** @param {string[]} causes They stay until other files are opened, or another source is chosen. */
function showFileRefusals(causes) {
  fileRefusals.replaceChildren(...causes.map((cause) => element("div", "", ...prose(cause))));
}

async function followRunningRules() {
  const followed = workspace;
  let remark = "";
  if (choice === "running") {
    const flags = inputFlags.map((flag) => `\`${flag}\``).join(", ");
    if (flags)
      remark = `the broker's flags set ${flags}. To read events as it does, set the same in an \`input\` block`;
    try {
      if ((await takeRunningRules(followed)) && followed === workspace) {
        rules.load(workspace.rules);
        explain(focus.rule);
      }
    } catch (error) {
      remark = `the running rules cannot be shown: ${causeOf(error)}`;
    }
  }
  if (followed === workspace) byId("rules-notice", HTMLElement).replaceChildren(...prose(remark));
}

/** @param {import("./api.js").Status} status The first, or one that has other rules than the last. */
export function noteRunningRules(status) {
  inputFlags = status.input_flags ?? [];
  void followRunningRules();
}

async function loadSource() {
  const wanted = source.value;
  try {
    const loaded = await workspaceOf(wanted);
    if (wanted !== source.value) return;
    [choice, workspace, key.value, focus] = [wanted, loaded, "", { rule: "" }];
    remember(choice);
    rules.load(workspace.rules);
    samples.load(workspace.samples);
    showChoices();
    explain("");
    await followRunningRules();
  } catch (error) {
    source.value = choice || wanted;
    showFileRefusals([causeOf(error)]);
  }
}

/**
 * @param {Document[]} documents
 * @param {string} what
 */
function mayReplace(documents, what) {
  return !documents.some(({ isTyped, text }) => isTyped && text) || confirm(`Replace the ${what} that you typed?`);
}

/** @param {File[]} files Those whose names end in `.cep` have rules, and the others have events. */
async function loadFiles(files) {
  /** @type {{rules: Document[], samples: Document[], causes: string[]}} */
  const opened = { rules: [], samples: [], causes: [] };
  for (const file of files.sort((one, other) => (one.name < other.name ? -1 : 1))) {
    try {
      opened[isRuleFile(file) ? "rules" : "samples"].push(await documentOf(file));
    } catch (error) {
      opened.causes.push(`${error instanceof Error ? error.message : String(error)}. The results are without it`);
    }
  }
  showFileRefusals(opened.causes);
  if (opened.rules.length > 0 && mayReplace(workspace.rules, "rules")) rules.load((workspace.rules = opened.rules));
  if (opened.samples.length > 0 && mayReplace(workspace.samples, "events")) {
    samples.load((workspace.samples = opened.samples));
    workspace.format = "";
  }
  if (opened.rules.length + opened.samples.length > 0) keepEdits();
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
  source.addEventListener("change", () => {
    showFileRefusals([]);
    void loadSource();
  });
  reset.addEventListener("click", () => {
    if (!confirm("Drop your edits, and any files that you opened?")) return;
    keep(choice);
    showFileRefusals([]);
    void loadSource();
  });
  format.addEventListener("change", () => {
    workspace.format = format.value;
    keepEdits();
  });
  sampleName.addEventListener("input", () => {
    Object.assign(workspace.samples[0] ?? {}, { name: sampleName.value });
    samples.load(workspace.samples);
    keepEdits();
  });
  key.addEventListener("input", () => {
    focus = { rule: focus.rule };
    runAfter(AFTER_TYPING_MS);
  });
  acceptFiles();
  source.value = lastChoice || source.value;
  showFileRefusals(lostFiles.map((name) => `\`${name}\` was too large for the browser to keep; open it again`));
  void loadSource();
}
