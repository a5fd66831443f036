// The flame graph of the selection's stack samples.

import { ask } from "../core/api.js";
import { el, fill, loader, notice } from "../core/dom.js";
import { duration, percent } from "../core/format.js";
import { scopeButton, selectedSpan, spanKey } from "../core/selection.js";

/** @import { Flame } from "../core/types.js" */
/** @import { View } from "../core/view.js" */

const ROW_PIXELS = 20;

/**
 * The same for a library in every capture.
 * @param {string} library
 */
const hue = (library) => [...library].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);

/**
 * Draws the boxes that overlap a part of the graph, widened to fill it. A click chooses another part.
 * @param {HTMLElement} graph
 * @param {Flame[]} flames
 * @param {number} total
 * @param {{offset_ns: number, cpu_ns: number}} part
 */
function draw(graph, flames, total, part) {
  const boxes = [];
  for (const flame of flames) {
    const start = Math.max(flame.offset_ns, part.offset_ns);
    const end = Math.min(flame.offset_ns + flame.cpu_ns, part.offset_ns + part.cpu_ns);
    if (end <= start) continue;
    const title = `${flame.name}\n${flame.library}\n${duration(flame.cpu_ns)}, ${percent(flame.cpu_ns, total)}`;
    const wider = flame === part ? { offset_ns: 0, cpu_ns: total } : flame;
    const box = el("button", { title, onclick: () => draw(graph, flames, total, wider) }, flame.name);
    box.style.left = `${((start - part.offset_ns) / part.cpu_ns) * 100}%`;
    box.style.width = `${((end - start) / part.cpu_ns) * 100}%`;
    box.style.top = `${flame.depth * ROW_PIXELS}px`;
    box.style.background = `hsl(${hue(flame.library)} ${flame.depth ? 60 : 0}% 80%)`;
    boxes.push(box);
  }
  fill(graph, ...boxes);
}

async function content() {
  const flames = await ask("flames", { ...(await selectedSpan()) });
  const total = flames.reduce((most, flame) => Math.max(most, flame.offset_ns + flame.cpu_ns), 0);
  const graph = el("div", "flames");
  graph.style.height = `${flames.reduce((most, flame) => Math.max(most, flame.depth + 1), 0) * ROW_PIXELS}px`;
  draw(graph, flames, total, { offset_ns: 0, cpu_ns: total });
  const about = `${duration(total)} of CPU time · callers above, coloured by library · click a box to widen it, and again to go back`;
  return el(
    "div",
    "page",
    el("div", "status", scopeButton(), el("span", "dim", about)),
    total ? el("section", "card", graph) : notice("empty", "No sample was taken in this time."),
  );
}

/** @returns {View} */
export function flamesView() {
  const element = el("div", "scrolls");
  const load = loader(element);
  return { element, update: () => load(spanKey(), content) };
}
