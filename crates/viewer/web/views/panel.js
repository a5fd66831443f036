// What is shown under the timeline: the selection in detail, and a span summed by function.

import { ask, coalesced, shownPart } from "../core/api.js";
import { el, link, loader, notice } from "../core/dom.js";
import {
  selectedCall,
  selectedFrame,
  selectedSlice,
  selectedSpan,
  spanKey,
  spanName,
} from "../core/selection.js";
import { address, links, state } from "../core/state.js";
import { callDetails, frameDetails, functionTable } from "./details.js";
import { elementTable } from "./elements.js";
import { sliceDetails } from "./threads.js";

const FUNCTIONS_SHOWN = 40;

/** @param {string} name */
export const callsOf = (name) => address({ view: "calls", search: `^${name}$`, sort: "" });

/**
 * The selected call, slice and frame.
 * @param {string} hint What to do when there are none.
 */
export function selectionPane(hint) {
  const element = el("aside", "pane");
  const load = loader(element);
  const update = () =>
    load(`${spanKey()},${state.call},${state.row},${state.slice}`, async () => {
      const [frame, call, slice] = await Promise.all([selectedFrame(), selectedCall(), selectedSlice()]);
      if (frame || call || slice)
        return el(
          "div",
          {},
          call && callDetails(call, links),
          slice && sliceDetails(slice),
          frame && frameDetails(frame, links),
        );
      const isAbsent = state.frame !== null || state.call !== null || state.slice !== null;
      return notice("empty", isAbsent ? "That is not in this capture" : "No frame or call is selected", hint);
    });
  return { element, update };
}

/**
 * The elements of the selected span.
 * @param {() => import("../core/types.js").Pipeline} whole
 */
export function elementsPane(whole) {
  const element = el("aside", "pane");
  const load = loader(element);
  const update = coalesced(() =>
    load(spanKey(), async () => {
      const span = await selectedSpan();
      const narrowed = span && (await ask("pipeline", span));
      const pipeline = narrowed?.pipeline ?? whole();
      const graph = link(address({ view: "pipeline" }), "Show the graph");
      const all = shownPart === null ? "the whole capture" : "this part";
      const title = el("h3", {}, `Elements in ${spanName() ?? all}`, graph);
      return el("div", "details", title, elementTable(pipeline, FUNCTIONS_SHOWN));
    }),
  );
  return { element, update };
}

/** @param {import("../tracks/viewport.js").Viewport} viewport */
export function functionsPane(viewport) {
  const element = el("aside", "pane");
  const load = loader(element);
  const update = coalesced(() =>
    load(spanName() === null ? `${viewport.from},${viewport.length}` : spanKey(), async () => {
      const name = spanName() ?? "view";
      const span = (await selectedSpan()) ?? { from: viewport.from, to: viewport.from + viewport.length };
      const functions = functionTable(await ask("functions", span), links, {
        limit: FUNCTIONS_SHOWN,
        callsOf,
      });
      const list = spanName() !== null && link(address({ view: "calls", search: "" }), "List the calls");
      return el("div", "details", el("h3", {}, `Functions in ${name}`, list), functions);
    }),
  );
  return { element, update };
}
