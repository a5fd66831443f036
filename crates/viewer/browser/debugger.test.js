// The frame debugger in the State tab.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, it } from "node:test";
import { framelight, serve } from "./harness.js";
import { HOSTILE, cells, folder, hash, rows, text, tidy, visit, workload } from "./support.js";

function record(name, ...command) {
  const file = join(folder, `${name}.frl`);
  framelight("record", "--replayable", "-o", file, "--", ...command);
  return file;
}

const program = join(folder, "passes");
const source = "crates/viewer/browser/passes.c";
execFileSync("cc", ["-D_GNU_SOURCE", "-Iworkloads", "-o", program, source, "-lEGL", "-lGL"]);
const passesFile = record("passes", program);
const spritesFile = record("sprites", workload("sprites"));
const passes = await serve(passesFile);
const sprites = await serve(spritesFile);

const drawsOf = (file, frame) =>
  rows(`SELECT id FROM calls WHERE name = 'glDrawArrays' AND frame = ${frame}`, file).map(({ id }) => id);
const [textured, scissored, clipped] = drawsOf(passesFile, 1);
const [{ pid }] = rows("SELECT pid FROM frames LIMIT 1", passesFile);
const atCall = (call) => `${passes.url}#view=state&call=${call}`;
const atFrame = (frame) => `${passes.url}#view=state&pid=${pid}&frame=${frame}`;

const button = (page, name) => page.getByRole("button", { name, exact: true });
const tab = (page, name) => page.getByRole("tab", { name });
const selectedCall = (page) => Number(hash(page).get("call"));

async function positionOf(page, x, y) {
  const pixels = page.locator(".pixels");
  const zoom = (await pixels.boundingBox()).width / (await pixels.evaluate(({ width }) => width));
  return { position: { x: (x + 0.5) * zoom, y: (y + 0.5) * zoom } };
}

const clickPixel = async (page, x, y) => page.locator(".pixels").click(await positionOf(page, x, y));

async function readout(page, x, y) {
  await page.locator(".pixels").hover(await positionOf(page, x, y));
  return (await text(page, ".readout")).replace(/\s+/g, " ");
}

/** The colour on the screen, and not the value that it stands for. */
const painted = (page, x, y) =>
  page.locator(".pixels").evaluate(
    (canvas, at) => {
      // Chromium warns of a canvas that is read twice.
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(canvas, -at.x, -at.y);
      return [...copy.getImageData(0, 0, 1, 1).data];
    },
    { x, y },
  );

async function digest(canvas) {
  const picture = await canvas.evaluate((element) => element.toDataURL());
  return createHash("sha1").update(picture).digest("hex");
}

const chooseTexture = (page) =>
  page.getByLabel("Picture", { exact: true }).selectOption("GL_TEXTURE0, GL_TEXTURE_2D");

async function enter(input, value) {
  await input.fill(value);
  await input.press("Enter");
}

describe("the frame debugger", () => {
  after(async () => {
    await Promise.all([passes.stop(), sprites.stop()]);
    await tidy();
  });

  it("reaches the draw behind a magenta pixel in three clicks, and mends its shader", async () => {
    const faulty = drawsOf(spritesFile, 0)[4];
    await visit(sprites.url, async (page, act) => {
      await act(page.getByRole("link", { name: "State", exact: true }).click());
      await act(clickPixel(page, 160, 160));
      assert.equal(await text(page, ".event:last-child .colour:last-child"), "255 32 216 255");
      await act(page.locator(".event").last().click());
      assert.equal(selectedCall(page), faulty);

      await act(tab(page, "Shaders").click());
      const editor = page.getByLabel("Shader source");
      const original = await editor.inputValue();
      await editor.fill(original.replace("texel.rbga", "missing"));
      await act(button(page, "Apply").click());
      assert.equal(await text(page, ".gutter .wrong"), "10");
      await page.locator(".mistakes button").first().click();
      assert.equal(await page.evaluate(() => getSelection().toString()), "    colour = missing;");

      const mended = original.replace("texel.rbga", "texel");
      await editor.fill(mended);
      await act(editor.press("Control+Enter"));
      assert.deepEqual(await painted(page, 160, 160), [255, 216, 32, 255]);
      assert.equal(await page.locator(".gutter .wrong").count(), 0);
      assert.match(await text(page, ".times"), /took [\d.]+\s.s before, and takes [\d.]+\s.s/);
      const { shader_ids } = JSON.parse(framelight("state", spritesFile, "--call", `${faulty}`, "--json"));
      const id = shader_ids.GL_FRAGMENT_SHADER;
      assert.ok((await text(page, ".command")).endsWith(`--frames 0 --shader ${id}=${id}.glsl`));
      const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Save").click()]);
      assert.equal(download.suggestedFilename(), `${id}.glsl`);
      assert.equal(readFileSync(await download.path(), "utf8"), mended);

      await act(button(page, "Next draw").click());
      await act(button(page, "Previous draw").click());
      assert.equal(await editor.inputValue(), mended);
      await act(button(page, "Edited").click());
      assert.deepEqual(await painted(page, 160, 160), [255, 216, 32, 255]);
      await act(button(page, "Reset").click());
      assert.equal(await editor.inputValue(), original);
      assert.deepEqual(await painted(page, 160, 160), [255, 32, 216, 255]);
    });
  });

  it("follows a pixel through a blit, says why a draw failed, and keeps it all in the URL", async () => {
    await visit(atFrame(1), async (page, act) => {
      await act(clickPixel(page, 40, 50));
      const events = () => page.locator(".event").allInnerTexts();
      const [clear, written, failed, blit] = await events();
      assert.match(clear, /^glClear.*255 0 0 255$/s);
      assert.match(written, /written\s+255 0 0 255\s+→\s+64 128 255 255$/);
      assert.match(failed, /outside the scissor rectangle/);
      assert.match(blit, /^glBlitFramebuffer.*Copied from texture \d+ at \(40, 50\)/s);
      await act(page.locator(".event").nth(2).click());
      await act(page.reload());
      assert.deepEqual(
        [selectedCall(page), hash(page).get("x"), hash(page).get("y")],
        [scissored, "40", "50"],
      );
      assert.equal(await text(page, '.event[aria-current="true"] .tag'), "scissor test");
      assert.ok(await page.locator(".marker").isVisible());

      // This is the bottom left corner of an attachment, which is inside the scissor rectangle.
      await act(clickPixel(page, 2, 61));
      assert.match(hash(page).get("target"), /^texture/);
      assert.deepEqual(await page.locator(".event .tag").allInnerTexts(), ["written", "written", "written"]);
    });
  });

  it("shows a frame as a tree that folds, and steps through it by key", async () => {
    await visit(atFrame(1), async (page, act) => {
      const label = page.getByRole("treeitem").filter({ hasText: HOSTILE });
      const draws = page.getByRole("treeitem").filter({ hasText: "glDrawArrays" });
      assert.equal(await draws.count(), 3);
      assert.match(await draws.first().locator(".number").innerText(), /^[\d.]+\s.?s$/);
      assert.ok((await page.locator(".step img").count()) > 0);
      await act(draws.first().click());
      assert.deepEqual(await painted(page, 2, 61), [64, 128, 255, 255]);
      await act(page.keyboard.press("ArrowDown"));
      assert.equal(selectedCall(page), scissored);
      assert.deepEqual(await painted(page, 2, 61), [0, 0, 0, 255]);
      // The first folds the pass, and the second folds the label round it.
      await act(page.keyboard.press("ArrowLeft"));
      await act(page.keyboard.press("ArrowLeft"));
      assert.equal(await label.getAttribute("aria-selected"), "true");
      assert.equal(await draws.count(), 1);
      await act(page.keyboard.press("."));
      assert.equal(selectedCall(page), clipped);
      // The frame's last draw is a `glBegin`.
      await act(page.keyboard.press("."));
      await act(page.keyboard.press("."));
      assert.equal(selectedCall(page), drawsOf(passesFile, 2)[0]);
      assert.equal(await text(page, ".outline h2"), "Frame 2");
    });
  });

  it("makes rows only for what is in view of 10,000 draws", async () => {
    const last = drawsOf(passesFile, 30).at(-1);
    await visit(atCall(last), async (page, act) => {
      assert.match(await text(page, ".outline header"), /10,000 draws/);
      assert.ok((await page.getByRole("treeitem").count()) < 50);
      await act(page.keyboard.press("ArrowUp"));
      assert.equal(await text(page, '.step[aria-selected="true"] .call-id'), String(last - 1));
    });
  });

  it("highlights only the part of a draw that is in front of the eye", async () => {
    await visit(atCall(clipped), async (page, act) => {
      const highlight = page.locator(".highlight");
      const [top, bottom] = await highlight.evaluate((canvas) => {
        const { width, height } = canvas;
        const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
        const isInk = (value, index) => index % 4 === 3 && value > 0;
        return [data.findIndex(isInk), data.findLastIndex(isInk)].map((index) => index / data.length);
      });
      assert.ok(top < 0.02 && Math.abs(bottom - 0.5) < 0.02, `${top} to ${bottom}`);
      await act(button(page, "Highlight draw").click());
      assert.ok(await highlight.isHidden());
    });
  });

  it("shows the whole of a draw that begins with glBegin", async () => {
    const [{ id }] = rows("SELECT id FROM calls WHERE name = 'glBegin' AND frame = 1", passesFile);
    await visit(`${atCall(id)}&tab=mesh`, async (page) => {
      assert.deepEqual(await painted(page, 62, 62), [255, 255, 255, 255]);
      assert.match(await text(page, ".vertices"), /0–3 of 4/);
    });
  });

  it("lists a mesh by pages, and turns and zooms its wireframe", async () => {
    await visit(`${atCall(clipped)}&tab=mesh`, async (page, act) => {
      await act(button(page, "Output").click());
      const vertices = () => cells(page.locator(".vertices tbody tr"));
      assert.deepEqual((await vertices())[2], ["2", "0, 1, 0, -1"]);
      await button(page, "Next vertices").click();
      assert.equal((await vertices()).length, 50);
      assert.deepEqual((await vertices())[0], ["100", "0.5, 0, 0, 1"]);

      const canvas = page.locator(".wireframe canvas");
      const picture = () => digest(canvas);
      const atFirst = await picture();
      await canvas.dragTo(canvas, { targetPosition: { x: 20, y: 20 } });
      const turned = await picture();
      await act(page.mouse.wheel(0, -100));
      assert.equal(new Set([atFirst, turned, await picture()]).size, 3);
      await canvas.dblclick();
      assert.equal(await picture(), atFirst);
    });
    await visit(`${sprites.url}#view=state&tab=mesh&call=${drawsOf(spritesFile, 0)[0]}`, async (page) => {
      assert.match(await text(page, ".vertices"), /position.*1, 1.*of 4 · triangle strip/s);
    });
  });

  it("shows overdraw with a legend that matches it, and a wireframe", async () => {
    await visit(`${sprites.url}#view=state`, async (page, act) => {
      await act(button(page, "Overdraw").click());
      const swatches = page.locator(".inspector .swatch");
      const legend = await swatches.evaluateAll((all) => all.map(({ style }) => style.background));
      const colourAt = async (x, y) => `rgb(${(await painted(page, x, y)).slice(0, 3).join(", ")})`;
      // The sky is drawn once, and the ground is drawn over it.
      assert.deepEqual([await colourAt(100, 20), await colourAt(100, 300)], legend.slice(1, 3));
      await act(button(page, "Wireframe").click());
      assert.deepEqual([await colourAt(100, 20), await colourAt(20, 20)], ["rgb(0, 0, 0)", "rgb(0, 255, 0)"]);
    });
  });

  it("shows a texture's channels, range and levels, and marks what is not finite", async () => {
    await visit(atCall(textured), async (page, act) => {
      await act(chooseTexture(page));
      // A texture's first row is at the bottom.
      assert.equal(await readout(page, 1, 1), "(1, 1) R NaN G 0 B 0 A 1");
      assert.deepEqual(await painted(page, 1, 1), [255, 0, 255, 255]);
      const legend = await page.locator(".inspector .legend li").allInnerTexts();
      assert.deepEqual(legend, ["+∞: 1 pixel", "NaN: 1 pixel"]);
      await button(page, "Fit the range").click();
      assert.equal(await page.getByLabel("White point").inputValue(), "4");
      assert.deepEqual(await painted(page, 1, 0), [255, 128, 0, 255]);
      await button(page, "R").click();
      await button(page, "B").click();
      await enter(page.getByLabel("White point"), "8");
      assert.deepEqual(await painted(page, 1, 0), [64, 64, 64, 255]);
      await act(page.getByLabel("Level").selectOption("1"));
      assert.equal(await readout(page, 0, 0), "(0, 0) R 0.1 G 0.2 B 0.3 A 1");
    });
  });

  it("reads exact integers from each layer and sample", async () => {
    await visit(atCall(textured), async (page, act) => {
      const planes = Uint32Array.of(1, 2, 3, 4, 4294967295, 6);
      const picture = { width: 1, height: 1, depth: 3, samples: 2, channels: 1, format: "GL_R32UI" };
      await page.route("**/api/state?*", async (route) => {
        const json = await (await route.fetch()).json();
        json.framebuffer = { GL_COLOR_ATTACHMENT0: { ...picture, hash: "1", values_file: "planes.u32" } };
        await route.fulfill({ json });
      });
      const json = JSON.stringify(Buffer.from(planes.buffer).toString("base64"));
      await page.route("**/api/state/file?*", (route) => route.fulfill({ body: json }));
      await act(page.reload());
      await enter(page.getByRole("spinbutton", { name: "Layer" }), "2");
      assert.equal(await readout(page, 0, 0), "(0, 0) 4294967295");
      await enter(page.getByRole("spinbutton", { name: "Sample" }), "1");
      assert.equal(await readout(page, 0, 0), "(0, 0) 6");
    });
  });

  it("marks a texture that was unbound, in a Was column as wide as the values", async () => {
    await visit(atCall(textured), async (page, act) => {
      await act(button(page, "Next draw").click());
      const changes = await cells(page.locator(".changes tbody tr"));
      const [, value, was] = changes.find(([name]) => /^textures.*level = 0$/.test(name));
      assert.equal(value, "none");
      assert.match(was, /2×2 · GL_RGBA32F/);
      const { width } = await page.locator(".changes th", { hasText: "Was" }).boundingBox();
      assert.ok(width > 100, `${width}`);
    });
  });

  it("keeps the zoom, the scroll position and the focus from step to step", async () => {
    await visit(atCall(textured), async (page, act) => {
      await button(page, "Zoom in").click();
      await button(page, "Zoom in").click();
      await page.locator(".picture").evaluate((element) => element.scrollTo(30, 40));
      const zoomed = await page.locator(".pixels").boundingBox();
      await button(page, "Next draw").focus();
      await act(page.keyboard.press("Enter"));
      await act(page.keyboard.press("Enter"));
      assert.equal(selectedCall(page), clipped);
      assert.deepEqual(await page.locator(".pixels").boundingBox(), zoomed);
    });
  });

  it("still has a texture after another tab has asked for many states", async () => {
    await visit(atCall(textured), async (page, act) => {
      const { origin, search } = new URL(passes.url);
      for (let later = 1; later <= 8; later++) {
        await fetch(`${origin}/api/state${search}&call=${textured + later}`);
      }
      await act(chooseTexture(page));
      assert.equal(await readout(page, 0, 1), "(0, 1) R 0.25 G 0.5 B 1 A 1");
    });
  });

  for (const [kind, command] of [
    ["a trimmed capture", (file) => ["trim", passesFile, "--frames", "27", "-o", file]],
    [
      "a capture from mid-run",
      (file) => ["record", "--replayable", "--frames", "27", "-o", file, "--", program],
    ],
  ]) {
    it(`opens ${kind} on its first frame`, async () => {
      const file = join(folder, `${kind}.frl`);
      framelight(...command(file));
      const own = await serve(file);
      await visit(`${own.url}#view=state`, async (page) => {
        assert.equal(await text(page, ".film"), "Frame 27");
        assert.equal(await page.locator(".notice.error").count(), 0);
        assert.deepEqual(await painted(page, 40, 50), [64, 128, 255, 255]);
      }).finally(own.stop);
    });
  }

  it("stays in the frame whose submit runs a Vulkan command that was recorded earlier", async () => {
    const file = record("vulkan", "xvfb-run", "-a", "vkcube", "--c", "8", "--width", "64", "--height", "64");
    const [frame] = rows("SELECT * FROM frames WHERE frame = 7", file);
    const cube = await serve(file);
    await visit(`${cube.url}#view=state&pid=${frame.pid}&frame=7`, async (page, act) => {
      const final = await digest(page.locator(".pixels"));
      await act(clickPixel(page, 32, 32));
      await act(page.locator(".event", { hasText: "vkCmdDraw" }).click());
      assert.ok(selectedCall(page) < frame.first_call);
      assert.ok(Number(hash(page).get("submit")) >= frame.first_call);
      assert.equal(await text(page, ".outline h2"), "Frame 7");
      assert.ok(await page.locator(".highlight").isVisible());
      assert.equal(await digest(page.locator(".pixels")), final);
    }).finally(cube.stop);
  });
});
