// Where threads were: the chain of waits behind a frame, one slice of a declared track, and a stack.

import { el, prose } from "../core/dom.js";
import { duration, moment } from "../core/format.js";

/** @import { ChainLink, ExplainedFrame, SliceDetails, StackFrame } from "../core/types.js" */
/** @import { Links, Owner } from "../core/view.js" */

/**
 * @param {Owner & {thread: string | null, process: string | null}} owner
 * @param {number | null} homePid Its process is named only if it is not this one.
 */
function ownerName({ pid = null, tid = null, thread, process }, homePid) {
  if (pid === null) return "the machine";
  const ofProcess = `${process ?? "process"} (${pid})`;
  if (tid === null) return ofProcess;
  const ofThread = `${thread ?? "thread"} (${tid})`;
  return pid === homePid ? ofThread : `${ofThread} in ${ofProcess}`;
}

/**
 * The innermost function comes first, as in a debugger.
 * @param {StackFrame[]} stack The outermost first.
 * @param {number} most
 */
function stackList(stack, most = Infinity) {
  const shown = [...stack].reverse().slice(0, most);
  /** @param {StackFrame} frame */
  const line = (frame) => {
    const place = frame.file === null ? frame.library : `${frame.file}:${frame.line ?? "?"}`;
    return el("li", { title: place }, el("code", {}, frame.text));
  };
  const more = shown.length < stack.length && el("li", "dim", `and ${stack.length - shown.length} more`);
  return el("ol", { className: "call-stack", ariaLabel: "Stack, innermost first" }, ...shown.map(line), more);
}

/**
 * Each link opens to its thread's stack.
 * @param {ExplainedFrame} frame
 * @param {ChainLink[]} chain
 * @param {Links} links
 */
export function chainList(frame, chain, links) {
  /** @type {(link: ChainLink, place: number) => HTMLElement} */
  const item = (link, place) => {
    const summary = el(
      "summary",
      {},
      el("span", "number", duration(link.ns)),
      el("span", {}, el("strong", {}, ownerName(link, frame.pid)), prose(` ${link.doing}`)),
    );
    const stack = link.stack.length > 0 ? stackList(link.stack) : el("p", "dim", "No stack was taken here.");
    const details = el("details", { open: links.openLink?.get() === place }, summary, stack);
    summary.onclick = () => {
      links.openLink?.set(details.open ? null : place);
      if (!details.open) requestAnimationFrame(() => details.scrollIntoView({ block: "nearest" }));
    };
    return el("li", {}, details);
  };
  return el("ol", { className: "chain", ariaLabel: "Chain of waits" }, ...chain.map(item));
}

/**
 * A slice's columns, the start of its flow, and its stack.
 * @param {SliceDetails} slice
 * @param {number} [mostFrames]
 */
export function sliceFacts(slice, mostFrames) {
  const facts = Object.entries(slice.columns);
  if (slice.flow) {
    const source = `${ownerName(slice.flow, slice.pid)}, at ${moment(slice.flow.time_ns)}`;
    facts.push([slice.flow_name ?? "from", source]);
  }
  facts.push(["variable", slice.variable]);
  const known = facts.filter(([, value]) => value !== null);
  return [
    el("dl", {}, ...known.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    slice.stack.length > 0 && stackList(slice.stack, mostFrames),
  ];
}

/** @param {SliceDetails} slice */
export function sliceDetails(slice) {
  return el(
    "article",
    "details slice-details",
    el("h3", {}, slice.label, el("span", "tag", duration(slice.dur_ns))),
    el("p", "dim", `${slice.title} · at ${moment(slice.start_ns)} · ${ownerName(slice, slice.pid)}`),
    ...sliceFacts(slice),
  );
}
