// A picture that can be zoomed and dragged, with a draw's outline and the selected pixel over it.

import { el, fill } from "../core/dom.js";
import { clamp } from "../core/format.js";
import { watchDrags } from "./controls.js";
import { strokeOutlines } from "./geometry.js";

const LEAST_ZOOM = 1 / 32;
const MOST_ZOOM = 128;
/** A larger canvas for the highlight would take too much memory. */
const LONGEST_HIGHLIGHT_PIXELS = 4096;
/** With more outlines than this, thick lines would hide the picture. */
const MOST_THICK_OUTLINES = 500;

export class Stage {
  #pixels = el("canvas", { className: "pixels", role: "img", ariaLabel: "The picture" });
  #highlight = el("canvas", { className: "highlight", hidden: true });
  #marker = el("div", { className: "marker", hidden: true });
  #sheet = el("div", { className: "sheet", hidden: true }, this.#pixels, this.#highlight, this.#marker);
  element = el("div", "picture", this.#sheet);
  #percentage = el("span", "zoom dim");
  controls = el(
    "div",
    "row",
    el("button", { ariaLabel: "Zoom out", onclick: () => this.#zoomBy(0.5) }, "−"),
    this.#percentage,
    el("button", { ariaLabel: "Zoom in", onclick: () => this.#zoomBy(2) }, "+"),
    el("button", { ariaLabel: "Fit the picture", onclick: () => this.#fit() }, "Fit"),
  );

  /** @type {Map<string, number>} The zoom that was chosen for each size of picture. Any other is fitted. */
  #zooms = new Map();
  #zoom = 1;
  /** @type {[number, number][][]} */
  #outlines = [];

  /**
   * @param {(x: number, y: number) => void} onPoint
   * @param {(x: number, y: number) => void} onPick
   */
  constructor(onPoint, onPick) {
    this.#sheet.onpointermove = (event) => onPoint(...this.#pixelAt(event));
    watchDrags(
      this.#sheet,
      (right, down) => this.element.scrollBy(-right, -down),
      (event) => onPick(...this.#pixelAt(event)),
    );
    this.element.onwheel = (event) => {
      event.preventDefault();
      this.#zoomBy(2 ** (-clamp(event.deltaY, -100, 100) / 200), event);
    };
    new ResizeObserver(() => this.#layOut()).observe(this.element, { box: "border-box" });
  }

  /** @param {ImageData} image */
  show(image) {
    this.#pixels.width = image.width;
    this.#pixels.height = image.height;
    this.#pixels.getContext("2d")?.putImageData(image, 0, 0);
    this.#sheet.hidden = false;
    this.#layOut();
  }

  /** @param {[number, number][][]} outlines */
  highlight(outlines) {
    this.#outlines = outlines;
    this.#paintHighlight();
  }

  /** @param {[number, number] | null} pixel */
  mark(pixel) {
    this.#marker.hidden = pixel === null;
    if (!pixel) return;
    const { width, height } = this.#pixels;
    this.#marker.style.left = `${(100 * (pixel[0] + 0.5)) / width}%`;
    this.#marker.style.top = `${(100 * (pixel[1] + 0.5)) / height}%`;
    this.#marker.style.width = `${100 / width}%`;
    this.#marker.style.height = `${100 / height}%`;
  }

  get #size() {
    return `${this.#pixels.width}×${this.#pixels.height}`;
  }

  /**
   * @param {MouseEvent} event
   * @returns {[number, number]}
   */
  #pixelAt({ clientX, clientY }) {
    const { left, top } = this.#sheet.getBoundingClientRect();
    return [
      clamp(Math.floor((clientX - left) / this.#zoom), 0, this.#pixels.width - 1),
      clamp(Math.floor((clientY - top) / this.#zoom), 0, this.#pixels.height - 1),
    ];
  }

  #layOut() {
    const { width, height } = this.#pixels;
    const room = this.element.getBoundingClientRect();
    if (room.width === 0) return;
    const fitted = Math.min(Math.floor(room.width) / width, Math.floor(room.height) / height, MOST_ZOOM);
    this.#zoom = this.#zooms.get(this.#size) ?? fitted;
    this.#sheet.style.width = `${width * this.#zoom}px`;
    this.#sheet.style.height = `${height * this.#zoom}px`;
    this.#pixels.style.imageRendering = this.#zoom < 1 ? "auto" : "";
    fill(this.#percentage, `${Math.round(this.#zoom * 100)}%`);
    this.#paintHighlight();
  }

  #fit() {
    this.#zooms.delete(this.#size);
    this.#layOut();
  }

  /**
   * What is under the pointer stays there. Without a pointer, what is in the middle does.
   * @param {number} factor
   * @param {MouseEvent} [pointer]
   */
  #zoomBy(factor, pointer) {
    const room = this.element.getBoundingClientRect();
    const fixedX = pointer?.clientX ?? room.left + room.width / 2;
    const fixedY = pointer?.clientY ?? room.top + room.height / 2;
    const before = this.#sheet.getBoundingClientRect();
    // The buttons go by powers of two, at which all pixels are the same size.
    const wanted = pointer ? this.#zoom * factor : 2 ** Math.round(Math.log2(this.#zoom * factor));
    this.#zooms.set(this.#size, clamp(wanted, LEAST_ZOOM, MOST_ZOOM));
    this.#layOut();
    const after = this.#sheet.getBoundingClientRect();
    const growth = after.width / before.width;
    this.element.scrollBy(
      after.left + (fixedX - before.left) * growth - fixedX,
      after.top + (fixedY - before.top) * growth - fixedY,
    );
  }

  #paintHighlight() {
    this.#highlight.hidden = this.#outlines.length === 0;
    const context = this.#highlight.getContext("2d");
    if (this.#highlight.hidden || !context) return;
    const { width, height } = this.#pixels;
    const scale = Math.min(this.#zoom * devicePixelRatio, LONGEST_HIGHLIGHT_PIXELS / Math.max(width, height));
    this.#highlight.width = Math.round(width * scale);
    this.#highlight.height = Math.round(height * scale);
    const isThick = this.#outlines.length <= MOST_THICK_OUTLINES;
    if (isThick) {
      // A dark edge keeps the line visible on a bright picture.
      context.strokeStyle = "#000000a0";
      context.lineWidth = 3.5;
      strokeOutlines(context, this.#outlines, scale);
    }
    context.strokeStyle = isThick ? "#ffe000" : "#ffe00080";
    context.lineWidth = isThick ? 1.5 : 1;
    strokeOutlines(context, this.#outlines, scale);
  }
}
