// The entry of `report --html`: the overview and each slow frame, from data in the page itself.

import { canvas } from "./core/canvas.js";
import { topBar } from "./core/chrome.js";
import { card, el, fill } from "./core/dom.js";
import { drawCalls } from "./tracks/calls.js";
import { frameDetails, functionTable } from "./views/details.js";
import { latencyTable, picture } from "./views/elements.js";
import { overviewPage } from "./views/overview.js";

/** @import { FrameInDetail, Standalone } from "./core/types.js" */
/** @import { Links } from "./core/view.js" */

/** @type {Standalone} */
const { overview, details, svg } = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** @type {(pid: number, frame: number) => string} */
const anchor = (pid, frame) => `frame-${pid}-${frame}`;
const anchors = new Set(details.map(({ frame }) => anchor(frame.pid, frame.frame)));

/** @type {Links} */
const links = {
  frame: (pid, frame) => (anchors.has(anchor(pid, frame)) ? `#${anchor(pid, frame)}` : null),
  call: (_, within) => (within ? links.frame(within.pid, within.frame) : null),
};
/** @type {Links} */
const nowhere = { frame: () => null, call: () => null };

/** @param {FrameInDetail} detail */
function section({ frame, calls, functions, functions_ns }) {
  const strip = canvas(`The calls of frame ${frame.frame}`, (surface) => {
    const length = Math.max(frame.active_ns ?? 0, 1);
    const from = frame.start_ns + (frame.dur_ns ?? 0) - length;
    const x = (/** @type {number} */ ns) => ((ns - from) / length) * surface.width;
    drawCalls({ ...surface, x, top: 0, bottom: surface.height }, calls, { overview });
  });
  return el(
    "section",
    { className: "card", id: anchor(frame.pid, frame.frame) },
    el(
      "div",
      "split even",
      frameDetails(frame, { ...nowhere, frame: links.frame }),
      functionTable(functions, nowhere, { wholeNs: functions_ns }),
    ),
    el("div", "strip", strip.element),
  );
}

const bar = topBar(null);
bar.showFile(overview.file);
const page = overviewPage(overview, links, () => null);
const { pipeline } = overview.report;
if (pipeline && pipeline.latencies.length > 0) {
  page.append(card("Latency", "from leaving the source to reaching the sink", latencyTable(pipeline)));
}
if (svg) page.append(card("Pipeline", "shaded by CPU time", picture(svg)));
if (details.length > 0) page.append(el("h2", "chapter", "Frames in detail"), ...details.map(section));
fill(document.body, bar.element, page);
