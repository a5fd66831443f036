// What every kind of track draws with.

import { write } from "./canvas.js";

/** @import { Surface } from "./canvas.js" */
/** @import { State } from "./state.js" */
/** @import { Item, Overview, Track } from "./types.js" */

/**
 * Where one track is drawn.
 * @typedef {Surface & {top: number, bottom: number, x: (ns: number) => number}} Strip
 * @typedef {Strip & {overview: Overview, threadBottom?: (tid: number) => number | null}} Lane `threadBottom` is where arrows from a thread begin.
 */

/**
 * @template {Item} T
 * @typedef {object} Kind
 * @property {number} height
 * @property {(lane: Lane, items: T[], track: Track) => void} draw
 * @property {(item: T, overview: Overview, track: Track) => import("./dom.js").Child[]} describe
 * @property {(item: T, track: Track) => Partial<State>} select
 */

const PALETTE = [
  "app-cpu",
  "app-blocked",
  "driver-cpu",
  "shader-compile",
  "upload",
  "readback",
  "gpu",
  "present-wait",
];

/**
 * A colour that tells one numbered thing from its neighbours.
 * @param {Surface} surface
 * @param {number} number
 */
export const colourOf = ({ colour }, number) => colour(PALETTE[number % PALETTE.length] ?? "call");

/**
 * An item's left edge and width, cut to the canvas and never too thin to see.
 * @param {Strip} lane
 * @param {Item} item
 * @param {number} least
 * @returns {[number, number]}
 */
export function extent({ x, width }, item, least) {
  const left = Math.round(Math.max(x(item.start_ns), -2));
  return [left, Math.max(Math.round(Math.min(x(item.end_ns), width + 2)) - left, least)];
}

/**
 * Writes the first of the texts that fits.
 * @param {Strip} lane
 * @param {string[]} texts
 * @param {[number, number]} place Its left edge and width.
 * @param {number} y
 * @param {string} ink
 */
export function caption(lane, texts, [left, width], y, ink) {
  const text = texts.find((text) => lane.context.measureText(text).width + 10 < width);
  if (text) write(lane, text, [left + width / 2, y], "center", ink);
}
