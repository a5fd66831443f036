// The views of pipelines, replays, profiles, counters and comparisons, each on a capture of its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { after, describe, it } from "node:test";
import { FRAMELIGHT, framelight, serve, start } from "./harness.js";
import {
  HOSTILE,
  browser,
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

describe("the views of other sources", () => {
  after(tidy);

  it("searches, sorts and scrolls a list that spans many blocks", async () => {
    const file = join(folder, "storm.frl");
    framelight("record", "-o", file, "--", workload("callstorm"), "400000");
    const storm = await serve(file);
    const ids = (where) =>
      rows(`SELECT id FROM calls WHERE ${where} LIMIT 5`, file).map(({ id }) => String(id));
    await visit(`${storm.url}#view=calls`, async (page, act) => {
      const shown = async () => (await cells(page.locator('[role="option"]'))).map(([, id]) => id);
      const search = (words) => act(page.getByRole("searchbox").fill(words));
      assert.ok((await shown()).length < 40);
      await act(page.keyboard.press("End"));
      assert.equal((await shown()).at(-1), ids("1 ORDER BY id DESC")[0]);
      await act(page.locator(".call-scroller").evaluate((list) => list.scrollTo(0, list.scrollHeight / 2)));
      assert.ok(Math.abs((await shown())[0] - 200_000) < 100);

      await search("drawarr");
      assert.match(await text(page, ".status"), /401 calls/);
      assert.deepEqual((await shown()).slice(0, 5), ids("name = 'glDrawArrays'"));
      await act(page.getByRole("button", { name: "Duration" }).click());
      assert.deepEqual((await shown()).slice(0, 5), ids("name = 'glDrawArrays' ORDER BY dur_ns DESC, id"));
      await search("(opcode = gl_xor");
      await page.getByText(/ 1 call$|^1 call$/).waitFor();
      assert.deepEqual(await shown(), ids("name = 'glLogicOp'"));
      await search("no such thing");
      await page.getByText("No calls match").waitFor();
    }).finally(storm.stop);
  });

  it("shows GPU ranges on tracks of their own, which lead to the call that began them", async () => {
    const file = join(folder, "ranges.frl");
    framelight("record", "-o", file, "env", "GALLIUM_DRIVER=zink", workload("ranges_gl"), "5");
    const [range] = rows("SELECT * FROM ranges WHERE path = 'F/A' AND frame = 3", file);
    const other = await serve(file);
    const span = `from=${range.gpu_start_ns}&to=${range.gpu_start_ns + range.gpu_dur_ns}`;
    await visit(`${other.url}#view=timeline&${span}`, async (page, act) => {
      const label = await page.getByText("GPU labels, level 2").boundingBox();
      await act(page.mouse.move(700, label.y + label.height / 2));
      assert.match(
        await text(page, ".tooltip"),
        /F\/A · .* on the GPU\s+2 draws, begun by\s+glPushDebugGroup/,
      );
      await act(page.mouse.down().then(() => page.mouse.up()));
      assert.equal(hash(page).get("call"), String(range.first_call));
    }).finally(other.stop);
  });

  it("draws a pipeline, narrows it to a span, and keeps an element's name as text", async () => {
    const file = join(folder, "pipeline.frl");
    const elements = [
      "fakesrc",
      "num-buffers=40",
      "!",
      "identity",
      "sleep-time=20000",
      `name="${HOSTILE}"`,
      "!",
      "fakesink",
    ];
    framelight("record", "-o", file, "--", "gst-launch-1.0", "-q", ...elements);
    const [{ end_ns: end }] = rows("SELECT end_ns FROM processes", file);
    const own = await serve(file);
    const passed = async (page) => Number((await cells(page.locator("tr", { hasText: HOSTILE })))[0][5]);
    await visit(own.url, async (page, act) => {
      await act(page.getByRole("link", { name: "Pipeline", exact: true }).click());
      assert.ok((await page.locator(".graph title").allTextContents()).some((tip) => tip.includes(HOSTILE)));
      assert.equal(await passed(page), 40);
      assert.ok(
        (await page.locator(".verdict:visible").textContent()).includes(`${HOSTILE} limits throughput`),
      );
      assert.equal(await page.locator("tr", { hasText: HOSTILE }).locator(".limiter").count(), 1);
      assert.equal(await page.locator(".graph .limiter").count(), 1);
      await act(page.goto(`${own.url}#view=timeline&start=${end - 4e8}&end=${end}`));
      const inSpan = await passed(page);
      assert.ok(inSpan > 0 && inSpan <= 20, `${inSpan} buffers in 0.4 s`);
      const query = `from=0&to=${end}&width=16000&${new URL(own.url).search.slice(1)}`;
      const tracks = await (await fetch(new URL(`/api/timeline?${query}`, own.url))).json();
      assert.equal(tracks.flat().filter((turn) => turn.activity === "push" && turn.dur_ns >= 2e7).length, 40);
    }).finally(own.stop);
  });

  it("shows thumbnails, and a draw's changes, shaders and pixel values", async () => {
    const file = join(folder, "replayable.frl");
    framelight("record", "--replayable", "-o", file, "--", workload("ranges_gl"), "3");
    const draws = rows("SELECT id FROM calls WHERE name = 'glDrawArrays' AND frame = 1", file);
    const [first, second] = draws.map(({ id }) => String(id));
    const images = join(folder, "images");
    const state = JSON.parse(
      framelight("state", file, "--call", second, "--since", first, "--images", images, "--json"),
    );
    const own = await serve(file);
    await visit(`${own.url}#view=state&call=${first}`, async (page, act) => {
      assert.equal(await page.locator(".thumbnail img").count(), 3);
      assert.equal(await text(page, '.thumbnail[aria-current="true"]'), "Frame 1");
      await act(page.getByRole("button", { name: "Next draw" }).click());
      assert.deepEqual([hash(page).get("call"), hash(page).get("since")], [second, first]);
      const changed = state.changes.filter(({ path }) => path[0] !== "framebuffer");
      assert.ok(changed.length > 0);
      assert.equal(await page.locator(".values mark").count(), changed.length);
      await act(page.getByRole("tab", { name: "Shaders" }).click());
      assert.equal(await page.getByLabel("Shader source").inputValue(), state.shaders.GL_FRAGMENT_SHADER);

      await act(page.getByRole("button", { name: "Zoom in" }).click());
      await page.locator(".picture").hover();
      const [x, y, ...shown] = (await text(page, ".readout")).match(/\d+/g).map(Number);
      const { width, values_file: values } = state.framebuffer.GL_BACK;
      const start = (y * width + x) * 4;
      assert.deepEqual(shown, [...readFileSync(join(images, values)).subarray(start, start + 4)]);
    }).finally(own.stop);
  });

  it("draws the samples of a slow frame as a flame graph", async () => {
    const file = join(folder, "sampled.frl");
    framelight("record", "--sample", "-o", file, "--", workload("hitches"), "1");
    const [{ pid, frame }] = rows(
      "SELECT * FROM frames WHERE cause = 'app-cpu' AND NOT startup ORDER BY dur_ns DESC",
      file,
    );
    const own = await serve(file);
    await visit(`${own.url}#view=flames&pid=${pid}&frame=${frame}`, async (page, act) => {
      const share = async (name) =>
        (await page.getByRole("button", { name, exact: true }).first().boundingBox()).width /
        (await page.locator(".flames").boundingBox()).width;
      assert.ok((await share("plant")) > 0.7);
      await act(page.getByRole("button", { name: "plant", exact: true }).first().click());
      assert.ok((await share("plant")) > 0.99);
    }).finally(own.stop);
  });

  it("shows a profile as a tree of ranges with their metrics", async () => {
    const file = join(folder, "profile.frl");
    framelight(
      "profile",
      "-o",
      file,
      "--metrics",
      "gpu.vertices,gpu.samples_passed",
      "--",
      workload("ranges_gl"),
      "2",
    );
    const own = await serve(file);
    await visit(`${own.url}#view=ranges`, async (page, act) => {
      const labels = async () =>
        (await cells(page.locator(".tree tbody tr"))).filter(([name]) => /^.[FAB]$/.test(name));
      const outer = ["F", "2", "18", "81,920"];
      const shown = (await labels()).map(([name, ...rest]) => [name.slice(1), ...rest]);
      assert.deepEqual(shown, [outer, ["A", "2", "12", "65,536"], ["B", "2", "6", "16,384"]]);
      await act(page.getByRole("button", { name: "Fold F", exact: true }).click());
      assert.equal((await labels()).length, 1);
    }).finally(own.stop);
  });

  it("opens after `record --view`, tells how to forward the port, and keeps the program's status", async () => {
    const words = ["record", "--quiet", "--view", "-o", join(folder, "viewed.frl"), "sh", "-c", "exit 3"];
    const env = { ...process.env, DISPLAY: "", WAYLAND_DISPLAY: "", BROWSER: "" };
    const recorder = spawn(FRAMELIGHT, words, { env, stdio: ["ignore", "ignore", "pipe"] });
    const lines = [];
    for await (const line of createInterface(recorder.stderr)) {
      lines.push(line);
      if (line.includes("ssh -N -L")) break;
    }
    const answer = await fetch(lines[0]);
    recorder.kill("SIGINT");
    assert.deepEqual([answer.status, await once(recorder, "exit")], [200, [3, null]]);
  });

  it("shows a recording's counters down to single reports, and its contexts", async () => {
    const recording = join(folder, "oa.record");
    execFileSync(workload("oa_recording"), [recording, "tglgt2", "Plain", "100000", "1000", "10", "505"]);
    const other = await serve(recording);
    const tipAt = async (page, track, share) => {
      const [label, area] = await Promise.all(
        [page.locator(".labels > div", { hasText: track }).first(), page.locator(".lanes canvas")].map(
          (part) => part.boundingBox(),
        ),
      );
      await page.mouse.move(area.x + area.width * share, label.y + label.height / 2);
      return (await text(page, ".tooltip")).replaceAll("\u00a0", " ");
    };
    await visit(other.url, async (page, act) => {
      const [{ value: total }] = rows("SELECT value FROM counter_totals WHERE name = 'GpuBusy'", recording);
      assert.match(
        await page.locator("tr", { hasText: "GpuBusy" }).innerText(),
        new RegExp(`${total.toFixed(1)}%`),
      );
      await act(page.getByRole("link", { name: "Timeline", exact: true }).click());
      assert.match(await tipAt(page, "GpuBusy", 0.5), /the mean of \d+ samples/);

      await act(page.goto(`${other.url}#view=timeline&from=490000000&to=530000000`));
      const [{ value }] = rows(
        "SELECT value FROM counter_samples WHERE name = 'GpuBusy' AND time_ns = 495000000",
        recording,
      );
      assert.match(
        await tipAt(page, "GpuBusy", 5.5 / 40),
        new RegExp(`^GpuBusy · ${value.toFixed(1)}%\\s+one sample of 1.00 ms, at 0.495`),
      );
      assert.match(await tipAt(page, "GpuBusy", 0.6), /^GpuBusy · lost/);
      assert.equal(await tipAt(page, "Contexts", 0.1), "context 0x11 · 10.0 ms");
      assert.equal(await tipAt(page, "Contexts", 0.3), "context 0x12 · 4.00 ms");
    }).finally(other.stop);
  });

  it("graphs a server's counters as they come, and keeps them when it goes", async () => {
    const write = (path, content) => {
      mkdirSync(dirname(join(folder, "root", path)), { recursive: true });
      writeFileSync(join(folder, "root", path), content);
    };
    write("sys/class/drm/card0/device/uevent", "DRIVER=amdgpu");
    write("sys/class/drm/card0/device/gpu_busy_percent", "11");
    write("proc/7/comm", HOSTILE);
    write("proc/7/fdinfo/3", "drm-driver: amdgpu\ndrm-client-id: 1\ndrm-memory-vram: 3 MiB");
    const live = await start(["serve", "--port", "0"], { FRAMELIGHT_SYSROOT: join(folder, "root") });
    const page = await browser.newPage();
    try {
      await page.goto(live.url);
      await page.locator(".graphs strong", { hasText: "11.0%" }).waitFor();
      assert.deepEqual(await cells(page.locator("tbody tr")), [
        [`${HOSTILE} (7)`, "card0", "", "", "vram 3.00\u00a0MiB"],
      ]);
      write("sys/class/drm/card0/device/gpu_busy_percent", "93");
      await page.locator(".graphs strong", { hasText: "93.0%" }).waitFor();
    } finally {
      await live.stop();
    }
    assert.match(await text(page, ".notice.error"), /does not answer/);
    assert.equal(await text(page, ".graphs strong"), "93.0%");
    await page.close();
  });

  it("shows a regression with its cause", async () => {
    const sides = [10, 5010].map((draws) => {
      framelight(
        "record",
        "-qo",
        join(folder, `${draws}.frl`),
        "--",
        workload("tunable"),
        "30",
        `shadows=${draws}`,
      );
      return join(folder, `${draws}.frl`);
    });
    const other = await start(["diff", ...sides, "--view", "--no-open"]);
    await visit(other.url, async (page) => {
      assert.match(await text(page, ".verdict"), /^Regression: the median frame/);
      assert.equal(await text(page, ".findings li"), "5,000 more draws a frame in shadows");
      const [first] = await cells(page.locator(".card", { hasText: "Ranges" }).locator("tbody tr"));
      assert.deepEqual(first.slice(0, 4), ["shadows ", "draws", "10", "5,010"]);
    }).finally(other.stop);
  });

  it("has a GL pipeline's elements, calls and GPU ranges on one timeline", async () => {
    const file = join(folder, "video.frl");
    const pipeline = "videotestsrc num-buffers=20 ! glupload ! glcolorconvert ! glimagesink".split(" ");
    execFileSync(
      "xvfb-run",
      [
        "-a",
        FRAMELIGHT,
        "record",
        "-qo",
        file,
        "--",
        "env",
        "GALLIUM_DRIVER=zink",
        "GST_GL_PLATFORM=glx",
        "gst-launch-1.0",
        "-q",
        ...pipeline,
      ],
      { stdio: "ignore" },
    );
    const other = await serve(file);
    await visit(`${other.url}#view=timeline`, async (page, act) => {
      // Only rows in sight have labels, so the window is made taller than all of them together.
      const rowsHeight = await page.locator(".lanes").evaluate((lanes) => lanes.parentElement.offsetHeight);
      await act(page.setViewportSize({ width: 1280, height: 800 + 2 * rowsHeight }));
      const ask = (route) =>
        page.evaluate(
          async (route) => (await fetch(`/api/${route}&${location.search.slice(1)}`)).json(),
          route,
        );
      const [{ tracks }, items] = await Promise.all([
        ask("overview?"),
        ask(`timeline?from=0&to=${windowOf(page)[1]}&width=800`),
      ]);
      const drawn = tracks.filter((track, place) =>
        items[place].some((item) => track.kind !== "ranges" || item.on_gpu),
      );
      assert.deepEqual([...new Set(drawn.map((track) => track.kind))].sort(), [
        "calls",
        "counter",
        "elements",
        "frames",
        "ranges",
      ]);
      assert.match(await text(page, ".labels"), /videotestsrc0.*GPU passes/s);
    }).finally(other.stop);
  });

  it("adds the findings of waste to a long capture's overview after its first picture", async () => {
    const file = join(folder, "long.frl");
    framelight("record", "-qo", file, "--", workload("callstorm"), "2100000");
    const other = await serve(file);
    await visit(other.url, (page) =>
      page.locator(".findings", { hasText: "glBindTexture" }).waitFor(),
    ).finally(other.stop);
  });
});
