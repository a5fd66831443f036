// How causes look. Their colours are in the style sheet; a name or two letters always go with one.

import { el, prose } from "./dom.js";
import { duration, percent } from "./format.js";

/** @import { ExplainedFrame, Report, Times } from "./types.js" */

/** @param {string} cause */
export function initials(cause) {
  const [first = "", second] = cause.split("-");
  return (second ? first.charAt(0) + second.charAt(0) : first.slice(0, 2)).toUpperCase();
}

/**
 * @param {string} cause
 * @param {string} className
 */
function painted(cause, className) {
  const element = el("span", className);
  element.style.background = `var(--${cause}, var(--unknown))`;
  return element;
}

/** @param {string} cause */
export const chip = (cause) => el("span", "chip", painted(cause, "swatch"), cause);

/**
 * A frame's time as one bar, with a legend.
 * @param {Times} times
 */
export function breakdown(times) {
  const total = Object.values(times).reduce((sum, ns) => sum + ns, 0);
  const parts = Object.entries(times).filter(([, ns]) => ns >= total / 200);
  const segments = parts.map(([cause, ns]) => {
    const segment = painted(cause, "");
    segment.style.flexGrow = String(ns);
    segment.title = `${cause}: ${duration(ns)}`;
    return segment;
  });
  const legend = parts.map(([cause, ns]) =>
    el("li", {}, chip(cause), el("span", "dim", `${duration(ns)} · ${percent(ns, total)}`)),
  );
  return el("div", "breakdown", el("div", "stack", ...segments), el("ul", "legend", ...legend));
}

/**
 * Why a frame was slow, in one sentence.
 * @param {ExplainedFrame} frame
 */
export const explanation = (frame) => prose(frame.sentence);

/**
 * The same for a tooltip, if the report explains that frame.
 * @param {Report} report
 * @param {number | undefined} pid
 * @param {number} wanted
 */
export function explanationIn({ slow_frames, startup_frames }, pid, wanted) {
  const known = [...slow_frames, ...startup_frames].find(
    (frame) => frame.pid === pid && frame.frame === wanted,
  );
  return known && explanation(known);
}
