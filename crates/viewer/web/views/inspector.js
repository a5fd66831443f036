// One picture of a state: its levels, layers, samples, channels and range, and the values under the pointer.
//
// The controls are made once and only updated, so that a step to another draw keeps their settings and the focus.

import { busyWith } from "../core/busy.js";
import { el, fill, loader, notice, prose } from "../core/dom.js";
import { clamp, counted } from "../core/format.js";
import { isPressed, numberInput, swatch, toggle } from "../debugger/controls.js";
import { Stage } from "../debugger/stage.js";
import {
  CHANNELS,
  MARKS,
  describePixel,
  exactText,
  fittedRange,
  paint,
  planeOf,
  usualRange,
} from "../debugger/texels.js";

/** @import { Source } from "../debugger/sources.js" */
/** @import { Range, Texels } from "../debugger/texels.js" */

/**
 * Keeps a number input among `count` things, and hides it if there is no choice.
 * @param {HTMLInputElement} input
 * @param {number} count
 */
function indexIn(input, count) {
  if (input.parentElement) input.parentElement.hidden = count < 2;
  if (count < 2) return 0;
  input.min = "0";
  input.max = String(count - 1);
  input.valueAsNumber = clamp(Math.round(input.valueAsNumber || 0), 0, count - 1);
  return input.valueAsNumber;
}

export class Inspector {
  #choice = el("select", { ariaLabel: "Picture" });
  #level = el("select", { ariaLabel: "Level", onchange: () => this.#showChosen() });
  #levelLabel = el("label", { hidden: true }, "Level", this.#level);
  #layer = numberInput("Layer", () => this.#paint());
  #sample = numberInput("Sample", () => this.#paint());
  #channels = CHANNELS.map((name) => toggle(name, name !== "A", () => this.#paint()));
  #channelGroup = el(
    "div",
    { className: "switches", role: "group", ariaLabel: "Channels" },
    ...this.#channels,
  );
  #black = numberInput("Black point", () => this.#readRange());
  #white = numberInput("White point", () => this.#readRange());
  #legend = el("ul", "legend");
  #readout = el("code", "readout");
  #message = el("div", {}, notice("empty", "Replaying…"));
  #load = loader(this.#message);

  /** @type {Source[]} */
  #sources = [];
  /** @type {Source | undefined} */
  #wanted;
  /** @type {{source: Source, texels: Texels} | null} */
  #shown = null;
  /** @type {Texels | null} The layer and the sample that are shown. */
  #plane = null;
  /** @type {(source: Source) => boolean} Finds the picture that was last chosen, from call to call. */
  #isChosen = () => false;
  /** @type {Map<string, Range>} The ranges that were set, by `#rangeKey`. */
  #ranges = new Map();

  /**
   * @param {object} owner
   * @param {HTMLElement} owner.modes What goes beside the choice of picture.
   * @param {HTMLElement} owner.highlighting What goes beside the zoom.
   * @param {(target: string, x: number, y: number) => void} owner.onPick
   * @param {() => void} owner.onShown Called when a picture has been painted.
   */
  constructor({ modes, highlighting, onPick, onShown }) {
    this.onShown = onShown;
    this.stage = new Stage(
      (x, y) => fill(this.#readout, this.#plane && describePixel(this.#plane, x, y)),
      (x, y) => {
        const target = this.source?.target;
        if (typeof target === "string") onPick(target, x, y);
      },
    );
    this.#choice.onchange = () => {
      const { value } = this.#choice;
      this.#isChosen = ({ name }) => name === value;
      this.#showChosen();
    };
    this.#black.step = "any";
    this.#white.step = "any";
    const range = el(
      "div",
      "row range",
      el("label", {}, "Range", this.#black, this.#white),
      el(
        "div",
        "switches",
        el("button", { ariaLabel: "Fit the range", onclick: () => this.#fitRange() }, "Fit"),
        el("button", { ariaLabel: "Reset the range", onclick: () => this.#setRange(null) }, "Reset"),
      ),
    );
    this.element = el(
      "section",
      "inspector",
      el("div", "row", this.#choice, modes),
      el(
        "div",
        "row",
        this.#channelGroup,
        range,
        this.#levelLabel,
        el("label", { hidden: true }, "Layer", this.#layer),
        el("label", { hidden: true }, "Sample", this.#sample),
      ),
      el("div", "stage", this.stage.element, this.#message),
      this.#legend,
      el("footer", "row", this.#readout, highlighting, this.stage.controls),
    );
  }

  /** The one whose picture is on the stage. */
  get source() {
    return this.#shown?.source;
  }

  /**
   * Makes the next state open on this attachment.
   * @param {string} wanted
   */
  preferTarget(wanted) {
    this.#isChosen = ({ target }) => target === wanted;
  }

  /**
   * @param {Source[]} sources
   * @param {string} [reason] Why there are none.
   */
  show(sources, reason = "Nothing is bound to draw into or to sample.") {
    this.#sources = sources;
    const chosen = sources.find(this.#isChosen) ?? sources[0];
    const firstLevels = sources.filter(
      (source) => source === sources.find(({ name }) => name === source.name),
    );
    const options = firstLevels.map(({ name, remark }) =>
      el("option", { value: name, selected: name === chosen?.name }, `${name} · ${remark}`),
    );
    fill(this.#choice, ...options);
    return this.#showChosen(reason);
  }

  async #showChosen(reason = "") {
    const levels = this.#sources.filter(({ name }) => name === this.#choice.value);
    const source = levels.find(({ level }) => String(level) === this.#level.value) ?? levels[0];
    const options = levels.map(({ level }) => el("option", { selected: level === source?.level }, level));
    fill(this.#level, ...options);
    this.#levelLabel.hidden = levels.length < 2;
    this.#wanted = source;
    // The stage is dimmed while it shows the picture from before.
    this.stage.element.ariaBusy = "true";
    await this.#load(source?.contents ?? reason, async () => {
      const texels = source ? await busyWith(source.load()) : reason;
      if (source?.contents !== this.#wanted?.contents) return null;
      this.#shown = null;
      if (!source || typeof texels === "string")
        return notice("empty", "There is no picture", prose(`${texels}`));
      this.#shown = { source, texels };
      this.#message.hidden = true;
      this.#paint();
      return null;
    });
    if (this.#message.ariaBusy === "true") return;
    this.stage.element.ariaBusy = "false";
    this.#message.hidden = !this.#message.hasChildNodes();
    // The same contents may now be another target, such as the frame's picture.
    if (this.#shown && this.#wanted?.contents === this.#shown.source.contents)
      this.#shown.source = this.#wanted;
    this.onShown();
  }

  /** Bytes and floats need different ranges, and one picture may come as either. */
  get #rangeKey() {
    return [this.source?.name, this.#plane?.values.constructor.name].join();
  }

  get #shownChannels() {
    const count = this.#plane?.channels ?? 0;
    if (count === 1) return [0];
    return this.#channels.flatMap((button, channel) =>
      channel < count && isPressed(button) ? [channel] : [],
    );
  }

  /** @param {Range | null} range */
  #setRange(range) {
    if (range?.every(Number.isFinite)) this.#ranges.set(this.#rangeKey, range);
    else this.#ranges.delete(this.#rangeKey);
    this.#paint();
  }

  #readRange() {
    this.#setRange([this.#black.valueAsNumber, this.#white.valueAsNumber]);
  }

  #fitRange() {
    if (this.#plane) this.#setRange(fittedRange(this.#plane, this.#shownChannels));
  }

  #paint() {
    if (!this.#shown) return;
    const { source, texels } = this.#shown;
    const layer = indexIn(this.#layer, source.layers);
    const sample = indexIn(this.#sample, source.samples);
    this.#plane = planeOf(texels, layer * source.samples + sample);
    for (const [channel, button] of this.#channels.entries()) {
      button.disabled = texels.channels === 1 || channel >= texels.channels;
    }
    const range = this.#ranges.get(this.#rangeKey) ?? usualRange(this.#plane, this.#shownChannels);
    this.#black.value = exactText(range[0]);
    this.#white.value = exactText(range[1]);
    const { image, marked } = paint(this.#plane, this.#shownChannels, range);
    this.stage.show(image);

    const legend = [...(source.legend ?? [])];
    for (const [mark, count] of marked) legend.push([`${mark}: ${counted(count, "pixel")}`, MARKS[mark]]);
    fill(this.#legend, ...legend.map(([meaning, colour]) => el("li", {}, swatch(colour), meaning)));
    fill(this.#readout, el("span", "dim", source.target === null ? "Point at a pixel" : "Click a pixel"));
  }
}
