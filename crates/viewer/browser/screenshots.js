// Usage: node screenshots.js CAPTURE FOLDER [VIEW…]
// Saves each view, 1280 pixels wide in the light theme and 1920 in the dark one.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { framelight, launchBrowser, serve, settle } from "./harness.js";

const [capture = "", folder = ".", ...wanted] = process.argv.slice(2);
const server = await serve(capture);
const browser = await launchBrowser();
const scratch = mkdtempSync(join(tmpdir(), "framelight-"));

/** @type {Record<string, (page: import("playwright-core").Page) => Promise<unknown>>} Each goes on from the last. */
const STEPS = {
  overview: (page) => page.goto(server.url),
  whole: (page) => page.keyboard.press("2"),
  timeline: (page) => page.keyboard.press("1").then(() => page.locator("tr.clickable a").first().click()),
  calls: (page) =>
    page
      .locator(".evidence a")
      .first()
      .click()
      .then(() => settle(page))
      .then(() => page.keyboard.press("3")),
  functions: (page) => page.keyboard.press("Escape").then(() => page.keyboard.press("4")),
  sql: (page) =>
    page.keyboard.press("5").then(() => page.getByRole("button", { name: "Slow frames" }).click()),
  keys: (page) => page.keyboard.press("?"),
  report: (page) => {
    framelight("report", capture, "--html", join(scratch, "report.html"));
    return page.goto(`file://${scratch}/report.html`);
  },
};

try {
  for (const [width, height, colorScheme] of /** @type {const} */ ([
    [1280, 800, "light"],
    [1920, 1080, "dark"],
  ])) {
    const page = await browser.newPage({ viewport: { width, height }, colorScheme });
    page.on("pageerror", (error) => console.error(error));
    for (const [view, step] of Object.entries(STEPS)) {
      await step(page);
      await page.mouse.move(0, 0);
      await settle(page);
      if (wanted.length === 0 || wanted.includes(view)) {
        await page.screenshot({ path: join(folder, `${view}-${width}.png`), fullPage: view === "report" });
      }
    }
  }
} finally {
  await Promise.all([browser.close(), server.stop()]);
  rmSync(scratch, { recursive: true });
}
