// A canvas that stays sharp and follows its size and the theme, and the one tooltip.

import { el, fill } from "./dom.js";

/**
 * @typedef {object} Surface
 * @property {CanvasRenderingContext2D} context In CSS pixels.
 * @property {number} width
 * @property {number} height
 * @property {(name: string) => string} colour A variable of the style sheet.
 */

/** @type {WeakMap<Element, () => void>} A page that follows a recording makes new canvases for hours. */
const painters = new WeakMap();

export function repaintAll() {
  for (const element of document.querySelectorAll("canvas")) painters.get(element)?.();
}

/**
 * @param {string} label What it shows, for those who cannot see it.
 * @param {(surface: Surface) => void} paint
 */
export function canvas(label, paint) {
  const element = el("canvas", { role: "img", ariaLabel: label });
  const repaint = () => {
    const context = element.getContext("2d");
    const { clientWidth: width, clientHeight: height } = element;
    if (!context || width === 0 || height === 0) return;
    element.width = Math.round(width * devicePixelRatio);
    element.height = Math.round(height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(element);
    context.font = `11px ${style.fontFamily}`;
    context.textBaseline = "middle";
    const colours = new Map();
    /** @param {string} name */
    const colour = (name) => {
      if (!colours.has(name)) colours.set(name, style.getPropertyValue(`--${name}`).trim() || "#888888");
      return colours.get(name);
    };
    paint({ context, width, height, colour });
  };
  painters.set(element, repaint);
  new ResizeObserver(repaint).observe(element);
  return { element, repaint };
}

/**
 * Black or white, whichever reads better on a `#rrggbb` colour.
 * @param {string} background
 */
export function inkOn(background) {
  const channel = (/** @type {number} */ at) => parseInt(background.slice(at, at + 2), 16);
  return 0.299 * channel(1) + 0.587 * channel(3) + 0.114 * channel(5) > 140 ? "#111418" : "#ffffff";
}

/**
 * @param {Surface} surface
 * @param {string} text
 * @param {[number, number]} place
 * @param {CanvasTextAlign} align
 * @param {string} ink
 */
export function write({ context, colour }, text, [x, y], align = "left", ink = colour("dim")) {
  context.fillStyle = ink;
  context.textAlign = align;
  context.fillText(text, x, y);
}

const tip = el("div", { className: "tooltip", role: "tooltip", hidden: true });

/**
 * @param {MouseEvent} event
 * @param {...import("./dom.js").Child} content
 */
export function showTip(event, ...content) {
  fill(tip, ...content);
  document.body.append(tip);
  tip.hidden = false;
  const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - tip.offsetHeight - 10}px`;
}

export function hideTip() {
  tip.hidden = true;
}
