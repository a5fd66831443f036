// A picture's exact values, and the colours that stand for them on the screen.

/** @import { Picture } from "./answers.js" */

/**
 * @typedef {Uint8Array | Uint8ClampedArray | Float32Array | Uint32Array | Int32Array} Values
 * @typedef {{width: number, height: number, channels: number, values: Values}} Texels
 *   Rows run from the top. Its planes lie one above the other: for each layer, each sample.
 * @typedef {[number, number]} Range The values that are shown as black and as white.
 */

export const CHANNELS = ["R", "G", "B", "A"];
/** What is not finite has these colours, whatever the range. */
export const MARKS = { NaN: [255, 0, 255], "+∞": [255, 140, 0], "−∞": [0, 200, 255] };

/** @param {string} encoded In base 64. */
function bytesOf(encoded) {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/**
 * @param {Picture} picture
 * @param {string} encoded Its `values_file`, in base 64.
 * @returns {Texels}
 */
export function texelsOfFile({ width, height, channels = 4, values_file = "" }, encoded) {
  const bytes = bytesOf(encoded);
  /** @type {Values} */
  let values = bytes;
  if (values_file.endsWith(".f32")) values = new Float32Array(bytes.buffer);
  else if (values_file.endsWith(".u32")) values = new Uint32Array(bytes.buffer);
  else if (values_file.endsWith(".i32")) values = new Int32Array(bytes.buffer);
  return { width, height, channels, values };
}

/**
 * @param {string} encoded An opaque PNG, in base 64.
 * @returns {Promise<Texels>}
 */
export async function texelsOfPng(encoded) {
  const bitmap = await createImageBitmap(new Blob([bytesOf(encoded)]));
  const { width, height } = bitmap;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  if (!context) throw new Error("The browser cannot make a canvas of that size.");
  context.drawImage(bitmap, 0, 0);
  return { width, height, channels: 4, values: context.getImageData(0, 0, width, height).data };
}

/**
 * @param {Texels} texels
 * @param {number} index
 * @returns {Texels}
 */
export function planeOf(texels, index) {
  const length = texels.width * texels.height * texels.channels;
  return { ...texels, values: texels.values.subarray(index * length, (index + 1) * length) };
}

/**
 * From the least finite value of these channels to the greatest.
 * @param {Texels} texels
 * @param {number[]} shown
 * @returns {Range}
 */
export function fittedRange({ values, channels }, shown) {
  let least = Infinity;
  let most = -Infinity;
  for (const channel of shown) {
    for (let index = channel; index < values.length; index += channels) {
      const value = values[index] ?? NaN;
      if (!Number.isFinite(value)) continue;
      least = Math.min(least, value);
      most = Math.max(most, value);
    }
  }
  if (least < most) return [least, most];
  if (least > most || least === 0) return [0, 1];
  return [Math.min(least, 0), Math.max(most, 0)];
}

/**
 * Depths crowd together and integers have no top, so those are fitted.
 * @param {Texels} texels
 * @param {number[]} shown
 * @returns {Range}
 */
export function usualRange(texels, shown) {
  const { values, channels } = texels;
  if (channels === 1 || values instanceof Uint32Array || values instanceof Int32Array) {
    return fittedRange(texels, shown);
  }
  return values instanceof Float32Array ? [0, 1] : [0, 255];
}

/** @param {number} value One that is not finite. */
function markOf(value) {
  if (Number.isNaN(value)) return "NaN";
  return value > 0 ? "+∞" : "−∞";
}

/**
 * One channel alone is grey. Alpha among others is transparency.
 * @param {Texels} texels One plane.
 * @param {number[]} shown The channels.
 * @param {Range} range
 * @returns {{image: ImageData, marked: Map<keyof MARKS, number>}} With how many pixels have each mark.
 */
export function paint({ width, height, channels, values }, shown, [black, white]) {
  const image = new ImageData(width, height);
  const { data } = image;
  const scale = 255 / (white - black || 1);
  const marked = new Map();
  for (let pixel = 0; pixel < width * height; pixel++) {
    const start = 4 * pixel;
    data[start + 3] = 255;
    for (const channel of shown) {
      const value = values[pixel * channels + channel] ?? 0;
      if (!Number.isFinite(value)) {
        const mark = markOf(value);
        data.set([...MARKS[mark], 255], start);
        marked.set(mark, (marked.get(mark) ?? 0) + 1);
        break;
      }
      const level = (value - black) * scale;
      if (shown.length > 1) {
        data[start + channel] = level;
      } else {
        data[start] = level;
        data[start + 1] = level;
        data[start + 2] = level;
      }
    }
  }
  return { image, marked };
}

/**
 * The shortest decimal that is read back as the same 32-bit float. An integer keeps all its digits.
 * @param {number} value
 */
export function exactText(value) {
  if (!Number.isFinite(value)) return markOf(value);
  if (Number.isInteger(value) && Math.abs(value) <= 2 ** 32) return String(value);
  for (let digits = 1; digits < 9; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return String(rounded);
  }
  return String(Number(value.toPrecision(9)));
}

/**
 * @param {Texels} texels One plane.
 * @param {number} x
 * @param {number} y
 */
export function describePixel({ width, channels, values }, x, y) {
  const start = (y * width + x) * channels;
  const own = [...values.subarray(start, start + channels)].map(exactText);
  const named = channels === 1 ? own : own.map((value, channel) => `${CHANNELS[channel]}\u00a0${value}`);
  return `(${x}, ${y})  ${named.join("  ")}`;
}
