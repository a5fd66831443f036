// Numbers as the terminal report writes them.

/**
 * @param {number} value
 * @param {string} unit
 */
function threeFigures(value, unit) {
  let decimals = 0;
  if (value < 9.995) decimals = 2;
  else if (value < 99.95) decimals = 1;
  return `${value.toFixed(decimals)}\u00a0${unit}`;
}

let hasTimes = true;

/** For a file with no times, whose own only put the calls in order. */
export function hideTimes() {
  hasTimes = false;
}

/** @param {number | null} ns */
export const duration = (ns) => replayDuration(hasTimes ? ns : null);

/**
 * A replay has times even if its capture has none.
 * @param {number | null} ns
 */
export function replayDuration(ns) {
  if (ns === null) return "n/a";
  if (ns < 1000) return `${Math.round(ns)}\u00a0ns`;
  if (ns < 999_500) return threeFigures(ns / 1e3, "µs");
  return ns < 999_500_000 ? threeFigures(ns / 1e6, "ms") : threeFigures(ns / 1e9, "s");
}

/**
 * A moment, with just the decimals that tell it from one `step` later.
 * @param {number} ns
 * @param {number} step
 */
export function moment(ns, step = 1000) {
  if (!hasTimes) return "n/a";
  const decimals = Math.min(9, Math.max(0, 9 - Math.floor(Math.log10(step))));
  return `${(ns / 1e9).toFixed(decimals)}\u00a0s`;
}

/** @param {number} count */
export function bytes(count) {
  const power = clamp(Math.floor(Math.log2(count) / 10), 0, 3);
  return power ? threeFigures(count / 1024 ** power, `${"KMG"[power - 1]}iB`) : `${count}\u00a0B`;
}

/** @param {number} fps */
export const rate = (fps) =>
  fps >= 999.5 ? `${number(Math.round(fps))}\u00a0fps` : threeFigures(fps, "fps");

/** @param {number} count */
export const number = (count) => count.toLocaleString("en-US");

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  if (count === 1) return `1 ${noun}`;
  return `${number(count)} ${noun}${noun.endsWith("s") ? "es" : "s"}`;
}

/**
 * A counter's value, with its unit.
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  if (unit === "ns" || unit === "us") return duration(unit === "us" ? value * 1e3 : value);
  if (unit === "bytes") return bytes(Math.round(value));
  if (unit === "percent") return `${value.toFixed(1)}%`;
  if (["W", "V", "A", "°C", "rpm", "gbps"].includes(unit)) return `${value.toFixed(1)}\u00a0${unit}`;
  const symbol = { hz: "Hz", "1/s": "/s", "bytes/s": "B/s" }[unit] ?? "";
  if (!symbol && Number.isInteger(value) && value < 1e9) return number(value);
  const power = clamp(Math.floor(Math.log10(Math.max(value, 1)) / 3), 0, 4);
  return threeFigures(value / 1000 ** power, `${["", "k", "M", "G", "T"][power]}${symbol}`).trimEnd();
}

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => `${Math.round((100 * part) / Math.max(whole, 1))}%`;

/**
 * The least of 1, 2, 5, 10, 20 … that is at least `rough`.
 * @param {number} rough
 */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(Math.max(rough, 1)));
  return ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10) * power;
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
