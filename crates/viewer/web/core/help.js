// The sheet of keys.

import { el } from "./dom.js";

/** @type {Record<string, [string, string][]>} */
const KEYS = {
  Everywhere: [
    ["1–9", "Switch to that tab, from the left"],
    ["Esc", "Clear the selection"],
    ["T", "Light or dark"],
    ["?", "This sheet"],
  ],
  Timeline: [
    ["W S Wheel", "Zoom in and out"],
    ["A D Shift+drag", "Pan"],
    ["Drag", "Sum a span by function"],
    ["F Double-click", "Fit the selection"],
    ["0", "Show the whole capture"],
    [", .", "Previous and next call, slice or frame"],
  ],
  Calls: [
    ["↑ ↓", "Move the selection"],
    ["Enter", "Show it on the timeline"],
    ["/", "Search"],
  ],
  State: [
    ["↑ ↓", "Move in the frame's tree"],
    ["← →", "Fold and unfold"],
    [", .", "Previous and next draw"],
    ["Ctrl+Enter", "Apply the edited shader"],
  ],
  SQL: [["Ctrl+Enter", "Run the query"]],
};

export function helpSheet() {
  const sections = Object.entries(KEYS).flatMap(([title, keys]) => [
    el("h3", {}, title),
    el(
      "dl",
      {},
      ...keys.flatMap(([names, effect]) => [
        el("dt", {}, ...names.split(" ").map((name) => el("kbd", {}, name))),
        el("dd", {}, effect),
      ]),
    ),
  ]);
  const close = el("button", { onclick: () => sheet.close() }, "Close");
  const sheet = el(
    "dialog",
    { className: "help", ariaLabel: "Keys" },
    el("header", "row", el("h2", "grows", "Keys"), close),
    ...sections,
  );
  return sheet;
}
