// Usage: node bench.js CAPTURE
// Prints the figures of `cargo xtask bench view` as JSON.

import { readFileSync } from "node:fs";
import { launchBrowser, serve, settle } from "./harness.js";

const ROUNDS = 5;
const [capture = ""] = process.argv.slice(2);
const browser = await launchBrowser();
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
// Chromium's own start keeps both processors busy for a moment.
await page.waitForTimeout(2000);

/** From starting the server until the frame-time chart has pixels. */
async function firstPicture() {
  await page.goto("about:blank");
  const began = performance.now();
  const server = await serve(capture);
  await page.goto(server.url, { waitUntil: "commit" });
  await page.waitForFunction(() => (document.querySelector("canvas")?.width ?? 0) > 300);
  return { server, ms: performance.now() - began };
}

/** @param {string} key */
async function press(key) {
  const answered = page.waitForResponse(/api\/timeline/, { timeout: 500 }).catch(() => null);
  await page.keyboard.press(key);
  return (await answered) !== null;
}

const starts = [];
for (let round = 1; round < ROUNDS; round++) {
  const { server, ms } = await firstPicture();
  starts.push(ms);
  await server.stop();
}
const { server, ms } = await firstPicture();
starts.push(ms);

// At three places, zoom from the whole capture to one call, and pan at each step.
await page.keyboard.press("2");
await settle(page);
await page.evaluate(() => performance.setResourceTimingBufferSize(10_000));
for (const x of [500, 1100, 1700]) {
  await page.mouse.move(x, 260);
  while (await press("w")) await press("d");
  await press("0");
}
const answers = await page.evaluate(() =>
  performance
    .getEntriesByType("resource")
    .filter(({ name }) => name.includes("api/timeline"))
    .map(({ duration }) => duration),
);
if (answers.length < 100) throw new Error(`the timeline was asked only ${answers.length} times`);

// The other views count towards memory.
for (const view of [
  "calls&sort=duration",
  "calls&search=GL_XOR",
  "functions",
  "sql&sql=SELECT max(dur_ns) FROM frames",
]) {
  await page.goto(`${server.url}#view=${view}`);
  await settle(page);
  await page.waitForLoadState("networkidle");
}
const peakKiB = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))?.[1]);
await Promise.all([browser.close(), server.stop()]);

const median = (/** @type {number[]} */ all) => all.sort((a, b) => a - b)[Math.floor(all.length / 2)];
console.log(
  JSON.stringify({
    first_picture_ms: median(starts),
    median_answer_ms: median(answers),
    slowest_answer_ms: Math.max(...answers),
    peak_mb: (peakKiB * 1024) / 1e6,
  }),
);
