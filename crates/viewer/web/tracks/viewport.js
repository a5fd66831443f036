// The span of time that the timeline shows.

import { clamp } from "../core/format.js";
import { findSelectedSpan, selectedCall, selectedSlice } from "../core/selection.js";
import { adjust, state } from "../core/state.js";

const NARROWEST_NS = 100;

export class Viewport {
  /** @param {import("../core/types.js").Overview} overview */
  constructor(overview) {
    this.startNs = 0;
    this.wholeNs = NARROWEST_NS;
    this.cover(overview);
  }

  /** @param {import("../core/types.js").Overview} overview */
  cover({ start_ns, end_ns }) {
    this.startNs = start_ns;
    this.wholeNs = Math.max(end_ns - start_ns, NARROWEST_NS);
  }

  get from() {
    return this.isSet ? (state.from ?? 0) : this.startNs;
  }

  get length() {
    return this.isSet ? (state.to ?? 0) - this.from : this.wholeNs;
  }

  get isSet() {
    return state.from !== null && state.to !== null && state.to > state.from;
  }

  /**
   * @param {number} from
   * @param {number} length
   */
  show(from, length) {
    const kept = clamp(length, NARROWEST_NS, this.wholeNs);
    const start = clamp(from + (length - kept) / 2, this.startNs, this.startNs + this.wholeNs - kept);
    adjust({ from: start, to: start + kept });
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} anchor The place that stays still, from 0 at the left to 1 at the right.
   */
  zoom(factor, anchor) {
    const length = clamp(this.length * factor, NARROWEST_NS, this.wholeNs);
    this.show(this.from + (this.length - length) * anchor, length);
  }

  showAll() {
    this.show(this.startNs, this.wholeNs);
  }

  /** @param {number} widths */
  pan(widths) {
    this.show(this.from + this.length * widths, this.length);
  }

  /**
   * Shows what is selected, or else everything.
   * @param {boolean} callFirst Prefer the selected call or slice to a selected span.
   */
  async fit(callFirst) {
    const asked = state;
    const [span, call, slice] = await Promise.all([findSelectedSpan(), selectedCall(), selectedSlice()]);
    if (state !== asked) return;
    const single = call ?? slice;
    if (single && (callFirst || !span)) {
      const length = Math.max(single.dur_ns ?? 0, 200);
      this.show(single.start_ns - length, 3 * length);
    } else if (span) {
      this.show(span.from - (span.to - span.from) / 12, ((span.to - span.from) * 7) / 6);
    } else {
      this.showAll();
    }
  }

  /**
   * Pans, if need be, to have this moment in sight.
   * @param {number} ns
   */
  reveal(ns) {
    if (ns < this.from || ns > this.from + this.length) this.show(ns - this.length / 2, this.length);
  }
}
