// One picture of a state, with zoom, and the exact values of the pixel under the pointer.

import { ask } from "../core/api.js";
import { el, fill, loader, notice } from "../core/dom.js";

/**
 * As `state --json` describes one.
 * @typedef {{width: number, height: number, depth: number, format: string, channels?: number,
 *   file?: string, values_file?: string, unavailable?: string}} Picture
 */

const CHANNELS = ["R", "G", "B", "A"];
const FITTED_PIXELS = 520;

/**
 * @param {number} call
 * @param {string | null | undefined} name
 */
async function file(call, name) {
  const encoded = name ? await ask("state/file", { call, name }) : null;
  return encoded === null ? null : Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0));
}

/**
 * @param {number} call
 * @param {Picture} picture
 */
async function inspect(call, picture) {
  const [png, exact] = await Promise.all([file(call, picture.file), file(call, picture.values_file)]);
  if (!png || !exact)
    return notice("empty", "There is no picture", picture.unavailable ?? "It is too large.");
  const { channels = 4 } = picture;
  const bitmap = await createImageBitmap(new Blob([png]));
  const { width, height } = bitmap;
  const values = picture.values_file?.endsWith(".f32") ? new Float32Array(exact.buffer) : exact;
  const canvas = el("canvas", { width, height, className: "pixels" });
  const opaque = el("input", { type: "checkbox", checked: true });
  const paint = () => {
    const context = canvas.getContext("2d");
    context?.clearRect(0, 0, width, height);
    context?.drawImage(bitmap, 0, 0);
    if (!context || !opaque.checked || channels !== 4) return;
    // A canvas forgets the colour of what is transparent.
    const scale = values instanceof Float32Array ? 255 : 1;
    const solid = Uint8ClampedArray.from(values, (value, place) => (place % 4 === 3 ? 255 : value * scale));
    context.putImageData(new ImageData(solid, width, height), 0, 0);
  };
  opaque.onchange = paint;
  paint();

  const readout = el("code", "readout", "Point at a pixel for its values.");
  const scale = el("span", "dim");
  let zoom = 2 ** Math.floor(Math.log2(FITTED_PIXELS / Math.max(width, height)));
  const frame = el("div", "picture", canvas);
  /** @param {number} factor */
  const zoomBy = (factor) => {
    const before = zoom;
    zoom = Math.min(64, Math.max(1 / 32, zoom * factor));
    // What is in the middle stays there.
    const x = ((frame.scrollLeft + frame.clientWidth / 2) * zoom) / before;
    const y = ((frame.scrollTop + frame.clientHeight / 2) * zoom) / before;
    canvas.style.width = `${width * zoom}px`;
    canvas.style.height = `${height * zoom}px`;
    frame.scrollTo(x - frame.clientWidth / 2, y - frame.clientHeight / 2);
    fill(scale, `${Math.round(zoom * 100)}%`);
  };
  zoomBy(1);
  canvas.onpointermove = ({ offsetX, offsetY }) => {
    const x = Math.min(width - 1, Math.floor(offsetX / zoom));
    const row = Math.min(height - 1, Math.floor(offsetY / zoom));
    const start = (row * width + x) * channels;
    const own = [...values.subarray(start, start + channels)].map((value) => Number(value.toPrecision(7)));
    const named = channels === 1 ? own : own.map((value, place) => `${CHANNELS[place]} ${value}`);
    // OpenGL counts rows from the bottom.
    fill(readout, `(${x}, ${height - 1 - row})  ${named.join("  ")}`);
  };
  return el(
    "div",
    "column",
    el(
      "div",
      "row",
      el("button", { ariaLabel: "Zoom out", onclick: () => zoomBy(0.5) }, "−"),
      el("button", { ariaLabel: "Zoom in", onclick: () => zoomBy(2) }, "+"),
      scale,
      channels === 4 && el("label", "row", opaque, "Ignore alpha"),
      readout,
    ),
    frame,
  );
}

/** The picture that was last chosen, which stays so from call to call. */
let chosen = "";

/**
 * @param {number} call
 * @param {[string, Picture, boolean][]} pictures Each with its label, and whether it has changed.
 */
export function inspector(call, pictures) {
  if (pictures.length === 0) return notice("empty", "Nothing is bound to draw into or to sample");
  const shown = el("div");
  const load = loader(shown);
  const options = pictures.map(([label, { width, height, depth, format }, hasChanged]) => {
    const size = [width, height, depth].filter((side, axis) => axis < 2 || side > 1).join("×");
    return el(
      "option",
      { value: label, selected: label === chosen },
      `${label} · ${size} · ${format}${hasChanged ? " · changed" : ""}`,
    );
  });
  const choice = el("select", { ariaLabel: "Picture" }, ...options);
  const show = () => {
    const [label, picture] = pictures[choice.selectedIndex] ?? [];
    if (label && picture) load(label, () => inspect(call, picture));
  };
  choice.onchange = () => {
    chosen = choice.value;
    show();
  };
  show();
  return el("div", "column", choice, shown);
}
