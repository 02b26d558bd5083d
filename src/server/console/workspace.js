// The rules and samples of each thing that Try can start from. Each keeps its own edits, so choosing another loses nothing.

import { request } from "./api.js";

/**
 * @typedef {object} Document A file with `base64` is compressed, or is not UTF-8, and is not edited here.
 * @property {string} name It is empty for text that was typed or pasted into an empty editor.
 * @property {string} text
 * @property {string} [base64]
 * @property {boolean} [isTyped] Its text is nowhere else.
 * @typedef {{rules: Document[], samples: Document[], format: string}} Workspace
 */

/** @type {{chosen: string, edited: Record<string, Workspace>, lost: string[]}} */
const stored = JSON.parse(sessionStorage.getItem("workspaces") ?? '{"chosen":"","edited":{},"lost":[]}');
const edited = new Map(Object.entries(stored.edited));
let isAllStored = true;

/** The choice of the last visit, and the files that were too large to keep since then. */
export const { chosen: lastChoice, lost: lostFiles } = stored;

/** @returns {Document} */
export function blank() {
  return { name: "", text: "" };
}

/** @param {string} choice */
export function isEdited(choice) {
  return edited.has(choice);
}

/** @param {string} path */
async function text(path) {
  return (await request(path)).text();
}

/**
 * Puts the running rules in a workspace, unless its rules are the user's own. Says whether that changed them.
 * @param {Workspace} workspace
 */
export async function takeRunningRules(workspace) {
  const isOwn = () => workspace.rules.some(({ name, isTyped }) => name || isTyped);
  if (isOwn()) return false;
  const running = await text("v1/rules");
  if (isOwn() || running === workspace.rules[0]?.text) return false;
  workspace.rules = [{ name: "", text: running }];
  return true;
}

/**
 * @param {string} choice
 * @returns {Promise<Workspace>}
 */
export async function workspaceOf(choice) {
  const own = edited.get(choice);
  if (own) return own;
  if (choice === "own" || choice === "running") return { rules: [blank()], samples: [blank()], format: "" };
  const sample = `console/examples/${choice}`;
  const [rules, events] = [await text(sample.replace(/\w+$/, "cep")), await text(sample)];
  return { rules: [{ name: "", text: rules }], samples: [{ name: "", text: events }], format: "" };
}

/**
 * @param {string} choice
 * @param {Workspace} [workspace] Without it, the choice's edits are dropped.
 */
export function keep(choice, workspace) {
  if (workspace) edited.set(choice, workspace);
  else edited.delete(choice);
  remember(choice);
}

/**
 * If the browser has no room for all, it keeps what was typed, or else the rules.
 * @param {string} choice
 */
export function remember(choice) {
  /** @type {((sample: Document) => unknown)[]} */
  const tests = [() => true, (sample) => sample.isTyped, () => false];
  isAllStored = tests.findIndex((isKept) => store(choice, isKept)) === 0;
}

/**
 * @param {string} chosen
 * @param {(sample: Document) => unknown} isKept
 */
function store(chosen, isKept) {
  const lost = [...edited.values()].flatMap(({ samples }) => samples.filter((sample) => !isKept(sample)));
  const kept = [...edited].map(([choice, workspace]) => {
    const samples = workspace.samples.filter(isKept);
    return [choice, { ...workspace, samples: samples.length > 0 ? samples : [blank()] }];
  });
  try {
    const names = [...new Set(lost.map(({ name }) => name || "events"))];
    sessionStorage.setItem("workspaces", JSON.stringify({ chosen, edited: Object.fromEntries(kept), lost: names }));
    return true;
  } catch {
    return false;
  }
}

window.addEventListener("beforeunload", (event) => {
  if (!isAllStored) event.preventDefault();
});
