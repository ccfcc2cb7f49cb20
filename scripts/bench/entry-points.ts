// What each way into the proxy adds to a call, on a small request, a usual one and one ten times that. Linux only.
// Usage: bun scripts/bench/entry-points.ts
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { table } from "../../src/report/table.ts";
import { compileIfStale, executable } from "../compile.ts";
import { openLiveProxy } from "./live-proxy.ts";
import { interleave, MAX_GROWTH, median, scratchEnv, timeCommand, verdict } from "./measure.ts";

const KILOBYTES = [2, 400, 4000];
const CALLS_PER_ROUND = 8;
const ROUNDS = 3;
const MODEL = "claude-opus-5-6";

type Arm = { url: string; headers: Record<string, string>; tls?: { ca: string } };

function turn(conversation: number, at: number): object[] {
  const id = `toolu_${conversation}_${at}`;
  const content = Array.from({ length: 40 }, (_, line) => `const "${id}" = step(${line}, ${at});`).join("\n");
  return [
    { role: "assistant", content: [{ type: "tool_use", id, name: "Read", input: { file_path: `/src/${at}.ts` } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: id, content }] },
  ];
}

let conversations = 0;

/** Each call adds a turn. The first, which brings the whole history at once, is not timed. */
async function latencies({ url, headers, tls }: Arm, kilobytes: number): Promise<number[]> {
  const conversation = ++conversations;
  const turns = Math.floor((1000 * kilobytes) / JSON.stringify(turn(conversation, 100)).length);
  const history = Array.from({ length: turns }, (_, at) => turn(conversation, at)).flat();
  const fields = {
    model: MODEL,
    max_tokens: 100,
    cache_control: { type: "ephemeral" },
    tools: [{ name: "cave_retrieve" }],
  };
  const messages: object[] = [{ role: "user", content: `Task ${conversation}` }, ...history];
  const samples: number[] = [];
  for (let call = 0; call <= CALLS_PER_ROUND; call++) {
    messages.push({ role: "assistant", content: "Done." }, { role: "user", content: `Step ${call}` });
    const body = Buffer.from(JSON.stringify({ ...fields, messages }));
    const started = performance.now();
    const answer = await (await fetch(url, { method: "POST", headers, body, tls })).text();
    if (call > 0) samples.push(performance.now() - started);
    if (!answer.includes("end_turn")) throw new Error(`A call was answered with: ${answer.slice(0, 300)}`);
    // A model takes seconds to answer, in which the proxy finishes storing the last call.
    await Bun.sleep(call === 0 ? 30 + kilobytes / 10 : 30);
  }
  return samples;
}

compileIfStale();
using upstream = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  async fetch(request) {
    const usage = { input_tokens: Math.ceil((await request.arrayBuffer()).byteLength / 5), output_tokens: 1 };
    return Response.json({ type: "message", model: MODEL, stop_reason: "end_turn", usage });
  },
});
const { origin } = upstream.url;
const headers = { "x-api-key": "none" };

const budgeted = scratchEnv();
await timeCommand([executable, "budget", "set", "--day", "1000000"], budgeted);
const onBedrock = scratchEnv({
  CLAUDE_CODE_USE_BEDROCK: "1",
  ANTHROPIC_BEDROCK_BASE_URL: origin,
  AWS_ACCESS_KEY_ID: "AKIABENCH",
  AWS_SECRET_ACCESS_KEY: "none",
  AWS_EC2_METADATA_DISABLED: "true",
});
const proxies = {
  trial: await openLiveProxy(["trial"], origin, scratchEnv()),
  wrap: await openLiveProxy(["wrap"], origin, scratchEnv()),
  "wrap --lean": await openLiveProxy(["wrap", "--lean"], origin, scratchEnv()),
  "wrap, with a cap and a budget": await openLiveProxy(["wrap", "--max-cost", "1000000"], origin, budgeted),
};
const bedrock = await openLiveProxy(["wrap"], origin, onBedrock);
const enabled = scratchEnv({ ANTHROPIC_BASE_URL: origin });
await timeCommand([executable, "enable", "claude"], enabled);
const listener = JSON.parse(readFileSync(join(enabled.HOME as string, ".claude/settings.json"), "utf8")).env;

const scope = "AKIABENCH/20270101/us-east-1/bedrock/aws4_request";
const arms: Record<string, Arm> = {
  direct: { url: `${origin}/v1/messages`, headers },
  ...Object.fromEntries(
    Object.entries(proxies).map(([name, { anthropic }]) => [name, { url: `${anthropic}/v1/messages`, headers }]),
  ),
  "wrap, signing for Bedrock": {
    url: `${bedrock.bedrock}/model/global.anthropic.${MODEL}/invoke`,
    headers: { authorization: `AWS4-HMAC-SHA256 Credential=${scope}, SignedHeaders=host, Signature=0` },
  },
  "the listener": {
    url: `${listener.ANTHROPIC_BASE_URL}/v1/messages`,
    headers,
    tls: { ca: readFileSync(join(enabled.HOME as string, ".caveman/listener-ca.pem"), "utf8") },
  },
};

const added = new Map<string, number[]>(
  Object.keys(arms)
    .slice(1)
    .map((name) => [name, []]),
);
for (const kilobytes of KILOBYTES) {
  const runs = Object.entries(arms).map(([name, arm]) => [name, () => latencies(arm, kilobytes)]);
  const samples = await interleave<string, number[]>(Object.fromEntries(runs), ROUNDS);
  const msOf = (name: string): number => median(samples[name]?.flat() ?? []);
  for (const [name, times] of added) times.push(msOf(name) - msOf("direct"));
}
const rows = [...added].map(([name, times]) => [name, ...times.map((ms) => ms.toFixed(1))]);
console.log(table([["ms added, by KB of request", ...KILOBYTES.map(String)], ...rows]));
const growth = Math.max(...[...added.values()].map(([, usual = 1, large = 0]) => large / usual));
verdict(
  `ten times the request takes at most ${growth.toFixed(1)} times as long (at most ${MAX_GROWTH})`,
  growth <= MAX_GROWTH,
);
await Promise.all([...Object.values(proxies), bedrock].map((proxy) => proxy.finish()));
await timeCommand([executable, "stop"], enabled);
