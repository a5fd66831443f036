// The tracks of a whole GPU: its counters, and the contexts that it ran.

import { inkOn, write } from "./canvas.js";
import { el } from "./dom.js";
import { counted, duration, moment, quantity } from "./format.js";
import { caption, colourOf, extent } from "./lane.js";

/** @import { Kind, Strip } from "./lane.js" */
/** @import { ContextItem, CounterItem, Item } from "./types.js" */

/** @param {Item} item */
const select = (item) => ({ start: item.start_ns, end: item.end_ns });

/** @param {ContextItem} item */
const contextName = (item) => `context 0x${item.context.toString(16)}`;

/**
 * A bar is solid up to its mean, and pale up to its highest sample. What was lost has no bar.
 * @param {Strip} lane
 * @param {CounterItem[]} items
 * @param {{unit?: string}} counter
 */
export function drawCounter(lane, items, { unit = "" }) {
  const { context, top, bottom, colour } = lane;
  const most = items.reduce(
    (highest, item) => Math.max(highest, item.most ?? 0),
    unit === "percent" ? 100 : 0,
  );
  for (const item of items) {
    const [left, width] = extent(lane, item, 1);
    const body = width > 6 ? width - 1 : width;
    if (item.lost > 0) {
      Object.assign(context, { fillStyle: colour("upload"), globalAlpha: 0.15 });
      context.fillRect(left, top, body, bottom - top);
    }
    for (const [value, globalAlpha] of /** @type {const} */ ([
      [item.most, 0.3],
      [item.value, 0.7],
    ])) {
      Object.assign(context, { fillStyle: colour("accent"), globalAlpha });
      const height = value === null ? 0 : Math.max((value / (most || 1)) * (bottom - top), 1);
      context.fillRect(left, bottom - height, body, height);
    }
    context.globalAlpha = 1;
    if (width > 30)
      caption(
        lane,
        [item.value === null ? "lost" : quantity(item.value, unit)],
        [left, width],
        bottom - 8,
        colour("text"),
      );
  }
  if (items.length === 0) return;
  context.fillStyle = colour("surface");
  context.fillRect(0, top - 1, context.measureText(quantity(most, unit)).width + 8, 14);
  write(lane, quantity(most, unit), [4, top + 6]);
}

/**
 * @param {Strip} lane
 * @param {ContextItem[]} items
 */
export function drawContexts(lane, items) {
  for (const item of items) {
    const [[left, width], colour] = [extent(lane, item, 1), colourOf(lane, item.context)];
    lane.context.fillStyle = colour;
    lane.context.fillRect(left, lane.top, width > 4 ? width - 1 : width, lane.bottom - lane.top);
    const texts = [`${contextName(item)} · ${duration(item.dur_ns)}`, `0x${item.context.toString(16)}`];
    if (item.count === 1 && width > 24)
      caption(lane, texts, [left, width], (lane.top + lane.bottom) / 2, inkOn(colour));
  }
}

/** @type {Kind<CounterItem>} */
export const counter = {
  height: 48,
  draw: drawCounter,
  describe(item, _, { name, unit = "" }) {
    const [value, least, most] = [item.value, item.least, item.most].map((own) =>
      own === null ? "lost" : quantity(own, unit),
    );
    const alone = `one sample of ${duration(item.end_ns - item.start_ns)}, at ${moment(item.start_ns)}`;
    const run = `the mean of ${counted(item.count, "sample")}, from ${least} to ${most}; zoom in for more`;
    return [el("strong", {}, `${name} · ${value}`), el("span", "dim", item.count === 1 ? alone : run)];
  },
  select,
};

/** @type {Kind<ContextItem>} */
export const contexts = {
  height: 30,
  draw: drawContexts,
  describe: (item) => [
    el("strong", {}, `${contextName(item)} · ${duration(item.dur_ns)}`),
    item.count > 1 && el("span", "dim", `the longest of ${counted(item.count, "run")}; zoom in for more`),
  ],
  select,
};
