// A list of any number of calls, of which only the rows in sight exist.
//
// The server sends a page of calls round the rows in sight. The position in the list is `first`, and not the
// scroll bar's, because a browser cannot scroll an element as tall as millions of rows. The scroll bar is then
// only a share of the list, and the wheel and the keys move `first` by whole rows.

import { ask, coalesced } from "../core/api.js";
import { Debounced } from "../core/busy.js";
import { chip } from "../core/causes.js";
import { el, failure, fill, notice } from "../core/dom.js";
import { clamp, counted, duration, moment, number } from "../core/format.js";
import { scopeButton, selectedSpan, spanKey } from "../core/selection.js";
import { adjust, navigate, state } from "../core/state.js";
import { selectionPane } from "./panel.js";

/** @import { CallPage, CallRow } from "../core/types.js" */
/** @import { View } from "../core/view.js" */

const ROW = 26;
/** Browsers cannot scroll an element that is much taller. */
const TALLEST = 8_000_000;
const SPARE_ROWS = 60;
const TYPING_PAUSE_MS = 200;

/** @implements {View} */
export class Calls {
  constructor() {
    /** The row at the top. The scroll bar follows it, since in a long list a pixel is many rows. */
    this.first = 0;
    this.scrolledTo = 0;
    this.listKey = "";
    /** @type {CallPage | null} */
    this.page = null;
    /** @type {number | null} The selected call that the list has already gone to. */
    this.shownCall = null;

    this.search = el("input", {
      type: "search",
      placeholder: "Search functions or arguments",
      ariaLabel: "Search calls",
    });
    /** The state's search as the box last knew it. Any other comes from Back or a link, and replaces the text. */
    this.knownSearch = "";
    this.searching = new Debounced(() => {
      this.knownSearch = this.search.value;
      adjust({ search: this.search.value });
    }, TYPING_PAUSE_MS);
    this.search.oninput = () => this.searching.schedule();
    this.status = el("span", "status");
    this.header = el("div", "call-row heading");
    this.body = el("div", { className: "call-rows", role: "listbox", ariaLabel: "Calls" });
    this.spacer = el("div", {}, this.body);
    this.scroller = el(
      "div",
      { className: "call-scroller", tabIndex: 0, onscroll: () => this.follow() },
      this.spacer,
    );
    this.scroller.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.pane = selectionPane(
      "Click a call. The arrow keys move the selection, and Enter shows it on the timeline.",
    );
    const list = el(
      "div",
      "call-list",
      el("div", "toolbar", this.search, this.status),
      this.header,
      this.scroller,
    );
    this.element = el("div", "calls", list, this.pane.element);
    this.load = coalesced(() => this.fetch().catch((error) => this.fail(error)));
    const resized = () => {
      if (this.element.isConnected) this.load();
    };
    new ResizeObserver(resized).observe(this.scroller);
  }

  get visible() {
    return Math.max(1, Math.floor(this.scroller.clientHeight / ROW));
  }

  get lastFirst() {
    return Math.max(0, (this.page?.rows ?? 0) - this.visible);
  }

  get longestFirst() {
    return state.sort === "duration";
  }

  update() {
    if (state.search !== this.knownSearch) {
      this.searching.cancel();
      this.knownSearch = state.search;
      this.search.value = state.search;
    }
    const sorter = (
      /** @type {string} */ title,
      /** @type {string} */ sort,
      /** @type {boolean} */ isActive,
    ) =>
      el(
        "button",
        { className: "sorter", ariaPressed: String(isActive), onclick: () => navigate({ sort }) },
        title,
      );
    fill(
      this.header,
      el("span", {}, "Frame"),
      el("span", "number", sorter("Call", "", !this.longestFirst)),
      el("span", "number", "Start"),
      el("span", "number", sorter("Duration", "duration", this.longestFirst)),
      el("span", {}, "Function and arguments"),
    );
    this.pane.update();
    this.load();
  }

  async fetch() {
    const listKey = JSON.stringify([spanKey(), state.search, this.longestFirst]);
    const query = { ...(await selectedSpan()), search: state.search, longest: this.longestFirst };
    const isNew = listKey !== this.listKey;
    if (isNew) {
      fill(this.status, el("span", "dim", state.search ? "Searching…" : "Loading…"));
      this.first = 0;
    }
    // A list by duration is opened for its top.
    if (state.call !== null && (isNew ? !this.longestFirst : state.call !== this.shownCall)) {
      const { offset } = await ask("calls", { ...query, at: state.call, limit: 0 });
      this.first = Math.max(0, offset - Math.floor(this.visible / 3));
    }
    this.shownCall = state.call;
    const { page } = this;
    const covers =
      page &&
      this.first >= page.offset &&
      Math.min(this.first + this.visible + 1, page.rows) <= page.offset + page.calls.length;
    if (isNew || !covers) {
      const spare = this.longestFirst ? 10 : SPARE_ROWS;
      this.page = await ask("calls", {
        ...query,
        offset: this.first - this.visible - spare,
        limit: 2 * (this.visible + spare) + 1,
      });
      this.listKey = listKey;
    }
    this.draw();
  }

  /** @param {unknown} error */
  fail(error) {
    // Scrolling must not bring back the rows of an earlier list.
    this.page = null;
    fill(this.status, scopeButton());
    fill(
      this.body,
      failure("The calls could not be loaded", error, () => this.update()),
    );
  }

  draw() {
    const { page, scroller } = this;
    if (!page) return;
    const part = page.rows < page.matches ? `the longest ${number(page.rows)} of ` : "";
    const stopped =
      page.stopped_at === null
        ? ""
        : `; the search stopped at call ${number(page.stopped_at)}, so select a span to go further`;
    fill(this.status, scopeButton(), el("span", "dim", `${part}${counted(page.matches, "call")}${stopped}`));

    this.first = clamp(this.first, 0, this.lastFirst);
    this.spacer.style.height = `${scroller.clientHeight + Math.min(this.lastFirst * ROW, TALLEST)}px`;
    this.body.style.height = `${scroller.clientHeight}px`;
    if (this.rowAtScroll() !== this.first) {
      scroller.scrollTop =
        (this.first / Math.max(this.lastFirst, 1)) * (scroller.scrollHeight - scroller.clientHeight);
    }
    this.scrolledTo = scroller.scrollTop;
    if (page.rows === 0) {
      return fill(
        this.body,
        notice(
          "empty",
          "No calls match",
          state.search && "Search by a function's name, a call's text, or a regular expression.",
        ),
      );
    }
    const start = this.first - page.offset;
    if (start >= 0 && start < page.calls.length) {
      fill(
        this.body,
        ...page.calls
          .slice(start, start + this.visible + 1)
          .map((call, index, shown) => this.row(call, shown[index - 1])),
      );
    }
  }

  /**
   * @param {CallRow} call
   * @param {CallRow} [above]
   */
  row(call, above) {
    const begins = above?.frame !== call.frame || above.pid !== call.pid;
    const frame =
      call.frame === null
        ? [el("span", "dim", "No frame")]
        : [el("strong", {}, call.frame), el("span", "dim", duration(call.frame_ns))];
    const select = () => this.select(call.id);
    return el(
      "div",
      {
        className: `call-row${begins ? " begins" : ""}`,
        role: "option",
        ariaSelected: String(call.id === state.call),
        onmousedown: select,
      },
      el("span", "group", ...(begins ? [...frame, call.frame_cause && chip(call.frame_cause)] : [])),
      el("span", "number dim", call.id),
      el("span", "number dim", moment(call.start_ns)),
      el(
        "span",
        `number${(call.dur_ns ?? 0) >= 1e6 ? " long" : ""}`,
        call.dur_ns === null ? "no return" : duration(call.dur_ns),
      ),
      el("code", {}, el("strong", {}, call.name), el("span", "dim", call.text.slice(call.name.length))),
    );
  }

  /** @param {number} call */
  select(call) {
    this.shownCall = call;
    navigate({ call });
  }

  rowAtScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    return Math.round((scrollTop / Math.max(scrollHeight - clientHeight, 1)) * this.lastFirst);
  }

  follow() {
    if (this.scroller.scrollTop !== this.scrolledTo) this.moveTo(this.rowAtScroll());
  }

  /** @param {number} row */
  moveTo(row) {
    this.first = clamp(row, 0, this.lastFirst);
    this.draw();
    this.load();
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    if (this.lastFirst * ROW <= TALLEST || event.ctrlKey) return;
    event.preventDefault();
    this.moveTo(
      this.first + Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / (event.deltaMode ? 1 : ROW)),
    );
  }

  /** @param {number} by */
  step(by) {
    const { calls = [], offset = 0 } = this.page ?? {};
    const selected = calls.findIndex((call) => call.id === state.call);
    const place = selected < 0 ? this.first - offset : selected + by;
    const call = calls[place];
    if (!call) return;
    this.first = clamp(this.first, offset + place - this.visible + 1, offset + place);
    this.shownCall = call.id;
    adjust({ call: call.id });
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowDown: () => this.step(1),
      ArrowUp: () => this.step(-1),
      PageDown: () => this.moveTo(this.first + this.visible),
      PageUp: () => this.moveTo(this.first - this.visible),
      Home: () => this.moveTo(0),
      End: () => this.moveTo(this.lastFirst),
      Enter: () => navigate({ view: "timeline", from: null, to: null }),
      "/": () => this.search.select(),
    };
    actions[event.key]?.();
    return event.key in actions;
  }
}
