// The entry of the page of `serve`: each GPU's use by process, and graphs of its counters as they come.

import { ask } from "./core/api.js";
import { canvas } from "./core/canvas.js";
import { topBar } from "./core/chrome.js";
import { card, el, failure, fill, notice, table } from "./core/dom.js";
import { bytes, counted, duration, quantity } from "./core/format.js";
import { drawPoints } from "./tracks/points.js";
import { drawSlices } from "./tracks/slices.js";
import { meter } from "./views/details.js";

/** @import { CounterSample, Metric, PointItem, Snapshot } from "./core/types.js" */
/** @import { DrawnSlice } from "./tracks/slices.js" */
/** @import { Strip } from "./tracks/strip.js" */

const SAMPLES_SHOWN = 300;
const PERIODS_NS = [1e9, 1e8, 1e7, 1e6];
const PAUSE_MS = 250;

const problem = el("div");
const processes = el("div");
const graphs = el("div", "graphs");
const device = choice("GPU");
const set = choice("Set");
const period = choice("Period");
const pause = el("input", { type: "checkbox" });
const controls = el("div", "row", device, set, period, el("label", {}, pause, " Pause"));

/** @type {{query: Record<string, string | number>, until_ns: number, samples: CounterSample[], repaints: (() => void)[]} | null} */
let stream = null;
let isStale = true;

/** @param {string} name */
function choice(name) {
  return el("select", { ariaLabel: name, onchange: () => (isStale = true) });
}

/**
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 * @param {(value: string) => string} [title]
 */
function offer(select, values, title = (value) => value) {
  const chosen = select.value;
  fill(select, ...values.map((value) => el("option", { value, selected: value === chosen }, title(value))));
}

/**
 * @param {CounterSample[]} samples
 * @param {number} place That of a counter.
 * @returns {PointItem[]}
 */
function pointsOf(samples, place) {
  return samples.map(({ start_ns, duration_ns, values }) => {
    const value = values[place] ?? null;
    const lost = value === null ? 1 : 0;
    return { start_ns, end_ns: start_ns + duration_ns, count: 1, value, least: value, most: value, lost };
  });
}

/**
 * A context that goes on from one sample to the next is one slice.
 * @param {CounterSample[]} samples
 */
function contextsOf(samples) {
  /** @type {DrawnSlice[]} */
  const items = [];
  for (const run of samples.flatMap((sample) => sample.contexts)) {
    const id = `0x${run.context.toString(16)}`;
    const label = `context ${id}`;
    const end_ns = run.start_ns + run.duration_ns;
    let { start_ns } = run;
    const last = items.at(-1);
    if (last?.label === label && last.end_ns >= start_ns) {
      start_ns = last.start_ns;
      items.pop();
    }
    const dur_ns = end_ns - start_ns;
    const look = { colour: run.context, is_pale: false, short_label: id };
    items.push({ start_ns, end_ns, count: 1, busy_ns: dur_ns, dur_ns, label, look });
  }
  return items;
}

/**
 * @param {Pick<Metric, "name" | "description">} about
 * @param {(strip: Strip, samples: CounterSample[]) => string} draw Returns the latest figure.
 */
function graph({ name, description }, draw) {
  const latest = el("strong", "number");
  const { element, repaint } = canvas(name, (surface) => {
    const length = SAMPLES_SHOWN * Number(stream?.query.period_ns);
    const x = (/** @type {number} */ ns) => (1 + (ns - (stream?.until_ns ?? 0)) / length) * surface.width;
    fill(latest, draw({ ...surface, top: 0, bottom: surface.height, x }, stream?.samples ?? []));
  });
  stream?.repaints.push(repaint);
  return el(
    "div",
    {},
    el("div", "row", el("code", { className: "grows", title: description }, name), latest),
    element,
  );
}

async function open() {
  if (stream) await ask("counters", stream.query, { method: "DELETE" });
  stream = null;
  isStale = false;
  const { sets, refusal } = await ask("sets", { device: device.value });
  offer(
    set,
    sets.map(({ name }) => name),
  );
  const query = {
    client: Math.floor(Math.random() * 2 ** 52),
    device: device.value,
    set: set.value,
    period_ns: period.value,
  };
  const opened = await ask("counters", query);
  stream = { query, until_ns: opened.until_ns, samples: [], repaints: [] };
  const ofCounters = (opened.set?.counters ?? []).map((counter, place) =>
    graph(counter, (strip, samples) => {
      const items = pointsOf(samples, place);
      drawPoints(strip, items, counter);
      const latest = items.at(-1)?.value ?? null;
      return latest === null ? "n/a" : quantity(latest, counter.unit);
    }),
  );
  const ofContexts =
    set.selectedIndex > 0 &&
    graph({ name: "Contexts", description: "What the GPU ran" }, (strip, samples) => {
      const items = contextsOf(samples);
      drawSlices(strip, items);
      return counted(new Set(items.map((item) => item.label)).size, "context");
    });
  fill(graphs, ofContexts, ...ofCounters, refusal && el("p", "dim", `There are no sets: ${refusal}.`));
}

/** @param {Snapshot} snapshot */
function showProcesses({ processes: rows, hidden_processes: hidden }) {
  /** @type {(figures: Record<string, number>, show: (figure: number) => string) => string} */
  const listed = (figures, show) =>
    Object.entries(figures)
      .flatMap(([name, figure]) => (figure > 0 ? [`${name} ${show(figure)}`] : []))
      .join(", ");
  const list = table(
    [
      { title: "Process", cell: (row) => `${row.name} (${row.pid})` },
      { title: "GPU", cell: (row) => row.card },
      {
        title: "Busy",
        cell: ({ engines }) =>
          Object.keys(engines).length > 0 && meter(Math.max(...Object.values(engines)), 100),
        className: "share-column",
      },
      { title: "Engines", cell: (row) => listed(row.engines, (share) => quantity(share, "percent")) },
      { title: "Memory", cell: (row) => listed(row.memory, bytes) },
    ],
    rows,
  );
  const remark = hidden > 0 && `${counted(hidden, "process")} of other users cannot be seen`;
  fill(
    processes,
    card("Processes", remark, rows.length > 0 ? list : notice("empty", "No process is using a GPU")),
  );
}

async function update() {
  const snapshot = await ask("gpus");
  if (snapshot.gpus.length === 0) throw new Error("No GPU was found on that machine.");
  const cards = snapshot.gpus.map((gpu) => gpu.card);
  if (device.length === 0) offer(device, cards);
  if (isStale) await open();
  if (!stream) return;
  const { samples, until_ns } = await ask("counters", { ...stream.query, after_ns: stream.until_ns });
  stream.until_ns = until_ns;
  stream.samples = [...stream.samples, ...samples].slice(-SAMPLES_SHOWN);
  for (const repaint of stream.repaints) repaint();
  showProcesses(snapshot);
  fill(problem);
}

const bar = topBar(el("nav"));
bar.showFile(location.host);
offer(period, PERIODS_NS.map(String), (ns) => `every ${duration(Number(ns))}`);
period.selectedIndex = 1;
document.body.className = "app";
fill(
  document.body,
  bar.element,
  el(
    "main",
    {},
    el("div", "scrolls", el("div", "page", problem, processes, card("Counters", controls, graphs))),
  ),
);

for (;;) {
  // What was drawn stays, under the reason that there is no more.
  if (!pause.checked)
    await update().catch((error) => fill(problem, failure("The counters have stopped", error)));
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}
