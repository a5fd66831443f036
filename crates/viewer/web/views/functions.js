// Time by function, for the selection.

import { ask } from "../core/api.js";
import { el, loader } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { scopeButton, selectedSpan, spanKey } from "../core/selection.js";
import { links, navigate, state } from "../core/state.js";
import { functionTable } from "./details.js";
import { callsOf } from "./panel.js";

/** @import { FunctionCost } from "../core/types.js" */
/** @import { View } from "../core/view.js" */

/** @type {(keyof FunctionCost)[]} */
const FIELDS = ["name", "count", "mean_ns", "worst_ns"];

async function content() {
  const functions = await ask("functions", { ...(await selectedSpan()) });
  const field = FIELDS.find((name) => name === state.sort) ?? "total_ns";
  functions.sort((a, b) =>
    field === "name" ? a.name.localeCompare(b.name) : Number(b[field]) - Number(a[field]),
  );
  /** @type {(title: string, sort: keyof FunctionCost) => HTMLElement} */
  const heading = (title, sort) =>
    el(
      "button",
      { className: "sorter", ariaPressed: String(sort === field), onclick: () => navigate({ sort }) },
      title,
    );
  const sum = (/** @type {"count" | "total_ns"} */ name) =>
    functions.reduce((all, cost) => all + (cost[name] ?? 0), 0);
  const totals = `${counted(functions.length, "function")} · ${counted(sum("count"), "call")} · ${duration(sum("total_ns"))}`;
  return el(
    "div",
    "page",
    el("div", "status", scopeButton(), el("span", "dim", totals)),
    el("section", "card", functionTable(functions, links, { callsOf, heading })),
  );
}

/** @returns {View} */
export function functionsView() {
  const element = el("div", "scrolls");
  const load = loader(element);
  return { element, update: () => load(`${spanKey()},${state.sort}`, content) };
}
