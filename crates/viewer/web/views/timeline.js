// Tracks against time.
//
// The server sends only what the view can show: the items of the rows in sight, joined where they share a pixel.
// So every zoom, pan or scroll asks again. The timeline draws the items that it has at once, stretched to the new
// view, and again when the answer arrives. `tracks/layout.js` decides on the rows, and gives each its painter.

import { ask, coalesced, shownPart } from "../core/api.js";
import { busyWith } from "../core/busy.js";
import { canvas, hideTip, showTip } from "../core/canvas.js";
import { el, failure, fill, notice } from "../core/dom.js";
import { clamp, duration } from "../core/format.js";
import {
  callAt,
  findSelectedSpan,
  frameAt,
  selectedCall,
  selectedFrame,
  selectedSlice,
  sliceAt,
} from "../core/selection.js";
import { navigate, only, state } from "../core/state.js";
import { drawFlows, drawPath } from "../tracks/flows.js";
import { keyOf, layOut } from "../tracks/layout.js";
import { RULER, drawGrid, drawRuler } from "../tracks/ruler.js";
import { slices } from "../tracks/slices.js";
import { Viewport } from "../tracks/viewport.js";
import { elementsPane, functionsPane, selectionPane } from "./panel.js";
import { sliceFacts } from "./threads.js";

/** @import { Surface } from "../core/canvas.js" */
/** @import { Span } from "../core/selection.js" */
/** @import { State } from "../core/state.js" */
/** @import { Call, ExplainedFrame, Overview, SliceItem } from "../core/types.js" */
/** @import { Owner, View } from "../core/view.js" */
/** @import { Arrow, Band, Sheet } from "../tracks/flows.js" */
/** @import { Content, Folds, Row } from "../tracks/layout.js" */
/** @import { Item, Strip } from "../tracks/strip.js" */

/** How much is left in sight below a thread that is scrolled to. */
const SCROLL_MARGIN = 6;
const DRAG_PIXELS = 4;
const TOOLTIP_STACK_FRAMES = 8;

/**
 * Marks what is selected.
 * @param {Strip} strip
 * @param {number} startNs
 * @param {number} endNs
 */
function outline({ context, colour, x, width, top, bottom }, startNs, endNs) {
  const start = clamp(x(startNs), -9, width + 9);
  const end = clamp(x(endNs), -9, width + 9);
  context.strokeStyle = colour("text");
  context.lineWidth = 2;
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
  if (typeof row !== "number" || typeof slice !== "number") return [];
  const found = await sliceAt({ row, slice });
  return found ? sliceFacts(found, TOOLTIP_STACK_FRAMES) : [];
}

/** @param {Overview} overview */
const panesOf = ({ report, rows }) =>
  [report.pipeline !== null, report.capture.calls > 0, rows.length > 0].join();

/** @param {Overview} overview */
const rowsOf = ({ tracks, rows }) => JSON.stringify([tracks, rows]);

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
    /** @type {number | null} The call that the latest click selected. */
    this.clickedCall = null;
    /** @type {Promise<unknown>} Each step waits for the one before, so that no quick key press is lost. */
    this.stepping = Promise.resolve();
    /** @type {Map<number, Item[]>} By the track's index. */
    this.items = new Map();
    /** @type {Map<number, Item[]>} By the declared row's number. */
    this.declaredItems = new Map();
    this.loadedKey = "";
    /** @type {{span: Span | null, call: Call | null, frame: ExplainedFrame | null}} */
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
    this.panes = pipeline ? [elementsPane(() => this.overview.report.pipeline ?? pipeline)] : [];
    if (capture.calls > 0 || overview.rows.length > 0) this.panes.push(selectionPane(hint));
    if (capture.calls > 0) this.panes.push(functionsPane(this.viewport));
    const panel = el("div", "panel", ...this.panes.map((pane) => pane.element));
    const empty = notice("empty", "There are no calls to show", "The overview says why.");
    this.element = el(
      "div",
      "timeline",
      ...(this.rows.length ? [this.scroller, this.problem, this.panes.length > 0 && panel] : [empty]),
    );
    this.load = coalesced(async () => {
      try {
        await this.fetch();
        fill(this.problem);
      } catch (error) {
        fill(
          this.problem,
          failure("The timeline could not be loaded", error, () => this.update()),
        );
      }
    });
    const resized = () => {
      if (this.element.isConnected) this.update();
    };
    new ResizeObserver(resized).observe(this.scroller);
    this.listen();
  }

  /** @param {Overview} overview */
  refresh(overview) {
    if (panesOf(overview) !== panesOf(this.overview) || this.rows.length === 0) return false;
    // Until the new items come, the old ones are drawn, unless their numbers now stand for other rows.
    if (rowsOf(overview) !== rowsOf(this.overview)) {
      this.items.clear();
      this.declaredItems.clear();
    }
    this.overview = overview;
    this.viewport.cover(overview);
    this.loadedKey = "";
    this.arrange();
    return true;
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
    const band = owner && this.bands.get(keyOf(owner));
    if (band) this.scrollTo(band);
  }

  /** @param {Call} call */
  scrollToCall({ pid, tid }) {
    const row = this.rows.find(({ content }) => content?.subject.pid === pid && content.caller === tid);
    if (row) this.scrollTo({ top: row.top, bottom: row.top + row.height });
  }

  /**
   * Scrolls no further than it takes to have these rows in sight.
   * @param {Band} band Measured from the top of all the rows.
   */
  scrollTo({ top, bottom }) {
    const { scroller } = this;
    const least = bottom + SCROLL_MARGIN - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), top - RULER);
  }

  /** @param {Content} content */
  itemsOf({ track, subject }) {
    if (track !== undefined) return this.items.get(track) ?? [];
    return this.declaredItems.get(subject.row ?? -1) ?? [];
  }

  update() {
    if (this.rows.length === 0) return;
    this.scroller.style.setProperty("--visible", `${this.scroller.clientHeight}px`);
    const labels = [];
    for (const row of this.visibleRows()) {
      row.label ??= row.makeLabel();
      row.label.style.top = `${row.top - this.scroller.scrollTop}px`;
      row.label.style.height = `${row.height}px`;
      labels.push(row.label);
    }
    fill(
      this.labels,
      ...labels,
      el(
        "div",
        "corner dim",
        (this.viewport.isSet || shownPart !== null) && `${duration(this.viewport.length)} in view`,
      ),
    );
    this.canvas.repaint();
    this.load();
    for (const pane of this.panes) pane.update();
  }

  visibleRows() {
    const { scrollTop, clientHeight } = this.scroller;
    return this.rows.filter(
      ({ top, height }) => top + height > scrollTop + RULER && top < scrollTop + clientHeight,
    );
  }

  async fetch() {
    const [span, call, frame, slice] = await Promise.all([
      findSelectedSpan(),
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
    // A link to a call leaves the window unset. After a click, the rows must stay under the pointer.
    if (call && (!this.viewport.isSet || (isNewCall && call.id !== this.clickedCall)))
      this.scrollToCall(call);
    if (isNewCall) this.clickedCall = null;
    // While the page follows a recording, the view is all of the latest part.
    const isFollowing = shownPart !== null && state.part === null;
    if (!this.viewport.isSet && !isFollowing) return this.viewport.fit(false);
    // A call that was chosen elsewhere, and that neither begins nor lies in sight.
    if (
      isNewCall &&
      (call.start_ns > this.viewport.from || call.start_ns + (call.dur_ns ?? 0) < this.viewport.from)
    ) {
      this.viewport.reveal(call.start_ns);
    }
    await this.fetchItems();
  }

  async fetchItems() {
    const { from, length } = this.viewport;
    const view = { from, to: from + length, width: this.canvas.element.clientWidth };
    // Tracks are never folded away, so those in sight follow one another.
    const indexes = this.visibleRows().flatMap(({ content }) => content?.track ?? []);
    const numbers = this.visibleRows().flatMap(({ content }) => content?.subject.row ?? []);
    const first = indexes[0] ?? 0;
    const query = { ...view, first_track: first, tracks: indexes.length };
    const key = JSON.stringify({ ...query, rows: numbers });
    if (key !== this.loadedKey) {
      const { overview } = this;
      const [ofTracks, ofRows] = await Promise.all([
        ask("timeline", query),
        numbers.length > 0 ? ask("rows", { ...view, rows: numbers.join() }) : [],
      ]);
      if (overview !== this.overview) return;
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
    /** @type {Sheet} */
    const sheet = {
      ...surface,
      x: (ns) => ((ns - from) / length) * width,
      bandOf: (owner) => this.bandOf(owner),
    };
    drawGrid(sheet, this.viewport);

    const span = this.dragged ?? this.selected.span;
    const edges = span ? [span.from, span.to].map((ns) => clamp(Math.round(sheet.x(ns)), -2, width + 2)) : [];
    const [left = 0, right = 0] = edges;
    context.fillStyle = colour("selection");
    context.fillRect(left, 0, right - left, height);

    const arrows = [];
    for (const row of this.visibleRows()) arrows.push(...this.paintRow(sheet, row));
    drawPath(sheet, this.selected.frame?.path ?? []);
    drawFlows(sheet, arrows);

    drawRuler(sheet, this.viewport);
    context.fillStyle = colour("accent");
    for (const edge of edges) context.fillRect(edge, RULER, 1, height);
  }

  /**
   * Returns the row's flows, which are drawn over all rows.
   * @param {Sheet} sheet
   * @param {Row} row
   * @returns {Arrow[]}
   */
  paintRow(sheet, row) {
    const { context, colour, width } = sheet;
    const top = row.top - this.scroller.scrollTop;
    const bottom = top + row.height;
    if (!row.content) {
      context.fillStyle = colour("raised");
      context.fillRect(0, top, width, row.height);
    }
    // No line parts the rows of one thread.
    if ((this.bands.get(row.owner ?? "")?.bottom ?? 0) <= row.top + row.height) {
      context.fillStyle = colour("line");
      context.fillRect(0, bottom - 1, width, 1);
    }
    if (!row.content) return [];

    const { painter, subject, padding, caller } = row.content;
    const strip = { ...sheet, top: top + padding, bottom: bottom - padding - (row.spare ?? 0) };
    const items = this.itemsOf(row.content);
    painter.draw(strip, items, subject);
    const { call } = this.selected;
    if (call && call.pid === subject.pid && call.tid === caller) {
      outline(strip, call.start_ns, call.start_ns + (call.dur_ns ?? 0));
    }
    if (painter !== slices) return [];

    const arrows = [];
    for (const item of /** @type {SliceItem[]} */ (items)) {
      const isSelected = subject.row === state.row && item.slice === state.slice;
      if (isSelected) outline(strip, item.start_ns, item.end_ns);
      if (item.flow) arrows.push({ item, flow: item.flow, row: strip, isSelected });
    }
    return arrows;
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
    if (!row?.content || event.offsetY <= RULER) return null;
    const time = this.timeAt(event);
    const distance = (/** @type {Item} */ item) => Math.max(item.start_ns - time, time - item.end_ns, 0);
    const reach = (DRAG_PIXELS * this.viewport.length) / this.canvas.element.clientWidth;
    const [item] = this.itemsOf(row.content)
      .filter((near) => distance(near) <= reach)
      .sort((a, b) => distance(a) - distance(b));
    if (!item) return null;
    const { painter, subject } = row.content;
    return { item, subject, selection: painter.select(item, subject), tip: painter.describe(item, subject) };
  }

  /** @param {MouseEvent} event */
  async hover(event) {
    const found = this.itemAt(event);
    this.hovered = found?.item ?? null;
    this.canvas.element.style.cursor = found ? "pointer" : "crosshair";
    if (!found) return hideTip();
    showTip(event, ...found.tip);
    if (found.item.count > 1) return;
    const more = await detailsForTip(found.selection).catch(() => []);
    if (more.length > 0 && this.hovered === found.item) showTip(event, ...found.tip, ...more);
  }

  /**
   * A slice in the selected span, or one of the calls that the span covers, is added to the selection.
   * @param {MouseEvent} event
   */
  click(event) {
    const { selection, subject } = this.itemAt(event) ?? {};
    const { span } = this.selected;
    const isInside = span !== null && this.timeAt(event) >= span.from && this.timeAt(event) <= span.to;
    const isOwnProcess = span?.pid === undefined || span.pid === subject?.pid;
    const isPart =
      typeof selection?.slice === "number" || (typeof selection?.call === "number" && isOwnProcess);
    this.clickedCall = selection?.call ?? null;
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
      press = null;
      this.dragged = null;
      hideTip();
      if (dragged) {
        this.selected.span = dragged;
        navigate(only({ start: Math.floor(dragged.from), end: Math.ceil(dragged.to) }));
      }
    };
    element.onpointerleave = () => {
      this.pointer = null;
      this.hovered = null;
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
  async queueStep(by) {
    const step = this.stepping.then(() => this.step(by));
    this.stepping = Promise.allSettled([step]);
    await busyWith(step);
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
    } else if (state.pid !== null && state.frame !== null) {
      const next = { pid: state.pid, frame: state.frame + by };
      if (next.frame >= 0 && (await frameAt(next))) navigate({ ...next, link: null, from: null, to: null });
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
      ",": () => this.queueStep(-1),
      ".": () => this.queueStep(1),
    };
    // By place as well as by letter, so that the four lie together on any keyboard.
    const letter = /^Key[WASD]$/.test(event.code) ? event.code.slice(3) : event.key;
    const action = actions[letter.toLowerCase()];
    action?.();
    hideTip();
    return action !== undefined;
  }
}
