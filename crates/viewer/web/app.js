// The viewer's entry: its tabs and its keys. To add a view, add it to `VIEWS`.

import { ask, askInBackground } from "./core/api.js";
import { hideTip } from "./core/canvas.js";
import { toggleTheme, topBar } from "./core/chrome.js";
import { el, failure, fill, notice } from "./core/dom.js";
import { hideTimes } from "./core/format.js";
import { helpSheet } from "./core/help.js";
import { address, links, navigate, only, state, watch } from "./core/state.js";
import { Calls } from "./views/calls.js";
import { diffView } from "./views/diff.js";
import { flamesView } from "./views/flames.js";
import { functionsView } from "./views/functions.js";
import { overviewPage } from "./views/overview.js";
import { pipelineView } from "./views/pipeline.js";
import { rangesView } from "./views/ranges.js";
import { replayView } from "./views/replay.js";
import { sqlView } from "./views/sql.js";
import { Timeline } from "./views/timeline.js";

/** @import { Bin, Overview } from "./core/types.js" */
/** @import { View } from "./core/view.js" */

/** @param {Bin} bin */
const framesOf = ({ from_ns, to_ns }) =>
  address({
    view: "sql",
    sql: `SELECT * FROM frames\nWHERE phase = 'steady' AND active_ns >= ${from_ns} AND active_ns < ${to_ns}`,
  });

/** @type {{name: string, title: string, make: (overview: Overview) => View, suits?: (overview: Overview) => boolean}[]} */
const VIEWS = [
  {
    name: "overview",
    title: "Overview",
    make: (overview) => ({
      element: el("div", "scrolls", overviewPage(overview, links, framesOf)),
      update() {},
    }),
  },
  { name: "timeline", title: "Timeline", make: (overview) => new Timeline(overview) },
  { name: "calls", title: "Calls", make: () => new Calls() },
  { name: "functions", title: "Functions", make: functionsView },
  { name: "sql", title: "SQL", make: sqlView },
  {
    name: "pipeline",
    title: "Pipeline",
    make: pipelineView,
    suits: ({ report }) => report.pipeline !== null,
  },
  {
    name: "state",
    title: "State",
    make: replayView,
    suits: (overview) => overview.has_state,
  },
  { name: "flames", title: "Flames", make: flamesView, suits: ({ report }) => report.samples !== null },
  { name: "ranges", title: "Ranges", make: rangesView, suits: ({ report }) => report.measured !== null },
  { name: "diff", title: "Diff", make: diffView, suits: ({ diff }) => Boolean(diff) },
];

const tabs = el("nav");
const main = el("main", {}, notice("loading", "Reading the capture…"));
const help = helpSheet();
const bar = topBar(tabs, el("button", { onclick: () => help.showModal() }, "Keys"));
fill(tabs, ...VIEWS.map(({ title, suits }) => el("a", { hidden: suits !== undefined }, title)));
document.body.className = "app";
fill(document.body, bar.element, main, help);

/** @type {Map<string, View>} Each is made when it is first shown, and then kept. */
const made = new Map();

/** @param {Overview} overview */
function show(overview) {
  const chosen = VIEWS.find(({ name }) => name === state.view) ?? VIEWS[0];
  if (!chosen) return;
  for (const [index, tab] of tabs.querySelectorAll("a").entries()) {
    const own = VIEWS[index];
    tab.href = address({ view: own?.name });
    tab.hidden = own !== chosen && own?.suits?.(overview) === false;
    tab.ariaCurrent = own === chosen ? "page" : null;
  }
  const view = made.get(chosen.name) ?? chosen.make(overview);
  made.set(chosen.name, view);
  if (!view.element.isConnected) {
    hideTip();
    fill(main, view.element);
  }
  view.update();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, key } = event;
  if (target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement) {
    if (key === "Escape" || (key === "Enter" && target instanceof HTMLInputElement)) target.blur();
    return;
  }
  const activates =
    key === "Enter" && (target instanceof HTMLButtonElement || target instanceof HTMLAnchorElement);
  if (event.ctrlKey || event.metaKey || event.altKey || help.open || activates) return;
  const numbered = VIEWS[Number(key) - 1];
  if (numbered) navigate({ view: numbered.name });
  else if (key === "?") help.showModal();
  else if (key === "t") toggleTheme();
  else if (key === "Escape") navigate(only());
  else if (!made.get(state.view)?.key?.(event)) return;
  event.preventDefault();
}

try {
  const overview = await ask("overview");
  bar.showFile(overview.file);
  if (!overview.report.capture.timed) hideTimes();
  watch(() => show(overview));
  addEventListener("keydown", onKey);
  show(overview);
  if (overview.has_more_findings) {
    overview.report.findings = await askInBackground("findings");
    made.delete("overview");
    if (state.view === "overview") show(overview);
  }
} catch (error) {
  fill(main, failure("The capture could not be read", error));
}
