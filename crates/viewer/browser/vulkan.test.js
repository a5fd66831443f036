// A Vulkan capture in the viewer.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, it } from "node:test";
import { framelight, serve } from "./harness.js";
import { folder, rows, text, tidy, visit, workload } from "./support.js";

describe("a Vulkan capture", () => {
  after(tidy);

  it("shows a call's structures as a tree that folds", async () => {
    const file = join(folder, "vulkan.frl");
    framelight("record", "-o", file, "--", workload("ranges_vk"), "2");
    const [{ id }] = rows("SELECT id FROM calls WHERE name = 'vkCreateGraphicsPipelines'", file);
    const server = await serve(file);
    try {
      await visit(`${server.url}#view=calls&call=${id}`, async (page, act) => {
        const shown = () => text(page, ".call-details");
        assert.match(await shown(), /topology VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST/);
        assert.match(await shown(), /pDynamicStates \{VK_DYNAMIC_STATE_VIEWPORT, VK_DYNAMIC_STATE_SCISSOR\}/);
        await act(page.locator("summary", { hasText: "pInputAssemblyState" }).click());
        assert.doesNotMatch(await shown(), /topology/);
      });
    } finally {
      await server.stop();
    }
  });
});
