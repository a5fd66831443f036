// A profile's tree of ranges, the costliest first, with a column for each metric and what limits each.

import { card, el, fill, link, notice, prose, table } from "../core/dom.js";
import { counted, duration, number, quantity } from "../core/format.js";
import { adjust, links, navigate, state } from "../core/state.js";
import { meter } from "./details.js";

/** @import { Measured, MeasuredPath, Metric, Overview } from "../core/types.js" */
/** @import { Column } from "../core/dom.js" */
/** @import { View } from "../core/view.js" */

const SUB_UNITS_SHOWN = 5;
const INDENT_PIXELS = 16;

/**
 * @typedef {object} Branch
 * @property {MeasuredPath} range
 * @property {Branch[]} children
 */

/** @param {string} name */
const title = (name) => name.replace(/^(gpu|experiment)\.|\.avg\.pct_of_peak_sustained_elapsed$/g, "");

/**
 * Whether it is the row of all the draws in a range, and not that of a single one.
 * @param {MeasuredPath} range
 */
const sumsDraws = ({ kind, name }) => kind === "draw" && name === kind;

/**
 * A percentage is a bar.
 * @param {MeasuredPath} range
 * @param {Metric} metric
 */
function figure({ values, unavailable }, { name, unit }) {
  const value = values[name];
  if (value === undefined) return el("span", { className: "dim", title: unavailable[name] ?? "" }, "n/a");
  return unit === "percent" ? meter(Math.min(value, 100), 100) : quantity(value, unit);
}

/**
 * Each unit's speed of light, over those of its busiest sub-units.
 * @param {Measured} measured
 * @param {MeasuredPath} range
 */
function limits({ metrics, parts }, range) {
  const rows = metrics.flatMap((unit) => {
    const own = parts.filter(
      ({ name }, place) =>
        unit.parts.includes(name) && parts.findIndex((other) => other.name === name) === place,
    );
    own.sort((a, b) => (range.values[b.name] ?? 0) - (range.values[a.name] ?? 0));
    return unit.unit === "percent" ? [unit, ...own.slice(0, SUB_UNITS_SHOWN)] : [];
  });
  const label = (/** @type {Metric} */ metric) =>
    el(metrics.includes(metric) ? "strong" : "span", { title: metric.description }, title(metric.name));
  const bars = table(
    [
      { title: "Unit", cell: label },
      { title: "Share of its peak", cell: (metric) => figure(range, metric), className: "light-column" },
    ],
    rows,
  );
  const hint = "No limiter is known. `profile --experiments` finds it for OpenGL and Vulkan.";
  return card(
    range.path,
    range.limiter && `limited by ${range.limiter.name}`,
    el("p", {}, prose(range.limiter?.evidence ?? hint)),
    rows.length > 0 && bars,
  );
}

/**
 * @param {MeasuredPath[]} ranges Each comes before those inside it.
 * @returns {Branch[]} The outermost.
 */
function branches(ranges) {
  /** @type {Branch[]} */
  const roots = [];
  // For each depth, the list that a range of that depth joins.
  const lists = [roots];
  for (const range of ranges) {
    /** @type {Branch} */
    const branch = { range, children: [] };
    lists[range.depth]?.push(branch);
    lists[range.depth + 1] = branch.children;
  }
  return roots;
}

/**
 * The greatest comes first. The frame heads the list, and a range with no value ends it.
 * @param {MeasuredPath} range
 * @param {string} sort
 */
function weight(range, sort) {
  if (range.kind === "frame") return Number.MAX_VALUE;
  if (sort === "order") return -range.order;
  if (sort === "runs") return range.runs;
  return (sort === "total" ? range.total_ns : range.values[sort]) ?? -1;
}

/**
 * The rows that are to be seen, in their order.
 * @param {Branch[]} siblings
 * @param {string} sort
 * @param {Set<string>} folded
 * @returns {Branch[]}
 */
function visibleRows(siblings, sort, folded) {
  const sorted = [...siblings].sort((a, b) => weight(b.range, sort) - weight(a.range, sort));
  return sorted.flatMap((branch) =>
    folded.has(branch.range.path) ? [branch] : [branch, ...visibleRows(branch.children, sort, folded)],
  );
}

/**
 * The paths of the ranges whose only child is the sum of their draws, which tells nothing more.
 * @param {Branch[]} siblings
 * @returns {string[]}
 */
function foldedAtFirst(siblings) {
  return siblings.flatMap(({ range, children }) => {
    const [only] = children;
    const isSum = children.length === 1 && only && sumsDraws(only.range) && only.children.length === 0;
    return isSum ? [range.path] : foldedAtFirst(children);
  });
}

/**
 * The columns after a range's name.
 * @param {Measured} measured
 * @param {(label: string, sort: string, help: string) => HTMLElement} heading
 */
function figureColumns({ ranges, metrics, frames }, heading) {
  /** @type {Column<Branch>[]} */
  const columns = [];
  if (ranges.some((range) => range.call !== null)) {
    columns.push({
      title: el("span", { title: "The call of the draw's slowest run" }, "Call"),
      cell: ({ range }) => range.call !== null && link(links.call(range.call), range.call),
      className: "number",
    });
  }
  if (ranges.some((range) => range.total_ns !== null)) {
    const help = frames > 0 ? "The time of all its runs in one frame" : "The time of all its runs";
    columns.push({
      title: heading("Total", "total", help),
      cell: ({ range }) => duration(range.total_ns),
      className: "number",
    });
  }
  if (ranges.some((range) => range.share !== null)) {
    columns.push({
      title: "Share of the frame",
      cell: ({ range }) => (range.share === null ? "n/a" : meter(Math.min(100 * range.share, 100), 100)),
    });
  }
  columns.push({
    title: heading("Runs", "runs", "How often it ran, in all frames"),
    cell: ({ range }) => number(range.runs),
    className: "number",
  });
  for (const metric of metrics) {
    columns.push({
      title: heading(title(metric.name), metric.name, metric.description),
      cell: ({ range }) => figure(range, metric),
      className: metric.unit === "percent" ? "share-column" : "number",
    });
  }
  return columns;
}

/**
 * Puts each limiter's explanation under its range's row.
 * @param {HTMLTableElement} tree
 * @param {Branch[]} rows
 */
function explainLimiters(tree, rows) {
  const lines = [...tree.querySelectorAll("tbody tr")];
  for (const [place, { range }] of rows.entries()) {
    const line = lines[place];
    // Each draw is judged by itself, and is explained in its own row.
    if (!range.limiter || !line || sumsDraws(range)) continue;
    const { name, evidence } = range.limiter;
    const text = el("p", {}, el("strong", {}, `Limited by ${name}. `), prose(evidence));
    text.style.marginLeft = `${range.depth * INDENT_PIXELS}px`;
    line.classList.add("explained");
    line.after(el("tr", "limiter", el("td", { colSpan: line.children.length }, text)));
  }
}

/**
 * @param {Overview} overview
 * @returns {View}
 */
export function rangesView({ report: { measured } }) {
  const element = el("div", "scrolls");
  const roots = branches(measured?.ranges ?? []);
  const folded = new Set(foldedAtFirst(roots));

  /**
   * @param {Branch} branch
   * @param {MeasuredPath} chosen
   */
  function name({ range, children }, chosen) {
    const toggle = () => {
      if (folded.has(range.path)) folded.delete(range.path);
      else folded.add(range.path);
      update();
    };
    const fold = el(
      "button",
      {
        className: "fold",
        ariaLabel: `Fold ${range.path}`,
        ariaExpanded: String(!folded.has(range.path)),
        disabled: children.length === 0,
        onclick: toggle,
      },
      folded.has(range.path) ? "▸" : "▾",
    );
    fold.style.marginLeft = `${range.depth * INDENT_PIXELS}px`;
    const choose = el(
      "button",
      {
        className: "sorter",
        title: range.path,
        ariaPressed: String(range === chosen),
        onclick: () => adjust({ range: range.path }),
      },
      range.name,
    );
    return el("span", "branch", fold, choose);
  }

  function update() {
    const chosen = measured?.ranges.find((range) => range.path === state.range) ?? measured?.ranges[0];
    if (!measured || !chosen) {
      const hint = "`framelight profile` makes a capture that has metrics.";
      return fill(element, notice("empty", "No range was measured", prose(hint)));
    }
    // Other views keep their own columns under the same key.
    const sorts = ["order", "runs", ...measured.metrics.map((metric) => metric.name)];
    const sortedBy = sorts.includes(state.sort) ? state.sort : "total";
    /** @type {(label: string, sort: string, help: string) => HTMLElement} */
    const heading = (label, sort, help) =>
      el(
        "button",
        {
          className: "sorter",
          title: help,
          ariaPressed: String(sort === sortedBy),
          onclick: () => navigate({ sort }),
        },
        label,
      );
    const rows = visibleRows(roots, sortedBy, folded);
    const tree = table(
      [
        {
          title: heading("Range", "order", "In the order in which they ran"),
          cell: (row) => name(row, chosen),
        },
        ...figureColumns(measured, heading),
      ],
      rows,
    );
    explainLimiters(tree, rows);
    let remark = `metrics are the mean of a run, from ${counted(measured.passes, "pass")}`;
    if (measured.frames > 0) remark = `total is for one frame; ${remark}`;
    const scroller = el("div", "tree", tree);
    const scrolledBy = element.querySelector(".tree")?.scrollLeft ?? 0;
    fill(element, el("div", "page", card("Ranges", remark, scroller), limits(measured, chosen)));
    scroller.scrollLeft = scrolledBy;
  }
  return { element, update };
}
