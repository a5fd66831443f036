// The structures behind a call's pointers, as a tree that folds.

import { el } from "../core/dom.js";
import { counted } from "../core/format.js";

/** A structure or a list that is no longer than this on one line is not given a row for each member. */
const LINE_CHARACTERS = 72;
/** A longer list begins folded. */
const OPEN_ITEMS = 4;

/** @typedef {Record<string, string>} Labels Debug names, by handle. */

/**
 * A number or a handle, with its debug name if it has one.
 * @param {unknown} value
 * @param {Labels} labels
 */
export function labelled(value, labels) {
  const text = String(value);
  return Object.hasOwn(labels, text) ? `${text} "${labels[text]}"` : text;
}

/**
 * @param {unknown} value In the forms that `docs/vulkan.md` lists.
 * @param {Labels} labels
 * @returns {string}
 */
function line(value, labels) {
  if (value === null) return "NULL";
  if (typeof value !== "object") return labelled(value, labels);
  if (Array.isArray(value)) return `{${value.map((item) => line(item, labels)).join(", ")}}`;
  const members = Object.entries(value).map(([name, member]) => `${name} = ${line(member, labels)}`);
  return `{${members.join(", ")}}`;
}

/**
 * The members of a structure, where a chain's links follow one another instead of nesting.
 * @param {object} structure
 * @returns {[string, unknown][]}
 */
function members(structure) {
  const { pNext, ...own } = /** @type {Record<string, unknown>} */ (structure);
  const rows = Object.entries(own);
  let link = pNext;
  while (link !== null && typeof link === "object") {
    const { pNext: next, ...linked } = /** @type {Record<string, unknown>} */ (link);
    rows.push(["pNext", linked]);
    link = next;
  }
  if (typeof link === "string") rows.push(["pNext", link]);
  return rows;
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {Labels} labels
 * @returns {HTMLElement}
 */
export function structureTree(name, value, labels) {
  const text = line(value, labels);
  const label = el("span", "dim", `${name} `);
  if (value === null || typeof value !== "object" || text.length <= LINE_CHARACTERS) {
    return el("div", "member", label, text);
  }
  const isList = Array.isArray(value);
  /** @type {[string, unknown][]} */
  const rows = isList ? value.map((item, index) => [`[${index}]`, item]) : members(value);
  const summary = el("summary", {}, label, isList && counted(value.length, "item"));
  const group = /** @type {HTMLDetailsElement} */ (el("details", "member", summary));
  // A list can have thousands of items, so rows are made only once they are shown.
  const fill = () => {
    if (!group.open || group.childElementCount > 1) return;
    for (const [inner, member] of rows) group.append(structureTree(inner, member, labels));
  };
  group.addEventListener("toggle", fill);
  group.open = !isList || rows.length <= OPEN_ITEMS;
  fill();
  return group;
}
