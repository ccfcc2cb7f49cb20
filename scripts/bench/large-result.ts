// Peak memory for one very large tool result of each shape, until the process exits. Linux only.
// Usage: large-result.ts [MEGABYTES]
import { join } from "node:path";
import { testLog } from "../../src/cli/demo/script.ts";
import { table } from "../../src/report/table.ts";
import { startSimulator } from "../../test/support/simulator/index.ts";
import { compileIfStale, executable } from "../compile.ts";
import { openLiveProxy } from "./live-proxy.ts";
import { scratchEnv, scratchFolder, verdict, watchPeakMb } from "./measure.ts";

const megabytes = Number(process.argv[2] ?? 62);
const WORDS = ["cache", "worker", "order", "session", "socket", "index", "render"];
const word = (n: number): string => WORDS[n % WORDS.length] as string;
const amount = (n: number): number => (n * 7919) % 99_991;

/** One character past Latin-1, such as a tick, makes a string take two bytes for every character. */
const SHAPES: Record<string, (n: number) => string> = {
  "test run": (n) => testLog(n, n === 0),
  "test run with ticks": (n) => `  ✓ ${word(n)} handles case ${n} of the suite (${amount(n) % 90} ms)`,
  log: (n) => `2027-01-01T10:00:00Z ${n % 9000 ? "INFO" : "ERROR"} ${word(n)} request id=${amount(n)} served`,
  "JSON Lines": (n) => JSON.stringify({ id: n, name: word(n), status: n % 9000 ? "ok" : "failed", cents: amount(n) }),
  CSV: (n) => `${n},${word(n)},${n % 9000 ? "ok" : "failed"},${amount(n)}`,
  search: (n) => `src/${word(n >> 5)}/file${n >> 5}.ts:${(n % 32) + 1}:  const ${word(n)} = read(${amount(n)});`,
  source: (n) => `function ${word(n)}${n}(a) {\n  return a + ${amount(n)};\n}`,
};

function fill(write: (n: number) => string): string {
  const lines: string[] = [];
  for (let size = 0; size < megabytes * 1e6; size += (lines.at(-1) as string).length + 1)
    lines.push(write(lines.length));
  return lines.join("\n");
}

function toRequest(content: string): Buffer {
  const messages = [
    { role: "user", content: "Run it." },
    { role: "assistant", content: [{ type: "tool_use", id: "call_1", name: "Bash", input: { command: "npm test" } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "call_1", content }] },
  ];
  const tools = [{ name: "cave_retrieve" }];
  return Buffer.from(JSON.stringify({ model: "claude-sonnet-4-6", max_tokens: 100, tools, messages }));
}

let sentBytes = 0;
// The simulator would refuse a request that is this far over the context window.
using provider = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  maxRequestBodySize: 3 * megabytes * 1e6,
  async fetch(request) {
    sentBytes = (await request.arrayBuffer()).byteLength;
    const usage = { input_tokens: 1000, output_tokens: 1 };
    return Response.json({ type: "message", content: [], stop_reason: "end_turn", usage });
  },
});

async function throughProxy(command: string, body: Buffer): Promise<number> {
  const proxy = await openLiveProxy([command], provider.url.origin, scratchEnv());
  const peakMb = watchPeakMb(proxy.pid);
  const response = await fetch(`${proxy.anthropic}/v1/messages`, { method: "POST", body });
  if (!(await response.text()).includes("end_turn")) throw new Error(`${command} answered ${response.status}.`);
  await proxy.finish();
  return peakMb;
}

const AGENT = `import { readFileSync } from "node:fs";
import { agent, schema, tool } from "@caveman-ai/agent";
const execute = () => readFileSync(new URL("result", import.meta.url), "utf8");
const access = { read: ["./result"] };
const logs = tool({ name: "logs", description: "Logs.", input: schema.object({}), effect: "read", access, execute });
export default agent({ id: "a", instructions: "Read.", model: "anthropic/claude-sonnet-4-6", tools: [logs] });`;

const folder = scratchFolder();
using simulator = startSimulator({
  respond: ({ blocks }) =>
    blocks.some(({ kind }) => kind === "tool_result") ? "Done." : { toolCalls: [{ name: "logs" }] },
});

async function throughCommand(...args: string[]): Promise<number> {
  const env = scratchEnv({ ANTHROPIC_BASE_URL: simulator.url, ANTHROPIC_API_KEY: "none" });
  const child = Bun.spawn([executable, ...args], { cwd: folder, env, stdout: "ignore", stderr: "ignore" });
  const peakMb = watchPeakMb(child.pid);
  if ((await child.exited) !== 0) throw new Error(`${args[0]} failed.`);
  return peakMb;
}

await Bun.write(join(folder, "agent.ts"), AGENT);
compileIfStale();
const rows = [["Peak, in times the result", "MB", "trial", "wrap", "compress", "run", "bytes sent by wrap"]];
let [worst, areShortened] = [0, true];
for (const [shape, write] of Object.entries(SHAPES)) {
  const content = fill(write);
  const body = toRequest(content);
  await Bun.write(join(folder, "result"), content);
  const inputMb = Buffer.byteLength(content) / 1024 ** 2;
  const peaks = [
    await throughProxy("trial", body),
    await throughProxy("wrap", body),
    await throughCommand("compress", "result"),
    await throughCommand("run", "agent.ts", "Go"),
  ];
  const ratios = peaks.map((mb) => mb / inputMb);
  worst = Math.max(worst, ...ratios);
  if (!simulator.requests.at(-1)?.text.includes("ccr_")) throw new Error(`run made no view of the ${shape}.`);
  areShortened &&= shape === "source" || sentBytes < body.length / 100;
  rows.push([shape, inputMb.toFixed(0), ...ratios.map((ratio) => ratio.toFixed(1)), String(sentBytes)]);
}
console.log(table(rows));
verdict(`the highest peak is ${worst.toFixed(1)} times the result (under 5)`, worst < 5);
verdict("wrap sends under 1% of every shape but source", areShortened);
