// Usage: node debugger-pictures.js CAPTURE FOLDER
// Follows the manual's walk-through of the frame debugger on a capture of `sprites`, and saves its pictures.

import { join } from "node:path";
import { launchBrowser, serve, settle } from "./harness.js";

const [capture = "", folder = "."] = process.argv.slice(2);
const server = await serve(capture);
const browser = await launchBrowser();

try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, colorScheme: "light" });
  /** @param {Promise<unknown>} action */
  const act = (action) => action.then(() => settle(page));
  /** @param {string} name */
  const save = async (name) => {
    await page.mouse.move(0, 0);
    await page.screenshot({ path: join(folder, name) });
  };
  await act(page.goto(`${server.url}#view=state`));
  await act(page.getByRole("button", { name: "Frame 1" }).click());
  // The magenta coin is in the middle.
  await act(page.locator(".pixels").click());
  await act(page.locator(".event").last().click());
  await save("debugger-history.png");

  await act(page.getByRole("tab", { name: "Shaders" }).click());
  const editor = page.getByLabel("Shader source");
  await editor.fill((await editor.inputValue()).replace("texel.rbga", "texel"));
  await act(page.getByRole("button", { name: "Apply" }).click());
  await save("debugger-shader.png");
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
