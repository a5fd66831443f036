// Paints the slices of any track. The server sends each one's look, so nothing here knows a source.

import { inkOn } from "../core/canvas.js";
import { el } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { caption, extent, fillRun } from "./strip.js";

/** @import { Look, SliceItem } from "../core/types.js" */
/** @import { Item, Painter, Strip } from "./strip.js" */

/**
 * What it takes to draw a slice.
 * @typedef {Item & Pick<SliceItem, "busy_ns" | "dur_ns" | "label">
 *   & {look: Pick<Look, "colour" | "is_pale" | "short_label">}} DrawnSlice
 */

/** A narrower slice gets no caption. */
export const CAPTION_PIXELS = 24;
const PALE_ALPHA = 0.4;
/** For the colours that are only a number. */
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
 * @param {Strip} strip
 * @param {DrawnSlice[]} items
 */
export function drawSlices(strip, items) {
  for (const item of items) {
    const { look, label } = item;
    const name = typeof look.colour === "number" ? PALETTE[look.colour % PALETTE.length] : look.colour;
    const colour = strip.colour(name ?? "call");
    fillRun(strip, item, colour, look.is_pale ? PALE_ALPHA : 1);

    const [left, width] = extent(strip, item, 1);
    if (item.count > 1 || width < CAPTION_PIXELS) continue;
    const short = look.short_label ?? label;
    const texts = [`${label} · ${duration(item.dur_ns)}`, `${short} · ${duration(item.dur_ns)}`, short];
    caption(strip, texts, [left, width], look.is_pale ? strip.colour("text") : inkOn(colour));
  }
}

/** @type {Painter<SliceItem>} */
export const slices = {
  height: 30,
  draw: drawSlices,
  describe({ label, dur_ns, count, look }, { noun }) {
    const place = look.place === null ? "" : ` ${look.place}`;
    const note = count > 1 ? `the longest of ${counted(count, noun)}; zoom in for more` : look.note;
    return [el("strong", {}, `${label} · ${duration(dur_ns)}${place}`), note && el("span", "dim", note)];
  },
  select({ slice, look, start_ns, end_ns }, { row }) {
    if (slice !== null) return { row, slice };
    if (look.call !== null) return { call: look.call };
    return { start: start_ns, end: end_ns };
  },
};
