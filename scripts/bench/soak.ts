// 40,000 requests through `wrap` under a cap, eight conversations at a time. Linux only. Usage: bun scripts/bench/soak.ts
import { testLog } from "../../src/cli/demo/script.ts";
import { startSimulator } from "../../test/support/simulator/index.ts";
import { compileIfStale } from "../compile.ts";
import { openLiveProxy } from "./live-proxy.ts";
import { median, memoryMb, scratchEnv, verdict } from "./measure.ts";

const REQUESTS = 40_000;
const CALLS_PER_CONVERSATION = 25;

compileIfStale();
using provider = startSimulator({ countTokens: (text) => text.length >> 2 });
const proxy = await openLiveProxy(["wrap", "--max-cost", "100000"], provider.url, scratchEnv());
const samples: number[] = [];
let sent = 0;

async function converse(): Promise<void> {
  const messages: object[] = [{ role: "user", content: `Task ${sent}` }];
  const request = { model: "claude-sonnet-4-6", max_tokens: 100, stream: true, cache_control: { type: "ephemeral" } };
  for (let call = 0; call < CALLS_PER_CONVERSATION && sent < REQUESTS; call++) {
    const id = `call_${++sent}`;
    if (sent % (REQUESTS / 100) === 0) samples.push(memoryMb(proxy.pid, "VmRSS"));
    const body = JSON.stringify({ ...request, tools: [{ name: "cave_retrieve" }], messages });
    const response = await fetch(`${proxy.anthropic}/v1/messages`, { method: "POST", body });
    if (!(await response.text()).includes("message_stop"))
      throw new Error(`Request ${id} got status ${response.status}.`);
    provider.requests.length = 0;
    const content = `${id}\n${testLog(sent, false).slice(0, call % 5 === 0 ? 16_000 : 800)}`;
    messages.push(
      { role: "assistant", content: [{ type: "tool_use", id, name: "Bash", input: { command: "npm test" } }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: id, content }] },
    );
  }
}

await Promise.all(
  Array.from({ length: 8 }, async () => {
    while (sent < REQUESTS) await converse();
  }),
);
await proxy.finish();

const fifths = [0, 1, 2, 3, 4].map((fifth) => median(samples.slice(20 * fifth, 20 * fifth + 20)));
const growth = Number(fifths[4]) / Number(fifths[2]);
verdict(
  `memory in each fifth of the run: ${fifths.map(Math.round).join(", ")} MB (the last within 10% of the third)`,
  growth < 1.1,
);
