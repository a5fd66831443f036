// Back and Forward return to where each step of the history was scrolled.
//
// A browser does that only for the document, and here it is the parts of a view that scroll.

import { isBusy } from "./busy.js";

const SCROLLERS = "main :is(.scrolls, .pane, .tracks, .call-scroller)";
const USER_EVENTS = ["wheel", "pointerdown", "keydown"];
/** One answer may lead to the next question a frame later, so one quiet frame does not mean that all have come. */
const QUIET_FRAMES = 2;

/** @typedef {{left: number, top: number}} Position */

/** @type {Map<number, Position[]>} For each step that was left, those of its scrollers in the document's order. */
const positionsByStep = new Map();
let restoring = new AbortController();

/** The `history.state` of a new step. It is random, because the steps from before a reload keep theirs. */
export const newStep = () => ({ id: Math.random() });

/** @returns {number} */
function presentStep() {
  // A step that a link made has no state yet.
  if (history.state === null) history.replaceState(newStep(), "");
  return history.state.id;
}

let shownStep = presentStep();

/**
 * Holds the scrollers in place while the view loads what they scroll, unless the user takes over.
 * @param {Position[]} positions
 */
async function restore(positions) {
  const own = new AbortController();
  restoring = own;
  for (const name of USER_EVENTS) {
    addEventListener(name, () => own.abort(), { capture: true, passive: true, signal: own.signal });
  }
  let quietFrames = 0;
  while (quietFrames < QUIET_FRAMES) {
    await new Promise(requestAnimationFrame);
    if (own.signal.aborted) return;
    for (const [index, scroller] of document.querySelectorAll(SCROLLERS).entries()) {
      scroller.scrollTo(positions[index]);
    }
    quietFrames = isBusy() ? 0 : quietFrames + 1;
  }
  own.abort();
}

/** Call it once the history has moved, while the page still shows the step that was left. */
export function enterStep() {
  const step = presentStep();
  if (step === shownStep) return;
  restoring.abort();
  const scrollers = [...document.querySelectorAll(SCROLLERS)];
  const left = scrollers.map((scroller) => ({ left: scroller.scrollLeft, top: scroller.scrollTop }));
  positionsByStep.set(shownStep, left);
  shownStep = step;
  const positions = positionsByStep.get(step);
  if (positions) restore(positions);
}
