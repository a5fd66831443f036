// The pictures that can be looked at in one place: attachments, textures, and the frame as it is replayed anew.

import { previewOf, stateFile } from "./answers.js";
import { texelsOfFile, texelsOfPng } from "./texels.js";

/** @import { CallState, FrameQuery, Picture, StateQuery } from "./answers.js" */
/** @import { Texels } from "./texels.js" */

/**
 * @typedef {object} Source
 * @property {string} name The levels of one texture share it.
 * @property {string} remark Its size and format, and whether it has changed.
 * @property {number} level
 * @property {number} layers
 * @property {number} samples
 * @property {boolean} isAttachment
 * @property {string | null} target What a pixel's history calls it, or "" for the frame's picture. Only what is
 *   drawn to has one.
 * @property {string} contents Two sources with the same are the same picture.
 * @property {() => Promise<Texels | string>} load It gives the reason if there is no picture.
 * @property {[string, number[]][]} [legend] What its colours mean.
 */

const LEVEL_ENDING = /, level = (\d+)$/;
/** As in `overlay.rs`: for no fragment, for one, and so on. */
const OVERDRAW_COLOURS = [
  [0, 0, 0],
  [0, 0, 160],
  [0, 110, 255],
  [0, 200, 120],
  [150, 220, 0],
  [255, 220, 0],
  [255, 130, 0],
  [230, 0, 0],
  [255, 255, 255],
];
/** @type {[string, number[]][]} */
const OVERDRAW_LEGEND = OVERDRAW_COLOURS.map((colour, count) => [
  count === OVERDRAW_COLOURS.length - 1 ? `${count} or more fragments` : String(count),
  colour,
]);

/** @param {Picture} picture */
export function describePicture({ width, height, depth, samples = 1, format }) {
  const size = depth > 1 ? `${width}×${height}×${depth}` : `${width}×${height}`;
  return samples > 1 ? `${size} · ${format} · ${samples} samples` : `${size} · ${format}`;
}

/**
 * @param {StateQuery} query
 * @param {Picture} picture
 */
async function loadPicture(query, picture) {
  if (!picture.values_file) return picture.unavailable ?? "It has no contents.";
  const file = await stateFile(query, picture.values_file);
  return file === null ? "It is too large." : texelsOfFile(picture, file);
}

/**
 * @param {StateQuery} query
 * @param {CallState} found
 * @returns {Source[]}
 */
export function sourcesOfState(query, found) {
  const sources = [];
  for (const part of /** @type {const} */ (["framebuffer", "textures"])) {
    for (const [key, picture] of Object.entries(found[part])) {
      const hasChanged = found.changes?.some(({ path }) => path[0] === part && path[1] === key);
      sources.push({
        name: key.replace(LEVEL_ENDING, ""),
        remark: describePicture(picture) + (hasChanged ? " · changed" : ""),
        level: Number(key.match(LEVEL_ENDING)?.[1] ?? 0),
        layers: picture.depth,
        samples: picture.samples ?? 1,
        isAttachment: part === "framebuffer",
        target: picture.target ?? null,
        contents: [key, describePicture(picture), picture.hash].join(),
        load: () => loadPicture(query, picture),
      });
    }
  }
  return sources;
}

/**
 * The frame's final picture, from a replay of its own.
 * @param {FrameQuery} frame
 * @param {Record<string, string>} shaders
 * @param {string | null} overlay
 * @returns {Source}
 */
export function sourceOfFrame(frame, shaders, overlay) {
  const query = { ...frame, shaders, overlay };
  const isEdited = Object.keys(shaders).length > 0;
  return {
    name: `Frame ${frame.frame}`,
    remark: [overlay ?? "final picture", ...(isEdited ? ["with edited shaders"] : [])].join(" · "),
    level: 0,
    layers: 1,
    samples: 1,
    isAttachment: false,
    target: "",
    contents: JSON.stringify(query),
    legend: overlay === "overdraw" ? OVERDRAW_LEGEND : undefined,
    async load() {
      const { png, error, mistakes } = await previewOf(query);
      if (png) return texelsOfPng(png);
      return error ?? (mistakes ? "An edited shader does not compile." : "The frame presents nothing.");
    },
  };
}

/**
 * What is shown for a whole frame: its final picture first.
 * @param {FrameQuery} frame
 * @param {Source[]} atEnd Those of the state at its last call.
 */
export function withFinalPicture(frame, atEnd) {
  // The state usually has that picture, which saves a replay.
  const presented = atEnd.find(({ name, target }) => name === "presented" || target === "window");
  const final = presented ? { ...presented, target: "" } : sourceOfFrame(frame, {}, null);
  return [final, ...atEnd.filter((source) => source !== presented)];
}
