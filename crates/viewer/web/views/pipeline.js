// The pipeline's graph and costs, for the selection.

import { ask } from "../core/api.js";
import { card, el, loader, notice, prose } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { scopeButton, selectedSpan, spanKey } from "../core/selection.js";
import { links } from "../core/state.js";
import {
  burstList,
  burstTotals,
  elementTable,
  factoryTable,
  latencyTable,
  linkTable,
  picture,
  queueTable,
  threadTable,
} from "./elements.js";

/** @import { View } from "../core/view.js" */

const ELEMENTS_SHOWN = 200;

async function content() {
  const answer = await ask("pipeline", { ...(await selectedSpan()) });
  if (!answer) return notice("empty", "There is no pipeline", "Record a program that uses GStreamer.");
  const { pipeline, svg, verdict, limiter } = answer;
  const instances = pipeline.factories.reduce((sum, factory) => sum + factory.instances, 0);
  const queues = pipeline.elements.filter(
    (element) => element.mean_level !== null || element.dropped || element.late,
  );
  const totals = `${counted(instances, "element")} · ${duration(pipeline.cpu.elements_ns)} of CPU in ${duration(pipeline.duration_ns)}`;
  /** @type {(title: string, remark: string | null, table: HTMLElement) => HTMLElement} */
  const listing = (title, remark, table) => card(title, remark, el("div", "scrolls", table));
  return el(
    "div",
    "page",
    el("div", "status", scopeButton(), el("span", "dim", totals)),
    el("h1", "verdict", prose(verdict)),
    el(
      "div",
      "split drawn",
      card("Graph", "shaded by CPU time", picture(svg)),
      el(
        "div",
        "column",
        pipeline.bursts.length > 0 && card("Drops", burstTotals(pipeline), burstList(pipeline, links)),
        listing(
          "Elements",
          "own time; in and out count buffers",
          elementTable(pipeline, ELEMENTS_SHOWN, limiter),
        ),
        pipeline.latencies.length > 0 &&
          listing("Latency", "from leaving the source to reaching the sink", latencyTable(pipeline)),
        instances > pipeline.factories.length &&
          listing("Factories", "all elements of each kind", factoryTable(pipeline)),
        pipeline.streams.length > 0 &&
          listing(
            "Streaming threads",
            "busy is all but waiting for data, room or the clock",
            threadTable(pipeline),
          ),
        queues.length > 0 && listing("Queues and drops", "in buffers", queueTable(queues)),
        pipeline.links.length > 0 && listing("Links", null, linkTable(pipeline)),
      ),
    ),
  );
}

/** @returns {View} */
export function pipelineView() {
  const element = el("div", "scrolls");
  const load = loader(element);
  return { element, update: () => load(spanKey(), content) };
}
