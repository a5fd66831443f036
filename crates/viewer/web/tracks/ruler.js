// The timeline's scale of time: a ruler along the top, and a line down from each of its ticks.

import { write } from "../core/canvas.js";
import { moment, roundStep } from "../core/format.js";

/** @import { Sheet } from "./flows.js" */
/** @import { Viewport } from "./viewport.js" */

export const RULER = 28;
/** Ticks are at least this far apart. */
const TICK_PIXELS = 120;

/**
 * @param {Sheet} sheet
 * @param {Viewport} viewport
 */
function ticksOf({ width }, { from, length }) {
  const step = roundStep((length / width) * TICK_PIXELS);
  const first = Math.floor(from / step);
  const ticks = Array.from({ length: Math.floor(length / step) + 2 }, (_, index) => (first + index) * step);
  return { step, ticks };
}

/**
 * @param {Sheet} sheet
 * @param {Viewport} viewport
 */
export function drawGrid(sheet, viewport) {
  const { context, colour, x, height } = sheet;
  context.fillStyle = colour("line");
  for (const tick of ticksOf(sheet, viewport).ticks) context.fillRect(Math.round(x(tick)), RULER, 1, height);
}

/**
 * A bar along its top shows where the view lies in the whole capture.
 * @param {Sheet} sheet
 * @param {Viewport} viewport
 */
export function drawRuler(sheet, viewport) {
  const { context, colour, x, width } = sheet;
  const { step, ticks } = ticksOf(sheet, viewport);
  context.fillStyle = colour("surface");
  context.fillRect(0, 0, width, RULER);
  for (const tick of ticks) {
    context.fillStyle = colour("line");
    context.fillRect(Math.round(x(tick)), 8, 1, RULER - 8);
    const text = moment(tick, step);
    const fits = x(tick) >= 0 && x(tick) + context.measureText(text).width + 8 < width;
    if (fits) write(sheet, text, [x(tick) + 5, RULER / 2 + 2]);
  }
  context.fillStyle = colour("line");
  context.fillRect(0, RULER - 1, width, 1);

  const pixelsPerNs = width / viewport.wholeNs;
  const left = Math.min((viewport.from - viewport.startNs) * pixelsPerNs, width - 4);
  context.fillStyle = colour("accent");
  context.fillRect(left, 0, Math.max(viewport.length * pixelsPerNs, 4), 3);
}
