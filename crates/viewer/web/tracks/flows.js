// Draws what crosses the timeline's rows: the flows into slices, and a frame's critical path.

import { clamp } from "../core/format.js";
import { CAPTION_PIXELS } from "./slices.js";
import { extent } from "./strip.js";

/** @import { Surface } from "../core/canvas.js" */
/** @import { FlowStart, PathSegment, SliceItem } from "../core/types.js" */
/** @import { Owner } from "../core/view.js" */

/**
 * The whole timeline. `bandOf` is where an owner's rows are, if they are shown.
 * @typedef {{top: number, bottom: number}} Band
 * @typedef {Surface & {x: (ns: number) => number, bandOf: (owner: Owner) => Band | null}} Sheet
 */

/** @typedef {{item: SliceItem, flow: FlowStart, row: Band, isSelected: boolean}} Arrow A flow into a slice. */

/** More arrows than this, between any threads, cannot be told apart. */
const MOST_ARROWS = 24;
/** Of too many arrows, those of slices this wide are still drawn, if they are few. */
const WIDE_PIXELS = 60;

/** @param {Band} band */
const middleOf = ({ top, bottom }) => (top + bottom) / 2;

/**
 * @param {Sheet} sheet
 * @param {Arrow} arrow
 */
function drawArrow(sheet, { item, flow, row, isSelected }) {
  const { context, x, width } = sheet;
  const band = sheet.bandOf(flow);
  if (!band) return;
  const fromX = clamp(x(flow.time_ns), -width, 2 * width);
  const fromY = middleOf(band);
  const toX = x(flow.begins_slice ? item.start_ns : item.end_ns);
  const toY = flow.begins_slice ? row.top + 1 : middleOf(row);
  const head = toY > fromY ? -6 : 6;
  const colour = sheet.colour(isSelected ? "text" : "dim");
  context.strokeStyle = colour;
  context.fillStyle = colour;
  context.lineWidth = isSelected ? 2 : 1;
  context.stroke(new Path2D(`M ${fromX} ${fromY} C ${fromX} ${toY}, ${toX} ${fromY}, ${toX} ${toY + head}`));
  context.fill(new Path2D(`M ${toX} ${toY} l -3.5 ${head} h 7 z`));
  context.fillRect(fromX - 2, fromY - 2, 4, 4);
}

/**
 * Flows that begin slices run side by side, so each slice that is wide enough for a caption gets its arrow.
 * Flows that end slices cross one another, so only as many are drawn as can be read: all, or else those of wide
 * slices, or else the selected one.
 * @param {Sheet} sheet
 * @param {Arrow[]} arrows
 */
export function drawFlows(sheet, arrows) {
  const { x, width } = sheet;
  const pixels = (/** @type {SliceItem} */ item) => x(item.end_ns) - x(item.start_ns);
  const ending = [];
  for (const arrow of arrows) {
    const { item, flow } = arrow;
    if (!flow.begins_slice) {
      if (sheet.bandOf(flow) && x(item.end_ns) <= width) ending.push(arrow);
    } else if (x(item.start_ns) >= 0 && pixels(item) >= CAPTION_PIXELS) {
      drawArrow(sheet, arrow);
    }
  }

  let readable = ending;
  if (readable.length > MOST_ARROWS) {
    readable = ending.filter(({ item, isSelected }) => isSelected || pixels(item) >= WIDE_PIXELS);
  }
  if (readable.length > MOST_ARROWS) readable = ending.filter(({ isSelected }) => isSelected);
  for (const arrow of readable) drawArrow(sheet, arrow);
}

/**
 * One line that runs under each thread while the frame's time was there, in the colour of the cause.
 * @param {Sheet} sheet
 * @param {PathSegment[]} path
 */
export function drawPath(sheet, path) {
  const { context, colour } = sheet;
  /** @type {number | null} */
  let lastY = null;
  for (const segment of path) {
    const band = sheet.bandOf(segment);
    if (!band) {
      lastY = null;
      continue;
    }
    const [left, width] = extent(sheet, segment, 1);
    const y = band.bottom - 6;
    context.fillStyle = colour("text");
    if (lastY !== null) context.fillRect(left - 1, Math.min(y, lastY), 2, Math.abs(y - lastY) + 4);
    context.fillRect(left, y - 1, width, 6);
    context.fillStyle = colour(segment.cause);
    context.fillRect(left, y, width, 4);
    lastY = y;
  }
}
