// The viewer's entry: its tabs and its keys. To add a view, add it to `VIEWS`.

import { ask } from "./api.js";
import { Calls } from "./calls.js";
import { hideTip } from "./canvas.js";
import { toggleTheme, topBar } from "./chrome.js";
import { diffView } from "./diff.js";
import { el, failure, fill, notice } from "./dom.js";
import { flamesView } from "./flames.js";
import { hideTimes } from "./format.js";
import { functionsView } from "./functions.js";
import { helpSheet } from "./help.js";
import { overviewPage } from "./overview.js";
import { pipelineView } from "./pipeline.js";
import { rangesView } from "./ranges.js";
import { replayView } from "./replay.js";
import { sqlView } from "./sql.js";
import { address, links, navigate, only, state, watch } from "./state.js";
import { Timeline } from "./timeline.js";

/** @import { Bin, Overview, View } from "./types.js" */

/** @param {Bin} bin */
const framesOf = ({ from_ns, to_ns }) =>
  address({
    view: "sql",
    sql: `SELECT * FROM frames\nWHERE NOT startup AND dur_ns >= ${from_ns} AND dur_ns < ${to_ns}`,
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
    suits: ({ report }) => report.capture.replayable && report.capture.apis.includes("gl"),
  },
  { name: "flames", title: "Flames", make: flamesView, suits: ({ report }) => report.samples !== null },
  { name: "ranges", title: "Ranges", make: rangesView, suits: ({ report }) => report.measured !== null },
  { name: "diff", title: "Diff", make: diffView, suits: ({ diff }) => Boolean(diff) },
];

const [tabs, main, help] = [
  el("nav"),
  el("main", {}, notice("loading", "Reading the capture…")),
  helpSheet(),
];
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
  tabs.querySelectorAll("a").forEach((tab, index) => {
    tab.href = address({ view: VIEWS[index]?.name });
    tab.hidden = VIEWS[index] !== chosen && VIEWS[index]?.suits?.(overview) === false;
    tab.ariaCurrent = VIEWS[index] === chosen ? "page" : null;
  });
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
  /** @type {Overview} */
  const overview = await ask("overview");
  bar.showFile(overview.file);
  if (!overview.report.capture.timed) hideTimes();
  watch(() => show(overview));
  addEventListener("keydown", onKey);
  show(overview);
  if (overview.has_more_findings) {
    overview.report.findings = await ask("findings");
    made.delete("overview");
    if (state.view === "overview") show(overview);
  }
} catch (error) {
  fill(main, failure("The capture could not be read", error));
}
