// Slow frames whose cause lies on another thread. The engine says which thread and function it planted each in.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { framelight, serve } from "./harness.js";
import { capture, cells, folder, hash, rows, text, tidy, visit, windowOf, workload } from "./support.js";

/** The middle of a time on the row that has this label. */
async function placeOf(page, label, ns) {
  const row = await label.boundingBox();
  const canvas = await page.locator(".lanes canvas").boundingBox();
  const [from, to] = windowOf(page);
  return [canvas.x + ((ns - from) / (to - from)) * canvas.width, row.y + row.height / 2];
}

const labelOf = (page, thread) => page.locator(".labels > div:not(.process)", { hasText: thread });

describe("the viewer of a program with many threads", () => {
  let server, pid, stalls;
  const stallIn = (name) => stalls.find((stall) => stall.function === name);
  const frameUrl = ({ frame }) => `${server.url}#view=timeline&pid=${pid}&frame=${frame}`;

  before(async () => {
    const printed = framelight("record", "-qo", capture, "--", workload("engine"), "1");
    const truths = printed.split("\n").filter((line) => line.startsWith("truth "));
    const pairsOf = (line) => [...line.matchAll(/(\w+)=(\S+)/g)].map(([, key, value]) => [key, value]);
    stalls = truths.map((line) => Object.fromEntries(pairsOf(line)));
    [{ pid }] = rows("SELECT pid FROM frames LIMIT 1");
    server = await serve(capture);
  });

  after(async () => {
    await server?.stop();
    await tidy();
  });

  /** The first click is on the frame in the overview, and the second on the last link of its chain. */
  async function reachStack(page, act, stall, details) {
    const number = page.getByRole("link", { name: stall.frame, exact: true });
    const listed = page.locator("tr.clickable", { has: number });
    assert.ok((await listed.locator(".wide code").allInnerTexts()).includes(stall.thread));
    await act(listed.locator(".wide").click());
    const last = page.locator(`${details} .chain summary`).last();
    assert.match(await last.innerText(), new RegExp(`${stall.thread} \\(\\d+\\)`));
    await act(last.click());
    assert.match(await text(page, `${details} .chain [open] .call-stack`), new RegExp(stall.function));
  }

  it("goes from a slow frame to the guilty thread's stack in two clicks", () =>
    visit(server.url, async (page, act) => {
      for (const name of ["build_pipelines", "read_asset"]) {
        await act(page.keyboard.press("1"));
        await reachStack(page, act, stallIn(name), ".frame-details");
        await act(page.reload());
        assert.match(await text(page, ".chain [open] .call-stack"), new RegExp(name));
      }
    }));

  it("does the same in the HTML report", () => {
    const report = join(folder, "report.html");
    framelight("report", capture, "--html", report);
    return visit(`file://${report}`, (page, act) => reachStack(page, act, stallIn("read_asset"), ":target"));
  });

  it("links to the earlier frame that kept the GPU busy", () => {
    const stall = stalls.find(({ cause }) => cause === "gpu");
    return visit(frameUrl(stall), async (page, act) => {
      await act(
        page
          .locator(".frame-details")
          .getByRole("link", { name: /^frame \d+$/ })
          .click(),
      );
      assert.equal(hash(page).get("frame"), stall.origin);
    });
  });

  it("folds away the threads that made no call, but for those that the frame waited for", () =>
    visit(frameUrl(stallIn("read_asset")), async (page, act) => {
      assert.deepEqual([await labelOf(page, "game").count(), await labelOf(page, "decoy").count()], [1, 0]);
      await page.setViewportSize({ width: 1280, height: 2400 });
      await act(page.getByRole("button", { name: /other threads/ }).click());
      assert.equal(await labelOf(page, "decoy").count(), 1);
    }));

  it("shows a wait's columns, waker and stack, as SQL has them", () => {
    const stall = stallIn("read_asset");
    const [wait] = rows(`SELECT w.* FROM waits w, frames f WHERE frame = ${stall.frame} AND kind = 'mutex'
      AND w.start_ns BETWEEN f.start_ns AND f.start_ns + f.dur_ns ORDER BY w.dur_ns DESC`);
    return visit(frameUrl(stall), async (page, act) => {
      await act(page.setViewportSize({ width: 1280, height: 1200 }));
      const place = await placeOf(page, labelOf(page, "game"), wait.start_ns + wait.dur_ns / 2);
      await act(page.mouse.move(...place));
      const expected = new RegExp(
        `^mutex[^]*${wait.object}[^]*loader \\(${wait.waker_tid}\\)[^]*assets[^]*run_game`,
      );
      assert.match(await text(page, ".tooltip"), expected);
      await act(page.mouse.click(...place));
      assert.match(await text(page, ".slice-details"), expected);
      assert.equal(hash(page).get("frame"), stall.frame);
    });
  });

  it("keeps other processes' calls out of a frame", async () => {
    const file = join(folder, "two.frl");
    const script = '"$0" 1 & "$1" 5; wait';
    framelight("record", "-qo", file, "--", "sh", "-c", script, workload("engine"), workload("hitches"));
    const within = "c.start_ns BETWEEN f.start_ns AND f.start_ns + f.dur_ns";
    const [frame] = rows(
      `SELECT f.* FROM frames f, calls c WHERE slow AND ${within} AND c.pid != f.pid LIMIT 1`,
      file,
    );
    const own = rows(
      `SELECT name, count(*) n FROM frames f, calls c USING (pid)
        WHERE pid = ${frame.pid} AND f.frame = ${frame.frame} AND ${within} GROUP BY name ORDER BY name`,
      file,
    );
    const other = await serve(file);
    await visit(`${other.url}#view=functions&pid=${frame.pid}&frame=${frame.frame}`, async (page, act) => {
      const shown = await cells(page.locator("tbody tr"));
      assert.deepEqual(
        new Map(shown.map(([name, count]) => [name, Number(count.replaceAll(",", ""))])),
        new Map(own.map(({ name, n }) => [name, n])),
      );
      await act(page.keyboard.press("3"));
      const total = own.reduce((sum, { n }) => sum + n, 0);
      assert.match(await text(page, ".toolbar"), new RegExp(`\\b${total.toLocaleString("en-US")} calls?`));
    }).finally(other.stop);
  });
});
