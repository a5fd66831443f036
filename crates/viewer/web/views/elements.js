// A pipeline's picture and tables. The viewer and the stand-alone report share them.

import { el, link, prose, table } from "../core/dom.js";
import { bytes, duration, number, percent } from "../core/format.js";
import { meter } from "./details.js";

/** @import { ElementCost, Pipeline } from "../core/types.js" */

/**
 * @param {string} svg The server has escaped all that came from the program.
 */
export function picture(svg) {
  const parsed = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  return el("div", "graph", document.importNode(parsed, true));
}

/**
 * @param {Pipeline} pipeline
 * @param {number | null} place
 */
function nameOf({ elements }, place) {
  const element = place === null ? undefined : elements[place];
  return element ? el("code", { title: element.path }, element.name) : el("span", "dim", "none");
}

/**
 * The costliest elements, and then the CPU time that belongs to none.
 * @param {Pipeline} pipeline
 * @param {number} limit
 * @param {number | null} [limiter] The index of the element to mark as limiting throughput.
 */
export function elementTable({ elements, cpu }, limit, limiter = null) {
  /** @typedef {Partial<ElementCost> & {name: string, cpu_ns: number}} Row */
  const ranked = [...elements].sort((a, b) => b.cpu_ns - a.cpu_ns);
  const rest = ranked.slice(limit);
  const remainders = [
    { name: `${rest.length} more`, cpu_ns: rest.reduce((sum, element) => sum + element.cpu_ns, 0) },
    { name: "outside elements", cpu_ns: cpu.outside_ns },
    { name: "other threads", cpu_ns: cpu.other_threads_ns ?? 0 },
  ];
  const whole = cpu.process_ns ?? cpu.elements_ns + cpu.outside_ns;
  /** @type {(title: string, cell: (row: Row) => number | null | undefined, text: (n: number) => string) => import("../core/dom.js").Column<Row>} */
  const figure = (title, cell, text) => ({
    title,
    cell: (row) => (cell(row) ? text(Number(cell(row))) : ""),
    className: "number",
  });
  /** @type {Row[]} */
  const rows = [...ranked.slice(0, limit), ...remainders.filter((row) => row.cpu_ns > 0)];
  return table(
    [
      {
        title: "Element",
        cell: (row) => {
          if (row.path === undefined) return el("span", "dim", row.name);
          const isLimiter = limiter !== null && row === elements[limiter];
          const name = el("code", { title: row.path }, row.name);
          return el("span", {}, name, isLimiter && el("strong", "limiter", " limiter"));
        },
        className: "name",
      },
      figure("CPU", (row) => row.cpu_ns, duration),
      { title: "Share of CPU", cell: (row) => meter(row.cpu_ns, whole), className: "share-column" },
      figure("In workers", (row) => row.worker_cpu_ns, duration),
      figure("Wall", (row) => row.wall_ns, duration),
      figure("In", (row) => row.buffers_in, number),
      figure("Out", (row) => row.buffers_out, number),
      figure("Transit", (row) => row.mean_transit_ns, duration),
    ],
    rows,
  );
}

/** @param {Pipeline} pipeline */
export function threadTable(pipeline) {
  return table(
    [
      {
        title: "Thread of",
        cell: ({ owner, tid }) => (owner === null ? `the program (${tid})` : nameOf(pipeline, owner)),
      },
      {
        title: "Busy",
        cell: (stream) => meter(stream.busy_ns, stream.duration_ns),
        className: "share-column",
      },
      { title: "CPU", cell: (stream) => duration(stream.cpu_ns), className: "number" },
      {
        title: "Mostly in",
        cell: ({ parts: [first], busy_ns }) =>
          first && el("span", {}, nameOf(pipeline, first.element), ` ${percent(first.busy_ns, busy_ns)}`),
      },
    ],
    pipeline.streams,
  );
}

/** @param {ElementCost[]} elements Those with a level, or with buffers that were late or dropped. */
export function queueTable(elements) {
  return table(
    [
      { title: "Element", cell: ({ name, path }) => el("code", { title: path }, name), className: "name" },
      { title: "Mean level", cell: (queue) => queue.mean_level?.toFixed(1), className: "number" },
      { title: "Peak", cell: (queue) => queue.peak_level, className: "number" },
      { title: "Worst transit", cell: (queue) => duration(queue.worst_transit_ns), className: "number" },
      { title: "Late", cell: (queue) => number(queue.late), className: "number" },
      { title: "Dropped", cell: (queue) => number(queue.dropped), className: "number" },
    ],
    elements,
  );
}

/** @param {Pipeline} pipeline */
export function linkTable(pipeline) {
  return table(
    [
      { title: "From", cell: (link) => nameOf(pipeline, link.from) },
      { title: "To", cell: (link) => nameOf(pipeline, link.to) },
      { title: "Buffers", cell: (link) => number(link.buffers), className: "number" },
      {
        title: "A second",
        cell: (link) => link.buffers_per_second?.toFixed(1) ?? "n/a",
        className: "number",
      },
      { title: "Data", cell: (link) => bytes(link.bytes), className: "number" },
      { title: "Caps", cell: ({ caps }) => caps && el("code", {}, caps), className: "caps" },
    ],
    pipeline.links,
  );
}

/** @param {Pipeline} pipeline */
export function latencyTable(pipeline) {
  /** @param {import("../core/types.js").SinkLatency} latency */
  const split = ({ parts, mean_ns }) =>
    parts
      .filter((part) => part.mean_ns > mean_ns / 100)
      .map((part) => el("div", {}, nameOf(pipeline, part.element), ` ${duration(part.mean_ns)}`));
  return table(
    [
      { title: "Source", cell: (latency) => nameOf(pipeline, latency.source) },
      { title: "Sink", cell: (latency) => nameOf(pipeline, latency.sink) },
      { title: "Median", cell: (latency) => duration(latency.median_ns), className: "number" },
      { title: "99%", cell: (latency) => duration(latency.p99_ns), className: "number" },
      { title: "Worst", cell: (latency) => duration(latency.worst_ns), className: "number" },
      {
        title: "Declared",
        cell: ({ declared_ns }) => (declared_ns ? duration(declared_ns) : ""),
        className: "number",
      },
      { title: "Mean, by element", cell: (latency) => el("div", {}, ...split(latency)) },
    ],
    pipeline.latencies,
  );
}

/**
 * @param {Pipeline} pipeline
 * @param {import("../core/view.js").Links} links
 */
export function burstList({ bursts }, links) {
  const items = bursts.map(({ start_ns, end_ns, cause, sentence }) => {
    const start = cause?.kind === "stall" ? Math.min(cause.start_ns, start_ns) : start_ns;
    const address = links.span?.(start, Math.max(end_ns, start + 1));
    return el("li", {}, el("p", {}, prose(`${sentence} `), address && link(address, "Show")));
  });
  return el("ul", "findings", ...items);
}

/** @param {Pipeline} pipeline */
export function burstTotals({ dropped, late, bursts, burst_count }) {
  const shown =
    bursts.length < burst_count ? `; the worst ${bursts.length} of ${number(burst_count)} bursts` : "";
  return `${number(dropped)} dropped or lost, ${number(late)} late${shown}`;
}

/** @param {Pipeline} pipeline */
export function factoryTable({ factories }) {
  return table(
    [
      { title: "Factory", cell: ({ factory }) => el("code", {}, factory), className: "name" },
      { title: "Instances", cell: (total) => number(total.instances), className: "number" },
      { title: "CPU", cell: (total) => duration(total.cpu_ns), className: "number" },
      { title: "In", cell: (total) => number(total.buffers_in), className: "number" },
      { title: "Out", cell: (total) => number(total.buffers_out), className: "number" },
    ],
    factories,
  );
}
