// One frame, one call, or a list of functions, in full.

import { breakdown, chip, explanation } from "../core/causes.js";
import { el, link, notice, prose, table } from "../core/dom.js";
import { counted, duration, moment, number, percent } from "../core/format.js";
import { labelled, structureTree } from "./structures.js";
import { chainList } from "./threads.js";

/** @import { Call, ExplainedFrame, FunctionCost } from "../core/types.js" */
/** @import { Links } from "../core/view.js" */

/**
 * @param {ExplainedFrame} frame
 * @param {Links} links
 */
export function frameDetails(frame, links) {
  const usual = frame.typical_ns === null ? "" : `, usually ${duration(frame.typical_ns)}`;
  const length = frame.dur_ns === null ? "never finished" : `${duration(frame.active_ns)}${usual}`;
  const thread = `${frame.thread_name ?? "thread"} (${frame.tid})`;
  const facts = [length, counted(frame.calls, "call"), counted(frame.draws, "draw"), thread];
  if (frame.gpu_ns !== null) facts.splice(1, 0, `${duration(frame.gpu_ns)} on the GPU`);
  if (frame.idle_ns > 0) facts.splice(1, 0, `after ${duration(frame.idle_ns)} idle`);
  if (frame.input_latency_ns !== null) facts.push(`answers input in ${duration(frame.input_latency_ns)}`);
  if (frame.displayed_ns !== null) facts.push(`shown at ${moment(frame.displayed_ns)}`);
  if (frame.dropped) facts.push("never shown");
  if (frame.windows > 1) facts.push(`held up ${counted(frame.windows, "window")}`);
  const earlier = frame.cause_frame === frame.frame ? null : frame.cause_frame;
  const within = { pid: frame.pid, frame: frame.frame };
  const evidence = frame.evidence.map((proof) =>
    el(
      "li",
      {},
      el("span", "number", duration(proof.dur_ns)),
      el("span", "dim", `${proof.after ? "after" : "in"} call ${proof.call}`),
      link(links.call(proof.call, within), el("code", { title: proof.text }, proof.text)),
    ),
  );
  const stands = frame.slow || frame.phase !== "steady";
  return el(
    "article",
    "details frame-details",
    el(
      "h3",
      {},
      `Frame ${frame.frame}`,
      stands && chip(frame.cause),
      frame.startup && el("span", "tag", "start-up"),
      frame.phase === "loading" && el("span", "tag", "loading"),
    ),
    el("p", "dim", facts.join(" · ")),
    stands && el("p", "sentence", explanation(frame)),
    frame.chain.length > 0 && chainList(frame, frame.chain, links),
    earlier !== null &&
      el("p", {}, "The work was that of ", link(links.frame(frame.pid, earlier), `frame ${earlier}`), "."),
    frame.dur_ns !== null && breakdown(frame.time_ns),
    evidence.length > 0 && el("ul", "evidence", ...evidence),
    frame.slow && el("p", "advice", el("strong", {}, "Try: "), prose(frame.advice)),
  );
}

/**
 * @param {unknown} value In the forms that `docs/sql.md` lists.
 * @param {Record<string, string>} labels
 * @returns {string}
 */
function argument(value, labels = {}) {
  if (value === null) return "NULL";
  if (Array.isArray(value)) {
    return value.some((item) => String(item).includes("\n"))
      ? value.join("")
      : `{${value.map((item) => argument(item, labels)).join(", ")}}`;
  }
  if (typeof value !== "object") return labelled(value, labels);
  const { start, address, bytes } = /** @type {{start?: unknown, address?: unknown, bytes: number}} */ (
    value
  );
  return `${start === undefined ? argument(address) : `${argument(start)}…`} (${counted(bytes, "byte")})`;
}

/**
 * @param {Call} call
 * @param {Links} links
 */
export function callDetails(call, links) {
  const values = Object.entries(call.args);
  if (call.result !== null) values.push(["returned", call.result]);
  /** @type {(name: string) => Record<string, string>} */
  const labelsOf = (name) => call.labels?.[name === "returned" ? "result" : name] ?? {};
  const length = call.dur_ns === null ? "never returned" : duration(call.dur_ns);
  const frame =
    call.frame === null
      ? "after the last frame"
      : link(links.frame(call.pid, call.frame), `frame ${call.frame}`);
  return el(
    "article",
    "details call-details",
    el("h3", {}, el("code", {}, call.name), el("span", "tag", length)),
    el("p", "dim", `Call ${call.id} · at ${moment(call.start_ns)} · thread ${call.tid} · `, frame),
    el(
      "dl",
      {},
      ...values.flatMap(([name, value]) => [
        el("dt", {}, name),
        el("dd", {}, argument(value, labelsOf(name))),
      ]),
    ),
    ...Object.entries(call.structs ?? {}).map(([name, value]) => structureTree(name, value, labelsOf(name))),
  );
}

/**
 * A share, as a bar and a percentage.
 * @param {number} part
 * @param {number} whole
 */
export function meter(part, whole) {
  const bar = el("span");
  bar.style.width = `${(100 * part) / Math.max(whole, 1)}%`;
  return el("span", "share", el("span", "meter", bar), el("span", {}, percent(part, whole)));
}

/**
 * @param {FunctionCost[]} functions
 * @param {Links} links
 * @param {object} [options]
 * @param {number} [options.limit]
 * @param {number} [options.wholeNs] What the shares are of, if `functions` leaves some out.
 * @param {(name: string) => string} [options.callsOf] Where a function's calls are listed.
 * @param {(title: string, field: keyof FunctionCost) => import("../core/dom.js").Child} [options.heading]
 */
export function functionTable(
  functions,
  links,
  { limit, wholeNs, callsOf, heading = (title) => title } = {},
) {
  if (functions.length === 0) return notice("empty", "No calls begin here");
  const all = wholeNs ?? functions.reduce((sum, cost) => sum + (cost.total_ns ?? 0), 0);
  /** @param {FunctionCost} cost */
  const worst = (cost) =>
    link(cost.worst_call === null ? null : links.call(cost.worst_call), duration(cost.worst_ns));
  return table(
    [
      {
        title: heading("Function", "name"),
        cell: (cost) => link(callsOf?.(cost.name) ?? null, el("code", { title: cost.name }, cost.name)),
        className: "name",
      },
      { title: heading("Calls", "count"), cell: (cost) => number(cost.count), className: "number" },
      { title: heading("Total", "total_ns"), cell: (cost) => duration(cost.total_ns), className: "number" },
      { title: "Share", cell: (cost) => meter(cost.total_ns ?? 0, all), className: "share-column" },
      { title: heading("Mean", "mean_ns"), cell: (cost) => duration(cost.mean_ns), className: "number" },
      { title: heading("Worst", "worst_ns"), cell: worst, className: "number" },
    ],
    functions.slice(0, limit),
  );
}
