// The viewer's entry: its tabs and its keys. To add a view, add it to `VIEWS`.

import { RequestError, ask, askInBackground, coalesced, showPart, shownPart } from "./core/api.js";
import { hideTip } from "./core/canvas.js";
import { toggleTheme, topBar } from "./core/chrome.js";
import { el, failure, fill, notice } from "./core/dom.js";
import { clamp, hideTimes } from "./core/format.js";
import { helpSheet } from "./core/help.js";
import { address, adjust, links, navigate, only, state, watch } from "./core/state.js";
import { Calls } from "./views/calls.js";
import { diffView } from "./views/diff.js";
import { flamesView } from "./views/flames.js";
import { functionsView } from "./views/functions.js";
import { overviewPage } from "./views/overview.js";
import { pipelineView } from "./views/pipeline.js";
import { rangesView } from "./views/ranges.js";
import { RecordingBar } from "./views/recording.js";
import { Debugger } from "./views/replay.js";
import { sqlView } from "./views/sql.js";
import { Timeline } from "./views/timeline.js";

/** @import { Bin, Overview, Recording } from "./core/types.js" */
/** @import { View } from "./core/view.js" */

/** @param {Bin} bin */
const framesOf = ({ from_ns, to_ns }) =>
  address({
    view: "sql",
    sql: `SELECT * FROM frames\nWHERE phase = 'steady' AND active_ns >= ${from_ns} AND active_ns < ${to_ns}`,
  });

/**
 * @param {Overview} overview
 * @returns {View}
 */
function overviewView(overview) {
  const element = el("div", "scrolls", overviewPage(overview, links, framesOf));
  /** @param {Overview} later */
  const refresh = (later) => {
    fill(element, overviewPage(later, links, framesOf));
    return true;
  };
  return { element, update() {}, refresh };
}

/** These move on with a running recording. The others keep to the part in which they were opened. */
const FOLLOWING_VIEWS = ["overview", "timeline", "functions", "pipeline"];
const POLLING_MS = 250;
const SLOWEST_POLLING_MS = 1000;

/** @type {{name: string, title: string, make: (overview: Overview) => View, suits?: (overview: Overview) => boolean}[]} */
const VIEWS = [
  {
    name: "overview",
    title: "Overview",
    make: overviewView,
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
    make: (overview) => new Debugger(overview),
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
const toast = el("div", { className: "toast banner row", role: "alert", hidden: true });
fill(document.body, bar.element, main, help, toast);

/**
 * Tells of a failed request that has no place of its own on the page, such as one for a key or a button.
 * @param {PromiseRejectionEvent} event
 */
function onRejection(event) {
  if (!(event.reason instanceof RequestError)) return;
  event.preventDefault();
  fill(toast, event.reason.message, el("button", { onclick: () => (toast.hidden = true) }, "Close"));
  toast.hidden = false;
}
addEventListener("unhandledrejection", onRejection);

/** @type {Map<string, View>} Each is made when it is first shown, and then kept. */
const made = new Map();

/**
 * A view that does not suit the capture has a tab only while a URL asks for it.
 * @param {typeof VIEWS[number]} view
 * @param {Overview} overview
 */
const hasTab = ({ name, suits }, overview) => name === state.view || suits?.(overview) !== false;

/** @param {Overview} overview */
function show(overview) {
  const chosen = VIEWS.find(({ name }) => name === state.view) ?? VIEWS[0];
  if (!chosen) return;
  for (const [index, tab] of tabs.querySelectorAll("a").entries()) {
    const own = VIEWS[index];
    tab.href = address({ view: own?.name });
    tab.hidden = !own || !hasTab(own, overview);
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
  const withTabs = VIEWS.filter((view) => hasTab(view, overview));
  const numbered = withTabs[Number(key) - 1];
  if (numbered) navigate({ view: numbered.name });
  else if (key === "?") help.showModal();
  else if (key === "t") toggleTheme();
  else if (key === "Escape") navigate(only());
  else if (!made.get(state.view)?.key?.(event)) return;
  event.preventDefault();
}

/** @type {Overview} Of the capture, or of the part that is shown. */
let overview;
/** @type {RecordingBar | null} Only if the capture was still being recorded when the server started. */
let recordingBar = null;
/** What is under the pointer must stay there until the click is over. */
let isPressing = false;

/** @param {Overview} later */
function replaceOverview(later) {
  overview = later;
  for (const [name, view] of made) {
    // The others that follow ask again by themselves, and SQL is always of the whole capture.
    const isCurrent = view.refresh ? view.refresh(later) : name === "sql" || FOLLOWING_VIEWS.includes(name);
    if (!isCurrent) made.delete(name);
  }
  show(overview);
}

/** Waste takes long to find, so it is left out of a part that will soon be replaced. */
async function addFindings() {
  const asked = overview;
  if (!asked.has_more_findings || (shownPart !== null && state.part === null)) return;
  asked.has_more_findings = false;
  try {
    asked.report.findings = await askInBackground("findings");
  } catch (error) {
    asked.has_more_findings = true;
    throw error;
  }
  if (asked === overview) made.get("overview")?.refresh?.(overview);
}

/**
 * The part to show, or null for the whole capture.
 * @param {Recording} recording
 */
const wantedPart = ({ state: stage, part }) => state.part ?? (stage === "ended" ? null : part);

const catchUp = coalesced(async () => {
  const recording = await askInBackground("recording");
  if (!recording || !recordingBar) return;
  recordingBar.recording = recording;
  const part = wantedPart(recording);
  const mayMove = () =>
    state.part !== null || part === null || (FOLLOWING_VIEWS.includes(state.view) && !isPressing);
  if (part !== shownPart && mayMove()) {
    const later = await (state.part === null && part !== null ? askInBackground : ask)("overview", { part });
    if (part === wantedPart(recording) && mayMove()) {
      showPart(part);
      recordingBar.overview = later;
      replaceOverview(later);
    }
  }
  recordingBar.update();
  addFindings().catch(() => {});
});

async function follow() {
  let isLast = false;
  let hasFailed = false;
  while (!isLast || hasFailed) {
    isLast = recordingBar?.recording.state === "ended";
    const began = performance.now();
    if (!document.hidden || isLast) {
      try {
        await catchUp();
        if (hasFailed) recordingBar?.say("");
        hasFailed = false;
      } catch (error) {
        recordingBar?.say(error instanceof Error ? error.message : String(error));
        hasFailed = true;
      }
    }
    // The server rests about as long as it worked, so that it leaves the program a processor.
    const pause = clamp(performance.now() - began, POLLING_MS, SLOWEST_POLLING_MS);
    await new Promise((resolve) => setTimeout(resolve, hasFailed ? SLOWEST_POLLING_MS : pause));
  }
}

function onChange() {
  if (!recordingBar) return show(overview);
  // Whoever selects or zooms has stopped to look.
  const isLooking = [state.from, state.start, state.frame, state.call, state.slice].some(
    (part) => part !== null,
  );
  if (isLooking && state.part === null && shownPart !== null) return adjust({ part: shownPart });
  recordingBar.update();
  if (wantedPart(recordingBar.recording) !== shownPart) catchUp().catch(() => {});
  // The views must not take a selection in another part for one in theirs.
  if (state.part === null || state.part === shownPart) show(overview);
}

try {
  const recording = await ask("recording");
  if (recording) showPart(wantedPart(recording));
  overview = await ask("overview");
  bar.showFile(overview.file);
  if (!overview.report.capture.timed) hideTimes();
  if (recording) {
    recordingBar = new RecordingBar(recording);
    recordingBar.overview = overview;
    main.before(recordingBar.element);
    document.body.classList.add("follows");
    for (const name of ["pointerdown", "pointerup", "pointercancel"]) {
      addEventListener(name, () => (isPressing = name === "pointerdown"), { capture: true });
    }
    follow();
  }
  watch(() => {
    toast.hidden = true;
    onChange();
    // This asks only if the request for them failed, and only where they are shown.
    if (state.view === "overview") addFindings();
  });
  addEventListener("keydown", onKey);
  onChange();
  addFindings();
} catch (error) {
  fill(
    main,
    failure("The capture could not be read", error, () => location.reload()),
  );
}
