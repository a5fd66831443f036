// The flame graph of the selection's stack samples.

import { ask } from "../core/api.js";
import { el, fill, loader, notice } from "../core/dom.js";
import { duration, percent } from "../core/format.js";
import { scopeButton, selectedSpan, spanKey } from "../core/selection.js";
import { navigate, state } from "../core/state.js";

/** @import { Flame } from "../core/types.js" */
/** @import { View } from "../core/view.js" */

/** @typedef {Flame & {id: number}} Box */

const ROW_PIXELS = 20;
/** Hashing below this never leaves the integers that a number holds exactly. */
const ID_PRIME = 999_999_999_989;

/**
 * The same for a library in every capture.
 * @param {string} library
 */
const hue = (library) => [...library].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);

/**
 * Gives each box a hash of its stack, which is short enough for the URL and does not depend on the other boxes.
 * @param {Flame[]} flames Each comes before those that lie on it.
 * @returns {Box[]}
 */
function withIds(flames) {
  const boxes = [];
  /** @type {number[]} */
  const idsByDepth = [];
  for (const flame of flames) {
    let id = idsByDepth[flame.depth - 1] ?? 0;
    for (const letter of `${flame.name}\n${flame.library}\n`)
      id = (id * 131 + letter.charCodeAt(0)) % ID_PRIME;
    idsByDepth[flame.depth] = id;
    boxes.push({ ...flame, id });
  }
  return boxes;
}

/**
 * Draws the boxes that overlap the one in the URL, widened to fill the graph. A click chooses another.
 * @param {HTMLElement} graph
 * @param {Box[]} flames
 * @param {number} total
 */
function draw(graph, flames, total) {
  const part = flames.find(({ id }) => id === state.flame) ?? { offset_ns: 0, cpu_ns: total };
  const boxes = [];
  for (const flame of flames) {
    const start = Math.max(flame.offset_ns, part.offset_ns);
    const end = Math.min(flame.offset_ns + flame.cpu_ns, part.offset_ns + part.cpu_ns);
    if (end <= start) continue;
    const title = `${flame.name}\n${flame.library}\n${duration(flame.cpu_ns)}, ${percent(flame.cpu_ns, total)}`;
    const onclick = () => navigate({ flame: flame === part ? null : flame.id });
    const box = el("button", { title, onclick }, flame.name);
    box.style.left = `${((start - part.offset_ns) / part.cpu_ns) * 100}%`;
    box.style.width = `${((end - start) / part.cpu_ns) * 100}%`;
    box.style.top = `${flame.depth * ROW_PIXELS}px`;
    box.style.background = `hsl(${hue(flame.library)} ${flame.depth ? 60 : 0}% 80%)`;
    boxes.push(box);
  }
  fill(graph, ...boxes);
}

/** @type {WeakMap<Element, () => void>} Zooming draws a graph again, and asks the server nothing. */
const redrawers = new WeakMap();

async function content() {
  const flames = withIds(await ask("flames", { ...(await selectedSpan()) }));
  const total = flames.reduce((most, flame) => Math.max(most, flame.offset_ns + flame.cpu_ns), 0);
  const graph = el("div", "flames");
  graph.style.height = `${flames.reduce((most, flame) => Math.max(most, flame.depth + 1), 0) * ROW_PIXELS}px`;
  draw(graph, flames, total);
  redrawers.set(graph, () => draw(graph, flames, total));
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
  function update() {
    const graph = element.querySelector(".flames");
    if (graph) redrawers.get(graph)?.();
    load(spanKey(), content);
  }
  return { element, update };
}
