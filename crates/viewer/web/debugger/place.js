// Where in the capture the debugger is, as the URL has it, and the ways to go elsewhere.

import { AbsentError } from "../core/dom.js";
import { callAt, frameAt } from "../core/selection.js";
import { navigate, only, state } from "../core/state.js";
import { neighbouringFrame, outlineOf, selectNumber, stateAt } from "./answers.js";

/** @import { Call } from "../core/types.js" */
/** @import { FrameQuery, Moment, StateQuery } from "./answers.js" */

/**
 * @typedef {object} Place
 * @property {FrameQuery | null} frame There is none for a call after the last present.
 * @property {Call | null} call With none, the whole frame is selected.
 * @property {StateQuery} query For the state after that call, or at the end of the frame.
 */

/** How many calls away a draw or a `glEnd` is looked for. */
const FARTHEST_CALL = 1e6;
/** How many frames without a draw are stepped over. Each takes a replay. */
const FARTHEST_FRAME = 10;

/**
 * @param {number} id
 * @returns {Promise<Place>}
 */
async function placeOfCall(id) {
  const { submit, since, since_submit } = state;
  const query = { call: id, submit, since, since_submit };
  if (since === null && id > 0) Object.assign(query, { since: id - 1, since_submit: submit });
  const call = await callAt({ id });
  if (!call) throw new AbsentError(`Call ${id} is not in this capture`);
  // A `glBegin` stands for its whole draw, which is in the target only after the `glEnd`.
  if (call.name === "glBegin") query.call = (await nearestCall(call, 1, ["glEnd"])) ?? id;
  // A Vulkan command may have been recorded long before the frame that runs it.
  let { frame } = call;
  if (submit !== null) frame = (await callAt({ id: submit }))?.frame ?? null;
  else if (call.name.startsWith("vkCmd")) frame = (await stateAt(query)).frame ?? frame;
  return { frame: frame === null ? null : { pid: call.pid, frame }, call, query };
}

/**
 * With nothing selected, it is the first frame, or null if there are no frames.
 * @param {number | undefined} firstPid The first process that has frames.
 * @returns {Promise<Place | null>}
 */
export async function findPlace(firstPid) {
  if (state.call !== null) return placeOfCall(state.call);
  const pid = state.pid ?? firstPid;
  if (pid === undefined) return null;
  let frame = state.frame ?? 0;
  if (state.frame === null && !(await frameAt({ pid, frame }))) {
    frame = (await neighbouringFrame({ pid, frame }, 1)) ?? frame;
  }
  const found = await frameAt({ pid, frame });
  if (!found) throw new AbsentError(`Frame ${frame} is not in this capture`);
  const query = { call: found.last_call, submit: null, since: null, since_submit: null };
  return { frame: { pid, frame }, call: null, query };
}

/**
 * Shows the target after a call. The selected pixel stays, so that its history can be stepped through.
 * @param {FrameQuery | null} frame
 * @param {Moment | null} moment With none, it selects the whole frame.
 * @param {Moment | null} [since] What its state is compared with.
 */
export function select(frame, moment, since) {
  const { x, y, target } = state;
  const selection = only({
    ...frame,
    ...(frame ? { x, y, target } : {}),
    call: moment?.call ?? null,
    submit: moment?.submit ?? null,
    since: since?.call ?? null,
    since_submit: since?.submit ?? null,
  });
  navigate({ ...selection, show: "" });
}

/**
 * Selects a call of a frame, and compares its state with that of the draw before it.
 * @param {FrameQuery} frame
 * @param {Moment} moment
 */
export async function selectBesidePrevious(frame, moment) {
  const { steps = [] } = await outlineOf(frame);
  const draws = steps.filter(({ kind }) => kind === "draw");
  const place = draws.findIndex(({ call, submit }) => call === moment.call && submit === moment.submit);
  select(frame, moment, draws[place - 1]);
}

/**
 * Whether a step or an event is what is selected. Without a submit, any run of the call is.
 * @param {Moment} moment
 */
export const isSelected = ({ call, submit }) =>
  call === state.call && (state.submit === null || submit === state.submit);

/**
 * The selected call, if it has a mesh.
 * @param {Place} place
 * @param {string[]} draws The names of the functions that draw, for a call that is in no frame's tree.
 * @returns {Promise<Moment | null>}
 */
export async function selectedDraw({ frame, call, query }, draws) {
  if (!call) return null;
  const draw = { call: call.id, submit: query.submit };
  if (draws.includes(call.name)) return draw;
  const { steps = [] } = frame ? await outlineOf(frame) : {};
  return steps.some((step) => step.kind === "draw" && step.call === call.id) ? draw : null;
}

/**
 * The nearest draw of a frame, before or after the selected call.
 * @param {FrameQuery} frame
 * @param {Moment | null} from With none, it is the frame's first or last draw.
 * @param {-1 | 1} way
 */
async function drawInFrame(frame, from, way) {
  const { steps = [] } = await outlineOf(frame);
  const work = steps.filter(({ kind }) => kind === "draw" || kind === "other");
  if (way < 0) work.reverse();
  let ahead = work;
  if (from) {
    const own = work.findIndex(isSelected);
    const runs = from.submit ?? from.call;
    ahead =
      own >= 0 ? work.slice(own + 1) : work.filter((step) => way * ((step.submit ?? step.call) - runs) > 0);
  }
  return ahead.find(({ kind }) => kind === "draw");
}

/**
 * The id of the thread's nearest call of one of these functions.
 * @param {Call} call
 * @param {-1 | 1} way
 * @param {string[]} functions
 */
function nearestCall({ id, pid, tid }, way, functions) {
  const names = functions.map((name) => `'${name.replaceAll("'", "''")}'`);
  const [first, last] = way < 0 ? [Math.max(0, id - FARTHEST_CALL), id - 1] : [id + 1, id + FARTHEST_CALL];
  return selectNumber(`SELECT id FROM calls WHERE id BETWEEN ${first} AND ${last} AND pid = ${pid}
    AND tid = ${tid} AND name IN (${names.join()}) ORDER BY id ${way < 0 ? "DESC" : ""} LIMIT 1`);
}

/**
 * Selects the previous or the next draw, in the order in which they ran.
 * @param {Place} place
 * @param {-1 | 1} way
 * @param {string[]} draws The names of the functions that draw.
 */
export async function stepToDraw({ frame, call, query }, way, draws) {
  const since = call && query;
  if (!frame || (await outlineOf(frame)).error) {
    const found = call && (await nearestCall(call, way, draws));
    if (found !== null) select(null, { call: found, submit: null }, since);
    return;
  }
  let searched = frame;
  for (let distance = 0; distance <= FARTHEST_FRAME; distance++) {
    const found = await drawInFrame(searched, distance === 0 ? since : null, way);
    if (found) return select(searched, found, since);
    const next = await neighbouringFrame(searched, way);
    if (next === null) return;
    searched = { pid: frame.pid, frame: next };
  }
}
