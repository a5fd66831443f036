// Paints a surface's frames as bars, on a square-root scale and in the colours of their causes.

import { inkOn } from "../core/canvas.js";
import { chip, explanationIn } from "../core/causes.js";
import { el } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { bodyWidth, caption, extent } from "./strip.js";

/** @import { FrameRun } from "../core/types.js" */
/** @import { Painter, Strip } from "./strip.js" */

const CAPTION_HEIGHT = 24;
/** A lower bar has no room for a caption. */
const LEAST_CAPTIONED_HEIGHT = 18;

/** @param {FrameRun} item */
const titleOf = (item) => `Frame ${item.frame} · ${duration(item.dur_ns)}`;

/**
 * @param {Strip} strip
 * @param {FrameRun} item
 * @param {number} longestNs
 */
function drawFrame(strip, item, longestNs) {
  const { context, top, bottom } = strip;
  const [left, width] = extent(strip, item, item.cause ? 3 : 1);
  const scaled = Math.sqrt((item.dur_ns ?? 0) / longestNs) * (bottom - top);
  const height = Math.max(scaled, width > 30 ? LEAST_CAPTIONED_HEIGHT : 2);
  const colour = strip.colour(item.cause ?? "ordinary");
  // A wide frame is solid only under its caption, or it would outweigh the calls.
  const solid = width > 60 ? Math.min(height, CAPTION_HEIGHT) : height;
  context.fillStyle = colour;
  context.fillRect(left, bottom - solid, bodyWidth(width), solid);
  context.globalAlpha = 0.35;
  context.fillRect(left, bottom - height, bodyWidth(width), height - solid);
  context.globalAlpha = 1;

  if (width > 20 && height >= LEAST_CAPTIONED_HEIGHT) {
    const texts = [titleOf(item), String(item.frame)];
    if (item.cause) texts.unshift(`${titleOf(item)} · ${item.cause}`);
    caption(strip, texts, [left, width], inkOn(colour), bottom - Math.min(height, CAPTION_HEIGHT) / 2);
  }
}

/** @type {Painter<FrameRun>} */
export const frames = {
  height: 84,
  draw(strip, items) {
    const longestNs = Math.max(1, ...items.map((item) => item.dur_ns ?? 0));
    const ordinary = items.filter((item) => item.cause === null);
    const slow = items.filter((item) => item.cause !== null);
    for (const item of [...ordinary, ...slow]) drawFrame(strip, item, longestNs);
  },
  describe: (item, { overview, pid }) => [
    el("strong", {}, titleOf(item)),
    item.cause && chip(item.cause),
    explanationIn(overview.report, pid, item.frame),
    item.count > 1 && el("span", "dim", `the worst of ${counted(item.count, "frame")}; zoom in for more`),
  ],
  select: (item, { pid }) => ({ pid, frame: item.frame }),
};
