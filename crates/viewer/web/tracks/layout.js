// Decides which rows the timeline has, and in what order.
//
// Whatever made calls is always shown, with the declared rows of each thread right under it. A browser
// has hundreds of threads that made none, so those are folded away, by process, and so are the processes
// that made none. A fold that is closed still shows the threads that the selection bears on.

import { el } from "../core/dom.js";
import { clamp, counted } from "../core/format.js";
import { painterOf } from "./painters.js";
import { RULER } from "./ruler.js";

/** @import { Overview, RowHeading, TrackHeading } from "../core/types.js" */
/** @import { Owner } from "../core/view.js" */
/** @import { Painter, Subject } from "./strip.js" */

/**
 * @typedef {object} Row
 * @property {number} top
 * @property {number} height
 * @property {number} [spare] How much of its height, at the bottom, is kept free for a critical path.
 * @property {() => HTMLElement} makeLabel
 * @property {HTMLElement} [label] Made when it is first in sight.
 * @property {string} [owner] The key of the thread or process whose row it is.
 * @property {Content} [content] A row with none shows only its label.
 */

/**
 * What a row shows: either one of the overview's `tracks`, or one of its `rows`.
 * @typedef {object} Content
 * @property {Painter<any>} painter
 * @property {Subject} subject
 * @property {number} padding Above and below its items.
 * @property {number} [track] Its place among the `tracks`.
 * @property {number} [caller] The thread whose calls it shows.
 */

/**
 * @typedef {object} Folds
 * @property {Map<string, boolean>} chosen Whether each fold that the user has clicked is open.
 * @property {Set<string>} pinned The keys of the owners that are shown in any case.
 * @property {(fold: string, isOpen: boolean) => void} choose
 */

const TRACK_PADDING = 6;
const SLIM_PADDING = 2;
const PROCESS_ROW = 26;
const FOLD_ROW = 22;
const SLICE_ROW = 17;
const COUNTER_ROW = 36;
const PATH_ROOM = 6;
/** A process's fold is open at first if it holds no more threads than this. */
const FEW_THREADS = 3;
/** Roughly the height of the tabs, the ruler and a device's heading. */
const ABOVE_TRACKS = 120;

/**
 * A capture of counters alone has nothing to show in a panel under its tracks.
 * @param {Overview} overview
 */
const hasPanel = ({ report, rows }) =>
  report.pipeline !== null || report.capture.calls > 0 || rows.length > 0;

/**
 * A few tracks get more room than many.
 * @param {Overview} overview
 */
function trackScale(overview) {
  if (overview.rows.length > 0) return 1;
  const needed = overview.tracks.reduce((sum, track) => sum + painterOf(track).height, 0);
  if (hasPanel(overview)) return clamp((innerHeight * 0.28) / needed, 1, 1.5);
  return clamp((innerHeight - ABOVE_TRACKS) / needed, 1, 4);
}

/** @param {Owner} owner */
export const keyOf = ({ pid, tid }) => `${pid ?? ""}/${tid ?? ""}`;

/** @param {TrackHeading | undefined} track */
const threadOf = (track) => track?.tid ?? track?.thread;

/**
 * @template Value
 * @template Key
 * @param {Value[]} values
 * @param {(value: Value) => Key} key
 */
function grouped(values, key) {
  /** @type {Map<Key, Value[]>} */
  const groups = new Map();
  for (const value of values) {
    const group = groups.get(key(value)) ?? [];
    group.push(value);
    groups.set(key(value), group);
  }
  return groups;
}

/**
 * @param {string} className
 * @param {string} name
 * @param {number | null | undefined} id
 */
const named = (className, name, id) =>
  el("div", className, el("span", { title: name }, name), el("span", "dim", id));

class Layout {
  /**
   * @param {Overview} overview
   * @param {Folds} folds
   */
  constructor(overview, folds) {
    this.overview = overview;
    this.folds = folds;
    /** @type {Row[]} */
    this.rows = [];
    this.height = RULER;
  }

  /** @param {Omit<Row, "top">} row */
  add(row) {
    this.rows.push({ ...row, top: this.height });
    this.height += row.height;
  }

  /**
   * @param {string} name
   * @param {number | null | undefined} pid
   */
  addProcess(name, pid) {
    this.add({ height: PROCESS_ROW, makeLabel: () => named("process", name, pid) });
  }

  /**
   * @param {number} index
   * @param {TrackHeading} track
   * @param {number} scale
   */
  addTrack(index, track, scale) {
    const { name, noun, unit, pid } = track;
    const tid = threadOf(track);
    const painter = painterOf(track);
    const subject = { overview: this.overview, name, noun, unit, pid };
    this.add({
      height: Math.round(painter.height * scale),
      owner: tid === undefined ? undefined : keyOf({ pid, tid }),
      content: { painter, subject, padding: TRACK_PADDING, track: index, caller: track.tid },
      makeLabel: () => named("", name, tid),
    });
  }

  /**
   * @param {RowHeading[]} headings All of one owner's.
   * @param {boolean} needsName No row above them names their thread.
   */
  addDeclared(headings, needsName) {
    for (const [place, heading] of headings.entries()) {
      const isLastListed = headings[place + 1]?.lane !== heading.lane + 1;
      const unlisted = isLastListed ? heading.lanes - heading.lane - 1 : 0;
      let title = heading.lane === 0 ? heading.title : "";
      if (unlisted > 0) title = `${counted(unlisted, "more lane")}, in SQL`;
      const isLast = place === headings.length - 1;
      const makeLabel = () => {
        const hasName = needsName && place === 0;
        const label = hasName ? named("slim", heading.thread ?? "Thread", heading.tid) : el("div", "slim");
        label.append(el("span", { className: "title dim", title }, title));
        label.classList.toggle("last", isLast);
        return label;
      };
      const spare = isLast ? PATH_ROOM : 0;
      const height = (heading.unit === null ? SLICE_ROW : COUNTER_ROW) + spare;
      const { noun, row } = heading;
      const subject = {
        overview: this.overview,
        name: heading.title,
        noun,
        unit: heading.unit ?? undefined,
        row,
      };
      const content = { painter: painterOf(heading), subject, padding: SLIM_PADDING };
      this.add({ height, spare, owner: keyOf(heading), content, makeLabel });
    }
  }

  /**
   * Adds the row that opens and closes a fold, and returns whether it is open.
   * @param {string} fold
   * @param {string} text
   * @param {boolean} isOpenAtFirst
   */
  addFold(fold, text, isOpenAtFirst) {
    const isOpen = this.folds.chosen.get(fold) ?? isOpenAtFirst;
    const onclick = () => this.folds.choose(fold, !isOpen);
    const makeLabel = () =>
      el(
        "div",
        "folder",
        el("button", { className: "sorter dim", ariaExpanded: String(isOpen), onclick }, text),
      );
    this.add({ height: FOLD_ROW, makeLabel });
    return isOpen;
  }

  /** @param {RowHeading} heading */
  isPinned(heading) {
    return this.folds.pinned.has(keyOf(heading));
  }

  /**
   * The rows of a process's own, and of its threads that made no call.
   * @param {RowHeading[]} headings
   */
  addRest(headings) {
    const threads = [...grouped(headings, ({ tid }) => tid)].filter(([tid]) => tid !== null);
    const folded = [];
    for (const [, own] of threads) {
      if (own.some((heading) => this.isPinned(heading))) this.addDeclared(own, true);
      else folded.push(own);
    }
    // These come after the threads that a frame waited for, which rows of memory would push out of sight.
    this.addDeclared(
      headings.filter(({ tid }) => tid === null),
      false,
    );
    if (folded.length === 0) return;
    const fold = `threads of ${headings[0]?.pid}`;
    if (!this.addFold(fold, counted(folded.length, "other thread"), threads.length <= FEW_THREADS)) return;
    for (const own of folded) this.addDeclared(own, true);
  }

  /** @param {RowHeading[]} headings All of a process that has no track. */
  addOtherProcess(headings) {
    this.addProcess(headings[0]?.process ?? "Process", headings[0]?.pid);
    this.addRest(headings);
  }
}

/**
 * @param {Overview} overview
 * @param {Folds} folds
 */
export function layOut(overview, folds) {
  const { tracks, rows: headings, report } = overview;
  const layout = new Layout(overview, folds);
  const byProcess = grouped(headings, ({ pid }) => pid);
  const scale = trackScale(overview);

  for (const group of grouped([...tracks.entries()], ([, track]) => track.pid ?? track.device).values()) {
    const { pid, device } = group[0]?.[1] ?? {};
    const name = device ?? report.capture.processes.find((process) => process.pid === pid)?.name;
    layout.addProcess(name ?? "Process", pid);
    const declared = pid === undefined ? [] : (byProcess.get(pid) ?? []);
    const byThread = grouped(declared, ({ tid }) => tid);
    for (const [place, [index, track]] of group.entries()) {
      layout.addTrack(index, track, scale);
      const tid = threadOf(track);
      if (tid !== undefined && threadOf(group[place + 1]?.[1]) !== tid) {
        layout.addDeclared(byThread.get(tid) ?? [], false);
        byThread.delete(tid);
      }
    }
    layout.addRest([...byThread.values()].flat());
    if (pid !== undefined) byProcess.delete(pid);
  }

  const ofMachine = byProcess.get(null);
  byProcess.delete(null);
  const folded = [];
  for (const own of byProcess.values()) {
    if (own.some((heading) => layout.isPinned(heading))) layout.addOtherProcess(own);
    else folded.push(own);
  }
  if (ofMachine) {
    layout.addProcess("Machine", null);
    layout.addDeclared(ofMachine, false);
  }
  const text = counted(folded.length, "other process");
  if (folded.length > 0 && layout.addFold("processes", text, tracks.length === 0)) {
    for (const own of folded) layout.addOtherProcess(own);
  }
  return layout;
}
