// Paints the values of any counter as bars.

import { write } from "../core/canvas.js";
import { el } from "../core/dom.js";
import { counted, duration, moment, quantity } from "../core/format.js";
import { caption, extent } from "./strip.js";

/** @import { PointItem } from "../core/types.js" */
/** @import { Painter, Strip } from "./strip.js" */

/**
 * @param {number | null} value
 * @param {string} unit
 */
const shown = (value, unit) => (value === null ? "lost" : quantity(value, unit));

/**
 * A bar is solid from zero to its mean, and pale as far as its extremes. What was lost is tinted, and has no bar.
 * @param {Strip} strip
 * @param {PointItem[]} items
 * @param {{unit?: string}} counter
 */
export function drawPoints(strip, items, { unit = "" }) {
  if (items.length === 0) return;
  const { context, top, bottom, colour } = strip;
  let least = 0;
  let most = unit === "percent" ? 100 : 0;
  for (const item of items) {
    least = Math.min(least, item.least ?? 0);
    most = Math.max(most, item.most ?? 0);
  }
  const y = (/** @type {number} */ value) =>
    bottom - ((value - least) / (most - least || 1)) * (bottom - top);

  for (const item of items) {
    const [left, width] = extent(strip, item, 1);
    /** @type {(name: string, alpha: number, upper: number, lower: number) => void} */
    const bar = (name, alpha, upper, lower) => {
      const height = Math.max(lower - upper, 1);
      context.fillStyle = colour(name);
      context.globalAlpha = alpha;
      context.fillRect(left, lower - height, width > 6 ? width - 1 : width, height);
      context.globalAlpha = 1;
    };
    if (item.lost > 0) bar("upload", 0.15, top, bottom);
    if (item.value !== null) {
      bar("accent", 0.3, y(Math.max(item.most ?? 0, 0)), y(Math.min(item.least ?? 0, 0)));
      bar("accent", 0.7, y(Math.max(item.value, 0)), y(Math.min(item.value, 0)));
    }
    if (width > 30) caption(strip, [shown(item.value, unit)], [left, width], colour("text"), bottom - 8);
  }

  const scale = quantity(most, unit);
  context.fillStyle = colour("surface");
  context.fillRect(0, top - 1, context.measureText(scale).width + 8, 14);
  write(strip, scale, [4, top + 6]);
}

/** @type {Painter<PointItem>} */
export const points = {
  height: 48,
  draw: drawPoints,
  describe(item, { name, noun, unit = "" }) {
    const alone = `one ${noun} of ${duration(item.end_ns - item.start_ns)}, at ${moment(item.start_ns)}`;
    const range = `from ${shown(item.least, unit)} to ${shown(item.most, unit)}`;
    const run = `the mean of ${counted(item.count, noun)}, ${range}; zoom in for more`;
    return [
      el("strong", {}, `${name} · ${shown(item.value, unit)}`),
      el("span", "dim", item.count === 1 ? alone : run),
    ];
  },
  select: (item) => ({ start: item.start_ns, end: item.end_ns }),
};
