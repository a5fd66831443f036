// A text area with line numbers, whose compile errors lead to their lines.

import { el, fill } from "../core/dom.js";

/** @import { Mistake } from "./answers.js" */

/** As in the style sheet. */
const LINE_PIXELS = 18;

export class Editor {
  area = el("textarea", { ariaLabel: "Shader source", spellcheck: false, wrap: "off" });
  #gutter = el("div", { className: "gutter", ariaHidden: "true" });
  element = el("div", "editor", this.#gutter, this.area);
  mistakeList = el("ul", { className: "mistakes", role: "alert" });
  /** @type {Mistake[]} */
  #mistakes = [];

  /** @param {() => void} onInput */
  constructor(onInput) {
    this.area.oninput = () => {
      if (this.#lines.length !== this.#gutter.childElementCount) this.#numberLines();
      onInput();
    };
    this.area.onscroll = () => (this.#gutter.scrollTop = this.area.scrollTop);
  }

  get #lines() {
    return this.area.value.split("\n");
  }

  /**
   * @param {string} text
   * @param {Mistake[]} mistakes
   */
  show(text, mistakes) {
    // Setting the same text would lose the caret and the steps to undo.
    if (text !== this.area.value) this.area.value = text;
    this.#mistakes = mistakes;
    this.#numberLines();
    const items = mistakes.map(({ line, message }) => {
      if (line === null) return el("li", {}, el("code", {}, message));
      return el("li", {}, el("button", { onclick: () => this.goToLine(line) }, `Line ${line}: ${message}`));
    });
    fill(this.mistakeList, ...items);
  }

  /** @param {number} line The first is 1. */
  goToLine(line) {
    const lines = this.#lines;
    let start = 0;
    for (const earlier of lines.slice(0, line - 1)) start += earlier.length + 1;
    this.area.focus();
    this.area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    this.scrollToLine(line);
  }

  /** @param {number} line */
  scrollToLine(line) {
    this.area.scrollTo(0, line * LINE_PIXELS - this.area.clientHeight / 2);
  }

  #numberLines() {
    const wrong = new Set(this.#mistakes.map(({ line }) => line));
    this.#gutter.replaceChildren();
    for (let line = 1, count = this.#lines.length; line <= count; line++) {
      this.#gutter.append(el("div", wrong.has(line) ? "wrong" : "", line));
    }
    this.#gutter.scrollTop = this.area.scrollTop;
  }
}
