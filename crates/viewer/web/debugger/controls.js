// The small controls that the debugger's parts share.

import { el } from "../core/dom.js";

/**
 * A button that stays down until it is clicked again.
 * @param {string} title
 * @param {boolean} isOn
 * @param {() => void} onChange
 */
export function toggle(title, isOn, onChange) {
  const button = el("button", { ariaPressed: String(isOn) }, title);
  button.onclick = () => {
    button.ariaPressed = String(!isPressed(button));
    onChange();
  };
  return button;
}

/** @param {Element} button */
export const isPressed = (button) => button.ariaPressed === "true";

/**
 * Joined buttons, of which `press` holds one down.
 * @param {string} label
 * @param {Record<string, string>} titles By value.
 * @param {(value: string) => void} onChoose
 */
export function switches(label, titles, onChoose) {
  const buttons = Object.entries(titles).map(([value, title]) =>
    el("button", { value, onclick: () => onChoose(value) }, title),
  );
  return el("div", { className: "switches", role: "group", ariaLabel: label }, ...buttons);
}

/**
 * @param {HTMLElement} group
 * @param {string} value
 */
export function press(group, value) {
  for (const button of group.querySelectorAll("button")) button.ariaPressed = String(button.value === value);
}

/**
 * @param {string} label
 * @param {() => void} onchange
 */
export const numberInput = (label, onchange) => el("input", { type: "number", ariaLabel: label, onchange });

/**
 * A square of a colour, whose channels run from 0 to 255.
 * @param {number[]} colour
 */
export function swatch([red, green, blue]) {
  const element = el("span", "swatch");
  element.style.background = `rgb(${red} ${green} ${blue})`;
  return element;
}

/**
 * Tells of each move of a drag, and of a click that was no drag.
 * @param {HTMLElement} element
 * @param {(right: number, down: number) => void} onDrag
 * @param {(event: MouseEvent) => void} [onClick]
 */
export function watchDrags(element, onDrag, onClick) {
  const SLACK_PIXELS = 4;
  /** @type {PointerEvent | null} */
  let last = null;
  let isDragging = false;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    last = event;
    isDragging = false;
  });
  element.addEventListener("pointermove", (event) => {
    if (!last) return;
    const right = event.clientX - last.clientX;
    const down = event.clientY - last.clientY;
    if (!isDragging && Math.hypot(right, down) < SLACK_PIXELS) return;
    isDragging = true;
    last = event;
    onDrag(right, down);
  });
  element.addEventListener("pointerup", (event) => {
    if (last && !isDragging) onClick?.(event);
    last = null;
  });
  element.addEventListener("pointercancel", () => (last = null));
}
