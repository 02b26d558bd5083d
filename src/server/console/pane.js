// An editor for one or more files, with a button for each, and the problems that they have.

import { button, element, prose, refill } from "./dom.js";
import { Editor } from "./editor.js";

/** @typedef {import("./api.js").Problem} Problem */
/** @typedef {import("./workspace.js").Document} Document */

const NOT_SHOWN = "This file is compressed, or is not UTF-8, so it is not shown. It is read as cantab run reads it.";

export class Pane {
  #editor;
  #names = element("div", "names");
  #list;
  #placeholder;
  /** @type {Document[]} */
  #documents = [];
  /** @type {Document | undefined} */
  #shown;
  /** @type {Problem[]} */
  #problems = [];

  /**
   * @param {HTMLElement} host
   * @param {HTMLElement} list For the problems.
   * @param {{label: string, placeholder: string, words?: RegExp, onEdit: () => void}} options
   */
  constructor(host, list, { label, placeholder, words, onEdit }) {
    this.#list = list;
    this.#placeholder = placeholder;
    host.before(this.#names);
    const edit = (/** @type {string} */ text) => {
      Object.assign(this.#shown ?? {}, { text, isTyped: true });
      onEdit();
    };
    this.#editor = new Editor(host, { label, words, onEdit: edit });
  }

  /** @param {Document[]} documents */
  load(documents) {
    this.#documents = documents;
    this.showProblems([]);
    this.#show(documents[0]);
  }

  /** @param {Document | undefined} document */
  #show(document) {
    this.#shown = document;
    const isHidden = document?.base64 !== undefined;
    this.#editor.load(document?.text ?? "", isHidden ? NOT_SHOWN : this.#placeholder, isHidden);
    this.#underline();
    const chips = this.#documents
      .filter(({ name }) => name)
      .map((other) => {
        const chip = button("chip", () => this.#show(other), other.name);
        chip.ariaPressed = String(other === document);
        return chip;
      });
    refill(this.#names, chips);
  }

  /** @param {Problem} problem */
  #documentOf({ file }) {
    return this.#documents.find(({ name }) => name === file) ?? this.#documents[0];
  }

  #underline() {
    this.#editor.underline(this.#problems.filter((problem) => this.#documentOf(problem) === this.#shown));
  }

  /** @param {Problem[]} problems */
  showProblems(problems) {
    this.#problems = problems;
    this.#underline();
    const items = problems.map((problem) => {
      const { severity, file, line, column, message, help } = problem;
      const place = [this.#documents.length > 1 && file, line, column].filter(Boolean).join(":");
      const words = element("span", "", ...prose(message), help ? element("span", "hint", ...prose(help)) : "");
      const goThere = () => {
        if (this.#documentOf(problem) !== this.#shown) this.#show(this.#documentOf(problem));
        this.#editor.select(problem);
      };
      return element("li", "", button(severity, goThere, element("span", "place", `${severity} ${place}`), words));
    });
    refill(this.#list, items);
  }
}
