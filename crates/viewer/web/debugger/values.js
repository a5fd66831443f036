// The State tab: every value after the selected call, with the changes first.

import { el, fill, notice, prose, table } from "../core/dom.js";
import { describePicture } from "./sources.js";

/** @import { CallState, Change, Picture } from "./answers.js" */
/** @import { Column } from "../core/dom.js" */
/** @typedef {{name: string, value: string, was: string | null}} Row Only one that has changed has `was`. */

const ROWS_SHOWN = 400;
/** These say where contents were saved, and are no part of the state. */
const FILE_KEYS = ["file", "values_file"];

/**
 * @param {unknown} value
 * @returns {string}
 */
function text(value) {
  if (Array.isArray(value)) return `[${value.map(text).join(", ")}]`;
  if (!(value instanceof Object)) return String(value ?? "none");
  const members = Object.entries(value).filter(([key]) => !FILE_KEYS.includes(key));
  return `{${members.map(([key, member]) => `${key}: ${text(member)}`).join(", ")}}`;
}

/** @param {Picture} picture */
function pictureText(picture) {
  const description = describePicture(picture);
  return picture.name === undefined ? description : `${text(picture.name)} · ${description}`;
}

/** @param {string[]} path */
const nameOf = (path) => (path[0] === "parameters" ? path.slice(1) : path).join(" / ");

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

/**
 * @param {string[]} path
 * @param {string[]} start
 */
const startsWith = (path, start) => start.every((key, place) => key === path[place]);

/**
 * What a value or a whole picture was.
 * @param {Change} change
 */
function textBefore({ path, before }) {
  const isPicture = ["textures", "framebuffer"].includes(path[0] ?? "") && path.length === 2 && before;
  return isPicture ? pictureText(/** @type {Picture} */ (before)) : text(before);
}

/**
 * @param {CallState} found
 * @returns {Row[]}
 */
function rowsOf(found) {
  const { parameters, uniforms, buffers, pipeline, descriptors, push_constants, changes = [] } = found;
  const bindings = pipeline && { descriptors, push_constants, pipeline };
  const values = flattened({ uniforms, shader_ids: found.shader_ids, ...bindings, parameters, buffers }, []);
  const rows = [];
  const listed = new Set();
  for (const { path, value } of values) {
    if (path[0] === "buffers" && path.at(-1) === "file") continue;
    const change = changes.find((change) => startsWith(path, change.path));
    listed.add(change);
    rows.push({ name: nameOf(path), value: text(value), was: change ? textBefore(change) : null });
  }
  for (const [key, picture] of Object.entries(found.textures)) {
    const path = ["textures", key];
    const own = changes.filter((change) => startsWith(change.path, path));
    const was = own.map((change) => [...change.path.slice(2), textBefore(change)].join(" ")).join(", ");
    rows.push({ name: nameOf(path), value: pictureText(picture), was: was || null });
  }
  // What has gone, such as a texture that was unbound, is in no part of the state. A shader's id stands for it.
  for (const change of changes) {
    if (change.after !== null || listed.has(change) || change.path[0] === "shaders") continue;
    rows.push({ name: nameOf(change.path), value: "none", was: textBefore(change) });
  }
  return rows;
}

/**
 * @param {string} title
 * @param {(row: Row) => HTMLElement} cell
 * @returns {Column<Row>}
 */
const column = (title, cell) => ({ title, cell, className: "wide" });

/** @param {Row} row */
const nameCell = (row) => el("code", {}, row.name);

export class Values {
  #search = el("input", {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter the state",
    oninput: () => this.#list(),
  });
  #listing = el("div", "scrolls values");
  element = el("div", "tab-body", this.#search, this.#listing);
  /** @type {CallState | null} */
  #found = null;
  /** @type {Row[]} */
  #rows = [];

  /** @param {CallState} found */
  show(found) {
    if (found === this.#found) return;
    this.#found = found;
    this.#rows = found.error ? [] : rowsOf(found);
    this.#list();
  }

  #list() {
    const { error, since } = this.#found ?? {};
    if (error) return fill(this.#listing, notice("error", "There is no state", prose(error)));
    const filter = this.#search.value.toLowerCase();
    const matching = this.#rows.filter((row) => `${row.name} ${row.value}`.toLowerCase().includes(filter));
    const changed = matching.filter(({ was }) => was !== null).slice(0, ROWS_SHOWN);
    const unchanged = matching.filter(({ was }) => was === null).slice(0, ROWS_SHOWN);
    const changes = table(
      [
        column(`Since call ${since}`, nameCell),
        column("Value", (row) => el("mark", {}, row.value)),
        column("Was", (row) => el("code", "dim", row.was)),
      ],
      changed,
    );
    changes.className = "changes";
    const columns = [
      column(since === undefined ? "State" : "Unchanged", nameCell),
      column("Value", (row) => el("code", {}, row.value)),
    ];
    const leftOut = matching.length - changed.length - unchanged.length;
    fill(
      this.#listing,
      changed.length > 0 && changes,
      unchanged.length > 0 && table(columns, unchanged),
      matching.length === 0 && notice("empty", "Nothing matches"),
      leftOut > 0 && el("p", "dim", `Filter to see the other ${leftOut}.`),
    );
  }
}
