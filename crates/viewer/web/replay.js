// What a replay shows: the frames as thumbnails, and the state after the selected call.

import { ask } from "./api.js";
import { card, el, fill, link, loader, notice, prose, table } from "./dom.js";
import { inspector } from "./inspector.js";
import { selectedCall, selectedFrame } from "./selection.js";
import { address, navigate, only, state } from "./state.js";

/** @import { GlState, Overview, Picture, View } from "./types.js" */

const THUMBNAILS = 24;
const ROWS_SHOWN = 400;
const DRAWS = "(name GLOB 'gl*Draw[AERMTP]*' OR name GLOB 'glCallList*' OR name IN ('glEnd', 'glClear'))";

/** @param {unknown} value @returns {string} */
const text = (value) =>
  Array.isArray(value)
    ? `[${value.map(text).join(", ")}]`
    : value instanceof Object
      ? "…"
      : String(value ?? "none");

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
 * @param {GlState} found
 */
function values({ parameters, uniforms, buffers, changes = [] }) {
  const rows = flattened({ uniforms, parameters, buffers }, [])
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
    /** @type {import("./dom.js").Column<typeof rows[number]>[]} */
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
 * @param {import("./types.js").Call} call
 * @param {"<" | ">"} way
 */
async function stepToDraw({ id, pid }, way) {
  const body = `SELECT id FROM calls WHERE id ${way} ${id} AND id BETWEEN ${Math.max(0, id - 1e6)} AND ${id + 1e6}
    AND pid = ${pid} AND ${DRAWS} AND name NOT GLOB '*Buffer*' ORDER BY id ${way === "<" ? "DESC" : ""} LIMIT 1`;
  const [[call] = []] = (await ask("sql", {}, { method: "POST", body })).rows ?? [];
  if (call !== undefined) navigate(only({ call, since: id }));
}

async function stateAtCall() {
  const frame = await selectedFrame();
  const id = state.call ?? frame?.last_call;
  const call = id === undefined ? null : await ask("call", { id });
  if (!call)
    return notice("empty", "No frame or call is selected", "Click a frame above, or choose a call in Calls.");
  /** @type {GlState} */
  const found = await ask("state", { call: call.id, since: state.since ?? call.id - 1 });
  const status = el(
    "div",
    "status",
    el("button", { onclick: () => stepToDraw(call, "<") }, "Previous draw"),
    el("button", { onclick: () => stepToDraw(call, ">") }, "Next draw"),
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
  /** @type {{frames?: {frame: number, png: string}[], error?: string}} */
  const { frames = [], error } = await ask("thumbnails", { pid, first, count: THUMBNAILS });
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
    error && el("span", "dim", prose(error)),
    ...pictures,
    frames.at(-1)?.frame === first + THUMBNAILS - 1 &&
      el("button", { onclick: () => turnTo(first + THUMBNAILS) }, "Later"),
  );
}

/**
 * @param {Overview} overview
 * @returns {View}
 */
export function replayView({ tracks }) {
  const [film, details] = [el("div"), el("div")];
  const [loadFilm, loadDetails] = [loader(film), loader(details)];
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
      loadDetails([state.call, state.pid, state.frame, state.since].join(), stateAtCall);
    },
  };
}
