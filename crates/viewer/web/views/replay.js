// What a replay shows: the frames as thumbnails, and the state after the selected call.

import { ask } from "../core/api.js";
import { card, el, fill, link, loader, notice, prose, table } from "../core/dom.js";
import { selectedCall, selectedFrame } from "../core/selection.js";
import { address, navigate, only, state } from "../core/state.js";
import { inspector } from "./inspector.js";

/** @import { Call, Overview } from "../core/types.js" */
/** @import { View } from "../core/view.js" */
/** @import { Picture } from "./inspector.js" */

/**
 * As `state --json` prints it. The replayer's JSON has no type in Rust to generate this from.
 * @typedef {{parameters: Record<string, unknown>, uniforms: Record<string, unknown>,
 *   buffers: Record<string, unknown>, shaders: Record<string, string>, textures: Record<string, Picture>,
 *   framebuffer: Record<string, Picture>, since?: number, changes?: {path: string[], before: unknown}[],
 *   pipeline?: Record<string, unknown>, descriptors?: Record<string, unknown>, push_constants?: unknown,
 *   warnings?: string[], error?: string}} CallState
 */

const THUMBNAILS = 24;
const ROWS_SHOWN = 400;
/** How many calls away the next draw is looked for. */
const FARTHEST_DRAW = 1e6;

/**
 * @param {unknown} value
 * @returns {string}
 */
function text(value) {
  if (Array.isArray(value)) return `[${value.map(text).join(", ")}]`;
  return value instanceof Object ? "…" : String(value ?? "none");
}

/**
 * @param {Record<string, unknown>} states
 * @param {string[]} path
 * @returns {{path: string[], value: unknown}[]}
 */
const flattened = (states, path) =>
  Object.entries(states).flatMap(([key, value]) =>
    value instanceof Object && !Array.isArray(value)
      ? flattened(/** @type {Record<string, unknown>} */ (value), [...path, key])
      : [{ path: [...path, key], value }],
  );

let filter = "";

/**
 * Every value, those that have changed first.
 * @param {CallState} found
 */
function values({ parameters, uniforms, buffers, pipeline, descriptors, push_constants, changes = [] }) {
  const bindings = pipeline && { descriptors, push_constants, pipeline };
  const rows = flattened({ uniforms, ...bindings, parameters, buffers }, [])
    .filter(({ path }) => path[0] !== "buffers" || path.at(-1) !== "file")
    .map(({ path, value }) => ({
      name: (path[0] === "parameters" ? path.slice(1) : path).join(" / "),
      value: text(value),
      change: changes.find((change) => change.path.every((key, place) => key === path[place])),
    }))
    .sort((a, b) => Number(!a.change) - Number(!b.change));
  const listing = el("div", "scrolls values");
  const search = el("input", {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter the state",
    value: filter,
  });
  const show = () => {
    filter = search.value;
    const matching = rows.filter((row) =>
      `${row.name} ${row.value}`.toLowerCase().includes(filter.toLowerCase()),
    );
    /** @type {import("../core/dom.js").Column<typeof rows[number]>[]} */
    const columns = [
      { title: "State", cell: (row) => el("code", {}, row.name), className: "wide" },
      { title: "Value", cell: (row) => el(row.change ? "mark" : "code", {}, row.value), className: "wide" },
      {
        title: "Was",
        cell: (row) => row.change && el("code", "dim", text(row.change.before)),
        className: "wide",
      },
    ];
    const more =
      matching.length > ROWS_SHOWN &&
      el("p", "dim", `Filter to see the other ${matching.length - ROWS_SHOWN}.`);
    fill(listing, table(columns, matching.slice(0, ROWS_SHOWN)), more);
  };
  search.oninput = show;
  show();
  return el("div", "column", search, listing);
}

/**
 * @param {Call} call
 * @param {"<" | ">"} way
 * @param {string[]} draws
 */
async function stepToDraw({ id, pid }, way, draws) {
  const names = draws.map((name) => `'${name.replaceAll("'", "''")}'`);
  const body = `SELECT id FROM calls
    WHERE id ${way} ${id} AND id BETWEEN ${Math.max(0, id - FARTHEST_DRAW)} AND ${id + FARTHEST_DRAW}
    AND pid = ${pid} AND name IN (${names.join()}) ORDER BY id ${way === "<" ? "DESC" : ""} LIMIT 1`;
  const answer = await ask("sql", {}, { method: "POST", body });
  const call = "rows" in answer ? answer.rows[0]?.[0] : undefined;
  if (typeof call === "number") navigate(only({ call, since: id }));
}

/** @param {string[]} draws The names of the functions that draw. */
async function stateAtCall(draws) {
  const frame = await selectedFrame();
  const id = state.call ?? frame?.last_call;
  const call = id === undefined ? null : await ask("call", { id });
  if (!call)
    return notice("empty", "No frame or call is selected", "Click a frame above, or choose a call in Calls.");
  const since = state.since ?? call.id - 1;
  const found = /** @type {CallState} */ (await ask("state", { call: call.id, since }));
  const status = el(
    "div",
    "status",
    el("button", { onclick: () => stepToDraw(call, "<", draws) }, "Previous draw"),
    el("button", { onclick: () => stepToDraw(call, ">", draws) }, "Next draw"),
    link(address({ view: "calls", call: call.id }), `After call ${call.id}`),
    el("code", "grows clipped", call.text),
  );
  if (found.error)
    return el("div", "column", status, notice("error", "There is no state", prose(found.error)));
  /** @type {(part: string, key: string) => boolean} */
  const hasChanged = (part, key) =>
    (found.changes ?? []).some(({ path }) => path[0] === part && path[1] === key);
  /** @type {(part: "framebuffer" | "textures") => [string, Picture, boolean][]} */
  const pictures = (part) =>
    Object.entries(found[part]).map(([key, picture]) => [key, picture, hasChanged(part, key)]);
  const shaders = Object.entries(found.shaders).map(([stage, source]) =>
    card(stage, hasChanged("shaders", stage) && el("mark", {}, "changed"), el("pre", "scrolls", source)),
  );
  const marked = found.since === undefined ? null : `changes since call ${found.since} come first`;
  return el(
    "div",
    "column",
    status,
    ...(found.warnings ?? []).map((warning) => el("p", "dim", prose(`Warning: ${warning}.`))),
    el(
      "div",
      "split even",
      card(
        "Framebuffer and textures",
        null,
        inspector(call.id, [...pictures("framebuffer"), ...pictures("textures")]),
      ),
      card("State", marked, values(found)),
    ),
    el("div", "split even", ...shaders),
  );
}

/**
 * @param {number} pid
 * @param {number} first
 * @param {(first: number) => void} turnTo
 */
async function thumbnails(pid, first, turnTo) {
  const answer = await ask("thumbnails", { pid, first, count: THUMBNAILS });
  const frames = "frames" in answer ? answer.frames : [];
  const pictures = frames.map(({ frame, png }) =>
    el(
      "button",
      { className: "thumbnail", value: String(frame), onclick: () => navigate(only({ pid, frame })) },
      el("img", { src: `data:image/png;base64,${png}`, alt: "" }),
      `Frame ${frame}`,
    ),
  );
  return el(
    "div",
    "film",
    first > 0 && el("button", { onclick: () => turnTo(first - THUMBNAILS) }, "Earlier"),
    "error" in answer && el("span", "dim", prose(answer.error)),
    ...pictures,
    frames.at(-1)?.frame === first + THUMBNAILS - 1 &&
      el("button", { onclick: () => turnTo(first + THUMBNAILS) }, "Later"),
  );
}

/**
 * @param {Overview} overview
 * @returns {View}
 */
export function replayView({ tracks, functions }) {
  const film = el("div");
  const details = el("div");
  const loadFilm = loader(film);
  const loadDetails = loader(details);
  const draws = functions.flatMap((known) => (known?.is_draw ? [known.name] : []));
  async function showFilm() {
    const call = await selectedCall();
    const pid = call?.pid ?? state.pid ?? tracks.find(({ kind }) => kind === "frames")?.pid;
    const frame = call?.frame ?? state.frame;
    if (pid === undefined) return;
    /** @param {number} first */
    const turnTo = async (first) => {
      await loadFilm(`${pid},${first}`, () => thumbnails(pid, first, turnTo));
      for (const button of film.querySelectorAll("button")) {
        button.ariaCurrent = String(button.value === String(frame));
        if (button.value === String(frame)) button.scrollIntoView({ block: "nearest", inline: "nearest" });
      }
    };
    await turnTo((frame ?? 0) - ((frame ?? 0) % THUMBNAILS));
  }
  return {
    element: el("div", "scrolls", el("div", "page", film, details)),
    update() {
      showFilm();
      loadDetails([state.call, state.pid, state.frame, state.since].join(), () => stateAtCall(draws));
    },
  };
}
