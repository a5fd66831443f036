// The SQL console. The statement in the URL is the one that has been run.

import { ask } from "../core/api.js";
import { el, loader, notice, table } from "../core/dom.js";
import { counted, duration } from "../core/format.js";
import { navigate, state } from "../core/state.js";

/** @import { SqlRows } from "../core/types.js" */

const EXAMPLES = [
  [
    "Slow frames",
    "SELECT frame, round(active_ns / 1e6, 1) AS ms, cause, calls, draws\nFROM frames WHERE slow ORDER BY active_ns DESC",
  ],
  [
    "Frames with most draws",
    "SELECT frame, draws, calls, round(dur_ns / 1e6, 1) AS ms\nFROM frames ORDER BY draws DESC LIMIT 20",
  ],
  [
    "Largest transfers",
    "SELECT id, frame, name, payload_bytes, dur_ns\nFROM calls WHERE payload_bytes > 0 ORDER BY payload_bytes DESC LIMIT 20",
  ],
];

/** @param {string} sql */
async function run(sql) {
  if (sql.trim() === "")
    return notice("empty", "No query has been run", "Write one above, or start from an example.");
  const began = performance.now();
  const answer = await ask("sql", {}, { method: "POST", body: sql });
  if ("error" in answer) return notice("error", "The query failed", answer.error);
  const { columns, rows, truncated } = answer;
  const took = duration((performance.now() - began) * 1e6);
  const count = truncated
    ? `The first ${counted(rows.length, "row")}; framelight query gives them all`
    : counted(rows.length, "row");
  const described = columns.map((title, index) => ({
    title,
    className: rows.some((row) => ["number", "bigint"].includes(typeof row[index])) ? "number" : "text",
    cell: (/** @type {SqlRows["rows"][number]} */ row) => row[index] ?? el("span", "dim", "NULL"),
  }));
  return el(
    "div",
    {},
    el("p", "dim", `${count} · ${took}`),
    el("section", "card result", table(described, rows)),
  );
}

async function schema() {
  const tables = await ask("schema");
  if ("error" in tables) throw new Error(tables.error);
  const entries = tables.flatMap(([name, columns]) => [
    el("h3", {}, el("code", {}, name)),
    el("p", "dim", el("code", {}, columns.join(", "))),
  ]);
  return el("div", "schema", ...entries);
}

/** @returns {import("../core/view.js").View} */
export function sqlView() {
  const editor = el("textarea", {
    rows: 5,
    spellcheck: false,
    ariaLabel: "SQL",
    placeholder: "SELECT * FROM frames WHERE slow",
  });
  const output = el("div", "scrolls");
  const tables = el("aside", "pane");
  const loadOutput = loader(output);
  const loadTables = loader(tables);
  let runs = 0;
  let shown = "";
  /** @type {string[]} Texts that were replaced before they were run, the latest last. Back cannot reach them. */
  const drafts = [];
  const hasDraft = () => editor.value.trim() !== "" && editor.value !== shown;
  const restore = el("button", { hidden: true, onclick: restoreDraft }, "Restore draft");

  /** @param {string} sql */
  function showInEditor(sql) {
    if (hasDraft() && editor.value !== sql) drafts.push(editor.value);
    restore.hidden = drafts.length === 0;
    shown = sql;
    editor.value = sql;
  }

  function restoreDraft() {
    if (hasDraft()) drafts.unshift(editor.value);
    editor.value = drafts.pop() ?? "";
    restore.hidden = drafts.length === 0;
    editor.focus();
  }

  const submit = (/** @type {string} */ sql) => {
    runs += 1;
    showInEditor(sql);
    navigate({ sql });
  };
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit(editor.value);
  };
  const toolbar = el(
    "div",
    "row",
    el("button", { className: "primary", onclick: () => submit(editor.value) }, "Run"),
    restore,
    el("span", "dim grows", "Ctrl+Enter · read-only · times are nanoseconds"),
    el(
      "div",
      "row",
      ...EXAMPLES.map(([title, sql = ""]) => el("button", { onclick: () => submit(sql) }, title)),
    ),
  );
  return {
    element: el("div", "sql", el("div", "console", editor, toolbar, output), tables),
    update() {
      if (shown !== state.sql) showInEditor(state.sql);
      loadTables("schema", schema);
      loadOutput(`${runs},${state.sql}`, () => run(state.sql));
    },
  };
}
