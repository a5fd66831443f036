// Frames and calls have painters of their own. Every other row is one of slices or of points, whatever its source.

import { calls } from "./calls.js";
import { frames } from "./frames.js";
import { points } from "./points.js";
import { slices } from "./slices.js";

/**
 * @param {{kind?: import("../core/types.js").TrackKind, unit?: string | null}} heading
 * @returns {import("./strip.js").Painter<any>}
 */
export function painterOf({ kind, unit }) {
  if (kind === "frames") return frames;
  if (kind === "calls") return calls;
  return typeof unit === "string" ? points : slices;
}
