// Usage: node bench-follow.js SERVICE CAPTURE
// Prints the figures of `cargo xtask bench follow` as JSON. SERVICE is the workload of that name.

import { readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { launchBrowser, recordService, serve } from "./harness.js";

const STALLS = 5;
/** At 60 frames a second. */
const FRAMES_OF_A_MINUTE = 3600;
/** By then the server holds as many parts as it ever will. */
const SHORT_MINUTES = 15;
const MINUTE_PAUSE_MS = 500;
const [service = "", capture = ""] = process.argv.slice(2);

const browser = await launchBrowser();
const page = await browser.newPage();
const running = await recordService(service, capture);
await running.tell("mark 0");
// The recorder's own viewer has no page, and this one's process is known.
const server = await serve(capture);
await page.goto(server.url);

const delays = [];
for (let stall = 1; stall <= STALLS; stall++) {
  // Each comes at another moment of the recorder's and the page's rounds.
  await pause(1000 + 90 * stall);
  await running.tell("stall");
  const began = performance.now();
  await page.waitForFunction(
    (wanted) =>
      [...document.querySelectorAll("tr")].filter((row) => /planted_stall/.test(row.textContent ?? ""))
        .length >= wanted,
    stall,
  );
  delays.push(performance.now() - began);
}

const session = await page.context().newCDPSession(page);

/** @param {number} minutes */
async function memoryAfter(minutes) {
  for (let minute = 0; minute < minutes; minute++) {
    await running.tell(`rush ${FRAMES_OF_A_MINUTE}`);
    await pause(MINUTE_PAUSE_MS);
  }
  await session.send("HeapProfiler.collectGarbage");
  const { usedSize } = await session.send("Runtime.getHeapUsage");
  const peakKiB = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))?.[1]);
  return { server_mb: (peakKiB * 1024) / 1e6, page_mb: usedSize / 1e6 };
}

const short = await memoryAfter(SHORT_MINUTES);
const long = await memoryAfter(60 - SHORT_MINUTES);
await Promise.all([browser.close(), server.stop(), running.stop()]);
console.log(JSON.stringify({ slowest_stall_ms: Math.max(...delays), short, long }));
