// The viewer follows a program that is still being recorded, and steers its recorder.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, it } from "node:test";
import { framelight, recordService } from "./harness.js";
import { folder, hash, rows, text, tidy, visit, workload } from "./support.js";

const service = workload("service");
after(tidy);

async function following(name, flags, steps) {
  const capture = join(folder, name);
  const running = await recordService(service, capture, flags);
  try {
    await visit(running.url, (page, act) => steps(page, act, running, capture));
  } finally {
    await running.stop();
  }
}

const untilState = (page, state) => page.waitForSelector(`.recording[data-state="${state}"]`);
const untilFrames = (page, least) =>
  page.waitForFunction((wanted) => {
    const [, frames = "0"] = /([\d,]+) frames/.exec(document.querySelector(".recording").textContent) ?? [];
    return Number(frames.replaceAll(",", "")) >= wanted;
  }, least);
const press = (page, name) => page.locator(".recording").getByRole("button", { name, exact: true }).click();

describe("a running recording", () => {
  it("shows a stall as it happens, and finds it again long after", () =>
    following("stall.frl", [], async (page, act, running, capture) => {
      await untilFrames(page, 30);
      await running.tell("stall");
      const row = page.locator("tr", { hasText: "planted_stall" });
      await row.waitFor();
      const frame = await row.locator("td").first().innerText();

      // That is more frames than the server indexes at once.
      await running.tell("rush 30000");
      await row.waitFor({ state: "detached" });
      await untilFrames(page, 30000);
      await press(page, "Stop");
      await untilState(page, "paused");
      const [stall] = rows(`SELECT start_ns, dur_ns FROM frames WHERE frame = ${frame}`, capture);
      assert.ok(stall.dur_ns >= 400e6);
      await page.locator(".recording canvas").evaluate(
        async (chart, time) => {
          const { end_ns } = await (await fetch(`/api/recording${location.search}`)).json();
          const { left, top, width } = chart.getBoundingClientRect();
          chart.dispatchEvent(
            new MouseEvent("click", { clientX: left + (time / end_ns) * width, clientY: top + 5 }),
          );
        },
        stall.start_ns + stall.dur_ns / 2,
      );
      await page.locator(".panel", { hasText: "planted_stall" }).waitFor();
      assert.equal(hash(page).get("frame"), frame);

      await act(press(page, "Follow"));
      assert.equal(hash(page).get("part"), null);
    }));

  it("scrolls the timeline until the user zooms", () =>
    following("scroll.frl", [], async (page, act) => {
      await untilFrames(page, 1);
      await act(page.keyboard.press("2"));
      const drawn = () => page.locator(".timeline").getAttribute("data-drawn");
      const first = await drawn();
      await page.waitForFunction((key) => document.querySelector(".timeline").dataset.drawn !== key, first);

      await act(page.keyboard.press("w"));
      assert.notEqual(hash(page).get("part"), null);
      const held = await drawn();
      const frames = Number(/([\d,]+) frames/.exec(await text(page, ".recording"))[1].replaceAll(",", ""));
      await untilFrames(page, frames + 60);
      assert.equal(await drawn(), held);
    }));

  it("is steered by the buttons, and shown whole when it has ended", () =>
    following("steer.frl", ["--paused"], async (page, _act, running, capture) => {
      await untilState(page, "paused");
      await running.tell("mark 1");
      await press(page, "Start");
      await untilState(page, "recording");
      await running.tell("mark 2");
      await untilFrames(page, 10);
      await press(page, "Save");
      await page.getByText("steer.saved-1.frl").waitFor();
      const marks = "SELECT args ->> 's' AS mark FROM calls WHERE name = 'glClearStencil'";
      assert.deepEqual(rows(marks, join(folder, "steer.saved-1.frl")), [{ mark: 2 }]);

      await press(page, "Detach");
      await untilState(page, "ended");
      await running.tell("mark 3");
      const { verdict, capture: summary } = JSON.parse(framelight("report", capture, "--json"));
      assert.ok(summary.complete);
      await page.getByText("still recording").waitFor({ state: "detached" });
      assert.equal((await text(page, ".verdict")).replaceAll("\u00a0", " "), verdict.replaceAll("`", ""));
    }));
});
