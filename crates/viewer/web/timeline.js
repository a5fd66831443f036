// Tracks against time. It draws what it has at once, and again when the server's detail arrives.

import { ask, coalesced } from "./api.js";
import { canvas, hideTip, showTip, write } from "./canvas.js";
import { el, failure, fill, notice } from "./dom.js";
import { clamp, duration, moment, roundStep } from "./format.js";
import { elementsPane, functionsPane, selectionPane } from "./panel.js";
import { callAt, selectedCall, selectedSpan } from "./selection.js";
import { navigate, only, state } from "./state.js";
import { KINDS } from "./tracks.js";
import { Viewport } from "./viewport.js";

/** @import { Surface } from "./canvas.js" */
/** @import { Span } from "./selection.js" */
/** @import { Call, Item, Overview, Track, View } from "./types.js" */
/** @typedef {{top: number, height: number, label: HTMLElement, track?: Track, index: number}} Row */

const RULER = 28;
const PROCESS_ROW = 26;
const PADDING = 6;
const DRAG_PIXELS = 4;

/** @param {Overview} overview */
function layOut({ tracks, report }) {
  /** @type {Row[]} */
  const rows = [];
  let top = RULER;
  // A few tracks get more room than many.
  const needed = tracks.reduce((sum, track) => sum + (KINDS[track.kind]?.height ?? 0), 0);
  const scale = clamp((innerHeight * 0.28) / needed, 1, 1.5);
  const add = (/** @type {Omit<Row, "top">} */ row) => {
    rows.push({ ...row, top });
    top += row.height;
  };
  tracks.forEach((track, index) => {
    if ((track.pid ?? track.device) !== (tracks[index - 1]?.pid ?? tracks[index - 1]?.device)) {
      const name =
        track.device ?? report.capture.processes.find(({ pid }) => pid === track.pid)?.name ?? "Process";
      add({
        height: PROCESS_ROW,
        index,
        label: el("div", "process", el("span", { title: name }, name), el("span", "dim", track.pid)),
      });
    }
    const label = el(
      "div",
      {},
      el("span", { title: track.name }, track.name),
      el("span", "dim", track.tid ?? track.thread),
    );
    add({ height: Math.round((KINDS[track.kind]?.height ?? 0) * scale), index, track, label });
  });
  return { rows, height: top };
}

/** @implements {View} */
export class Timeline {
  /** @param {Overview} overview */
  constructor(overview) {
    this.overview = overview;
    this.viewport = new Viewport(overview);
    const { rows, height } = layOut(overview);
    this.rows = rows;
    /** @type {Map<number, Item[]>} By the track's index. */
    this.items = new Map();
    this.loadedKey = "";
    /** @type {{span: Span | null, call: Call | null}} */
    this.selected = { span: null, call: null };
    /** @type {Span | null} */
    this.dragged = null;
    /** @type {number | null} From 0 to 1 across the canvas. */
    this.pointer = null;
    /** @type {Item | null} */
    this.hovered = null;

    this.canvas = canvas("Timeline. The Calls tab lists the same calls.", (surface) => this.paint(surface));
    this.labels = el("div", "labels");
    this.problem = el("div");
    const spacer = el("div", {}, el("div", "lanes", this.labels, this.canvas.element));
    spacer.style.height = `${height}px`;
    this.scroller = el("div", { className: "tracks", onscroll: () => this.update() }, spacer);
    const { pipeline, capture } = overview.report;
    const ofCalls = [
      selectionPane(
        "Click a frame or a call, or drag across a span. Zoom with the wheel or W and S; pan with A and D.",
      ),
      functionsPane(this.viewport),
    ];
    this.panes = [...(pipeline ? [elementsPane(pipeline)] : []), ...(capture.calls > 0 ? ofCalls : [])];
    const panel = el("div", "panel", ...this.panes.map((pane) => pane.element));
    const empty = notice("empty", "There are no calls to show", "The overview says why.");
    this.element = el(
      "div",
      "timeline",
      ...(rows.length ? [this.scroller, this.problem, this.panes.length > 0 && panel] : [empty]),
    );
    this.load = coalesced(() =>
      this.fetch().then(
        () => fill(this.problem),
        (error) => fill(this.problem, failure("The timeline could not be loaded", error)),
      ),
    );
    new ResizeObserver(() => this.element.isConnected && this.update()).observe(this.scroller);
    this.listen();
  }

  update() {
    if (this.rows.length === 0) return;
    this.scroller.style.setProperty("--visible", `${this.scroller.clientHeight}px`);
    const labels = this.visibleRows().map(({ label, top, height }) => {
      Object.assign(label.style, { top: `${top - this.scroller.scrollTop}px`, height: `${height}px` });
      return label;
    });
    fill(
      this.labels,
      ...labels,
      el("div", "corner dim", this.viewport.isSet && `${duration(this.viewport.length)} in view`),
    );
    this.canvas.repaint();
    this.load();
    this.panes.forEach((pane) => pane.update());
  }

  visibleRows() {
    const { scrollTop, clientHeight } = this.scroller;
    return this.rows.filter(
      ({ top, height }) => top + height > scrollTop + RULER && top < scrollTop + clientHeight,
    );
  }

  async fetch() {
    const [span, call] = await Promise.all([selectedSpan(), selectedCall()]);
    const isNewCall = call !== null && call.id !== this.selected.call?.id;
    this.selected = { span, call };
    if (!this.viewport.isSet) return this.viewport.fit(false);
    // A call that was chosen elsewhere, and that neither begins nor lies in sight.
    if (
      isNewCall &&
      (call.start_ns > this.viewport.from || call.start_ns + (call.dur_ns ?? 0) < this.viewport.from)
    ) {
      this.viewport.reveal(call.start_ns);
    }

    const [rows, { from, length }] = [this.visibleRows(), this.viewport];
    const first = rows[0]?.index ?? 0;
    const tracks = (rows.at(-1)?.index ?? 0) - first + 1;
    const query = {
      from,
      to: from + length,
      width: this.canvas.element.clientWidth,
      first_track: first,
      tracks,
    };
    if (JSON.stringify(query) !== this.loadedKey) {
      /** @type {Item[][]} */
      const answer = await ask("timeline", query);
      this.items = new Map(answer.map((items, offset) => [first + offset, items]));
      this.loadedKey = JSON.stringify(query);
    }
    this.canvas.repaint();
    this.element.dataset.drawn = this.loadedKey;
  }

  /** @param {Surface} surface */
  paint(surface) {
    const { context, colour, width, height } = surface;
    const { from, length } = this.viewport;
    const x = (/** @type {number} */ ns) => ((ns - from) / length) * width;
    const step = roundStep((length / width) * 120);
    const ticks = Array.from(
      { length: Math.floor(length / step) + 2 },
      (_, index) => (Math.floor(from / step) + index) * step,
    );
    context.fillStyle = colour("line");
    ticks.forEach((tick) => context.fillRect(Math.round(x(tick)), RULER, 1, height));

    const span = this.dragged ?? this.selected.span;
    const edges = span && [span.from, span.to].map((ns) => clamp(Math.round(x(ns)), -2, width + 2));
    const [left = 0, right = 0] = edges ?? [];
    context.fillStyle = colour("selection");
    context.fillRect(left, 0, right - left, height);

    for (const { top: place, height: rowHeight, track, index } of this.visibleRows()) {
      const top = place - this.scroller.scrollTop;
      context.fillStyle = colour("raised");
      if (!track) context.fillRect(0, top, width, rowHeight);
      context.fillStyle = colour("line");
      context.fillRect(0, top + rowHeight - 1, width, 1);
      if (!track) continue;
      /** @param {number} tid */
      const threadBottom = (tid) => {
        const row = this.visibleRows().find(
          (other) => other.track?.pid === track.pid && other.track?.tid === tid,
        );
        return row ? row.top + row.height - PADDING - this.scroller.scrollTop : null;
      };
      const lane = {
        threadBottom,
        ...surface,
        x,
        top: top + PADDING,
        bottom: top + rowHeight - PADDING,
        overview: this.overview,
      };
      KINDS[track.kind]?.draw(lane, this.items.get(index) ?? [], track);
      const { call } = this.selected;
      if (call && call.pid === track.pid && call.tid === track.tid) {
        const [start = 0, end = 0] = [0, call.dur_ns ?? 0].map((ns) =>
          clamp(x(call.start_ns + ns), -9, width + 9),
        );
        Object.assign(context, { strokeStyle: colour("text"), lineWidth: 2 });
        context.strokeRect(start - 1, lane.top - 2, Math.max(end - start, 1) + 2, lane.bottom - lane.top + 4);
      }
    }

    context.fillStyle = colour("surface");
    context.fillRect(0, 0, width, RULER);
    for (const tick of ticks) {
      context.fillStyle = colour("line");
      context.fillRect(Math.round(x(tick)), 8, 1, RULER - 8);
      if (x(tick) >= 0 && x(tick) + context.measureText(moment(tick, step)).width + 8 < width)
        write(surface, moment(tick, step), [x(tick) + 5, RULER / 2 + 2]);
    }
    context.fillStyle = colour("line");
    context.fillRect(0, RULER - 1, width, 1);
    // Where the view lies in the whole capture, and the selection's edges.
    context.fillStyle = colour("accent");
    const whole = width / this.viewport.wholeNs;
    context.fillRect(
      Math.min((from - this.viewport.startNs) * whole, width - 4),
      0,
      Math.max(length * whole, 4),
      3,
    );
    edges?.forEach((edge) => context.fillRect(edge, RULER, 1, height));
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    return (
      this.viewport.from + clamp(event.offsetX / this.canvas.element.clientWidth, 0, 1) * this.viewport.length
    );
  }

  /**
   * The item under the pointer, or one within a few pixels of it.
   * @param {MouseEvent} event
   */
  itemAt(event) {
    const y = event.offsetY + this.scroller.scrollTop;
    const { track, index = -1 } =
      this.visibleRows().find(({ top, height }) => y >= top && y < top + height) ?? {};
    const time = this.timeAt(event);
    const distance = (/** @type {Item} */ item) => Math.max(item.start_ns - time, time - item.end_ns, 0);
    const reach = (DRAG_PIXELS * this.viewport.length) / this.canvas.element.clientWidth;
    const [item] = (this.items.get(index) ?? [])
      .filter((near) => distance(near) <= reach)
      .sort((a, b) => distance(a) - distance(b));
    const kind = track && KINDS[track.kind];
    return item && kind && event.offsetY > RULER
      ? { item, kind, track, selection: kind.select(item, track) }
      : null;
  }

  /** @param {MouseEvent} event */
  async hover(event) {
    const found = this.itemAt(event);
    this.hovered = found?.item ?? null;
    this.canvas.element.style.cursor = found ? "pointer" : "crosshair";
    if (!found) return hideTip();
    const content = found.kind.describe(found.item, this.overview, found.track);
    showTip(event, ...content);
    const id = found.item.count === 1 ? found.selection.call : null;
    const call = typeof id === "number" ? await callAt({ id }).catch(() => null) : null;
    if (call && this.hovered === found.item) showTip(event, ...content, el("code", "dim", call.text));
  }

  /** @param {MouseEvent} event */
  click(event) {
    const selection = this.itemAt(event)?.selection;
    const { span } = this.selected;
    const isInside =
      span &&
      typeof selection?.call === "number" &&
      this.timeAt(event) >= span.from &&
      this.timeAt(event) <= span.to;
    navigate(isInside ? selection : only(selection));
  }

  listen() {
    const { element } = this.canvas;
    /** @type {{x: number, time: number, pans: boolean, moved: boolean} | null} */
    let press = null;
    element.onpointerdown = (event) => {
      if (event.button > 1) return;
      press = {
        x: event.offsetX,
        time: this.timeAt(event),
        pans: event.button === 1 || event.shiftKey,
        moved: false,
      };
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      this.pointer = event.offsetX / element.clientWidth;
      if (!press) return this.hover(event);
      press.moved ||= Math.abs(event.offsetX - press.x) > DRAG_PIXELS;
      if (press.pans) return this.viewport.pan((press.time - this.timeAt(event)) / this.viewport.length);
      if (!press.moved) return;
      this.dragged = {
        from: Math.min(press.time, this.timeAt(event)),
        to: Math.max(press.time, this.timeAt(event)),
      };
      showTip(event, duration(this.dragged.to - this.dragged.from));
      this.canvas.repaint();
    };
    element.onpointerup = (event) => {
      const { dragged } = this;
      if (press && !press.moved) this.click(event);
      [press, this.dragged] = [null, null];
      hideTip();
      if (dragged) {
        this.selected.span = dragged;
        navigate(only({ start: Math.floor(dragged.from), end: Math.ceil(dragged.to) }));
      }
    };
    element.onpointerleave = () => {
      [this.pointer, this.hovered] = [null, null];
      hideTip();
    };
    element.ondblclick = () => this.viewport.fit(true);
    element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    event.preventDefault();
    hideTip();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const { clientWidth } = this.canvas.element;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.viewport.pan(((event.deltaX || event.deltaY) * pixels) / clientWidth);
    } else {
      this.viewport.zoom(Math.exp(event.deltaY * pixels * 0.004), event.offsetX / clientWidth);
    }
  }

  /** @param {number} by */
  async step(by) {
    if (state.call !== null) {
      if (state.call + by >= 0 && (await callAt({ id: state.call + by })))
        navigate({ call: state.call + by });
    } else if (state.frame !== null && state.frame + by >= 0) {
      navigate({ frame: state.frame + by, from: null, to: null });
    }
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const { viewport } = this;
    /** @type {Record<string, () => void>} */
    const actions = {
      w: () => viewport.zoom(0.7, this.pointer ?? 0.5),
      s: () => viewport.zoom(1 / 0.7, this.pointer ?? 0.5),
      a: () => viewport.pan(-0.15),
      d: () => viewport.pan(0.15),
      f: () => viewport.fit(true),
      0: () => viewport.showAll(),
      ",": () => this.step(-1),
      ".": () => this.step(1),
    };
    // By place as well as by letter, so that the four lie together on any keyboard.
    const action =
      actions[/^Key[WASD]$/.test(event.code) ? event.code.slice(3).toLowerCase() : event.key.toLowerCase()];
    action?.();
    hideTip();
    return action !== undefined;
  }
}
