// The frame debugger: the frame's tree on the left, the target in the middle, and tabs about the selection.
//
// Its parts are in `debugger/`. Each is made once and then updated, so that a step keeps the zoom and the focus.

import { coalesced } from "../core/api.js";
import { el, failure, fill, link, notice, prose } from "../core/dom.js";
import { address, adjust, navigate, state } from "../core/state.js";
import { meshAt, stateAt } from "../debugger/answers.js";
import { isPressed, press, switches, toggle } from "../debugger/controls.js";
import { Film } from "../debugger/film.js";
import { outlinesInTarget } from "../debugger/geometry.js";
import { History, selectedHistory } from "../debugger/history.js";
import { MeshTab } from "../debugger/mesh.js";
import { findPlace, select, selectedDraw, stepToDraw } from "../debugger/place.js";
import { Shaders } from "../debugger/shaders.js";
import { sourceOfFrame, sourcesOfState, withFinalPicture } from "../debugger/sources.js";
import { Tree } from "../debugger/tree.js";
import { Values } from "../debugger/values.js";
import { Inspector } from "./inspector.js";

/** @import { Overview } from "../core/types.js" */
/** @import { View } from "../core/view.js" */
/** @import { CallState } from "../debugger/answers.js" */
/** @import { Place } from "../debugger/place.js" */

const TABS = { history: "Pixel history", state: "State", mesh: "Mesh", shaders: "Shaders" };
const MODES = { "": "Target", overdraw: "Overdraw", wireframe: "Wireframe", edited: "Edited" };

/** Until a tab is chosen, a frame invites a click on a pixel, and a call shows its state. */
function openTab() {
  if (Object.hasOwn(TABS, state.tab)) return state.tab;
  return state.call === null ? "history" : "state";
}

/** @implements {View} */
export class Debugger {
  /** @type {Place | null} */
  #place = null;
  /** @type {Place | null} The one whose picture is on the stage. */
  #pictured = null;
  #updates = 0;

  #film = new Film();
  #tree = new Tree();
  #modes = switches("Show", MODES, (show) => navigate({ show }));
  #highlighting = toggle("Highlight draw", true, () => this.#showHighlight());
  #inspector = new Inspector({
    modes: this.#modes,
    highlighting: this.#highlighting,
    onPick: (target, x, y) => {
      if (this.#place?.frame) navigate({ ...this.#place.frame, target, x, y, tab: "history" });
    },
    onShown: () => {
      this.#showHighlight();
      this.#showMarker();
    },
  });
  #history = new History((target) => this.#inspector.preferTarget(target));
  #values = new Values();
  #mesh = new MeshTab();
  #tabs = Object.entries(TABS).map(([tab, title]) =>
    el("button", { role: "tab", value: tab, onclick: () => adjust({ tab }) }, title),
  );
  #wholeFrame = el("button", { onclick: () => select(this.#place?.frame ?? null, null) }, "Whole frame");
  #where = el("span");
  #callText = el("code", "grows clipped");
  #warnings = el("div", "warnings banner");
  #problem = el("div", { hidden: true });

  /** @param {Overview} overview */
  constructor({ tracks, functions, file }) {
    this.firstPid = tracks.find(({ kind }) => kind === "frames")?.pid;
    const drawing = functions.flatMap((known) => (known?.is_draw ? [known.name] : []));
    // A clear counts as a draw elsewhere, but it has no mesh.
    this.draws = drawing.filter((name) => name !== "glClear");
    this.shaders = new Shaders(file);
    this.panels = {
      history: this.#history.element,
      state: this.#values.element,
      mesh: this.#mesh.element,
      shaders: this.shaders.element,
    };
    for (const panel of Object.values(this.panels)) panel.role = "tabpanel";
    const status = el(
      "div",
      "status",
      el("button", { onclick: () => this.#step(-1) }, "Previous draw"),
      el("button", { onclick: () => this.#step(1) }, "Next draw"),
      this.#wholeFrame,
      this.#where,
      this.#callText,
    );
    this.parts = [
      el("div", "stepper", status, this.#warnings),
      this.#tree.element,
      this.#inspector.element,
      el("section", "tabs", el("div", { role: "tablist" }, ...this.#tabs), ...Object.values(this.panels)),
    ];
    this.#problem.style.gridArea = "tree / tree / tabs / tabs";
    this.element = el("div", "debugger", this.#film.element, ...this.parts, this.#problem);
  }

  async update() {
    for (const tab of this.#tabs) tab.ariaSelected = String(tab.value === openTab());
    for (const [tab, panel] of Object.entries(this.panels)) panel.hidden = tab !== openTab();
    press(this.#modes, this.#mode);
    this.#modes.lastElementChild?.toggleAttribute("hidden", !this.shaders.isEdited);

    this.#updates += 1;
    const update = this.#updates;
    let place;
    try {
      place = await findPlace(this.firstPid);
    } catch (error) {
      if (update === this.#updates) this.#showProblem(error);
      return;
    }
    if (update !== this.#updates) return;
    this.#place = place;
    if (!place)
      return this.#showInstead(notice("empty", "This capture has no frames", "Choose a call in Calls."));
    this.#showInstead(null);
    this.#showStatus(place);
    this.#showState();
    this.#tree.show(place.frame);
    if (place.frame) this.#film.show(place.frame);
    if (openTab() === "history") this.#history.show(place.frame, this.shaders.isEdited);
  }

  /** @param {KeyboardEvent} event */
  key({ key, target }) {
    if (target instanceof HTMLSelectElement || !this.#problem.hidden) return false;
    if (key !== "," && key !== ".") return this.#tree.key(key);
    this.#step(key === "," ? -1 : 1);
    return true;
  }

  /** What the URL asks for, if it can be shown. Edits do not outlive the page. */
  get #mode() {
    if (state.show === "edited") return this.shaders.isEdited ? state.show : "";
    return Object.hasOwn(MODES, state.show) ? state.show : "";
  }

  /** @param {-1 | 1} way */
  async #step(way) {
    const place = await findPlace(this.firstPid);
    if (place) await stepToDraw(place, way, this.draws);
  }

  /** @param {HTMLElement | null} message It takes the place of the debugger's parts. */
  #showInstead(message) {
    for (const part of this.parts) part.hidden = message !== null;
    this.#problem.hidden = message === null;
    fill(this.#problem, message);
  }

  /** @param {unknown} error */
  #showProblem(error) {
    this.#showInstead(failure("This could not be loaded", error, () => this.update()));
  }

  /** @param {Place} place */
  #showStatus({ call, frame }) {
    this.#wholeFrame.disabled = !call || !frame;
    if (call) fill(this.#where, link(address({ view: "calls" }), `After call ${call.id}`));
    else fill(this.#where, el("span", "dim", `At the end of frame ${frame?.frame}`));
    fill(this.#callText, call?.text);
    this.#callText.title = call?.text ?? "";
  }

  /** Each state takes a replay, so a key that is held down asks only for where it has got to. */
  #showState = coalesced(async () => {
    const place = this.#place;
    if (!place) return;
    const outOfDate = [this.panels.state, this.panels.shaders, this.#inspector.element];
    for (const part of outOfDate) part.ariaBusy = "true";
    try {
      const found = await stateAt(place.query);
      if (place === this.#place) this.#showFound(place, found);
    } catch (error) {
      if (place === this.#place) this.#showProblem(error);
    } finally {
      for (const part of outOfDate) part.ariaBusy = "false";
    }
  });

  /**
   * @param {Place} place
   * @param {CallState} found
   */
  #showFound(place, found) {
    const { frame, call, query } = place;
    const warnings = found.warnings ?? [];
    fill(this.#warnings, ...warnings.map((warning) => el("p", {}, prose(`Warning: ${warning}.`))));

    let sources = found.error ? [] : sourcesOfState(query, found);
    if (frame && this.#mode !== "") {
      sources = [sourceOfFrame(frame, this.shaders.applied, this.#mode === "edited" ? null : this.#mode)];
    } else if (frame && !call) {
      sources = withFinalPicture(frame, sources);
    }
    const before = this.#pictured?.query;
    if (query.call !== before?.call || query.submit !== before.submit) this.#inspector.stage.highlight([]);
    this.#pictured = place;
    this.#inspector.show(sources, found.error);

    if (openTab() === "state") this.#values.show(found);
    if (openTab() === "shaders") this.shaders.show(frame, found);
    if (openTab() === "mesh") this.#showMesh();
  }

  #showMesh = coalesced(async () => {
    const place = this.#pictured;
    if (place) await this.#mesh.show(await selectedDraw(place, this.draws));
  });

  /** It is asked for only once the picture is there, so that it never holds the picture up. */
  #showHighlight = coalesced(async () => {
    const place = this.#pictured;
    const draw = place && (await selectedDraw(place, this.draws));
    const isWanted = () => isPressed(this.#highlighting) && this.#inspector.source?.isAttachment;
    this.#highlighting.disabled = !draw || !this.#inspector.source?.isAttachment;
    const mesh = draw && isWanted() ? await meshAt({ ...draw, output: true }) : null;
    if (place !== this.#pictured) return;
    this.#inspector.stage.highlight(mesh && !mesh.error && isWanted() ? outlinesInTarget(mesh) : []);
  });

  /** Marks the selected pixel, or the pixel of this picture that it was copied from. */
  #showMarker = coalesced(async () => {
    const { stage, source } = this.#inspector;
    const { x, y, target } = state;
    if (x !== null && y !== null && source?.target === target) return stage.mark([x, y]);
    const answer = source?.target ? await selectedHistory(this.#pictured?.frame ?? null) : null;
    stage.mark(answer?.history?.find((event) => event.target === source?.target)?.at ?? null);
  });
}
