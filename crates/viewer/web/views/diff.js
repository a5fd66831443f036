// What changed between two sets of runs, with each change's confidence interval as a bar.

import { card, el, notice, prose, table } from "../core/dom.js";
import { clamp, counted, quantity } from "../core/format.js";

/** @import { Change, Overview } from "../core/types.js" */
/** @import { View } from "../core/view.js" */

const ROWS_OF_A_GROUP = 30;
/** The bar's ends stand for this share of the earlier figure. */
const WIDEST = 0.5;

/**
 * @param {Change} change
 * @param {number} difference
 */
function share({ before, unit }, difference) {
  const size = before
    ? `${Math.abs((100 * difference) / before).toFixed(1)}%`
    : quantity(Math.abs(difference), unit);
  return `${difference < 0 ? "−" : "+"}${size}`;
}

/** @param {Change} change */
function bar({ before, after, interval, significant }) {
  const [low = 0, high = 0] = (interval ?? [after - before, after - before]).map(
    (difference) => 50 + clamp((50 * difference) / (before * WIDEST) || 0, -50, 49),
  );
  const span = el("span");
  if (significant) span.className = after > before ? "more" : "less";
  span.style.left = `${low}%`;
  span.style.width = `${high - low}%`;
  return el("span", "interval", span);
}

/** @param {Change[]} changes Of one group. */
function group(changes) {
  const title = (changes[0]?.group ?? "").replace("-", " ").replace(/^./, (first) => first.toUpperCase());
  const rows = table(
    [
      {
        title: "What",
        cell: (row) => el("span", {}, row.name, " ", row.regression && el("span", "tag error", "regression")),
        className: "name",
      },
      { title: "Measure", cell: (row) => row.measure, className: "dim narrow" },
      { title: "Before", cell: (row) => quantity(row.before, row.unit), className: "number figure" },
      { title: "After", cell: (row) => quantity(row.after, row.unit), className: "number figure" },
      {
        title: "Change",
        cell: (row) => el(row.significant ? "strong" : "span", {}, share(row, row.after - row.before)),
        className: "number figure",
      },
      { title: "", cell: bar, className: "figure" },
      {
        title: "95% interval",
        cell: (row) => row.interval?.map((end) => share(row, end)).join(" to ") ?? "n/a",
        className: "number dim figure",
      },
    ],
    changes.slice(0, ROWS_OF_A_GROUP),
  );
  return card(
    title,
    changes.length > ROWS_OF_A_GROUP && `the first ${ROWS_OF_A_GROUP} of ${changes.length}`,
    rows,
  );
}

/**
 * @param {Overview} overview
 * @returns {View}
 */
export function diffView({ diff }) {
  if (!diff)
    return {
      element: notice("empty", "Nothing was compared", "`framelight diff BEFORE AFTER --view` does that."),
      update() {},
    };
  const groups = [...new Set(diff.changes.map((change) => change.group))];
  const page = el(
    "div",
    "page diff",
    el("h1", "verdict", diff.verdict),
    diff.causes.length > 0 &&
      card("Why", null, el("ul", "findings", ...diff.causes.map((cause) => el("li", {}, prose(cause))))),
    el(
      "p",
      "dim",
      [
        `${counted(diff.runs.before, "run")} before and ${diff.runs.after} after; the other tabs show the last.`,
        ...diff.notes,
      ].join(" "),
    ),
    ...groups.map((name) => group(diff.changes.filter((change) => change.group === name))),
  );
  return { element: el("div", "scrolls", page), update() {} };
}
