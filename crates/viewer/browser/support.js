// What the browser tests share. Each file of them has a folder and a Chromium of its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { framelight, launchBrowser, settle } from "./harness.js";

export const HOSTILE = "<img src=x onerror=window.hacked=1>";
// The kernel keeps 15 bytes of a thread's name.
export const HOSTILE_THREAD = HOSTILE.slice(0, 15);
export const folder = mkdtempSync(join(tmpdir(), "framelight-"));
export const capture = join(folder, "hitches.frl");
Object.assign(process.env, {
  XDG_CACHE_HOME: folder,
  LIBGL_ALWAYS_SOFTWARE: "1",
  FRAMELIGHT_METRICS: "workloads/metrics",
});

export const rows = (sql, file = capture) => JSON.parse(framelight("query", file, sql, "--json"));
export const hash = (page) => new URLSearchParams(new URL(page.url()).hash.slice(1));
export const windowOf = (page) => ["from", "to"].map((name) => Number(hash(page).get(name)));
export const cells = (locator) =>
  locator.evaluateAll((lines) => lines.map((line) => [...line.children].map((cell) => cell.textContent)));
export const text = (page, selector) => page.locator(selector).first().innerText();

export function workload(name) {
  execFileSync("make", ["-s", "-C", "workloads", `OUT=${folder}`, join(folder, name)]);
  return join(folder, name);
}

export const browser = await launchBrowser();

export async function tidy() {
  await browser.close();
  rmSync(folder, { recursive: true });
}

/** Runs `steps` on a new page, which must raise no error and run no injected script. */
export async function visit(url, steps) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, colorScheme: "light" });
  const errors = [];
  const requests = [];
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) errors.push(message.text());
  });
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(url);
  await settle(page);
  await steps(page, (action) => action.then(() => settle(page)), requests);
  assert.equal(
    await page.evaluate(() => window.hacked ?? document.querySelectorAll("img:not([src^=data])").length),
    0,
  );
  assert.deepEqual(errors, []);
  await page.close();
}
