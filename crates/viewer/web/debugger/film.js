// The strip of frames' thumbnails.

import { ask } from "../core/api.js";
import { el, loader, prose } from "../core/dom.js";
import { navigate, only } from "../core/state.js";
import { neighbouringFrame } from "./answers.js";

/** @import { FrameQuery } from "./answers.js" */

const THUMBNAILS = 24;

export class Film {
  element = el("div", "frames");
  #load = loader(this.element);
  /** @type {FrameQuery | null} */
  #selected = null;

  /** @param {FrameQuery} frame */
  show(frame) {
    const isSame = frame.pid === this.#selected?.pid && frame.frame === this.#selected.frame;
    this.#selected = frame;
    // Stepping within a frame must not undo "Earlier" or "Later".
    if (!isSame || !this.element.querySelector(".film")) this.#turnTo(frame);
  }

  /** @param {FrameQuery} frame */
  async #turnTo({ pid, frame }) {
    const first = frame - (frame % THUMBNAILS);
    await this.#load(`${pid},${first}`, () => this.#page(pid, first));
    for (const button of this.element.querySelectorAll("button")) {
      const isCurrent = button.value === String(this.#selected?.frame);
      button.ariaCurrent = String(isCurrent);
      if (isCurrent) button.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  }

  /**
   * @param {number} pid
   * @param {number} first
   */
  async #page(pid, first) {
    const [answer, earlier, later] = await Promise.all([
      ask("thumbnails", { pid, first, count: THUMBNAILS }),
      first > 0 ? neighbouringFrame({ pid, frame: first }, -1) : null,
      neighbouringFrame({ pid, frame: first + THUMBNAILS - 1 }, 1),
    ]);
    const pictures = ("frames" in answer ? answer.frames : []).map(({ frame, png }) =>
      el(
        "button",
        { className: "thumbnail", value: String(frame), onclick: () => navigate(only({ pid, frame })) },
        el("img", { src: `data:image/png;base64,${png}`, alt: "" }),
        `Frame ${frame}`,
      ),
    );
    return el(
      "div",
      "film",
      earlier !== null && el("button", { onclick: () => this.#turnTo({ pid, frame: earlier }) }, "Earlier"),
      "error" in answer && el("span", "dim", prose(answer.error)),
      ...pictures,
      later !== null && el("button", { onclick: () => this.#turnTo({ pid, frame: later }) }, "Later"),
    );
  }
}
