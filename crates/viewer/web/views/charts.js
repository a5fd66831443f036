// The overview's two charts.

import { canvas, hideTip, showTip, write } from "../core/canvas.js";
import { chip, explanationIn, initials } from "../core/causes.js";
import { el } from "../core/dom.js";
import { clamp, counted, duration, number, rate, roundStep } from "../core/format.js";

/** @import { Surface } from "../core/canvas.js" */
/** @import { Bar, Bin, Report } from "../core/types.js" */
/** @import { Links } from "../core/view.js" */

const MARGIN = { left: 50, right: 8, top: 16, bottom: 22 };

/**
 * Draws a grid, and returns the height on the canvas of a value.
 * @param {Surface} surface
 * @param {number[]} ticks From 0 to the top.
 * @param {(value: number) => string} label
 * @param {(value: number) => number} scale
 */
function grid(surface, ticks, label, scale) {
  const top = scale(ticks.at(-1) ?? 1);
  const bottom = surface.height - MARGIN.bottom;
  const y = (/** @type {number} */ value) => bottom - (scale(value) / top) * (bottom - MARGIN.top);
  for (const tick of ticks) {
    surface.context.fillStyle = surface.colour("line");
    surface.context.fillRect(MARGIN.left, Math.round(y(tick)), surface.width - MARGIN.left - MARGIN.right, 1);
    write(surface, tick === 0 ? "0" : label(tick).replace(/\.0+\b/, ""), [MARGIN.left - 7, y(tick)], "right");
  }
  return y;
}

/**
 * Ticks for a square-root scale, on which ordinary values stay visible beside a spike.
 * @param {number} most
 */
function rootTicks(most) {
  const step = roundStep(most / 5);
  const top = Math.max(1, Math.ceil(most / step)) * step;
  return [...new Set([0, roundStep(top / 30), roundStep(top / 4), top])];
}

/**
 * @param {HTMLCanvasElement} element
 * @param {number} count
 */
const stepOf = (element, count) => (element.clientWidth - MARGIN.left - MARGIN.right) / count;

/**
 * @param {Surface} surface
 * @param {number} pace
 * @param {number} y
 */
function paceLine(surface, pace, y) {
  const right = surface.width - MARGIN.right;
  surface.context.fillStyle = surface.colour("text");
  for (let x = MARGIN.left; x < right; x += 8) surface.context.fillRect(x, Math.round(y), 4, 1);
  write(surface, `pace ${rate(1e9 / pace)}`, [right, y - 8], "right", surface.colour("text"));
}

/**
 * @param {Bar[]} bars
 * @param {Links} links
 * @param {Report} report
 * @param {number | null} pace The frame time that the display, a limiter or the user's target sets.
 */
export function frameChart(bars, links, report, pace) {
  const { element } = canvas("Frame times in order. The slow frames are in the table below.", (surface) => {
    const { context, colour, height } = surface;
    const y = grid(
      surface,
      rootTicks(Math.max(pace ?? 0, ...bars.map((bar) => bar.dur_ns))),
      duration,
      Math.sqrt,
    );
    const step = stepOf(element, bars.length);
    const gap = step > 4 ? Math.min(step / 5, 8) : 0;
    const left = (/** @type {number} */ index) => Math.round(MARGIN.left + index * step);
    // Slow frames go on top, and are never too thin to see.
    for (const slow of [false, true]) {
      for (const [index, bar] of bars.entries()) {
        if (slow !== (bar.cause !== null)) continue;
        const width = Math.max(left(index + 1) - left(index) - gap, slow ? 3 : 1);
        context.fillStyle = colour(bar.cause ?? "ordinary");
        context.fillRect(
          left(index),
          Math.min(y(bar.dur_ns), y(0) - 1),
          width,
          Math.max(y(0) - y(bar.dur_ns), 1),
        );
      }
    }
    if (pace !== null) paceLine(surface, pace, y(pace));
    /** @type {number[]} */
    const marked = [];
    for (const [index, { cause, dur_ns }] of [...bars.entries()].sort((a, b) => b[1].dur_ns - a[1].dur_ns)) {
      const middle = left(index) + Math.max(step - gap, 3) / 2;
      if (cause !== null && marked.every((other) => Math.abs(other - middle) > 18)) {
        write(surface, initials(cause), [middle, y(dur_ns) - 7], "center", colour("text"));
        marked.push(middle);
      }
    }
    const every = roundStep(((bars.at(-1)?.frame ?? 0) / bars.length / step) * 90);
    let labelledUntil = 0;
    for (const [index, { frame }] of bars.entries()) {
      const tick = Math.floor(frame / every) * every;
      const isFirstPast = tick > (bars[index - 1]?.frame ?? frame - 1);
      if (isFirstPast && left(index) > labelledUntil && left(index) < surface.width - 20) {
        write(surface, number(tick), [left(index) + (step - gap) / 2, height - 9], "center");
        labelledUntil = left(index) + 50;
      }
    }
  });

  /** The bar under the pointer or, if one is close, a slow one. */
  const barAt = (/** @type {MouseEvent} */ event) => {
    const step = stepOf(element, bars.length);
    const place = (/** @type {number} */ x) =>
      clamp(Math.floor((x - MARGIN.left) / step), 0, bars.length - 1);
    const near = bars
      .slice(place(event.offsetX - 5), place(event.offsetX + 5) + 1)
      .filter((bar) => bar.cause);
    return near.sort((a, b) => b.dur_ns - a.dur_ns)[0] ?? bars[place(event.offsetX)];
  };
  element.onmousemove = (event) => {
    const bar = barAt(event);
    if (!bar) return;
    element.style.cursor = links.frame(bar.pid, bar.frame) ? "pointer" : "default";
    showTip(
      event,
      el("strong", {}, `Frame ${bar.frame} · ${duration(bar.dur_ns)}`),
      explanationIn(report, bar.pid, bar.frame),
      bar.cause && chip(bar.cause),
    );
  };
  element.onmouseleave = hideTip;
  element.onclick = (event) => {
    const bar = barAt(event);
    const href = bar && links.frame(bar.pid, bar.frame);
    if (href) location.hash = href;
  };
  return el("div", "chart", element);
}

/**
 * @param {Bin[]} bins
 * @param {(bin: Bin) => string | null} target Where the frames of a bin are listed.
 */
export function histogram(bins, target) {
  const { element } = canvas("How many frames took how long", (surface) => {
    const y = grid(surface, rootTicks(Math.max(...bins.map((bin) => bin.count))), number, Math.sqrt);
    const step = stepOf(element, bins.length);
    for (const [index, { from_ns, count }] of bins.entries()) {
      surface.context.fillStyle = surface.colour("accent");
      surface.context.fillRect(MARGIN.left + index * step, y(count), step - 1, y(0) - y(count));
      if (index % Math.ceil(70 / step) === 0 && (bins.length - index) * step > 20) {
        write(surface, duration(from_ns), [MARGIN.left + index * step, surface.height - 9], "center");
      }
    }
  });
  const binAt = (/** @type {MouseEvent} */ event) => {
    const bin = bins[Math.floor((event.offsetX - MARGIN.left) / stepOf(element, bins.length))];
    return bin?.count ? bin : null;
  };
  element.onmousemove = (event) => {
    const bin = binAt(event);
    element.style.cursor = bin && target(bin) ? "pointer" : "default";
    if (!bin) return hideTip();
    showTip(
      event,
      el("strong", {}, counted(bin.count, "frame")),
      `${duration(bin.from_ns)} to ${duration(bin.to_ns)}`,
    );
  };
  element.onmouseleave = hideTip;
  element.onclick = (event) => {
    const bin = binAt(event);
    const href = bin && target(bin);
    if (href) location.hash = href;
  };
  return el("div", "chart", element);
}
