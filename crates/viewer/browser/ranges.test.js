// The Ranges tab: what costs most, and why.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, describe, it } from "node:test";
import { duration } from "../web/core/format.js";
import { framelight, serve } from "./harness.js";
import { cells, folder, hash, rows, text, tidy, visit, workload } from "./support.js";

/** Profiles with these arguments, and runs `steps` on the Ranges tab. */
async function inProfile(words, steps) {
  const file = join(folder, "profile.frl");
  framelight("profile", "-o", file, ...words);
  const server = await serve(file);
  await visit(`${server.url}#view=ranges`, (page, act) => steps(page, act, file)).finally(server.stop);
}

const names = (page) => page.locator(".branch .sorter").allInnerTexts();
const header = (page, name) => page.locator(".tree thead").getByRole("button", { name });

describe("the Ranges tab", () => {
  after(tidy);

  it("begins with the greatest total, and sorts by any column", async () => {
    const program = join(folder, "costly_ranges");
    const source = "crates/framelight/tests/programs/costly_ranges.c";
    execFileSync("cc", [
      "-std=gnu2x",
      "-D_GNU_SOURCE",
      "-Iworkloads",
      source,
      "-o",
      program,
      "-lEGL",
      "-lOpenGL",
    ]);
    await inProfile(["--", program], async (page, act, file) => {
      const labels = async () => (await names(page)).filter((name) => !["frame", "pass"].includes(name));
      assert.equal((await labels())[0], "repeated");
      const { ranges } = JSON.parse(framelight("report", file, "--json")).measured;
      const { share, total_ns } = ranges.find((range) => range.path === "repeated");
      const [, row] = await cells(page.locator(".tree tbody tr"));
      assert.deepEqual(row.slice(1, 4), [duration(total_ns), `${Math.round(100 * share)}%`, "80"]);

      await act(header(page, "samples_passed").click());
      assert.deepEqual((await labels()).slice(0, 2), ["large", "repeated"]);
      await act(header(page, "Range").click());
      assert.deepEqual((await labels()).slice(0, 2), ["small 0", "small 1"]);
      await act(page.goBack());
      assert.equal((await labels())[0], "large");
    });
  });

  it("leads from a draw's row to its call, and keeps the chosen range in the address", async () => {
    await inProfile(["--by", "draws", "--", workload("ranges_vk"), "2"], async (page, act, file) => {
      await act(page.getByRole("button", { name: "B", exact: true }).click());
      await page.waitForURL(/range=F%2FB/);
      await act(page.reload());
      assert.equal(await text(page, ".branch [aria-pressed=true]"), "B");

      // The program records B's draw first.
      const [{ id }] = rows("SELECT min(id) AS id FROM calls WHERE name = 'vkCmdDraw'", file);
      const draw = page.locator("tr", { has: page.getByTitle("F/B/draw/draw 1") });
      await act(draw.getByRole("link").click());
      assert.equal(hash(page).get("call"), String(id));
      assert.match(await text(page, "main"), /vkCmdDraw/);
    });
  });

  it("explains each limiter under its own row", async () => {
    await inProfile(["--experiments", "--", workload("ranges_gl"), "2"], async (page, _, file) => {
      const [{ limiter, limiter_evidence }] = rows("SELECT * FROM ranges WHERE path = 'F/A'", file);
      const row = page.locator("tr", { has: page.getByTitle("F/A", { exact: true }) });
      const explanation = await row.locator("+ tr").textContent();
      assert.equal(explanation, `Limited by ${limiter}. ${limiter_evidence.replaceAll("`", "")}`);
    });
  });
});
