// What every painter draws with.

import { write } from "../core/canvas.js";

/** @import { Surface } from "../core/canvas.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { State } from "../core/state.js" */
/** @import { Overview } from "../core/types.js" */

/**
 * @typedef {{start_ns: number, end_ns: number, count: number}} Item One thing on a track, or a run of them.
 * @typedef {Surface & {top: number, bottom: number, x: (ns: number) => number}} Strip Where one row is drawn.
 */

/**
 * What a painter is told of its row.
 * @typedef {object} Subject
 * @property {Overview} overview
 * @property {string} name
 * @property {string} noun What one of its events is called.
 * @property {string} [unit] Only a counter has one.
 * @property {number} [pid]
 * @property {number} [row] The number of a declared track's row.
 */

/**
 * @template {Item} T
 * @typedef {object} Painter
 * @property {number} height That of a track.
 * @property {(strip: Strip, items: T[], subject: Subject) => void} draw
 * @property {(item: T, subject: Subject) => Child[]} describe The item's tooltip.
 * @property {(item: T, subject: Subject) => Partial<State>} select What a click on the item selects.
 */

/** The opacity of what a run covers but does not fill. */
const RUN_ALPHA = 0.35;

/**
 * An item's left edge and width, cut to the canvas and never too thin to see.
 * @param {Pick<Strip, "x" | "width">} strip
 * @param {{start_ns: number, end_ns: number}} item
 * @param {number} least
 * @returns {[number, number]}
 */
export function extent({ x, width }, item, least) {
  const left = Math.round(Math.max(x(item.start_ns), -2));
  const right = Math.round(Math.min(x(item.end_ns), width + 2));
  return [left, Math.max(right - left, least)];
}

/**
 * Leaves a line between an item and the next, if there is room for one.
 * @param {number} width
 */
export const bodyWidth = (width) => (width > 4 ? width - 1 : width);

/**
 * Fills a call or a slice. A run of them is pale, and solid as high as its share of time inside them.
 * @param {Strip} strip
 * @param {Item & {busy_ns: number}} item
 * @param {string} colour
 * @param {number} alpha
 */
export function fillRun(strip, item, colour, alpha) {
  const { context, top, bottom } = strip;
  const [left, width] = extent(strip, item, 1);
  const share = item.count === 1 ? 1 : item.busy_ns / Math.max(item.end_ns - item.start_ns, 1);
  const solidTop = bottom - Math.min(share, 1) * (bottom - top);
  context.fillStyle = colour;
  context.globalAlpha = alpha * RUN_ALPHA;
  context.fillRect(left, top, bodyWidth(width), solidTop - top);
  context.globalAlpha = alpha;
  context.fillRect(left, solidTop, bodyWidth(width), bottom - solidTop);
  context.globalAlpha = 1;
}

/**
 * Writes the first of the texts that fits.
 * @param {Strip} strip
 * @param {string[]} texts
 * @param {[number, number]} place Its left edge and width.
 * @param {string} ink
 * @param {number} y
 */
export function caption(strip, texts, [left, width], ink, y = (strip.top + strip.bottom) / 2) {
  const text = texts.find((text) => strip.context.measureText(text).width + 10 < width);
  if (text) write(strip, text, [left + width / 2, y], "center", ink);
}
