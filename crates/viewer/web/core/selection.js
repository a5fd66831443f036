// The one selection that the timeline, the calls and the functions share.

import { ask, shownPart } from "./api.js";
import { AbsentError, el } from "./dom.js";
import { duration, moment } from "./format.js";
import { navigate, only, state } from "./state.js";

/** @import { Answers } from "./types.js" */

/**
 * Asks a route, and keeps the latest answers.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @returns {(query: Record<string, number>) => Promise<Answers[Route]>}
 */
function remembering(route) {
  const known = new Map();
  return (query) => {
    const key = JSON.stringify([shownPart, query]);
    if (!known.has(key)) {
      if (known.size > 100) known.clear();
      const answer = ask(route, query);
      answer.catch(() => known.delete(key));
      known.set(key, answer);
    }
    return known.get(key);
  };
}

/** @type {(query: {pid: number, frame: number}) => Promise<Answers["frame"]>} */
export const frameAt = remembering("frame");
/** @type {(query: {id: number}) => Promise<Answers["call"]>} */
export const callAt = remembering("call");
/** @type {(query: {row: number, slice: number}) => Promise<Answers["slice"]>} */
export const sliceAt = remembering("slice");

export const selectedFrame = async () =>
  state.pid === null || state.frame === null ? null : frameAt({ pid: state.pid, frame: state.frame });

export const selectedCall = async () => (state.call === null ? null : callAt({ id: state.call }));

export const selectedSlice = async () =>
  state.row === null || state.slice === null ? null : sliceAt({ row: state.row, slice: state.slice });

/** @typedef {{from: number, to: number, pid?: number}} Span A frame's covers only its own process. */

/**
 * The time that a dragged span or a frame covers. A frame that the capture lacks covers none.
 * @returns {Promise<Span | null>}
 */
export async function findSelectedSpan() {
  if (state.start !== null && state.end !== null) return { from: state.start, to: state.end };
  const frame = await selectedFrame();
  if (!frame) return null;
  const present = frame.dur_ns === null ? await callAt({ id: frame.last_call }) : null;
  return {
    from: frame.start_ns + (frame.dur_ns ?? 0) - (frame.active_ns ?? 0),
    to: present?.start_ns ?? frame.start_ns + (frame.dur_ns ?? 0),
    pid: frame.pid,
  };
}

/**
 * What to narrow a question to, or null for the whole capture. It fails for a frame that the capture lacks, since
 * the whole capture's figures would pass for that frame's.
 */
export async function selectedSpan() {
  const { frame } = state;
  const span = await findSelectedSpan();
  if (span === null && frame !== null) throw new AbsentError(`Frame ${frame} is not in this capture`);
  return span;
}

/** Changes whenever the span does. */
export const spanKey = () => [shownPart, state.start, state.end, state.pid, state.frame].join();

export function spanName() {
  if (state.start !== null && state.end !== null) {
    return `${duration(state.end - state.start)} from ${moment(state.start)}`;
  }
  return state.frame === null ? null : `frame ${state.frame}`;
}

/** Says what a view is narrowed to, and widens it again. */
export function scopeButton() {
  const name = spanName();
  if (name === null) return el("span", "dim", shownPart === null ? "Whole capture" : "The part in view");
  const onclick = () => navigate(only({ call: state.call }));
  return el("button", { className: "scope", title: "Show the whole capture", onclick }, `Only ${name}  ✕`);
}
