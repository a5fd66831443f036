// Paints a thread's calls, each in the colour of the cause that its function usually has.

import { inkOn } from "../core/canvas.js";
import { el } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { caption, extent, fillRun } from "./strip.js";

/** @import { CallRun, Overview } from "../core/types.js" */
/** @import { Painter, Strip } from "./strip.js" */

/**
 * @param {Strip} strip
 * @param {CallRun[]} items
 * @param {{overview: Overview}} subject
 */
export function drawCalls(strip, items, { overview }) {
  for (const [index, item] of items.entries()) {
    const { name = "", cause = null } = overview.functions[item.function] ?? {};
    const colour = strip.colour(cause ?? "call");
    fillRun(strip, item, colour, 1);
    const [left, width] = extent(strip, item, 1);
    if (item.count === 1 && width > 30) {
      caption(strip, [`${name} · ${duration(item.busy_ns)}`, name], [left, width], inkOn(colour));
    }
    const next = items[index + 1];
    if (next) captionGap(strip, { start_ns: item.end_ns, end_ns: next.start_ns });
  }
}

/**
 * @param {Strip} strip
 * @param {{start_ns: number, end_ns: number}} gap
 */
function captionGap(strip, gap) {
  const [left, width] = extent(strip, gap, 0);
  if (width > 160) {
    const text = `between calls · ${duration(gap.end_ns - gap.start_ns)}`;
    caption(strip, [text], [left, width], strip.colour("dim"));
  }
}

/** @type {Painter<CallRun>} */
export const calls = {
  height: 44,
  draw: drawCalls,
  describe(item, { overview }) {
    const name = el("code", {}, overview.functions[item.function]?.name);
    if (item.count === 1) return [el("strong", {}, name, ` · ${duration(item.busy_ns)}`)];
    return [
      el("strong", {}, `${counted(item.count, "call")} · ${duration(item.busy_ns)}`),
      el("span", "dim", "the longest is ", name, "; zoom in for more"),
    ];
  },
  select: (item) => ({ call: item.call }),
};
