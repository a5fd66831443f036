// Usage: node bench.js CAPTURE
// Prints the figures of `cargo xtask bench view` as JSON.

import { readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { launchBrowser, serve, settle } from "./harness.js";

const ROUNDS = 5;
const POLL_MS = 300;
const [capture = ""] = process.argv.slice(2);
const browser = await launchBrowser();
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
await chromiumIsIdle();

/** Chromium's own start keeps the processors busy for a moment. This waits until it takes under a tenth of one. */
async function chromiumIsIdle() {
  const session = await browser.newBrowserCDPSession();
  const cpuMs = async () => {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    return processInfo.reduce((sum, { cpuTime }) => sum + cpuTime * 1000, 0);
  };
  let before;
  do {
    before = await cpuMs();
    await pause(POLL_MS);
  } while ((await cpuMs()) - before > POLL_MS / 10);
}

/** From starting the server until the frame-time chart has pixels. */
async function firstPicture() {
  await page.goto("about:blank");
  const began = performance.now();
  const server = await serve(capture);
  await page.goto(server.url, { waitUntil: "commit" });
  await page.waitForFunction(() => (document.querySelector("canvas")?.width ?? 0) > 300);
  return { server, ms: performance.now() - began };
}

/**
 * Returns whether the key changed the view.
 * @param {string} key
 */
async function press(key) {
  const drawn = () => page.locator(".timeline").getAttribute("data-drawn");
  const before = await drawn();
  await page.keyboard.press(key);
  await settle(page);
  return (await drawn()) !== before;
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
