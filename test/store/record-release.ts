// Uses a released executable as a person would, and keeps the files that it wrote and the answers that it gave.
// Usage: CAVEMAN_BIN=RELEASED bun test/store/record-release.ts test/store/releases/NAME.tar.gz
import { readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { machine } from "../support/machine.ts";
import { openProxy, question, upstreamsAt } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";

const AGENT = `import { agent, eval as defineEval, memory } from "@caveman-ai/agent";
export default agent({ id: "support", instructions: "Help.", model: "anthropic/claude-haiku-4-5", memory: memory({ namespace: "notes", ttl: "36500d", recallBudget: 500 }) });
export const evals = [defineEval({ id: "greets", approved: true, input: "Hello", quality: [{ type: "contains", fragments: ["Done"] }] })];`;
const CODEX_CONFIG = '# Mine\nmodel = "gpt-5.5"\n';
const log = Array.from({ length: 900 }, (_, job) => `2027-01-01T10:00:00Z INFO job ${job} finished`).join("\n");

using provider = startSimulator({
  respond: ({ blocks }) =>
    blocks.at(-1).text.includes("Remember this")
      ? { toolCalls: [{ name: "cave_memory_remember", input: { text: "Prefers email" } }] }
      : "Done.",
});
using user = machine();
const env = { ...upstreamsAt(provider.url), ANTHROPIC_API_KEY: "none" };
async function use(line: string[], options = { env }) {
  const { stdout, stderr, exitCode } = await user.run(line, options);
  if (exitCode !== 0) throw new Error(`${line.join(" ")}: ${stderr}`);
  return stdout;
}

user.write(`${user.cavemanHome}/config.json`, JSON.stringify({ store: { expire_after_days: 36_500 } }));
const messages = [
  { role: "user", content: "Read the log." },
  { role: "assistant", content: [{ type: "tool_use", id: "1", name: "Bash", input: { command: "make" } }] },
  { role: "user", content: [{ type: "tool_result", tool_use_id: "1", content: log }] },
];
const request = question({ tools: [{ name: "cave_retrieve", input_schema: {} }], messages });
for (const command of [["trial", "--trial-id", "first"], ["wrap"]]) {
  using proxy = await openProxy(user, command, provider.url);
  await (await proxy.post("anthropic", request)).text();
  await proxy.finish();
}
const shortened = provider.requests.at(-1).body.messages;
user.write("agent.ts", AGENT);
await use(["build", "agent.ts"]);
await use(["run", "agent.ts", "Remember this"]);
user.write(`${user.home}/.codex/config.toml`, CODEX_CONFIG);
await use(["enable", "codex"], {});
await use(["stop"], {});

const usage = JSON.parse(await use(["usage", "--json"])).totals;
const { headline } = JSON.parse(await use(["trial", "report", "--json", "--trial-id", "first"]));
const facts = { root: user.root, usage, headline, request, shortened, log, config: CODEX_CONFIG };
user.write(`${user.root}/facts.json`, JSON.stringify(facts));
// These are the machine's own: a process id, a private key and certificates.
for (const name of readdirSync(user.cavemanHome).filter((each) => /^listener\.json$|\.pem$/.test(each)))
  rmSync(join(user.cavemanHome, name));
await Bun.$`tar czf ${resolve(process.argv[2])} --owner=0 --group=0 -C ${user.root} home project facts.json`;
