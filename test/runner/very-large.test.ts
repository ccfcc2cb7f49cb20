import { expect, test } from "bun:test";
import { VERY_LARGE } from "../../src/core/memory.ts";
import { run } from "../../src/sdk/index.ts";
import { inOrder } from "../support/simulator/index.ts";
import { anAgent, aTool, calling, server } from "./support.ts";

const text = 'a "quoted" ✓ line\n'.repeat(Math.ceil(VERY_LARGE / 18));
const runWith = (model, result) =>
  run(anAgent({ model, tools: [aTool("logs", () => text, { result })] }), "Read the logs.", { maxRetries: 0 });

// Models with no known window, for which the runner does not compact.
test.each(["anthropic/claude-unlisted", "openai/gpt-unlisted", "google/gemini-unlisted", "ollama/qwen3"])(
  "%s is sent a very large result whole where its tool says so",
  async (model) => {
    using user = server(inOrder(calling("logs"), "Done."));

    // The provider may well refuse it for its size.
    await runWith(model, "inline").catch(() => {});

    expect(user.requests[1].text.includes(JSON.stringify(text))).toBe(true);
  },
  60_000,
);

test("otherwise the model gets the start of it, and can retrieve its last line", async () => {
  const lines = text.split("\n").length - 1;
  const recovery_handle = `ccr_${new Bun.CryptoHasher("sha256").update(text).digest("hex").slice(0, 16)}`;
  const retrieving = calling(["cave_retrieve", { recovery_handle, lines: `${lines}-` }]);
  using user = server(inOrder(calling("logs"), retrieving, "Done."));

  await runWith("anthropic/claude-sonnet-4-6", "page");

  expect(user.requests[1].text).toContain(`${recovery_handle} has the rest: ask for lines 223-${lines},`);
  expect(user.requests[2].text).toContain(JSON.stringify(`${lines}:a "quoted" ✓ line\n`));
  expect(user.requests[2].text.length).toBeLessThan(20_000);
}, 60_000);
