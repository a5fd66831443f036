// The Shaders tab: edits a shader, and replays the frame with it.
//
// Edits are kept by the shader's id, so they hold for every draw and every frame that uses the shader.

import { el, fill, loader, notice, prose } from "../core/dom.js";
import { replayDuration } from "../core/format.js";
import { adjust, state } from "../core/state.js";
import { previewOf } from "./answers.js";
import { press, switches } from "./controls.js";
import { Editor } from "./editor.js";

/** @import { CallState, FrameQuery, Mistake } from "./answers.js" */

/**
 * Such as "Fragment", for both APIs.
 * @param {string} stage
 */
function stageTitle(stage) {
  const words = stage.replace(/^GL_|_SHADER$/g, "").replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1).toLowerCase();
}

/** @param {string} word */
const shellWord = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export class Shaders {
  /** @type {Record<string, string>} The edited sources that compiled, by id. */
  applied = {};
  /** @type {Map<string, string>} What was typed, by id. */
  #drafts = new Map();
  /** @type {Map<string, Mistake[]>} */
  #mistakes = new Map();
  /** @type {FrameQuery | null} */
  #frame = null;
  /** @type {CallState | null} */
  #found = null;
  /** The stage that was last chosen, which stays so from draw to draw. */
  #chosen = "";
  /** @type {{id: string | undefined, source: string}} The shader in the editor, as the program has it. */
  #open = { id: undefined, source: "" };

  #stages = el("div");
  #remark = el("span", "dim grows clipped");
  #editor = new Editor(() => this.#keepDraft());
  #apply = el(
    "button",
    { className: "primary", title: "Ctrl+Enter", onclick: () => this.#applyDraft() },
    "Apply",
  );
  #reset = el("button", { onclick: () => this.#resetShader() }, "Reset");
  #save = el("button", { onclick: () => this.#download() }, "Save");
  #progress = el("span", { className: "dim grows", role: "status" });
  #outcome = el("div", "outcome");
  #loadOutcome = loader(this.#outcome);
  #message = el("div");
  #parts = [
    el("div", "row", this.#stages, this.#remark),
    this.#editor.element,
    this.#editor.mistakeList,
    el("div", "row", this.#apply, this.#reset, this.#save, this.#progress),
  ];
  element = el("div", "tab-body", this.#message, ...this.#parts, this.#outcome);

  /** @param {string} file The capture's name. */
  constructor(file) {
    this.file = file;
    this.#editor.area.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#apply.click();
    };
  }

  get isEdited() {
    return Object.keys(this.applied).length > 0;
  }

  /**
   * @param {FrameQuery | null} frame
   * @param {CallState} found
   */
  show(frame, found) {
    this.#frame = frame;
    this.#found = found;
    const stages = Object.keys(found.shaders ?? {});
    for (const part of this.#parts) part.hidden = stages.length === 0;
    this.#message.hidden = stages.length > 0;
    fill(this.#message, notice("empty", "No shader is bound", prose(found.error ?? "Select a draw.")));
    // The buttons are kept while the stages are the same, as one of them may have the focus.
    if (this.#stages.dataset.stages !== stages.join()) {
      this.#stages.dataset.stages = stages.join();
      const titles = Object.fromEntries(stages.map((stage) => [stage, stageTitle(stage)]));
      const choose = (/** @type {string} */ stage) => {
        this.#chosen = stage;
        this.#showStage();
      };
      fill(this.#stages, switches("Shader stage", titles, choose));
    }
    this.#showStage();
    this.#loadOutcome(JSON.stringify([frame, this.applied]), () => this.#describeOutcome());
  }

  #showStage() {
    const { shaders = {}, shader_ids = {}, changes = [] } = this.#found ?? {};
    const stages = Object.keys(shaders);
    const usual = stages.find((stage) => /fragment/i.test(stage)) ?? stages[0] ?? "";
    const stage = stages.includes(this.#chosen) ? this.#chosen : usual;
    press(this.#stages, stage);
    const id = shader_ids[stage];
    const isAnother = id !== this.#open.id;
    // A text area has only one kind of line ending.
    this.#open = { id, source: (shaders[stage] ?? "").replace(/\r\n?/g, "\n") };
    const text = this.#drafts.get(id ?? "") ?? this.#open.source;
    this.#editor.show(text, this.#mistakes.get(id ?? "") ?? []);
    if (isAnother) {
      // An engine puts hundreds of its own lines before the author's, which are at the end.
      this.#editor.scrollToLine(text.split("\n").length);
      fill(this.#progress);
    }
    const hasChanged = changes.some(({ path }) => path[0] === "shaders" && path[1] === stage);
    fill(this.#remark, id && `Shader ${id} `, hasChanged && el("mark", {}, "changed"));
    this.#enableButtons();
  }

  #enableButtons() {
    const { id } = this.#open;
    this.#editor.area.readOnly = id === undefined || this.#frame === null;
    this.#apply.disabled = this.#editor.area.readOnly;
    this.#save.disabled = id === undefined;
    this.#reset.disabled = id === undefined || !(this.#drafts.has(id) || id in this.applied);
  }

  #keepDraft() {
    if (this.#open.id) this.#drafts.set(this.#open.id, this.#editor.area.value);
    this.#enableButtons();
  }

  async #applyDraft() {
    const { id } = this.#open;
    if (!id || !this.#frame) return;
    const source = this.#editor.area.value;
    fill(this.#progress, "Replaying…");
    const query = { ...this.#frame, shaders: { ...this.applied, [id]: source }, overlay: null };
    const { mistakes, shader, error } = await previewOf(query).finally(() => fill(this.#progress));
    this.#mistakes.delete(id);
    if (mistakes || error) {
      // A stage that no longer links may be blamed for it, and its lines are not those in the editor.
      const isOwn = shader === id;
      const told = mistakes?.map(({ line, message }) => ({ line: isOwn ? line : null, message }));
      this.#mistakes.set(id, told ?? [{ line: null, message: error ?? "" }]);
      this.#showStage();
      const line = told?.[0]?.line;
      if (line && id === this.#open.id) this.#editor.scrollToLine(line);
      return;
    }
    this.applied = { ...this.applied, [id]: source };
    adjust({ show: "edited" });
  }

  #resetShader() {
    const { id = "" } = this.#open;
    this.#drafts.delete(id);
    this.#mistakes.delete(id);
    this.applied = Object.fromEntries(Object.entries(this.applied).filter(([other]) => other !== id));
    adjust({ show: state.show === "edited" && !this.isEdited ? "" : state.show });
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.#editor.area.value]));
    el("a", { href, download: `${this.#open.id}.glsl` }).click();
    URL.revokeObjectURL(href);
  }

  /** The frame's time before and after the edits, and the command that makes them. */
  async #describeOutcome() {
    const frame = this.#frame;
    const shaders = this.applied;
    if (!frame || !this.isEdited) return null;
    // One replay runs after the other, so that neither slows the other down.
    const after = await previewOf({ ...frame, shaders, overlay: null });
    const before = await previewOf({ ...frame, shaders: {}, overlay: null });
    const flags = [`--pid ${frame.pid}`, `--frames ${frame.frame}`];
    for (const id of Object.keys(shaders)) flags.push(`--shader ${id}=${id}.glsl`);
    const command = `framelight replay ${shellWord(this.file)}`;
    return el(
      "div",
      "column",
      el(
        "p",
        "times",
        `Frame ${frame.frame} took `,
        el("strong", {}, replayDuration(before.ns ?? null)),
        " before, and takes ",
        el("strong", {}, replayDuration(after.ns ?? null)),
        " with the edits.",
      ),
      // A line may break between the flags, but not after their dashes.
      el("code", "command", command, ...flags.flatMap((flag) => [" ", el("span", {}, flag)])),
    );
  }
}
