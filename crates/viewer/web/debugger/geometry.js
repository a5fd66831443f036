// Joins a mesh's vertices into primitives, and finds where they lie in the target.

/** @import { Mesh } from "./answers.js" */
/** @typedef {[number, number, number, number]} Position */

/**
 * How many vertices a primitive has, and how many later the next one begins.
 * @type {Record<string, [number, number]>}
 */
const SHAPES = {
  lines: [2, 2],
  "line strip": [2, 1],
  triangles: [3, 3],
  "triangle strip": [3, 1],
  quads: [4, 4],
  "quad strip": [4, 2],
};
/** Dividing by a smaller w would overflow. */
const LEAST_W = 1e-9;
/** @type {((position: Position) => number)[]} A position is in view where none of these is negative. */
const CLIP_PLANES = [
  ([, , , w]) => w - LEAST_W,
  ([x, , , w]) => w + x,
  ([x, , , w]) => w - x,
  ([, y, , w]) => w + y,
  ([, y, , w]) => w - y,
];

/**
 * The corners of each primitive, by their places among the vertices. An unknown kind is shown as points.
 * @param {Mesh} mesh
 * @returns {number[][]}
 */
export function primitivesOf({ primitive, vertices }) {
  const places = [...vertices.keys()];
  if (primitive === "line loop" || primitive === "polygon") return [places];
  if (primitive === "triangle fan") return places.slice(2).map((last) => [0, last - 1, last]);
  const [corners, stride] = SHAPES[primitive] ?? [1, 1];
  const primitives = [];
  for (let first = 0; first + corners <= places.length; first += stride) {
    if (primitive === "quad strip") primitives.push([first, first + 1, first + 3, first + 2]);
    else primitives.push(places.slice(first, first + corners));
  }
  return primitives;
}

/**
 * @param {Mesh} mesh
 * @param {string} attribute
 * @returns {Position[]}
 */
export function positionsOf({ vertices }, attribute) {
  return vertices.map((vertex) => {
    const [x = 0, y = 0, z = 0, w = 1] = (vertex[attribute] ?? []).map(Number);
    return [x, y, z, w];
  });
}

/**
 * The part of a point, a line or a polygon that is in view, by Sutherland and Hodgman's method.
 * @param {Position[]} corners
 */
function clipped(corners) {
  let kept = corners;
  for (const distance of CLIP_PLANES) {
    if (kept.every((corner) => distance(corner) >= 0)) continue;
    const inside = [];
    for (const [index, from] of kept.entries()) {
      const to = kept[(index + 1) % kept.length] ?? from;
      if (distance(from) >= 0) inside.push(from);
      if (distance(from) * distance(to) < 0) {
        const share = distance(from) / (distance(from) - distance(to));
        const crossing = from.map((start, axis) => start + share * ((to[axis] ?? 0) - start));
        inside.push(/** @type {Position} */ (crossing));
      }
    }
    kept = inside;
  }
  return kept;
}

/**
 * The corners of each primitive that is in view, in pixels from the target's top left.
 * @param {Mesh} mesh After the vertex stages.
 * @returns {[number, number][][]}
 */
export function outlinesInTarget(mesh) {
  if (!mesh.viewport) return [];
  const [startX, startY, endX, endY] = mesh.viewport;
  /** @type {(position: Position) => [number, number]} */
  const inTarget = ([x, y, , w]) => [
    startX + ((x / w + 1) / 2) * (endX - startX),
    startY + ((y / w + 1) / 2) * (endY - startY),
  ];
  const positions = positionsOf(mesh, "gl_Position");
  const outlines = [];
  for (const places of primitivesOf(mesh)) {
    const corners = clipped(places.map((place) => positions[place] ?? [0, 0, 0, 0]));
    if (corners.length > 0) outlines.push(corners.map(inTarget));
  }
  return outlines;
}

/**
 * Strokes each outline by itself, which is much faster than one path of thousands.
 * @param {CanvasRenderingContext2D} context
 * @param {[number, number][][]} outlines
 * @param {number} scale
 */
export function strokeOutlines(context, outlines, scale) {
  context.lineJoin = "round";
  for (const corners of outlines) {
    context.beginPath();
    for (const [x, y] of corners) {
      if (corners.length === 1) context.rect(x * scale - 1.5, y * scale - 1.5, 3, 3);
      else context.lineTo(x * scale, y * scale);
    }
    context.closePath();
    context.stroke();
  }
}
