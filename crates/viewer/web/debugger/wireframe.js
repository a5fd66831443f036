// A mesh as a wireframe that can be turned and zoomed.

import { canvas, write } from "../core/canvas.js";
import { el } from "../core/dom.js";
import { clamp } from "../core/format.js";
import { watchDrags } from "./controls.js";
import { strokeOutlines } from "./geometry.js";

/** @import { Surface } from "../core/canvas.js" */
/** @typedef {[number, number, number]} Point X is to the right, y is up, and z is towards the eye. */

const RADIANS_PER_PIXEL = 0.01;

/**
 * Moves and scales points to lie within 1 of the origin.
 * @param {Point[]} points
 * @returns {Point[]}
 */
function normalised(points) {
  const finite = points.filter((point) => point.every(Number.isFinite));
  /** @param {0 | 1 | 2} axis */
  const middle = (axis) => {
    let least = Infinity;
    let most = -Infinity;
    for (const point of finite) {
      least = Math.min(least, point[axis]);
      most = Math.max(most, point[axis]);
    }
    return (least + most) / 2;
  };
  const [midX, midY, midZ] = [middle(0), middle(1), middle(2)];
  let radius = Number.MIN_VALUE;
  for (const [x, y, z] of finite) radius = Math.max(radius, Math.hypot(x - midX, y - midY, z - midZ));
  return points.map(([x, y, z]) => [(x - midX) / radius, (y - midY) / radius, (z - midZ) / radius]);
}

export class Wireframe {
  #canvas = canvas("The mesh as a wireframe", (surface) => this.#paint(surface));
  element = el("div", "wireframe", this.#canvas.element);
  /** @type {Point[]} */
  #points = [];
  /** @type {number[][]} */
  #primitives = [];
  /** @type {number | null} */
  #marked = null;
  #yaw = 0;
  #pitch = 0;
  #zoom = 1;

  constructor() {
    const { element, repaint } = this.#canvas;
    watchDrags(element, (right, down) => {
      this.#yaw += right * RADIANS_PER_PIXEL;
      this.#pitch += down * RADIANS_PER_PIXEL;
      repaint();
    });
    element.onwheel = (event) => {
      event.preventDefault();
      this.#zoom = clamp(this.#zoom * 2 ** (-clamp(event.deltaY, -100, 100) / 300), 0.1, 1000);
      repaint();
    };
    element.ondblclick = () => {
      this.#yaw = 0;
      this.#pitch = 0;
      this.#zoom = 1;
      repaint();
    };
  }

  /**
   * @param {Point[]} points
   * @param {number[][]} primitives
   */
  show(points, primitives) {
    this.#points = normalised(points);
    this.#primitives = primitives;
    this.mark(null);
  }

  /** @param {number | null} vertex */
  mark(vertex) {
    this.#marked = vertex;
    this.#canvas.repaint();
  }

  /** @param {Surface} surface */
  #paint(surface) {
    const { context, width, height, colour } = surface;
    if (this.#points.length === 0) {
      write(surface, "No attribute has a position", [width / 2, height / 2], "center");
      return;
    }
    const scale = 0.44 * Math.min(width, height) * this.#zoom;
    /** @type {[number, number][]} */
    const onScreen = this.#points.map(([x, y, z]) => {
      const right = x * Math.cos(this.#yaw) + z * Math.sin(this.#yaw);
      const near = z * Math.cos(this.#yaw) - x * Math.sin(this.#yaw);
      const up = y * Math.cos(this.#pitch) - near * Math.sin(this.#pitch);
      return [width / 2 + right * scale, height / 2 - up * scale];
    });
    const outlines = this.#primitives.map((places) => places.map((place) => onScreen[place] ?? [0, 0]));
    context.strokeStyle = colour("accent");
    context.lineWidth = outlines.length > 2000 ? 0.3 : 1;
    strokeOutlines(context, /** @type {[number, number][][]} */ (outlines), 1);
    const marked = this.#marked === null ? undefined : onScreen[this.#marked];
    if (marked) {
      context.fillStyle = colour("bad");
      context.beginPath();
      context.arc(...marked, 4, 0, 2 * Math.PI);
      context.fill();
    }
    write(surface, "Drag to turn, scroll to zoom", [8, height - 12]);
  }
}
