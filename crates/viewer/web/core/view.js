// The page's own types. Those of the server's answers are generated, in `types.d.ts`.

/** @typedef {{pid?: number | null, tid?: number | null}} Owner A thread, a whole process or the machine. */

/**
 * How a piece of the page leads to evidence. The viewer and the stand-alone report do it differently.
 * @typedef {object} Links
 * @property {(pid: number, frame: number) => string | null} frame The address, if there is one.
 * @property {(call: number, within?: {pid: number, frame: number}) => string | null} call
 * @property {string} [pipeline]
 * @property {(start: number, end: number) => string} [span] The address of the timeline, with that selected.
 * @property {{get: () => number | null, set: (place: number | null) => void}} [openLink] Remembers which link
 *   of the selected frame's chain is open.
 */

/**
 * One tab of the viewer.
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} update Called whenever the view is shown or the state changes.
 * @property {(overview: import("./types.js").Overview) => boolean} [refresh] Takes another part of a running
 *   recording. If it is absent or returns false, the view is made anew.
 * @property {(event: KeyboardEvent) => boolean} [key] Returns whether it took the key.
 */

export {};
