// The bar of a recording that is followed: its state, a chart of the whole run, and the buttons that steer it.

import { ask, shownPart } from "../core/api.js";
import { canvas, hideTip, showTip } from "../core/canvas.js";
import { chip } from "../core/causes.js";
import { el, fill } from "../core/dom.js";
import { counted, duration, number } from "../core/format.js";
import { navigate, only, state } from "../core/state.js";

/** @import { Surface } from "../core/canvas.js" */
/** @import { Overview, Recording } from "../core/types.js" */

const STATE_NAMES = { recording: "Recording", paused: "Paused", ended: "Ended" };
/** A slow frame is picked from this far away. */
const REACH_PIXELS = 5;

export class RecordingBar {
  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
    /** @type {Overview | null} Of the part that the views show. */
    this.overview = null;
    this.state = el("strong");
    this.totals = el("span", "dim");
    this.message = el("span", { className: "grows", role: "status" });
    this.hold = el("button", { onclick: () => this.toggleHold() });
    /** @type {(title: string, action: string, hint: string) => HTMLButtonElement} */
    const button = (title, action, hint) =>
      el("button", { title: hint, onclick: () => this.steer(action) }, title);
    this.buttons = {
      start: button("Start", "start", "Start recording"),
      stop: button("Stop", "stop", "Pause the recording; the program runs on"),
      save: button("Save", "save", "Write a finished copy of the capture so far"),
      detach: button("Detach", "detach", "Finish the capture for good; the program runs on"),
    };
    this.chart = canvas("Frame times of the whole run. Click to see that time.", (surface) =>
      this.paint(surface),
    );
    this.chart.element.onclick = (event) => this.open(event);
    this.chart.element.onmousemove = (event) => this.hover(event);
    this.chart.element.onmouseleave = hideTip;
    this.element = el(
      "section",
      "recording",
      el("div", "row", this.state, this.totals, this.message, this.hold, ...Object.values(this.buttons)),
      el("div", "strip", this.chart.element),
    );
  }

  update() {
    const { recording, overview, buttons } = this;
    const hasEnded = recording.state === "ended";
    this.element.dataset.state = recording.state;
    fill(this.state, STATE_NAMES[recording.state]);
    const totals = [duration(recording.end_ns)];
    if (recording.frames > 0) {
      totals.push(`${counted(recording.frames, "frame")}, ${number(recording.slow_frames)} slow`);
    }
    if (overview && shownPart !== null && overview.end_ns > 0) {
      totals.push(`showing ${duration(overview.start_ns)} to ${duration(overview.end_ns)}`);
    }
    fill(this.totals, totals.join(" · "));
    let title = "Hold";
    if (state.part !== null) title = hasEnded ? "Show all" : "Follow";
    if (this.hold.textContent !== title) fill(this.hold, title);
    this.hold.hidden = hasEnded && state.part === null;
    for (const button of Object.values(buttons)) button.hidden = hasEnded;
    buttons.start.disabled = recording.state !== "paused";
    buttons.stop.disabled = recording.state !== "recording";
    this.chart.repaint();
  }

  toggleHold() {
    navigate(state.part === null ? { part: shownPart } : { part: null, from: null, to: null, ...only() });
  }

  /** @param {string} text */
  say(text) {
    fill(this.message, text);
  }

  /** @param {string} action */
  async steer(action) {
    const answer = await ask("control", { action }, { method: "POST" }).catch((error) => ({
      error: String(error.message),
    }));
    if ("error" in answer) this.say(`Cannot ${action}: ${answer.error}`);
    else this.say(answer.saved === null ? "" : `Saved ${answer.saved}`);
  }

  /** @param {Surface} surface */
  paint({ context, colour, width, height }) {
    const { bars, bar_ns, end_ns, pauses } = this.recording;
    const x = (/** @type {number} */ ns) => (ns / Math.max(end_ns, 1)) * width;
    context.fillStyle = colour("line");
    for (const { from_ns, till_ns } of pauses) {
      context.fillRect(x(from_ns), 0, x((till_ns ?? end_ns) - from_ns), height);
    }
    const longest = Math.max(1, ...bars.map((bar) => bar.dur_ns));
    // Slow frames go on top, and are never too thin to see.
    for (const slow of [false, true]) {
      for (const { start_ns, dur_ns, cause } of bars) {
        if (slow !== (cause !== null)) continue;
        const length = Math.max(Math.sqrt(dur_ns / longest) * height, slow ? height / 2 : 1);
        context.fillStyle = colour(cause ?? "ordinary");
        const left = x(slow ? start_ns : start_ns - (start_ns % bar_ns));
        context.fillRect(left, height - length, Math.max(x(slow ? dur_ns : bar_ns), slow ? 3 : 1), length);
      }
    }
    if (this.overview && shownPart !== null) {
      const { start_ns: from, end_ns: to } = this.overview;
      context.strokeStyle = colour("accent");
      context.strokeRect(x(from) + 0.5, 0.5, Math.max(x(to - from) - 1, 2), height - 1);
    }
  }

  /**
   * The time under the pointer, and the worst slow frame near it.
   * @param {MouseEvent} event
   */
  pick(event) {
    const pixelNs = this.recording.end_ns / this.chart.element.clientWidth;
    const time = event.offsetX * pixelNs;
    const reach = REACH_PIXELS * pixelNs;
    const near = this.recording.bars.filter(
      ({ cause, start_ns, dur_ns }) => cause && time > start_ns - reach && time < start_ns + dur_ns + reach,
    );
    return { time, slow: near.sort((a, b) => b.dur_ns - a.dur_ns)[0] };
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const { time, slow } = this.pick(event);
    if (!slow?.cause) return showTip(event, duration(time));
    showTip(event, el("strong", {}, `Frame ${slow.frame} · ${duration(slow.dur_ns)}`), chip(slow.cause));
  }

  /** @param {MouseEvent} event */
  async open(event) {
    const { time, slow } = this.pick(event);
    const found = await ask("recording", { at: slow ? slow.start_ns + slow.dur_ns : time });
    if (!found) return;
    const place = { part: found.part, from: null, to: null };
    if (slow) navigate({ ...place, view: "timeline", ...only({ pid: slow.pid, frame: slow.frame }) });
    else navigate({ ...place, ...only() });
  }
}
