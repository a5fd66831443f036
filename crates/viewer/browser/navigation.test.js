// Finding one's way in the viewer: keys, search, Back, the URL, failed requests and the room that views get.
// The released captures serve for most of it, because they need no recording and never change.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, it } from "node:test";
import { framelight, recordService, serve, settle } from "./harness.js";
import { browser, cells, folder, hash, rows, text, tidy, visit, workload } from "./support.js";

const fixture = (name) => `crates/framelight/tests/fixtures/format-1-${name}.frl`;
const names = ["gl", "samples", "processes", "counters"];
const servers = await Promise.all(names.map((name) => serve(fixture(name))));
const [gl, samples, processes, counters] = servers.map(({ url }) => url);
const [lastFrame] = rows("SELECT pid, frame FROM frames ORDER BY frame DESC", fixture("gl"));

after(async () => {
  await Promise.all(servers.map((server) => server.stop()));
  await tidy();
});

const button = (page, name) => page.getByRole("button", { name, exact: true });
const tab = (page, name) => page.locator("nav").getByRole("link", { name, exact: true });
const scrollTop = (locator) => locator.evaluate((scroller) => scroller.scrollTop);
const scrollTo = (locator, top) => locator.evaluate((scroller, top) => scroller.scrollTo({ top }), top);
const listedIds = async (page) => (await cells(page.getByRole("option"))).map(([, id]) => id);

/** Makes requests to this route fail during `steps`. Playwright's own way would log errors, which `visit` forbids. */
async function whileFailing(page, route, steps) {
  await page.evaluate((route) => {
    window.realFetch = window.fetch;
    window.fetch = async (url, options) => {
      if (url.startsWith(`/api/${route}?`)) throw new TypeError("Failed to fetch");
      return window.realFetch(url, options);
    };
  }, route);
  await steps();
  await page.evaluate(() => {
    window.fetch = window.realFetch;
  });
}

describe("a frame's figures", () => {
  it("are shares of all its functions in the HTML report", () => {
    const report = join(folder, "report.html");
    framelight("report", fixture("gl"), "--html", report);
    const sql = "SELECT sum(dur_ns) ns FROM calls WHERE frame = 0 GROUP BY name ORDER BY ns DESC";
    const totals = rows(sql, fixture("gl")).map(({ ns }) => ns);
    const all = totals.reduce((sum, ns) => sum + ns);
    return visit(`file://${report}`, async (page) => {
      assert.deepEqual(
        await page.locator(`#frame-${lastFrame.pid}-0 .share`).allTextContents(),
        totals.slice(0, 5).map((ns) => `${Math.round((100 * ns) / all)}%`),
      );
    });
  });

  it("stop at the last frame, however quickly the key is pressed", () =>
    visit(`${gl}#view=timeline&pid=${lastFrame.pid}&frame=0`, async (page, act) => {
      await act(
        page.evaluate((presses) => {
          for (let press = 0; press < presses; press++)
            dispatchEvent(new KeyboardEvent("keydown", { key: "." }));
        }, lastFrame.frame + 2),
      );
      assert.equal(hash(page).get("frame"), String(lastFrame.frame));
    }));

  it("are absent for a frame that the capture lacks", () =>
    visit(`${gl}#view=timeline&pid=${lastFrame.pid}&frame=99`, async (page, act) => {
      for (const name of ["Timeline", "Calls", "Functions"]) {
        await act(tab(page, name).click());
        assert.match(await text(page, "main"), /Frame 99 is not in this capture/, name);
        assert.equal(await page.locator('tbody tr, [role="option"], .error').count(), 0, name);
      }
    }));
});

describe("the calls", () => {
  it("are found by their text as it is displayed", () =>
    visit(`${gl}#view=calls`, async (page, act) => {
      // The shader's source has runs of spaces, and is cut short.
      for (const name of ["glClear", "glGetUniformLocation", "glShaderSource"]) {
        await act(page.getByRole("searchbox").fill(`^${name}$`));
        const [id] = await listedIds(page);
        await act(page.getByRole("searchbox").fill(await text(page, '[role="option"] code')));
        assert.deepEqual(await listedIds(page), [id], name);
      }
    }));

  it("have room for their arguments at 960 pixels", () =>
    visit(`${gl}#view=calls&search=glDrawArrays`, async (page, act) => {
      await act(page.setViewportSize({ width: 960, height: 800 }));
      const call = page.locator('[role="option"] code').first();
      const share = await call.evaluate((code) => code.clientWidth / code.scrollWidth);
      assert.ok(share * (await call.innerText()).length > 45);
    }));

  it("are shown on the timeline with their thread in sight", () => {
    const [call] = rows("SELECT id, tid FROM calls ORDER BY pid DESC, tid DESC", fixture("processes"));
    return visit(`${processes}#view=calls&call=${call.id}`, async (page, act) => {
      await act(page.setViewportSize({ width: 1280, height: 300 }));
      // The second time, the timeline has seen this call before.
      for (let round = 0; round < 2; round++) {
        await act(page.keyboard.press("Enter"));
        const tracks = page.locator(".tracks");
        assert.ok((await scrollTop(tracks)) > 0);
        const label = page.locator(".labels > div:not(.process)", { hasText: String(call.tid) });
        const [row, area] = [await label.boundingBox(), await tracks.boundingBox()];
        assert.ok(row.y >= area.y && row.y + row.height <= area.y + area.height);
        await act(scrollTo(tracks, 0));
        await act(page.keyboard.press("3"));
      }
    });
  });
});

describe("the keys, the URL and Back", () => {
  it("number the tabs that are shown", () =>
    visit(samples, async (page, act) => {
      const titles = await page.locator("nav a:visible").allTextContents();
      assert.equal(titles.at(-1), "Flames");
      // The key after the last tab's does nothing.
      for (const [place, title] of [...titles, "Flames"].entries()) {
        await act(page.keyboard.press(String(place + 1)));
        assert.equal(await text(page, "nav [aria-current]"), title);
      }
    }));

  it("keep the flame graph's zoom", () =>
    visit(`${samples}#view=flames`, async (page, act) => {
      const boxes = () => page.locator(".flames button").allTextContents();
      const whole = await boxes();
      await act(button(page, "simulate").click());
      const zoomed = await boxes();
      assert.ok(zoomed.length < whole.length);
      await act(page.reload());
      assert.deepEqual(await boxes(), zoomed);
      await act(page.goBack());
      assert.deepEqual(await boxes(), whole);
    }));

  it("keep the chosen range", () =>
    visit(`${gl}#range=F%2FA`, async (page, act) => {
      await act(page.keyboard.press("3"));
      assert.equal(hash(page).get("range"), "F/A");
    }));

  it("bring back the search of the earlier step, while the box has the focus", () =>
    visit(`${gl}#view=calls&search=glClear`, async (page, act) => {
      await act(button(page, "Duration").click());
      await act(page.getByRole("searchbox").fill("glViewport"));
      await act(page.goBack());
      assert.equal(await page.getByRole("searchbox").inputValue(), "glClear");
    }));

  it("bring back where a view was scrolled to", () =>
    visit(`${gl}#view=functions`, async (page, act) => {
      await act(page.setViewportSize({ width: 1280, height: 400 }));
      const functions = page.locator("main > .scrolls");
      await act(scrollTo(functions, 200));
      await act(tab(page, "Calls").click());
      await act(scrollTo(page.locator(".call-scroller"), 800));
      const [top] = await listedIds(page);
      assert.notEqual(top, "0");
      // Frame 1 has too few calls and functions to scroll as far, so both lists must load before they can.
      await act(page.goto(`${gl}#view=calls&pid=${lastFrame.pid}&frame=1`));
      await act(page.keyboard.press("4"));

      await act(page.goBack());
      await act(page.goBack());
      assert.equal((await listedIds(page))[0], top);
      await act(page.goBack());
      assert.equal(await scrollTop(functions), 200);
    }));

  it("lose no SQL that has not been run", () =>
    visit(`${gl}#view=sql`, async (page, act) => {
      const editor = page.getByLabel("SQL");
      await editor.fill("SELECT 'first");
      await act(button(page, "Slow frames").click());
      await act(button(page, "Largest transfers").click());
      await editor.fill("SELECT 'second");
      await act(page.goBack());
      assert.match(await editor.inputValue(), /WHERE slow/);
      assert.ok(await button(page, "Restore draft").isVisible());
      await button(page, "Restore draft").click();
      assert.equal(await editor.inputValue(), "SELECT 'second");
      await button(page, "Restore draft").click();
      assert.equal(await editor.inputValue(), "SELECT 'first");
    }));
});

describe("a failed request", () => {
  it("is made again by a button, or on coming back to the view", () =>
    visit(gl, async (page, act) => {
      const errors = () => page.locator(".notice.error").count();
      await whileFailing(page, "functions", () => act(tab(page, "Functions").click()));
      assert.equal(await errors(), 1);
      await act(tab(page, "Overview").click());
      await act(tab(page, "Functions").click());
      assert.equal(await errors(), 0);

      for (const [name, route] of Object.entries({ SQL: "schema", Calls: "calls" })) {
        await whileFailing(page, route, () => act(tab(page, name).click()));
        assert.equal(await errors(), 1, name);
        await act(button(page, "Try again").click());
        assert.equal(await errors(), 0, name);
      }
    }));

  it("does not end the following of a recording", async () => {
    const running = await recordService(workload("service"), join(folder, "followed.frl"));
    await visit(running.url, async (page) => {
      const message = page.locator(".recording").getByText("does not answer");
      await whileFailing(page, "recording", () => message.waitFor());
      await message.waitFor({ state: "detached" });
    }).finally(running.stop);
  });

  it("is told, and not thrown, once the server has stopped", async () => {
    const server = await serve(fixture("gl"));
    const page = await browser.newPage();
    const thrown = [];
    page.on("pageerror", (error) => thrown.push(error.message));
    try {
      await page.goto(`${server.url}#view=timeline&call=9`);
      await settle(page);
    } finally {
      await server.stop();
    }
    await page.keyboard.press(".");
    await settle(page);
    assert.deepEqual(thrown, []);
    assert.match(await text(page, '[role="alert"]:visible'), /does not answer/);
    await page.close();
  });
});

describe("the pictures", () => {
  it("tell threads with no name apart in the flame graph", () => {
    const sql = "SELECT tid FROM samples LEFT JOIN threads USING (pid, tid) WHERE name IS NULL";
    const [{ tid }] = rows(sql, fixture("samples"));
    return visit(`${samples}#view=flames`, async (page) => {
      assert.equal(await button(page, `thread ${tid}`).count(), 1);
    });
  });

  it("fill the window with the tracks of a capture that has only counters", () =>
    visit(`${counters}#view=timeline`, async (page, act) => {
      // The tracks are stretched in the tall window, and scroll in the low one.
      for (const height of [800, 300]) {
        await act(page.setViewportSize({ width: 1280, height }));
        const area = await page.locator(".lanes canvas").boundingBox();
        const bottom = area.y + area.height;
        assert.ok(bottom > 0.9 * height && bottom <= height, `${bottom} of ${height}`);
      }
    }));
});
