// Builds elements. Strings only ever become text nodes, so nothing from a capture can be markup.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties Or just the class.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const present = children.filter((child) => child !== null && child !== undefined && child !== false);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
}

/**
 * Text in which `backticks` mark commands and names.
 * @param {string} text
 */
export function prose(text) {
  return el("span", {}, ...text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part)));
}

/**
 * A link, or plain text where there is nowhere to go.
 * @param {string | null} href
 * @param {...Child} children
 */
export function link(href, ...children) {
  return href === null ? el("span", {}, ...children) : el("a", { href }, ...children);
}

/**
 * @template Row
 * @typedef {{title: Child, cell: (row: Row) => Child, className?: string}} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string | null} [target] Where a click anywhere in the row leads.
 */
export function table(columns, rows, target) {
  const header = el("tr", {}, ...columns.map((column) => el("th", column.className ?? "", column.title)));
  const body = rows.map((row) => {
    const line = el("tr", {}, ...columns.map((column) => el("td", column.className ?? "", column.cell(row))));
    const href = target?.(row);
    if (href) {
      line.className = "clickable";
      line.onclick = (event) => {
        if (!(event.target instanceof Element && event.target.closest("a")) && getSelection()?.isCollapsed) {
          location.hash = href;
        }
      };
    }
    return line;
  });
  return el("table", {}, el("thead", {}, header), el("tbody", {}, ...body));
}

/**
 * @param {string} title
 * @param {Child} remark
 * @param {...Child} children
 */
export function card(title, remark, ...children) {
  return el("section", "card", el("header", {}, el("h2", {}, title), el("span", "dim", remark)), ...children);
}

/**
 * An empty, loading or error state.
 * @param {"empty" | "loading" | "error"} kind
 * @param {string} title
 * @param {Child} [detail]
 */
export function notice(kind, title, detail) {
  const role = kind === "error" ? "alert" : "status";
  return el(
    "div",
    { className: `notice ${kind}`, role },
    el("strong", {}, title),
    detail && el("p", {}, detail),
  );
}

/** The URL names something that the capture lacks, so asking again would not help. */
export class AbsentError extends Error {}

/**
 * @param {string} title
 * @param {unknown} error
 * @param {() => void} [retry]
 */
export function failure(title, error, retry) {
  if (error instanceof AbsentError) return notice("empty", error.message, "Esc clears the selection.");
  const element = notice("error", title, error instanceof Error ? error.message : String(error));
  if (retry) element.append(el("button", { onclick: retry }, "Try again"));
  return element;
}

/**
 * Fills an element from a question to the server. The same key asks nothing unless it failed, and an answer
 * to an older question is dropped.
 * @param {HTMLElement} element
 * @returns {(key: string, load: () => Promise<Child>) => Promise<void>}
 */
export function loader(element) {
  /** @type {string | null} */
  let current = null;
  let questions = 0;
  /** @type {(key: string, load: () => Promise<Child>) => Promise<void>} */
  const show = async (key, load) => {
    if (key === current) return;
    current = key;
    questions += 1;
    const question = questions;
    element.ariaBusy = "true";
    if (!element.hasChildNodes()) fill(element, notice("loading", "Loading…"));
    const content = await load().catch((error) => {
      if (question === questions) current = null;
      return failure("This could not be loaded", error, () => show(key, load));
    });
    if (question !== questions) return;
    element.ariaBusy = "false";
    fill(element, content);
  };
  return show;
}
