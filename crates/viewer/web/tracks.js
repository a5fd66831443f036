// The kinds of track that have their own painter. A new source declares a track, which `declared.js` draws.

import { inkOn } from "./canvas.js";
import { chip } from "./causes.js";
import { contexts, counter } from "./counter_tracks.js";
import { explanationIn } from "./details.js";
import { el } from "./dom.js";
import { counted, duration } from "./format.js";
import { caption, colourOf, extent } from "./lane.js";

/** @import { Kind, Lane } from "./lane.js" */
/** @import { CallItem, FrameItem, RangeItem, TurnItem } from "./types.js" */

const CAPTION_HEIGHT = 24;

/** @type {Kind<FrameItem>} */
const frames = {
  height: 84,
  draw(lane, items) {
    const longest = Math.max(1, ...items.map((item) => item.dur_ns ?? 0));
    const slowLast = [...items].sort((a, b) => Number(a.cause !== null) - Number(b.cause !== null));
    for (const item of slowLast) {
      const [left, width] = extent(lane, item, item.cause ? 3 : 1);
      const height = Math.max(
        Math.sqrt((item.dur_ns ?? 0) / longest) * (lane.bottom - lane.top),
        width > 30 ? 18 : 2,
      );
      const colour = lane.colour(item.cause ?? "ordinary");
      lane.context.fillStyle = colour;
      // A wide frame is solid only under its caption, or it would outweigh the calls.
      const solid = width > 60 ? Math.min(height, CAPTION_HEIGHT) : height;
      const body = width > 4 ? width - 1 : width;
      lane.context.fillRect(left, lane.bottom - solid, body, solid);
      lane.context.globalAlpha = 0.35;
      lane.context.fillRect(left, lane.bottom - height, body, height - solid);
      lane.context.globalAlpha = 1;
      if (width > 20) {
        const timed = `Frame ${item.frame} · ${duration(item.dur_ns)}`;
        const texts = [...(item.cause ? [`${timed} · ${item.cause}`] : []), timed, String(item.frame)];
        if (height >= 18)
          caption(
            lane,
            texts,
            [left, width],
            lane.bottom - Math.min(height, CAPTION_HEIGHT) / 2,
            inkOn(colour),
          );
      }
    }
  },
  describe: (item, { report }, track) => [
    el("strong", {}, `Frame ${item.frame} · ${duration(item.dur_ns)}`),
    item.cause && chip(item.cause),
    explanationIn(report, track.pid, item.frame),
    item.count > 1 && el("span", "dim", `the worst of ${counted(item.count, "frame")}; zoom in for more`),
  ],
  select: (item, track) => ({ pid: track.pid, frame: item.frame }),
};

/** @type {Kind<CallItem>} */
const calls = {
  height: 44,
  draw(lane, items) {
    const { context, top, bottom } = lane;
    items.forEach((item, index) => {
      const [left, width] = extent(lane, item, 1);
      const { name = "", cause = null } = lane.overview.functions[item.function] ?? {};
      const colour = lane.colour(cause ?? "call");
      context.fillStyle = colour;
      // A run of calls is pale, and solid as high as its share of time inside them.
      const busy = item.count === 1 ? 1 : item.busy_ns / Math.max(item.end_ns - item.start_ns, 1);
      context.globalAlpha = 0.35;
      context.fillRect(left, top, width > 4 ? width - 1 : width, bottom - top);
      context.globalAlpha = 1;
      context.fillRect(
        left,
        bottom - busy * (bottom - top),
        width > 4 ? width - 1 : width,
        busy * (bottom - top),
      );
      if (item.count === 1 && width > 30) {
        caption(
          lane,
          [`${name} · ${duration(item.busy_ns)}`, name],
          [left, width],
          (top + bottom) / 2,
          inkOn(colour),
        );
      }
      const next = items[index + 1];
      const gap = { start_ns: item.end_ns, end_ns: next?.start_ns ?? item.end_ns, count: 1 };
      const place = extent(lane, gap, 0);
      if (place[1] > 160) {
        caption(
          lane,
          [`between calls · ${duration(gap.end_ns - gap.start_ns)}`],
          place,
          (top + bottom) / 2,
          lane.colour("dim"),
        );
      }
    });
  },
  describe: (item, overview) => {
    const name = el("code", {}, overview.functions[item.function]?.name);
    if (item.count === 1) return [el("strong", {}, name, ` · ${duration(item.busy_ns)}`)];
    return [
      el("strong", {}, `${counted(item.count, "call")} · ${duration(item.busy_ns)}`),
      el("span", "dim", "the longest is ", name, "; zoom in for more"),
    ];
  },
  select: (item) => ({ call: item.call }),
};

/**
 * From the call that began a range to its work on the GPU.
 * @param {Lane} lane
 * @param {RangeItem} item
 */
function arrow(lane, item) {
  const { context, top, x, width } = lane;
  const [from, to, start] = [x(item.cpu_start_ns), x(item.start_ns), lane.threadBottom?.(item.tid) ?? null];
  if (start === null || to < 0 || to > width) return;
  Object.assign(context, { strokeStyle: lane.colour("dim"), fillStyle: lane.colour("dim"), lineWidth: 1 });
  context.stroke(new Path2D(`M ${from} ${start} C ${from} ${top}, ${to} ${start}, ${to} ${top - 4}`));
  context.fill(new Path2D(`M ${to} ${top + 1} l -3.5 -6 h 7 z`));
}

/** @type {Kind<RangeItem>} */
const ranges = {
  height: 30,
  draw(lane, items) {
    for (const item of items) {
      const [left, width] = extent(lane, item, 1);
      const colour = lane.colour(item.on_gpu ? "gpu" : "call");
      lane.context.fillStyle = colour;
      lane.context.fillRect(left, lane.top, width > 4 ? width - 1 : width, lane.bottom - lane.top);
      if (item.count > 1 || width < 24) continue;
      const name = item.path.slice(item.path.lastIndexOf("/") + 1);
      caption(
        lane,
        [`${item.path} · ${duration(item.dur_ns)}`, `${name} · ${duration(item.dur_ns)}`, name],
        [left, width],
        (lane.top + lane.bottom) / 2,
        inkOn(colour),
      );
      if (item.on_gpu) arrow(lane, item);
    }
  },
  describe: (item) => [
    el("strong", {}, `${item.path} · ${duration(item.dur_ns)} on the ${item.on_gpu ? "GPU" : "CPU"}`),
    el(
      "span",
      "dim",
      item.count > 1
        ? `the longest of ${counted(item.count, "range")}; zoom in for more`
        : `${counted(item.draws, "draw")}, begun by`,
    ),
  ],
  select: (item) => ({ call: item.first_call }),
};

/** @type {Kind<TurnItem>} */
const elements = {
  height: 34,
  draw(lane, items) {
    for (const item of items) {
      const [left, width] = extent(lane, item, 1);
      const colour = colourOf(lane, item.element);
      // A loop and a worker are in their element even while they wait.
      const mayWait = item.activity === "task" || item.activity === "worker";
      Object.assign(lane.context, { fillStyle: colour, globalAlpha: mayWait ? 0.4 : 1 });
      lane.context.fillRect(left, lane.top, width > 4 ? width - 1 : width, lane.bottom - lane.top);
      lane.context.globalAlpha = 1;
      if (item.count > 1 || width < 24) continue;
      const name = lane.overview.elements[item.element] ?? "";
      const ink = mayWait ? lane.colour("text") : inkOn(colour);
      caption(
        lane,
        [`${name} · ${duration(item.dur_ns)}`, name],
        [left, width],
        (lane.top + lane.bottom) / 2,
        ink,
      );
    }
  },
  describe: (item, overview) => [
    el("strong", {}, el("code", {}, overview.elements[item.element]), ` · ${duration(item.dur_ns)}`),
    el(
      "span",
      "dim",
      item.count > 1 ? `the longest of ${counted(item.count, "turn")}; zoom in for more` : item.activity,
    ),
  ],
  select: (item) => ({ start: item.start_ns, end: item.end_ns }),
};

/** @type {Record<string, Kind<any>>} */
export const KINDS = { frames, calls, elements, ranges, contexts, counter };
