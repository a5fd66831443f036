// A frame as a tree of labels, passes and draws. Only the rows in view are elements, as there may be thousands.

import { el, fill, loader, notice, prose } from "../core/dom.js";
import { clamp, counted, replayDuration } from "../core/format.js";
import { state } from "../core/state.js";
import { outlineOf } from "./answers.js";
import { isSelected, select } from "./place.js";

/** @import { FrameQuery, Step } from "./answers.js" */
/** @typedef {{step: Step, top: number, height: number}} Row */

const ROW_PIXELS = 24;
const THUMBNAIL_ROW_PIXELS = 44;
const INDENT_PIXELS = 10;
/** Deeper rows would have no room left for their names. */
const DEEPEST_INDENT = 8;

/** @param {Step} step */
const isGroup = ({ kind }) => kind === "label" || kind === "pass";

export class Tree {
  #heading = el("header");
  #message = el("div");
  #load = loader(this.#message);
  #sheet = el("div");
  #scroller = el("div", { className: "steps", role: "tree", ariaLabel: "Frame", tabIndex: 0 }, this.#sheet);
  element = el("section", "outline", this.#heading, this.#scroller);

  /** @type {FrameQuery | null} */
  #frame = null;
  /** @type {Step[]} */
  #steps = [];
  /** @type {Row[]} Those of the steps that are not folded away. */
  #rows = [];
  /** @type {Set<Step>} */
  #folded = new Set();
  /** @type {Step | undefined} A group has the call of its last draw, so the URL cannot tell the two apart. */
  #cursor;
  #frameNs = 0;

  constructor() {
    this.#scroller.prepend(this.#message);
    this.#scroller.onscroll = () => this.#render();
    new ResizeObserver(() => this.#render()).observe(this.#scroller);
  }

  /** @param {FrameQuery | null} frame */
  async show(frame) {
    const key = JSON.stringify(frame);
    if (key !== JSON.stringify(this.#frame)) {
      this.#frame = frame;
      this.#setSteps([]);
      fill(this.#message);
    }
    await this.#load(key, async () => {
      if (!frame) return notice("empty", "No frame is selected");
      const { steps = [], error } = await outlineOf(frame);
      if (key === JSON.stringify(this.#frame)) this.#setSteps(steps);
      if (error) return notice("error", "There is no tree", prose(error));
      return steps.length === 0 && notice("empty", "This frame draws nothing");
    });
    this.#followSelection();
  }

  /**
   * @param {string} key
   * @returns {boolean} Whether it took the key.
   */
  key(key) {
    if (key === "ArrowDown") this.#move(1);
    else if (key === "ArrowUp") this.#move(-1);
    else if (key === "ArrowLeft") this.#foldAtCursor();
    else if (key === "ArrowRight" && this.#cursor) this.#setFolded(this.#cursor, false);
    else return false;
    return true;
  }

  /** @param {Step[]} steps */
  #setSteps(steps) {
    this.#steps = steps;
    this.#folded.clear();
    this.#cursor = undefined;
    this.#frameNs = 0;
    for (const step of steps) {
      if (!isGroup(step)) this.#frameNs += step.ns ?? 0;
    }
    const draws = counted(steps.filter(({ kind }) => kind === "draw").length, "draw");
    fill(
      this.#heading,
      el("h2", "grows", this.#frame ? `Frame ${this.#frame.frame}` : "Frame"),
      steps.length > 0 && el("span", "dim", draws),
      this.#frameNs > 0 && el("span", { title: "In the replay" }, replayDuration(this.#frameNs)),
    );
    this.#layOut();
  }

  #layOut() {
    this.#rows = [];
    let top = 0;
    let foldedDepth = Infinity;
    for (const step of this.#steps) {
      if (step.depth > foldedDepth) continue;
      foldedDepth = this.#folded.has(step) ? step.depth : Infinity;
      const height = step.thumbnail ? THUMBNAIL_ROW_PIXELS : ROW_PIXELS;
      this.#rows.push({ step, top, height });
      top += height;
    }
    this.#sheet.style.height = `${top}px`;
    this.#render();
  }

  #render() {
    const { scrollTop, clientHeight } = this.#scroller;
    const inView = this.#rows.filter(
      ({ top, height }) => top + height > scrollTop && top < scrollTop + clientHeight,
    );
    fill(this.#sheet, ...inView.map((row) => this.#rowElement(row)));
    const isCursorInView = inView.some(({ step }) => step === this.#cursor);
    this.#scroller.setAttribute("aria-activedescendant", isCursorInView ? "selected-step" : "");
  }

  /** @param {Row} row */
  #rowElement({ step, top, height }) {
    const isFolded = this.#folded.has(step);
    const fold = el("span", { className: "fold", title: isFolded ? "Unfold" : "Fold" }, isFolded ? "▸" : "▾");
    fold.onclick = (event) => {
      event.stopPropagation();
      this.#setFolded(step, !isFolded);
    };
    const time = el("span", "number", replayDuration(step.ns));
    time.style.setProperty("--share", `${(100 * (step.ns ?? 0)) / Math.max(this.#frameNs, 1)}%`);
    const element = el(
      "div",
      {
        className: "step",
        id: step === this.#cursor ? "selected-step" : "",
        role: "treeitem",
        title: isGroup(step) ? step.name : `${step.name}, call ${step.call}`,
        ariaLevel: String(step.depth + 1),
        ariaSelected: String(step === this.#cursor),
        ariaExpanded: isGroup(step) ? String(!isFolded) : null,
        onclick: () => this.#choose(step),
      },
      isGroup(step) && fold,
      step.thumbnail && el("img", { src: `data:image/png;base64,${step.thumbnail}`, alt: "" }),
      el("span", "grows clipped", step.name),
      !isGroup(step) && el("span", "call-id", step.call),
      time,
    );
    element.style.top = `${top}px`;
    element.style.height = `${height}px`;
    // Work has no arrow, so it needs one more indent to line up with its group's name.
    const indents = Math.min(step.depth, DEEPEST_INDENT) + (isGroup(step) ? 0 : 1);
    element.style.paddingLeft = `${8 + INDENT_PIXELS * indents}px`;
    return element;
  }

  /**
   * The groups that a step lies in, innermost first.
   * @param {Step} step
   */
  #groupsOf(step) {
    const groups = [];
    let { depth } = step;
    for (const earlier of this.#steps.slice(0, this.#steps.indexOf(step)).reverse()) {
      if (earlier.depth >= depth) continue;
      groups.push(earlier);
      depth = earlier.depth;
    }
    return groups;
  }

  /** Puts the cursor on the selected call, and brings it into view. */
  #followSelection() {
    if (this.#cursor && isSelected(this.#cursor)) return;
    this.#cursor = this.#steps.find((step) => !isGroup(step) && isSelected(step));
    this.#reveal();
  }

  #reveal() {
    for (const group of this.#cursor ? this.#groupsOf(this.#cursor) : []) this.#folded.delete(group);
    this.#layOut();
    const row = this.#rows.find(({ step }) => step === this.#cursor);
    if (!row) return;
    const { scrollTop, clientHeight } = this.#scroller;
    this.#scroller.scrollTop = clamp(scrollTop, row.top + row.height - clientHeight, row.top);
  }

  /**
   * Selects a step, and compares its state with that of the work before it.
   * @param {Step} step
   */
  #choose(step) {
    const earlier = this.#steps.slice(0, this.#steps.indexOf(step)).reverse();
    const since = earlier.find((other) => !isGroup(other));
    this.#cursor = step;
    this.#reveal();
    select(this.#frame, step, since);
  }

  /** @param {-1 | 1} way */
  #move(way) {
    let index = this.#rows.findIndex(({ step }) => step === this.#cursor);
    if (index < 0 && state.call !== null) {
      // The selected call is no step, so it lies between two rows.
      const runs = state.submit ?? state.call;
      index = this.#rows.findIndex(({ step }) => !isGroup(step) && (step.submit ?? step.call) > runs);
      if (index >= 0 && way > 0) index -= 1;
    } else if (index < 0 && way < 0) {
      index = this.#rows.length;
    }
    const row = this.#rows[index + way];
    if (row) this.#choose(row.step);
  }

  #foldAtCursor() {
    const cursor = this.#cursor;
    if (!cursor) return;
    const group = isGroup(cursor) && !this.#folded.has(cursor) ? cursor : this.#groupsOf(cursor)[0];
    if (group) this.#setFolded(group, true);
  }

  /**
   * @param {Step} step
   * @param {boolean} isFolded
   */
  #setFolded(step, isFolded) {
    if (!isGroup(step)) return;
    if (isFolded) this.#folded.add(step);
    else this.#folded.delete(step);
    const hidesCursor = isFolded && this.#cursor && this.#groupsOf(this.#cursor).includes(step);
    if (hidesCursor) this.#choose(step);
    else this.#layOut();
  }
}
