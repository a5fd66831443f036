// What surrounds every view: the top bar and the theme.

import { repaintAll } from "./canvas.js";
import { el } from "./dom.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Storage may be forbidden, as for a file opened from an attachment. */
const storage = (() => {
  try {
    return localStorage;
  } catch {
    return null;
  }
})();

/** @param {string | null | undefined} chosen */
function applyTheme(chosen) {
  document.documentElement.dataset.theme = chosen ?? (systemIsDark.matches ? "dark" : "light");
  repaintAll();
}

export function toggleTheme() {
  const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  storage?.setItem("framelight-theme", theme);
  applyTheme(theme);
}

systemIsDark.onchange = () => applyTheme(storage?.getItem("framelight-theme"));
applyTheme(storage?.getItem("framelight-theme"));

/**
 * @param {import("./dom.js").Child} middle
 * @param {...import("./dom.js").Child} buttons
 */
export function topBar(middle, ...buttons) {
  const file = el("span", "file dim");
  const theme = el("button", { title: "Switch between light and dark", onclick: toggleTheme }, "Theme");
  return {
    element: el("header", "top", el("strong", "brand", "framelight"), middle, file, theme, ...buttons),
    /** @param {string} name */
    showFile(name) {
      file.textContent = name;
      document.title = `${name} · framelight`;
    },
  };
}
