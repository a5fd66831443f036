// A profile's tree of ranges, with a column for each metric, and what limits the chosen one.

import { card, el, fill, notice, table } from "../core/dom.js";
import { counted, number, quantity } from "../core/format.js";
import { meter } from "./details.js";

/** @import { Measured, MeasuredPath, Metric, Overview } from "../core/types.js" */
/** @import { View } from "../core/view.js" */

const SUB_UNITS_SHOWN = 5;

/** @param {string} name */
const title = (name) => name.replace(/^(gpu|experiment)\.|\.avg\.pct_of_peak_sustained_elapsed$/g, "");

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
  const hint = "No limiter is known. `profile --experiments` finds it for OpenGL.";
  return card(
    range.path,
    range.limiter && `limited by ${range.limiter.name}`,
    el("p", {}, range.limiter?.evidence ?? hint),
    rows.length > 0 && bars,
  );
}

/**
 * @param {Overview} overview
 * @returns {View}
 */
export function rangesView({ report: { measured } }) {
  const element = el("div", "scrolls");
  /** @type {Set<string>} */
  const folded = new Set();
  let chosen = measured?.ranges.find((range) => range.limiter) ?? measured?.ranges[0];

  /** @param {MeasuredPath} range */
  function name(range) {
    const isParent = measured?.ranges.some(({ path }) => path.startsWith(`${range.path}/`));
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
        disabled: !isParent,
        onclick: toggle,
      },
      folded.has(range.path) ? "▸" : "▾",
    );
    fold.style.marginLeft = `${range.depth * 16}px`;
    const choose = () => {
      chosen = range;
      update();
    };
    return el(
      "span",
      "branch",
      fold,
      el(
        "button",
        { className: "sorter", ariaPressed: String(range === chosen), onclick: choose },
        range.name,
      ),
    );
  }

  function update() {
    if (!measured || !chosen)
      return fill(
        element,
        notice("empty", "No range was measured", "`framelight profile` makes a capture that has metrics."),
      );
    const columns = measured.metrics.map((metric) => ({
      title: el("span", { title: metric.description }, title(metric.name)),
      cell: (/** @type {MeasuredPath} */ range) => figure(range, metric),
      className: metric.unit === "percent" ? "share-column" : "number",
    }));
    const tree = table(
      [
        { title: "Range", cell: name },
        { title: "Limiter", cell: (range) => range.limiter?.name },
        { title: "Runs", cell: (range) => number(range.runs), className: "number" },
        ...columns,
      ],
      measured.ranges.filter(({ path }) => ![...folded].some((outer) => path.startsWith(`${outer}/`))),
    );
    fill(
      element,
      el(
        "div",
        "page",
        card(
          "Ranges",
          `the mean of a run, from ${counted(measured.passes, "pass")}`,
          el("div", "tree", tree),
        ),
        limits(measured, chosen),
      ),
    );
  }
  return { element, update };
}
