// The viewer in real Chromium, on a real capture. What it shows is checked against `framelight query`
// and against what the program says that it planted.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { framelight, serve } from "./harness.js";
import {
  HOSTILE,
  HOSTILE_THREAD,
  capture,
  cells,
  folder,
  hash,
  rows,
  text,
  tidy,
  visit,
  windowOf,
  workload,
} from "./support.js";

describe("the viewer", () => {
  let server, truth, worst;

  before(async () => {
    symlinkSync(workload("hitches"), join(folder, HOSTILE));
    const printed = framelight(
      "record",
      "-o",
      capture,
      "--",
      "sh",
      "-c",
      '"$0" 5',
      join(folder, HOSTILE),
      "</script><!--",
    );
    truth = new Map(
      [...printed.matchAll(/truth frame=(\d+) cause=(\S+)/g)].map(([, frame, cause]) => [
        Number(frame),
        cause,
      ]),
    );
    [worst] = rows("SELECT * FROM frames WHERE slow AND NOT startup ORDER BY dur_ns DESC");
    server = await serve(capture);
  });

  after(async () => {
    await server?.stop();
    await tidy();
  });

  it("goes from the worst frame to its cause and its guilty call in two clicks", () =>
    visit(server.url, async (page, act) => {
      const listed = await cells(page.locator(".card", { hasText: "Slow frames" }).locator("tbody tr"));
      const causes = new Map(listed.map(([frame, , cause]) => [Number(frame), cause]));
      assert.deepEqual(new Map([...truth.keys()].map((frame) => [frame, causes.get(frame)])), truth);

      await act(page.locator("tr.clickable").first().click());
      assert.equal(await text(page, ".frame-details h3"), `Frame ${worst.frame}\n${truth.get(worst.frame)}`);
      const [from, to] = windowOf(page);
      assert.ok(from < worst.start_ns && to > worst.start_ns + worst.dur_ns && to - from < 2 * worst.dur_ns);

      await act(page.locator(".evidence a").first().click());
      const [guilty] = rows(`SELECT id, name FROM calls WHERE frame = ${worst.frame} ORDER BY dur_ns DESC`);
      assert.match(await text(page, ".call-details"), new RegExp(`^${guilty.name}[^]*Call ${guilty.id} `));

      await act(page.keyboard.press("3"));
      assert.match(
        await text(page, '[role="option"][aria-selected="true"]'),
        new RegExp(`${guilty.id}[^]*${guilty.name}\\(`),
      );
      await act(page.reload());
      assert.match(await text(page, '[role="option"][aria-selected="true"]'), new RegExp(guilty.name));
      for (let step = 0; step < 3; step++) await act(page.goBack());
      assert.match(await text(page, "h1"), /frames were slow/);
    }));

  it("opens a slow frame from its bar in the chart", () =>
    visit(server.url, async (page, act) => {
      const chart = page.locator(".chart canvas").first();
      const { width } = await chart.boundingBox();
      await act(chart.click({ position: { x: 50 + ((worst.frame - 0.5) / 239) * (width - 58), y: 100 } }));
      assert.equal(hash(page).get("frame"), String(worst.frame));
    }));

  it("zooms to one call, shows it on hover, and pans", () =>
    visit(`${server.url}#view=timeline`, async (page, act) => {
      const [call] = rows(
        "SELECT id, start_ns, dur_ns FROM calls WHERE name = 'glGetTexImage' LIMIT 1 OFFSET 3",
      );
      const box = await page.locator(".lanes canvas").boundingBox();
      const row = await page
        .locator(".labels > div:not(.process)", { hasText: HOSTILE_THREAD })
        .first()
        .boundingBox();
      const point = () => {
        const [from, to] = windowOf(page);
        return page.mouse.move(
          box.x + ((call.start_ns + call.dur_ns / 2 - from) / (to - from)) * box.width,
          row.y + row.height / 2,
        );
      };
      const length = () => windowOf(page).reduce((from, to) => to - from);
      while (length() > 8 * call.dur_ns) {
        const before = length();
        await act(point().then(() => page.mouse.wheel(0, -300)));
        assert.ok(length() < before / 2);
      }
      await act(point());
      assert.match(await text(page, ".tooltip"), /glGetTexImage\(target = GL_TEXTURE_2D, level = 0/);
      await act(page.mouse.down().then(() => page.mouse.up()));
      assert.equal(hash(page).get("call"), String(call.id));

      for (const [key, part, sign] of [
        ["w", 1, -1],
        ["s", 1, 1],
        ["d", 0, 1],
        ["a", 0, -1],
      ]) {
        const figure = () => [windowOf(page)[0], length()][part];
        const before = figure();
        await act(page.keyboard.press(key));
        assert.equal(Math.sign(figure() - before), sign, key);
      }
    }));

  it("sums a dragged span by function, as SQL does", () =>
    visit(`${server.url}#view=timeline`, async (page, act) => {
      const box = await page.locator(".lanes canvas").boundingBox();
      await page.mouse.move(box.x + 300, box.y + 100);
      await page.mouse.down();
      await page.mouse.move(box.x + 800, box.y + 100, { steps: 4 });
      await act(page.mouse.up());
      const span = `start_ns BETWEEN ${hash(page).get("start")} AND ${hash(page).get("end")}`;
      const expected = rows(
        `SELECT name, count(*) n FROM calls WHERE ${span} GROUP BY name ORDER BY sum(dur_ns) DESC`,
      );
      assert.ok(expected.length > 3);
      for (const key of ["2", "4"]) {
        await act(page.keyboard.press(key));
        const shown = await cells(page.locator("tbody tr"));
        assert.deepEqual(
          shown.map(([name, count]) => ({ name, n: Number(count.replace(",", "")) })),
          expected,
        );
      }
    }));

  it("runs SQL, but nothing that writes or never ends", () =>
    visit(`${server.url}#view=sql`, async (page, act) => {
      const run = (sql) =>
        act(
          page
            .getByLabel("SQL")
            .fill(sql)
            .then(() => page.keyboard.press("Control+Enter")),
        );
      await run("SELECT count(*) n, (SELECT name FROM threads t WHERE t.tid = f.tid) thread FROM frames f");
      assert.deepEqual(await cells(page.locator("tr")), [
        ["n", "thread"],
        ["240", HOSTILE_THREAD],
      ]);
      await run("DROP TABLE frames");
      assert.match(await text(page, '[role="alert"]'), /read-only/);
      await run("WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up) SELECT count(*) FROM up");
      assert.match(await text(page, '[role="alert"]'), /stopped after 10 s/);
      await run("SELECT id FROM calls");
      assert.equal(await page.locator("tbody tr").count(), 1000);
    }));

  it("shows integers above 2^53 exactly", () => {
    const sql = encodeURIComponent("SELECT 9007199254740993 odd, -9223372036854775807 least");
    return visit(`${server.url}#view=sql&sql=${sql}`, async (page) => {
      assert.deepEqual(await cells(page.locator("tbody tr")), [["9007199254740993", "-9223372036854775807"]]);
    });
  });

  it("shows a hostile thread name as text, and has themes and a sheet of keys", () =>
    visit(`${server.url}#view=timeline&pid=${worst.pid}&frame=${worst.frame}`, async (page, act) => {
      for (const place of [".labels", ".frame-details"])
        assert.ok((await text(page, place)).includes(HOSTILE_THREAD));
      assert.ok((await text(page, ".process")).includes(HOSTILE));
      await act(page.keyboard.press("t").then(() => page.reload()));
      assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
      await page.keyboard.press("?");
      assert.match(await text(page, "dialog[open]"), /Zoom in and out/);
    }));

  it("makes an HTML report that stands alone", () => {
    const report = join(folder, "report.html");
    framelight("report", capture, "--html", report);
    assert.throws(() => framelight("report", capture, "--html", capture), /the capture itself/);
    return visit(`file://${report}`, async (page, act, requests) => {
      await act(page.locator("tr.clickable").first().click());
      const detail = await text(page, ":target");
      for (const part of [`Frame ${worst.frame}`, truth.get(worst.frame), HOSTILE_THREAD])
        assert.ok(detail.includes(part), part);
      assert.ok((await text(page, "body")).includes(`${HOSTILE} </script><!--`));
      assert.deepEqual(
        requests.filter((url) => !url.startsWith("data:")),
        [`file://${report}`],
      );
    });
  });

  it("says so when a capture is empty or damaged", async () => {
    const empty = join(folder, "empty.frl");
    const cut = join(folder, "cut.frl");
    framelight("record", "-o", empty, "true");
    const whole = readFileSync(capture);
    writeFileSync(cut, whole.subarray(0, whole.length / 2));
    for (const [file, words] of [
      [empty, /Nothing was recorded/],
      [cut, /incomplete: the file is cut short/],
    ]) {
      const other = await serve(file);
      await visit(other.url, async (page, act) => {
        assert.match(await text(page, "main"), words);
        for (const key of "2345") {
          await act(page.keyboard.press(key));
          assert.equal(await page.locator(".error").count(), 0);
        }
      }).finally(other.stop);
    }
  });

  it("refuses a request without the token or with a foreign Host", async () => {
    const { port, search } = new URL(server.url);
    const status = async (path, host = `127.0.0.1:${port}`) => {
      const [response] = await once(
        get({ host: "127.0.0.1", port, path, headers: { host }, agent: false }),
        "response",
      );
      return response.resume().statusCode;
    };
    for (const path of ["/", "/api/overview"]) {
      assert.deepEqual([await status(path + search), await status(path + search, "localhost:9")], [200, 200]);
      for (const query of ["", "?token=", `${search}0`, search.slice(0, -1)])
        assert.equal(await status(path + query), 403);
      for (const host of ["evil.example", `localhost.evil.example:${port}`])
        assert.equal(await status(path + search, host), 403);
    }
  });

  it("opens a flight recorder's window where it begins", async () => {
    const file = join(folder, "window.frl");
    framelight(
      "record",
      "--last",
      "0.2",
      "-qo",
      file,
      "--",
      workload("tunable"),
      "1500",
      "simulate=1000",
      "hitch=1400",
    );
    const saved = JSON.parse(framelight("report", file, "--json")).capture.window;
    const other = await serve(file);
    await visit(`${other.url}#view=timeline`, async (page) =>
      assert.ok(saved.from_ns > 0 && windowOf(page)[0] === saved.from_ns),
    ).finally(other.stop);
  });
});
