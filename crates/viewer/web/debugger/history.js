// The Pixel history tab: each clear, draw and copy that touched the selected pixel or tried to.

import { el, loader, notice, prose } from "../core/dom.js";
import { navigate, state } from "../core/state.js";
import { historyOf } from "./answers.js";
import { numberInput, swatch } from "./controls.js";
import { isSelected, selectBesidePrevious } from "./place.js";

/** @import { Colour, FrameQuery, PixelEvent, Spot } from "./answers.js" */

/** @type {Record<string, [string, string]>} The tag and the reason, for each outcome that wrote nothing. */
const FAILURES = {
  culled: ["culled", "The primitive faces the side that is culled."],
  scissor: ["scissor test", "The pixel is outside the scissor rectangle."],
  discarded: ["discarded", "The fragment shader or the alpha test discarded the fragment."],
  stencil: ["stencil test", "The fragment failed the stencil test."],
  depth: ["depth test", "The fragment failed the depth test."],
};

/**
 * The selected pixel's history, if a pixel is selected.
 * @param {FrameQuery | null} frame
 */
export function selectedHistory(frame) {
  const { x, y, target } = state;
  if (!frame || x === null || y === null) return null;
  return historyOf({ ...frame, x, y, target: target || null });
}

/** @param {number | null} value */
const isByte = (value) =>
  value !== null && value >= 0 && value <= 1 && Math.abs(value * 255 - Math.round(value * 255)) < 1e-9;

/**
 * @param {Colour} colour
 * @param {boolean} asBytes
 */
function colourElement(colour, asBytes) {
  if (!colour) return el("span", "colour dim", "undefined");
  const bytes = colour.map((value) => Math.round((value ?? 0) * 255));
  const exact = colour.map((value) => value ?? "not finite").join(" ");
  const text = el("code", {}, asBytes ? bytes.join(" ") : exact);
  return el("span", { className: "colour", title: `RGBA ${exact}` }, swatch(bytes), text);
}

/** @param {Spot} spot */
const spotName = ({ target, at }) => `${target} at (${at.join(", ")})`;

/**
 * @param {PixelEvent} event
 * @param {boolean} asBytes
 */
function eventElement({ function: name, call, outcome, before, after, source }, asBytes) {
  const [tag, reason] = FAILURES[outcome] ?? [outcome, null];
  const colours = el(
    "span",
    "colours",
    colourElement(before, asBytes),
    el("span", "dim", "→"),
    colourElement(after, asBytes),
  );
  return el(
    "button",
    "event",
    el(
      "span",
      "row",
      el("code", "clipped", name),
      el("span", "dim grows", `call ${call}`),
      el("span", reason ? "tag warning" : "tag", tag),
    ),
    reason && el("span", "dim", reason),
    source && el("span", "dim", `Copied from ${spotName(source)}`),
    colours,
  );
}

export class History {
  #x = numberInput("Pixel x", () => this.#readPixel());
  #y = numberInput("Pixel y", () => this.#readPixel());
  #caption = el("span", "dim grows clipped");
  #listing = el("div", "scrolls");
  #load = loader(this.#listing);
  element = el(
    "div",
    "tab-body",
    el("div", "row", el("label", {}, "x", this.#x), el("label", {}, "y", this.#y), this.#caption),
    this.#listing,
  );
  /** @type {FrameQuery | null} */
  #frame = null;
  /** @type {WeakMap<Element, PixelEvent>} */
  #events = new WeakMap();

  /** @param {(target: string) => void} onTarget Told the target of an event that is about to be selected. */
  constructor(onTarget) {
    this.onTarget = onTarget;
  }

  /**
   * @param {FrameQuery | null} frame
   * @param {boolean} isEdited Whether a shader is, which the history takes no account of.
   */
  async show(frame, isEdited) {
    this.#frame = frame;
    const { x, y, target } = state;
    this.#x.value = String(x ?? "");
    this.#y.value = String(y ?? "");
    this.#caption.textContent = `in ${target || "the frame"}${isEdited ? ", without edits" : ""}`;
    await this.#load(JSON.stringify([frame, x, y, target]), () => this.#list(frame));
    for (const button of this.#listing.querySelectorAll(".event")) {
      const event = this.#events.get(button);
      button.ariaCurrent = String(event !== undefined && isSelected(event));
    }
  }

  #readPixel() {
    const x = Math.round(this.#x.valueAsNumber);
    const y = Math.round(this.#y.valueAsNumber);
    if (x >= 0 && y >= 0) navigate({ ...this.#frame, x, y });
  }

  /** @param {FrameQuery | null} frame */
  async #list(frame) {
    const answer = await selectedHistory(frame);
    if (!answer)
      return notice("empty", "Click a pixel", "You will see each clear, draw and copy that touched it.");
    const { history = [], error } = answer;
    if (error) return notice("error", "There is no history", prose(error));
    if (history.length === 0) return notice("empty", "Nothing touched this pixel in this frame");
    const hasCopies = history.some(({ source }) => source !== null);
    const listing = el("div", "events");
    let lastSpot = "";
    for (const event of history) {
      const spot = spotName(event);
      if (hasCopies && spot !== lastSpot) listing.append(el("p", "dim", `In ${spot}`));
      lastSpot = spot;
      const button = eventElement(event, [...(event.before ?? []), ...(event.after ?? [])].every(isByte));
      button.onclick = () => {
        this.onTarget(event.target);
        if (frame) selectBesidePrevious(frame, event);
      };
      this.#events.set(button, event);
      listing.append(button);
    }
    return listing;
  }
}
