// Tracks against time. It draws what it has at once, and again when the server's detail arrives.

import { ask, coalesced } from "./api.js";
import { canvas, hideTip, showTip, write } from "./canvas.js";
import { describe, drawFlows, drawPath, drawPoints, drawSlices } from "./declared.js";
import { el, failure, fill, notice } from "./dom.js";
import { clamp, duration, moment, roundStep } from "./format.js";
import { RULER, keyOf, layOut } from "./layout.js";
import { elementsPane, functionsPane, selectionPane } from "./panel.js";
import { callAt, selectedCall, selectedFrame, selectedSlice, selectedSpan, sliceAt } from "./selection.js";
import { navigate, only, state } from "./state.js";
import { sliceFacts } from "./threads.js";
import { KINDS } from "./tracks.js";
import { Viewport } from "./viewport.js";

/** @import { Surface } from "./canvas.js" */
/** @import { Arrow, Band } from "./declared.js" */
/** @import { Strip } from "./lane.js" */
/** @import { Folds, Row } from "./layout.js" */
/** @import { Span } from "./selection.js" */
/** @import { State } from "./state.js" */
/** @import { Call, Frame, Heading, Item, Overview, Owner, PointItem, SliceItem, Track, View } from "./types.js" */

const PADDING = 6;
const SLIM_PADDING = 2;
const DRAG_PIXELS = 4;
const TOOLTIP_STACK_FRAMES = 8;

/**
 * Marks what is selected.
 * @param {Strip} strip
 * @param {number} startNs
 * @param {number} endNs
 */
function outline({ context, colour, x, width, top, bottom }, startNs, endNs) {
  const [start = 0, end = 0] = [startNs, endNs].map((ns) => clamp(x(ns), -9, width + 9));
  Object.assign(context, { strokeStyle: colour("text"), lineWidth: 2 });
  context.strokeRect(start - 1, top - 2, Math.max(end - start, 1) + 2, bottom - top + 4);
}

/**
 * What a tooltip adds once the server has answered.
 * @param {Partial<State>} selection
 */
async function detailsForTip({ call, row, slice }) {
  if (typeof call === "number") {
    const found = await callAt({ id: call });
    return found ? [el("code", "dim", found.text)] : [];
  }
  const found = typeof row === "number" && typeof slice === "number" && (await sliceAt({ row, slice }));
  return found ? sliceFacts(found, TOOLTIP_STACK_FRAMES) : [];
}

/** @implements {View} */
export class Timeline {
  /** @param {Overview} overview */
  constructor(overview) {
    this.overview = overview;
    this.viewport = new Viewport(overview);
    /** @type {Folds} */
    this.folds = {
      chosen: new Map(),
      pinned: new Set(),
      choose: (fold, isOpen) => {
        this.folds.chosen.set(fold, isOpen);
        this.arrange();
        this.update();
      },
    };
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<string, Band>} Where each owner's rows are, by its key. */
    this.bands = new Map();
    /** @type {Owner | undefined} The thread that was last scrolled to. */
    this.followed = undefined;
    /** @type {Map<number, Item[]>} By the track's index. */
    this.items = new Map();
    /** @type {Map<number, Item[]>} By the declared row's number. */
    this.declaredItems = new Map();
    this.loadedKey = "";
    /** @type {{span: Span | null, call: Call | null, frame: Frame | null}} */
    this.selected = { span: null, call: null, frame: null };
    /** @type {Span | null} */
    this.dragged = null;
    /** @type {number | null} From 0 to 1 across the canvas. */
    this.pointer = null;
    /** @type {Item | null} */
    this.hovered = null;

    this.canvas = canvas("Timeline. The Calls tab lists the same calls.", (surface) => this.paint(surface));
    this.labels = el("div", "labels");
    this.problem = el("div");
    this.spacer = el("div", {}, el("div", "lanes", this.labels, this.canvas.element));
    this.arrange();
    this.scroller = el("div", { className: "tracks", onscroll: () => this.update() }, this.spacer);
    const { pipeline, capture } = overview.report;
    const hint =
      "Click a frame or a call, or drag across a span. Zoom with the wheel or W and S; pan with A and D.";
    this.panes = pipeline ? [elementsPane(pipeline)] : [];
    if (capture.calls > 0 || overview.rows?.length) this.panes.push(selectionPane(hint));
    if (capture.calls > 0) this.panes.push(functionsPane(this.viewport));
    const panel = el("div", "panel", ...this.panes.map((pane) => pane.element));
    const empty = notice("empty", "There are no calls to show", "The overview says why.");
    this.element = el(
      "div",
      "timeline",
      ...(this.rows.length ? [this.scroller, this.problem, this.panes.length > 0 && panel] : [empty]),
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

  arrange() {
    const { rows, height } = layOut(this.overview, this.folds);
    this.rows = rows;
    this.spacer.style.height = `${height}px`;
    this.bands.clear();
    for (const { owner, top, height } of rows) {
      if (owner) this.bands.set(owner, { top: this.bands.get(owner)?.top ?? top, bottom: top + height });
    }
  }

  /**
   * Where an owner's rows are on the canvas. They may be scrolled out of sight.
   * @param {Owner} owner
   */
  bandOf(owner) {
    const band = this.bands.get(keyOf(owner));
    const { scrollTop } = this.scroller;
    return band ? { top: band.top - scrollTop, bottom: band.bottom - scrollTop } : null;
  }

  /**
   * Shows these owners even if their folds are closed.
   * @param {Owner[]} owners
   */
  pin(owners) {
    const pinned = new Set(owners.map(keyOf));
    if ([...pinned].sort().join() === [...this.folds.pinned].sort().join()) return;
    this.folds.pinned = pinned;
    this.arrange();
    this.update();
  }

  /**
   * Scrolls a thread into sight, once.
   * @param {Owner | undefined} owner
   */
  follow(owner) {
    if (owner === this.followed) return;
    this.followed = owner;
    const band = owner && this.bandOf(owner);
    if (!band) return;
    const below = band.bottom + PADDING - this.scroller.clientHeight;
    if (band.top < RULER) this.scroller.scrollTop += band.top - RULER;
    else if (below > 0) this.scroller.scrollTop += below;
  }

  /** @param {Row} row */
  itemsOf({ heading, index = -1 }) {
    return (heading ? this.declaredItems.get(heading.row) : this.items.get(index)) ?? [];
  }

  update() {
    if (this.rows.length === 0) return;
    this.scroller.style.setProperty("--visible", `${this.scroller.clientHeight}px`);
    const labels = this.visibleRows().map((row) => {
      row.label ??= row.makeLabel();
      Object.assign(row.label.style, {
        top: `${row.top - this.scroller.scrollTop}px`,
        height: `${row.height}px`,
      });
      return row.label;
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
    const [span, call, frame, slice] = await Promise.all([
      selectedSpan(),
      selectedCall(),
      selectedFrame(),
      selectedSlice(),
    ]);
    const isNewCall = call !== null && call.id !== this.selected.call?.id;
    this.selected = { span, call, frame };
    const chain = frame?.chain ?? [];
    // A thread in an open fold stays where it is, or it would move from under the pointer.
    const needsPin = (/** @type {Owner} */ owner) =>
      this.folds.pinned.has(keyOf(owner)) || !this.bandOf(owner);
    const ofSlice = slice ? [slice, slice.flow ?? slice].filter(needsPin) : [];
    this.pin([...chain, ...(frame?.path ?? []), ...ofSlice]);
    this.follow(state.link === null ? undefined : chain[state.link]);
    if (!this.viewport.isSet) return this.viewport.fit(false);
    // A call that was chosen elsewhere, and that neither begins nor lies in sight.
    if (
      isNewCall &&
      (call.start_ns > this.viewport.from || call.start_ns + (call.dur_ns ?? 0) < this.viewport.from)
    ) {
      this.viewport.reveal(call.start_ns);
    }

    const { from, length } = this.viewport;
    const view = { from, to: from + length, width: this.canvas.element.clientWidth };
    // Tracks are never folded away, so those in sight follow one another.
    const indexes = this.visibleRows().flatMap(({ index }) => index ?? []);
    const numbers = this.visibleRows().flatMap(({ heading }) => heading?.row ?? []);
    const first = indexes[0] ?? 0;
    const query = { ...view, first_track: first, tracks: indexes.length };
    const key = JSON.stringify({ ...query, rows: numbers });
    if (key !== this.loadedKey) {
      /** @type {[Item[][], Item[][]]} */
      const [ofTracks, ofRows] = await Promise.all([
        ask("timeline", query),
        numbers.length > 0 ? ask("rows", { ...view, rows: numbers.join() }) : [],
      ]);
      this.items = new Map(ofTracks.map((items, offset) => [first + offset, items]));
      this.declaredItems = new Map(numbers.map((number, place) => [number, ofRows[place] ?? []]));
      this.loadedKey = key;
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

    /** @type {Arrow[]} */
    const arrows = [];
    for (const row of this.visibleRows()) {
      const top = row.top - this.scroller.scrollTop;
      const bottom = top + row.height;
      context.fillStyle = colour("raised");
      if (!row.track && !row.heading) context.fillRect(0, top, width, row.height);
      context.fillStyle = colour("line");
      // No line parts the rows of one thread.
      if ((this.bands.get(row.owner ?? "")?.bottom ?? 0) <= row.top + row.height) {
        context.fillRect(0, bottom - 1, width, 1);
      }
      const padding = row.heading ? SLIM_PADDING : PADDING;
      const strip = { ...surface, x, top: top + padding, bottom: bottom - padding - (row.spare ?? 0) };
      if (row.track) this.paintTrack(strip, row.track, this.itemsOf(row));
      if (row.heading) arrows.push(...this.paintDeclared(strip, row.heading, this.itemsOf(row)));
    }
    const sheet = { ...surface, x, bandOf: (/** @type {Owner} */ owner) => this.bandOf(owner) };
    drawPath(sheet, this.selected.frame?.path ?? []);
    drawFlows(sheet, arrows);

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

  /**
   * @param {Strip} strip
   * @param {Track} track
   * @param {Item[]} items
   */
  paintTrack(strip, track, items) {
    /** @param {number} tid */
    const threadBottom = (tid) => {
      const row = this.visibleRows().find(
        (other) => other.track?.pid === track.pid && other.track?.tid === tid,
      );
      return row ? row.top + row.height - PADDING - this.scroller.scrollTop : null;
    };
    KINDS[track.kind]?.draw({ ...strip, threadBottom, overview: this.overview }, items, track);
    const { call } = this.selected;
    if (call && call.pid === track.pid && call.tid === track.tid) {
      outline(strip, call.start_ns, call.start_ns + (call.dur_ns ?? 0));
    }
  }

  /**
   * Returns the row's flows, which are drawn over all rows.
   * @param {Strip} strip
   * @param {Heading} heading
   * @param {Item[]} items
   * @returns {Arrow[]}
   */
  paintDeclared(strip, heading, items) {
    if (heading.unit !== null) {
      drawPoints(strip, /** @type {PointItem[]} */ (items), heading.unit);
      return [];
    }
    const slices = /** @type {SliceItem[]} */ (items);
    drawSlices(strip, slices);
    const selected =
      state.row === heading.row ? slices.find(({ slice }) => slice === state.slice) : undefined;
    if (selected) outline(strip, selected.start_ns, selected.end_ns);
    const y = (strip.top + strip.bottom) / 2;
    return slices.filter(({ flow }) => flow).map((item) => ({ item, y, isSelected: item === selected }));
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
    const row = this.visibleRows().find(({ top, height }) => y >= top && y < top + height);
    if (!row || event.offsetY <= RULER) return null;
    const time = this.timeAt(event);
    const distance = (/** @type {Item} */ item) => Math.max(item.start_ns - time, time - item.end_ns, 0);
    const reach = (DRAG_PIXELS * this.viewport.length) / this.canvas.element.clientWidth;
    const [item] = this.itemsOf(row)
      .filter((near) => distance(near) <= reach)
      .sort((a, b) => distance(a) - distance(b));
    if (!item) return null;
    const { track, heading } = row;
    if (heading) {
      const own = /** @type {SliceItem | PointItem} */ (item);
      /** @type {Partial<State>} */
      const selection =
        "slice" in own ? { row: heading.row, slice: own.slice } : { start: own.start_ns, end: own.end_ns };
      return { item, row, selection, content: describe(own, heading) };
    }
    const kind = track && KINDS[track.kind];
    if (!kind) return null;
    return {
      item,
      row,
      selection: kind.select(item, track),
      content: kind.describe(item, this.overview, track),
    };
  }

  /** @param {MouseEvent} event */
  async hover(event) {
    const found = this.itemAt(event);
    this.hovered = found?.item ?? null;
    this.canvas.element.style.cursor = found ? "pointer" : "crosshair";
    if (!found) return hideTip();
    showTip(event, ...found.content);
    if (found.item.count > 1) return;
    const more = await detailsForTip(found.selection).catch(() => []);
    if (more.length > 0 && this.hovered === found.item) showTip(event, ...found.content, ...more);
  }

  /**
   * A slice in the selected span, or one of the calls that the span covers, is added to the selection.
   * @param {MouseEvent} event
   */
  click(event) {
    const { selection, row } = this.itemAt(event) ?? {};
    const { span } = this.selected;
    const isInside = span !== null && this.timeAt(event) >= span.from && this.timeAt(event) <= span.to;
    const isOwnProcess = span?.pid === undefined || span.pid === row?.track?.pid;
    const isPart =
      typeof selection?.slice === "number" || (typeof selection?.call === "number" && isOwnProcess);
    navigate(isInside && isPart ? { call: null, row: null, slice: null, ...selection } : only(selection));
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
    } else if (state.row !== null && state.slice !== null) {
      const next = { row: state.row, slice: state.slice + by };
      const found = next.slice >= 0 && (await sliceAt(next));
      if (!found) return;
      navigate(next);
      this.viewport.reveal(found.start_ns);
    } else if (state.frame !== null && state.frame + by >= 0) {
      navigate({ frame: state.frame + by, link: null, from: null, to: null });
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
