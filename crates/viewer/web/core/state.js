// All that the viewer shows is decided by the URL's fragment, so back, reload and sharing work.

import { Debounced } from "./busy.js";
import { enterStep, newStep } from "./scrolling.js";

/**
 * @typedef {object} State
 * @property {string} view
 * @property {number | null} part The part of a running recording that is held. With none, the page follows it.
 * @property {number | null} from The timeline's window. With none, it fits the selection.
 * @property {number | null} to
 * @property {number | null} start A span that is selected.
 * @property {number | null} end
 * @property {number | null} pid With `frame`, a frame that is selected.
 * @property {number | null} frame
 * @property {number | null} link The link of that frame's chain that is open.
 * @property {number | null} row With `slice`, a slice of a declared track that is selected.
 * @property {number | null} slice
 * @property {number | null} call A call that is selected.
 * @property {number | null} submit In Vulkan, the submit that runs that call.
 * @property {number | null} since The call whose state that of the selected one is compared with.
 * @property {number | null} since_submit
 * @property {number | null} x With `y`, a pixel that is selected, from the top left.
 * @property {number | null} y
 * @property {string} target The attachment that has that pixel. With none, it is the frame's picture.
 * @property {string} tab The frame debugger's tab.
 * @property {string} show What the frame debugger shows in place of the target, such as `overdraw`.
 * @property {number | null} flame The box that the flame graph is zoomed to, as a hash of its stack.
 * @property {string} range The path of the range that is chosen in a profile.
 * @property {string} search
 * @property {string} sort
 * @property {string} sql
 */

/** Lets a later release tell old links from its own. */
const VERSION = "1";
const NO_SELECTION = {
  start: null,
  end: null,
  pid: null,
  frame: null,
  link: null,
  row: null,
  slice: null,
  call: null,
  submit: null,
  since: null,
  since_submit: null,
  x: null,
  y: null,
  target: "",
  flame: null,
};
/** @type {State} */
const DEFAULTS = {
  view: "overview",
  part: null,
  from: null,
  to: null,
  ...NO_SELECTION,
  tab: "",
  show: "",
  range: "",
  search: "",
  sort: "",
  sql: "",
};

/** @returns {State} */
function read() {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULTS).map(([name, standard]) => {
    const text = given.get(name);
    if (standard !== null) return [name, text ?? standard];
    return [name, /^\d{1,16}$/.test(text ?? "") ? Number(text) : null];
  });
  return Object.fromEntries(entries);
}

export let state = read();
const SAVING_PAUSE_MS = 100;
const saving = new Debounced(save, SAVING_PAUSE_MS);
let listener = () => {};

/**
 * @param {Partial<State>} changes
 * @returns {State}
 */
function changed(changes) {
  // A submit belongs to the call that it was selected with.
  const hasOtherCall = changes.call !== undefined && changes.call !== state.call;
  return { ...state, ...(hasOtherCall ? { submit: null } : {}), ...changes };
}

/**
 * The address of the present state with these changes.
 * @param {Partial<State>} changes
 */
export function address(changes) {
  const parameters = new URLSearchParams({ v: VERSION });
  for (const [name, value] of Object.entries(changed(changes))) {
    if (value !== null && value !== "") {
      parameters.set(name, String(typeof value === "number" ? Math.max(0, Math.round(value)) : value));
    }
  }
  return `#${parameters}`;
}

function save() {
  saving.cancel();
  history.replaceState(history.state, "", address({}));
}

/**
 * Takes a step that Back undoes.
 * @param {Partial<State>} changes
 */
export function navigate(changes) {
  save();
  if (address(changes) !== location.hash) history.pushState(newStep(), "", address(changes));
  enterStep();
  state = changed(changes);
  listener();
}

/**
 * Changes the present step, as zooming and typing do. Browsers limit how often the URL may change.
 * @param {Partial<State>} changes
 */
export function adjust(changes) {
  state = changed(changes);
  saving.schedule();
  listener();
}

/** @param {() => void} onChange */
export function watch(onChange) {
  listener = onChange;
  addEventListener("hashchange", () => {
    saving.cancel();
    enterStep();
    state = read();
    listener();
  });
}

/**
 * The changes that select just this.
 * @param {Partial<State>} [selection]
 * @returns {Partial<State>}
 */
export const only = (selection) => ({ ...NO_SELECTION, ...selection });

/** @type {import("./view.js").Links} */
export const links = {
  pipeline: `#v=${VERSION}&view=pipeline`,
  openLink: { get: () => state.link, set: (link) => adjust({ link }) },
  span: (start, end) => address({ view: "timeline", from: null, to: null, ...only({ start, end }) }),
  frame: (pid, frame) => address({ view: "timeline", from: null, to: null, ...only({ pid, frame }) }),
  call: (call, within) => address({ view: "timeline", from: null, to: null, ...only({ call, ...within }) }),
};
