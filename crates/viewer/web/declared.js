// Draws the rows of declared tracks, the flows between them, and a frame's critical path.
// It knows no one track: a label's colour is all that may be particular to one.

import { inkOn, write } from "./canvas.js";
import { el } from "./dom.js";
import { clamp, counted, duration, moment, quantity } from "./format.js";
import { caption, colourOf, extent } from "./lane.js";

/** @import { Surface } from "./canvas.js" */
/** @import { Child } from "./dom.js" */
/** @import { Strip } from "./lane.js" */
/** @import { Heading, Owner, PointItem, SliceItem, Stretch } from "./types.js" */

/**
 * The whole timeline, for what crosses its rows. `bandOf` is where an owner's rows are, if they are shown.
 * @typedef {{top: number, bottom: number}} Band
 * @typedef {Surface & {x: (ns: number) => number, bandOf: (owner: Owner) => Band | null}} Sheet
 */

/**
 * A flow, from its start to the end of a slice whose row has its middle at `y`.
 * @typedef {{item: SliceItem, y: number, isSelected: boolean}} Arrow
 */

/** More than this cannot be told apart. */
const MOST_ARROWS = 24;
/** Of too many arrows, those of slices this wide are still drawn, if they are few. */
const WIDE_PIXELS = 60;

const LABEL_COLOURS = new Map([
  ["running", "driver-cpu"],
  ["runnable", "preempted"],
  ["sleeping", "line"],
]);

/**
 * Any other label gets a pale colour by its letters, and so keeps it from one capture to the next.
 * @param {Surface} surface
 * @param {string} label
 */
function paintOf(surface, label) {
  const known = LABEL_COLOURS.get(label);
  if (known) return { colour: surface.colour(known), alpha: 1, ink: inkOn(surface.colour(known)) };
  let hash = 0;
  for (const letter of label.replace(/\d/g, "")) hash = (hash * 31 + letter.charCodeAt(0)) % 65521;
  return { colour: colourOf(surface, hash), alpha: 0.4, ink: surface.colour("text") };
}

/**
 * A run of slices is as high as its share of time inside them.
 * @param {Strip} strip
 * @param {SliceItem[]} items
 */
export function drawSlices(strip, items) {
  const { context, top, bottom } = strip;
  for (const item of items) {
    const [left, width] = extent(strip, item, 1);
    const { colour, alpha, ink } = paintOf(strip, item.label);
    const share = item.count === 1 ? 1 : item.busy_ns / Math.max(item.end_ns - item.start_ns, 1);
    const height = Math.max(share * (bottom - top), 2);
    context.fillStyle = colour;
    context.globalAlpha = alpha;
    context.fillRect(left, bottom - height, width > 4 ? width - 1 : width, height);
    context.globalAlpha = 1;
    if (item.count === 1 && width > 30) {
      const texts = [`${item.label} · ${duration(item.dur_ns)}`, item.label];
      caption(strip, texts, [left, width], (top + bottom) / 2 + 0.5, ink);
    }
  }
}

/**
 * A run of values is solid up to its mean, and pale over its whole range.
 * @param {Strip} strip
 * @param {PointItem[]} items
 * @param {string} unit
 */
export function drawPoints(strip, items, unit) {
  if (items.length === 0) return;
  const { context, top, bottom, colour } = strip;
  const least = items.reduce((lowest, item) => Math.min(lowest, item.least), 0);
  const most = items.reduce((highest, item) => Math.max(highest, item.most), 0);
  const y = (/** @type {number} */ value) =>
    bottom - ((value - least) / (most - least || 1)) * (bottom - top);
  context.fillStyle = colour("accent");
  for (const item of items) {
    const [left, width] = extent(strip, item, 1);
    context.globalAlpha = 0.3;
    context.fillRect(left, y(item.most), width, y(item.least) - y(item.most));
    context.globalAlpha = 0.6;
    context.fillRect(left, Math.min(y(item.value), y(0)), width, Math.abs(y(item.value) - y(0)) || 1);
  }
  context.globalAlpha = 1;
  context.fillStyle = colour("surface");
  context.fillRect(0, top, context.measureText(quantity(most, unit)).width + 8, 14);
  write(strip, quantity(most, unit), [4, top + 7]);
}

/**
 * @param {SliceItem | PointItem} item
 * @param {Heading} heading
 * @returns {Child[]}
 */
export function describe(item, { title, unit }) {
  if ("label" in item) {
    const run = `the longest of ${counted(item.count, "slice")}; zoom in for more`;
    return [
      el("strong", {}, `${item.label} · ${duration(item.dur_ns)}`),
      item.count > 1 && el("span", "dim", run),
    ];
  }
  const [value, least, most] = [item.value, item.least, item.most].map((own) => quantity(own, unit ?? ""));
  const run = `the mean of ${counted(item.count, "value")}, from ${least} to ${most}; zoom in for more`;
  return [
    el("strong", {}, `${title} · ${value}`),
    el("span", "dim", item.count === 1 ? `from ${moment(item.start_ns)}` : run),
  ];
}

/**
 * Draws the arrows that can be read: all, or else those of wide slices, or else only the selected one.
 * @param {Sheet} sheet
 * @param {Arrow[]} arrows
 */
export function drawFlows(sheet, arrows) {
  const { context, x, width } = sheet;
  const inSight = arrows.filter(
    ({ item }) => item.flow && sheet.bandOf(item.flow) && x(item.end_ns) <= width,
  );
  const wide = inSight.filter(
    ({ item, isSelected }) => isSelected || x(item.end_ns) - x(item.start_ns) >= WIDE_PIXELS,
  );
  const selected = inSight.filter(({ isSelected }) => isSelected);
  const readable = [inSight, wide].find((some) => some.length <= MOST_ARROWS) ?? selected;
  for (const { item, y, isSelected } of readable) {
    const band = item.flow && sheet.bandOf(item.flow);
    if (!item.flow || !band) continue;
    const fromX = clamp(x(item.flow.time_ns), -width, 2 * width);
    const fromY = (band.top + band.bottom) / 2;
    const toX = x(item.end_ns);
    const head = y > fromY ? -6 : 6;
    const colour = sheet.colour(isSelected ? "text" : "dim");
    context.strokeStyle = colour;
    context.fillStyle = colour;
    context.lineWidth = isSelected ? 2 : 1;
    context.stroke(new Path2D(`M ${fromX} ${fromY} C ${fromX} ${y}, ${toX} ${fromY}, ${toX} ${y + head}`));
    context.fill(new Path2D(`M ${toX} ${y} l -3.5 ${head} h 7 z`));
    context.fillRect(fromX - 2, fromY - 2, 4, 4);
  }
}

/**
 * One line that runs under each thread while the frame's time was there, in the colour of the cause.
 * @param {Sheet} sheet
 * @param {Stretch[]} path
 */
export function drawPath(sheet, path) {
  const { context, colour } = sheet;
  /** @type {number | null} */
  let lastY = null;
  for (const stretch of path) {
    const band = sheet.bandOf(stretch);
    if (!band) {
      lastY = null;
      continue;
    }
    const [left, width] = extent({ ...sheet, ...band }, { ...stretch, count: 1 }, 1);
    const y = band.bottom - 6;
    context.fillStyle = colour("text");
    if (lastY !== null) context.fillRect(left - 1, Math.min(y, lastY), 2, Math.abs(y - lastY) + 4);
    context.fillRect(left, y - 1, width, 6);
    context.fillStyle = colour(stretch.cause);
    context.fillRect(left, y, width, 4);
    lastY = y;
  }
}
