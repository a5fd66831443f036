// A pipeline's picture and tables. The viewer and the stand-alone report share them.

import { el, table } from "../core/dom.js";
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
 */
export function elementTable({ elements, cpu }, limit) {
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
        cell: ({ name, path }) =>
          path === undefined ? el("span", "dim", name) : el("code", { title: path }, name),
        className: "name",
      },
      figure("CPU", (row) => row.cpu_ns, duration),
      { title: "Share", cell: (row) => meter(row.cpu_ns, whole), className: "share-column" },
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
      { title: "Caps", cell: ({ caps }) => caps && el("code", { title: caps }, caps), className: "name" },
    ],
    pipeline.links,
  );
}
