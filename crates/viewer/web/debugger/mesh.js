// The Mesh tab: a draw's vertices before or after the vertex stages, as a wireframe and a table.

import { el, fill, loader, notice, prose, table } from "../core/dom.js";
import { number } from "../core/format.js";
import { meshAt } from "./answers.js";
import { press, switches } from "./controls.js";
import { positionsOf, primitivesOf } from "./geometry.js";
import { Wireframe } from "./wireframe.js";

/** @import { Mesh, Moment } from "./answers.js" */
/** @import { Column } from "../core/dom.js" */
/** @import { Point } from "./wireframe.js" */

const PAGE_ROWS = 100;

/**
 * The attributes that could be positions, the likeliest first.
 * @param {Mesh} mesh
 */
function positionAttributes({ vertices: [first = {}] }) {
  const vectors = Object.keys(first).filter((name) => (first[name]?.length ?? 0) > 1);
  const likely = vectors.filter((name) => /^gl_(Position|Vertex)$/.test(name));
  const possible = vectors.filter((name) => /pos/i.test(name));
  return [...new Set([...likely, ...possible, ...vectors])];
}

/**
 * @param {Mesh} mesh
 * @param {string} attribute
 * @returns {Point[]}
 */
function pointsOf(mesh, attribute) {
  const positions = positionsOf(mesh, attribute);
  if (attribute !== "gl_Position" || !mesh.viewport) return positions.map(([x, y, z]) => [x, y, z]);
  // Clip space is given the target's proportions and its way up. With perspective, w is the distance from the eye.
  const [startX, startY, endX, endY] = mesh.viewport;
  const aspect = (endX - startX) / Math.abs(endY - startY);
  const up = Math.sign(startY - endY);
  const hasPerspective = positions.some(([, , , w]) => w !== positions[0]?.[3]);
  return positions.map(([x, y, z, w]) => [x * aspect, y * up, hasPerspective ? -w : -z]);
}

export class MeshTab {
  #stages = switches("Stage", { input: "Input", output: "Output" }, (stage) => {
    this.#stage = stage;
    this.show(this.#draw);
  });
  #attribute = el("select", { ariaLabel: "Position", onchange: () => this.#showWireframe() });
  #attributeLabel = el("label", { hidden: true }, "Position", this.#attribute);
  #wireframe = new Wireframe();
  #listing = el("div", "scrolls");
  #count = el("span", "dim grows");
  #previous = el("button", { ariaLabel: "Previous vertices", onclick: () => this.#turnBy(-1) }, "‹");
  #next = el("button", { ariaLabel: "Next vertices", onclick: () => this.#turnBy(1) }, "›");
  #goTo = el("input", { type: "number", min: "0", ariaLabel: "Go to vertex", placeholder: "Go to" });
  #body = el(
    "div",
    { className: "mesh", hidden: true },
    this.#wireframe.element,
    el(
      "div",
      "vertices",
      this.#listing,
      el("div", "row", this.#count, this.#goTo, this.#previous, this.#next),
    ),
  );
  #message = el("div");
  #load = loader(this.#message);
  element = el(
    "div",
    "tab-body",
    el("div", "row", this.#stages, this.#attributeLabel),
    this.#message,
    this.#body,
  );

  #stage = "input";
  /** @type {Moment | null} */
  #draw = null;
  /** @type {Mesh | null} */
  #mesh = null;
  #first = 0;

  constructor() {
    this.#goTo.onchange = () => this.#goToVertex(Math.round(this.#goTo.valueAsNumber));
  }

  /** @param {Moment | null} draw */
  async show(draw) {
    this.#draw = draw;
    press(this.#stages, this.#stage);
    const key = () => JSON.stringify([this.#draw, this.#stage]);
    const asked = key();
    this.#body.ariaBusy = "true";
    await this.#load(asked, async () => {
      const mesh = draw && (await meshAt({ ...draw, output: this.#stage === "output" }));
      if (asked !== key()) return null;
      this.#mesh = null;
      if (!mesh) return notice("empty", "Select a draw", "You will see its vertices.");
      if (mesh.error) return notice("empty", "There is no mesh", prose(mesh.error));
      if (mesh.vertices.length === 0) return notice("empty", "The draw has no vertices");
      this.#setMesh(mesh);
      return null;
    });
    if (this.#message.ariaBusy === "true") return;
    this.#body.ariaBusy = "false";
    this.#showBody(!this.#message.hasChildNodes());
  }

  /** @param {boolean} isShown Otherwise the message says why there is no mesh. */
  #showBody(isShown) {
    this.#body.hidden = !isShown;
    this.#message.hidden = isShown;
    this.#attributeLabel.hidden = this.#body.hidden || this.#attribute.length < 2;
  }

  /** @param {Mesh} mesh */
  #setMesh(mesh) {
    this.#mesh = mesh;
    const chosen = this.#attribute.value;
    const options = positionAttributes(mesh).map((name) => el("option", { selected: name === chosen }, name));
    fill(this.#attribute, ...options);
    this.#showBody(true);
    this.#showWireframe();
    this.#first = 0;
    this.#turnBy(0);
  }

  #showWireframe() {
    const { value } = this.#attribute;
    if (this.#mesh && value) this.#wireframe.show(pointsOf(this.#mesh, value), primitivesOf(this.#mesh));
    else this.#wireframe.show([], []);
  }

  /** @param {number} vertex */
  #goToVertex(vertex) {
    if (!this.#mesh?.vertices[vertex]) return;
    this.#first = vertex - (vertex % PAGE_ROWS);
    this.#turnBy(0);
    this.#mark(vertex);
    this.#listing.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} vertex */
  #mark(vertex) {
    this.#wireframe.mark(vertex);
    for (const [index, row] of this.#listing.querySelectorAll("tbody tr").entries()) {
      row.ariaSelected = String(this.#first + index === vertex);
    }
  }

  /** @param {number} pages */
  #turnBy(pages) {
    if (!this.#mesh) return;
    const { vertices, primitive, is_cut } = this.#mesh;
    this.#first += pages * PAGE_ROWS;
    const end = Math.min(this.#first + PAGE_ROWS, vertices.length);
    const places = Array.from({ length: end - this.#first }, (_, index) => this.#first + index);
    /** @type {Column<number>[]} */
    const columns = [{ title: "#", cell: (place) => place, className: "number dim" }];
    for (const name of Object.keys(vertices[0] ?? {})) {
      columns.push({ title: name, cell: (place) => vertices[place]?.[name]?.join(", ") });
    }
    const listing = table(columns, places);
    for (const [index, row] of [...listing.rows].slice(1).entries()) {
      row.className = "clickable";
      row.onclick = () => this.#mark(this.#first + index);
    }
    fill(this.#listing, listing);
    this.#listing.scrollTop = 0;
    const total = `${is_cut ? "the first " : ""}${number(vertices.length)}`;
    fill(this.#count, `${number(this.#first)}–${number(end - 1)} of ${total} · ${primitive}`);
    this.#previous.disabled = this.#first === 0;
    this.#next.disabled = end === vertices.length;
  }
}
