// The verdict and what it rests on. The viewer and the stand-alone report both begin with this.

import { breakdown, chip, explanation, initials } from "../core/causes.js";
import { card, el, link, prose, table } from "../core/dom.js";
import { counted, duration, number, rate, quantity } from "../core/format.js";
import { frameChart, histogram } from "./charts.js";
import { functionTable } from "./details.js";
import { burstList, burstTotals, elementTable } from "./elements.js";

/** @import { Bin, ExplainedFrame, Finding, Overview, Report } from "../core/types.js" */
/** @import { Links } from "../core/view.js" */

const FUNCTIONS_SHOWN = 8;
const RANGES_SHOWN = 8;
const ELEMENTS_SHOWN = 10;
const FINDINGS_SHOWN = 20;
const THREADS_SHOWN = 12;
const WINDOWS_SHOWN = 8;

/**
 * @param {Report} report
 * @param {Links} links
 */
function tiles(report, links) {
  const { frame_times: times, slow_frames: slow, slow_frame_count: count, pace } = report;
  if (!times) return null;
  const worst = slow.find((frame) => frame.active_ns === times.worst_ns);
  const limiter = report.typical_frame?.limiter ?? "unknown";
  const figures = [
    ["Median", duration(times.median_ns)],
    ["99th percentile", duration(times.p99_ns)],
    ["Worst frame", link(worst ? links.frame(worst.pid, worst.frame) : null, duration(times.worst_ns))],
  ];
  // A program that mostly waits for its user has no frame rate.
  if (limiter !== "idle") {
    figures.push(["Mean rate", rate(times.mean_fps)], ["1% low", rate(times.one_percent_low_fps)]);
  }
  figures.push(["Slow frames", `${number(count)} of ${number(times.frames)}`], ["Limiter", limiter]);
  if (pace.dropped_frames !== null) figures.push(["Dropped", number(pace.dropped_frames)]);
  if (pace.input_latency) figures.push(["Input latency, 99%", duration(pace.input_latency.p99_ns)]);
  return el(
    "div",
    "tiles",
    ...figures.map(([name, value]) => el("div", {}, el("span", "dim", name), el("strong", {}, value))),
  );
}

/**
 * @param {Overview} overview
 * @param {Links} links
 * @param {(bin: Bin) => string | null} framesOf
 */
function charts({ bars, pace_ns: pace, windows, histogram: bins, report }, links, framesOf) {
  if (bars.length === 0) return null;
  const causes = new Set(bars.flatMap((bar) => bar.cause ?? []));
  const legend = [...causes].map((cause) => el("li", {}, chip(cause), el("span", "dim", initials(cause))));
  const perWindow = windows
    .slice(0, WINDOWS_SHOWN)
    .flatMap((window) => [
      el("p", "dim window-title", `${window.title} · limiter ${window.limiter}`),
      frameChart(window.bars, links, report, window.pace_ns),
    ]);
  const hidden = windows.length - WINDOWS_SHOWN;
  if (hidden > 0) perWindow.push(el("p", "dim", `The timeline has ${counted(hidden, "more window")}.`));
  return el(
    "div",
    "split",
    card(
      "Frame times",
      `after start-up${report.idle_ns > 0 ? ", without idle time" : ""}, square-root scale`,
      ...(windows.length > 0 ? perWindow : [frameChart(bars, links, report, pace)]),
      el("ul", "legend", ...legend),
    ),
    card("Distribution", "frames by length", histogram(bins, framesOf)),
  );
}

/**
 * @param {ExplainedFrame[]} frames
 * @param {Links} links
 * @param {boolean} withPid
 */
function frameTable(frames, links, withPid) {
  /** @param {ExplainedFrame} frame */
  const target = (frame) => links.frame(frame.pid, frame.frame);
  /** @param {ExplainedFrame} frame */
  const proof = ({ evidence: [first], pid, frame }) =>
    first &&
    link(
      links.call(first.call, { pid, frame }),
      first.after && el("span", "dim", "after"),
      el("code", {}, first.name),
    );
  /** @type {import("../core/dom.js").Column<ExplainedFrame>[]} */
  const columns = [
    { title: "Frame", cell: (frame) => link(target(frame), frame.frame), className: "number narrow" },
    { title: "Time", cell: (frame) => duration(frame.active_ns), className: "number narrow" },
    { title: "Cause", cell: (frame) => chip(frame.cause), className: "cause" },
    { title: "What happened", cell: explanation, className: "wide" },
    { title: "Evidence", cell: proof, className: "proof" },
  ];
  if (withPid) columns.unshift({ title: "Process", cell: (frame) => frame.pid, className: "number narrow" });
  const worstFirst = [...frames].sort((a, b) => (b.active_ns ?? 0) - (a.active_ns ?? 0));
  return el("div", "scrolls", table(columns, worstFirst, target));
}

/**
 * @param {Finding} finding
 * @param {Links} links
 */
function findingItem({ kind, severity, pid, frame, call, subject, message, advice }, links) {
  const within = pid === null || frame === null ? undefined : { pid, frame };
  const targets = [
    [within && links.frame(within.pid, within.frame), `Frame ${frame}`],
    [call !== null && links.call(call, within), `Call ${call}`],
  ];
  const title = kind === "slow-frames" ? chip(subject) : el("strong", {}, kind);
  return el(
    "li",
    {},
    el(
      "div",
      "row",
      el("span", `tag ${severity}`, severity),
      title,
      ...targets.map(([href, text]) => href && link(href, text)),
    ),
    el("p", {}, prose(`${message} `), el("span", "dim", prose(advice))),
  );
}

/** @param {Report["cpu_ranges"]} ranges */
function cpuRangeTable(ranges) {
  return table(
    [
      { title: "Range", cell: ({ path }) => el("code", {}, path), className: "name" },
      { title: "Runs", cell: ({ count }) => number(count), className: "number" },
      { title: "Total", cell: ({ total_ns }) => duration(total_ns), className: "number" },
      { title: "Mean", cell: ({ total_ns, count }) => duration(total_ns / count), className: "number" },
      { title: "Worst", cell: ({ worst_ns }) => duration(worst_ns), className: "number" },
    ],
    ranges.slice(0, RANGES_SHOWN),
  );
}

/** @param {Overview} overview */
function about({ report: { capture, pipeline }, tracks }) {
  const threads = tracks
    .filter((track) => track.tid !== undefined)
    .map((track) => `${track.name} (${track.tid})`);
  const more = threads.length > THREADS_SHOWN ? `, and ${number(threads.length - THREADS_SHOWN)} more` : "";
  let recorded = `${counted(capture.calls, "call")} and ${counted(capture.frames, "frame")}`;
  if (pipeline) {
    const instances = pipeline.factories.reduce((sum, factory) => sum + factory.instances, 0);
    recorded = `${counted(instances, "element")}, ${recorded}`;
  }
  const from = capture.window?.from_ns ?? 0;
  if (from > 0) recorded += ` from ${duration(from)} to ${duration(capture.duration_ns)}`;
  else if (capture.timed) recorded += ` in ${duration(capture.duration_ns)}`;
  if (capture.paused_ns > 0) {
    const time = duration(capture.paused_ns);
    recorded += capture.trimmed ? `, ${time} of that trimmed away` : `, paused for ${time} of that`;
  }
  if (capture.still_recording) recorded += "; still recording";
  const facts = [
    ["command", capture.command.join(" ")],
    ["recorded", recorded],
    ["renderer", capture.renderers.join(", ")],
    ["Vulkan layers", capture.layers.join(", ")],
    ["threads", threads.slice(0, THREADS_SHOWN).join(", ") + more],
  ].filter(([, value]) => value);
  return card(
    "Capture",
    null,
    el("dl", {}, ...facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
  );
}

/**
 * @param {Overview} overview
 * @param {Links} links
 * @param {(bin: Bin) => string | null} framesOf Where the frames of a histogram's bin are listed.
 */
export function overviewPage(overview, links, framesOf) {
  const { report } = overview;
  const { capture, typical_frame: typical, slow_frames: slow, startup_frames: startup, findings } = report;
  const withPid = capture.processes.length > 1;
  /** @type {(shown: number, count: number) => string} */
  const howMany = (shown, count) =>
    shown < count ? `the worst ${shown} of ${number(count)}` : "the worst first";
  const items = findings.slice(0, FINDINGS_SHOWN).map((finding) => findingItem(finding, links));
  return el(
    "div",
    "page",
    capture.damage.length > 0 &&
      el(
        "p",
        { className: "banner", role: "alert" },
        el("strong", {}, "This capture is incomplete: "),
        `${capture.damage.slice(0, 3).join("; ")}.`,
      ),
    el("h1", "verdict", prose(report.verdict.replace(/(\d) (?=[nµm]?s\b|fps)/g, "$1\u00a0"))),
    tiles(report, links),
    report.pipeline &&
      report.pipeline.bursts.length > 0 &&
      card("Drops", burstTotals(report.pipeline), burstList(report.pipeline, links)),
    report.pipeline &&
      card(
        "Elements",
        link(links.pipeline ?? null, links.pipeline ? "the graph, threads and links" : "own time"),
        elementTable(report.pipeline, ELEMENTS_SHOWN),
      ),
    charts(overview, links, framesOf),
    report.counters &&
      card(
        `${report.counters.set} of ${report.counters.device}`,
        "over the whole capture; the timeline has the samples",
        table(
          [
            { title: "Counter", cell: ({ name }) => el("code", {}, name) },
            {
              title: "Value",
              cell: ({ value, unit }) => (value === null ? "n/a" : quantity(value, unit)),
              className: "number",
            },
            {
              title: "Description",
              cell: ({ description }) => el("span", { title: description }, description),
              className: "wide dim",
            },
          ],
          report.counters.totals,
        ),
      ),
    slow.length > 0 &&
      card("Slow frames", howMany(slow.length, report.slow_frame_count), frameTable(slow, links, withPid)),
    startup.length > 0 &&
      card("Start-up", "left out of the frame times", frameTable(startup, links, withPid)),
    el(
      "div",
      "split even",
      el(
        "div",
        "column",
        items.length > 0 &&
          card(
            "Findings",
            items.length < findings.length && `the first ${items.length} of ${findings.length}`,
            el("ul", "findings", ...items),
          ),
        about(overview),
      ),
      el(
        "div",
        "column",
        typical &&
          card(
            "An ordinary frame",
            `${duration(typical.dur_ns)} · ${counted(typical.calls, "call")} · ${counted(typical.draws, "draw")}`,
            breakdown(typical.time_ns),
          ),
        report.cpu_ranges.length > 0 &&
          card("Costliest CPU ranges", "each includes those inside it", cpuRangeTable(report.cpu_ranges)),
        report.functions.length > 0 &&
          card(
            "Costliest functions",
            null,
            functionTable(report.functions, links, { limit: FUNCTIONS_SHOWN }),
          ),
      ),
    ),
  );
}
