// Asks the replayer, and keeps its latest answers. Its JSON has no type in Rust to generate these from.

import { ask, shownPart } from "../core/api.js";

/**
 * @typedef {{error?: string, warnings?: string[]}} Answer With an `error`, it has nothing else.
 * @typedef {{call: number, submit: number | null}} Moment A call, with the Vulkan submit that runs it.
 * @typedef {Moment & {since: number | null, since_submit: number | null}} StateQuery
 * @typedef {{pid: number, frame: number}} FrameQuery
 *
 * @typedef {{width: number, height: number, depth: number, samples?: number, format: string, channels?: number,
 *   hash?: string, values_file?: string, unavailable?: string, name?: unknown, target?: string}} Picture
 * @typedef {{path: string[], before: unknown, after: unknown}} Change
 * @typedef {Answer & {frame: number | null, parameters: Record<string, unknown>,
 *   uniforms: Record<string, unknown>, buffers: Record<string, unknown>, shaders: Record<string, string>,
 *   shader_ids: Record<string, string>, textures: Record<string, Picture>, framebuffer: Record<string, Picture>,
 *   since?: number, changes?: Change[], pipeline?: Record<string, unknown>,
 *   descriptors?: Record<string, unknown>, push_constants?: unknown}} CallState
 *
 * @typedef {Moment & {kind: "label" | "pass" | "draw" | "other", name: string, depth: number,
 *   ns: number | null, thumbnail: string | null}} Step
 * @typedef {{target: string, at: [number, number]}} Spot
 * @typedef {(number | null)[] | null} Colour JSON has null for a channel that is not finite.
 * @typedef {Moment & Spot & {function: string, outcome: string, before: Colour, after: Colour,
 *   source: Spot | null}} PixelEvent
 * @typedef {Answer & {primitive: string, vertices: Record<string, (number | string)[]>[], is_cut: boolean,
 *   viewport: [number, number, number, number] | null}} Mesh
 * @typedef {{line: number | null, message: string}} Mistake
 * @typedef {Answer & {png?: string | null, ns?: number | null, shader?: string, mistakes?: Mistake[]}} Preview
 */

/** A mesh or a picture may take tens of megabytes. */
const ANSWERS_KEPT = 4;

/**
 * @template Query
 * @param {(query: Query) => Promise<unknown>} request
 * @returns {(query: Query) => Promise<any>}
 */
function keepingLatest(request) {
  const known = new Map();
  return (query) => {
    const key = JSON.stringify([shownPart, query]);
    const answer = known.get(key) ?? request(query);
    // A map keeps the order of insertion, so its first key is the one that was used longest ago.
    known.delete(key);
    known.set(key, answer);
    if (known.size > ANSWERS_KEPT) known.delete(known.keys().next().value);
    // A replay that failed may succeed the next time.
    const forget = () => known.delete(key);
    answer.then((/** @type {Answer} */ { error }) => error && forget(), forget);
    return answer;
  };
}

/** @type {(query: StateQuery) => Promise<CallState>} */
export const stateAt = keepingLatest((query) => ask("state", query));

/** @type {(query: FrameQuery) => Promise<Answer & {steps?: Step[]}>} */
export const outlineOf = keepingLatest((query) => ask("outline", query));

/** @type {(query: FrameQuery & {x: number, y: number, target: string | null}) => Promise<Answer & {history?: PixelEvent[]}>} */
export const historyOf = keepingLatest((query) => ask("pixel", query));

/** @type {(query: Moment & {output: boolean}) => Promise<Mesh>} */
export const meshAt = keepingLatest((query) => ask("mesh", query));

/** @type {(query: FrameQuery & {shaders: Record<string, string>, overlay: string | null}) => Promise<Preview>} */
export const previewOf = keepingLatest((query) => {
  const headers = { "Content-Type": "application/json" };
  return ask("preview", {}, { method: "POST", headers, body: JSON.stringify(query) });
});

/**
 * A file that a state names, in base 64. It is null if the file is too large to send.
 * @param {StateQuery} query
 * @param {string} name
 */
export async function stateFile(query, name) {
  const file = await ask("state/file", { call: query.call, name });
  if (file !== null) return file;
  // The server keeps the files of only a few states, and another tab may have pushed these out.
  await ask("state", { call: query.call, submit: query.submit });
  return ask("state/file", { call: query.call, name });
}

/**
 * The one number that a query selects, if there is one.
 * @param {string} body
 */
export async function selectNumber(body) {
  const answer = await ask("sql", {}, { method: "POST", body });
  const value = "rows" in answer ? answer.rows[0]?.[0] : null;
  return typeof value === "number" ? value : null;
}

/**
 * The nearest frame before or after this one. A trimmed or paused capture has gaps in its frames' numbers.
 * @param {FrameQuery} from
 * @param {-1 | 1} way
 */
export function neighbouringFrame({ pid, frame }, way) {
  const [nearest, beyond] = way < 0 ? ["max", "<"] : ["min", ">"];
  return selectNumber(`SELECT ${nearest}(frame) FROM frames WHERE pid = ${pid} AND frame ${beyond} ${frame}`);
}
