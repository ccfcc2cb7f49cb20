import { expect, test } from "bun:test";
import { chmodSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { caveman, machine } from "../support/machine.ts";
import { openProxy, question } from "../support/proxy.ts";
import { inOrder, startSimulator } from "../support/simulator/index.ts";

// Like the real one, it prefers --settings to its own settings file, and that to the environment, and it logs its calls.
const CLAUDE = `#!${process.execPath}
const args = process.argv.slice(2);
const file = args.findLast((word) => word.startsWith("--settings="))?.slice(11) ?? process.env.HOME + "/.claude/settings.json";
if (!args.includes("-p")) { console.log(args.join(" ")); process.exit(0); }
const { env } = await Bun.file(file).json();
const session = crypto.randomUUID();
const response = await fetch(env.ANTHROPIC_BASE_URL + "/v1/messages", {
  method: "POST",
  headers: { "x-claude-code-session-id": session },
  body: ${JSON.stringify(JSON.stringify(question()))},
});
const line = { type: "assistant", sessionId: session, cwd: process.cwd(), timestamp: new Date(), message: await response.json() };
if (response.ok) await Bun.write(process.env.HOME + "/.claude/projects/p/" + session + ".jsonl", JSON.stringify(line) + "\\n");
console.log(response.status, session, args.some((word) => word.startsWith("--mcp-config=")) ? "with tool" : "no tool");
if (args.includes("twice")) Bun.spawnSync(["claude", "-p", "once"], { stdout: "inherit" });
`;

function script(user, path: string, text: string) {
  chmodSync(user.write(path, text), 0o755);
}

function userWithClaude(url: string) {
  const user = machine();
  Object.assign(user.env, { PATH: `${user.project}/bin:/usr/bin:/bin`, TMPDIR: `${user.root}/tmp` });
  mkdirSync(user.env.TMPDIR);
  script(user, "bin/claude", CLAUDE);
  script(
    user,
    "bin/npx",
    `#!/bin/sh\n[ "$1" = -y ] || { echo "npx $*"; exit; }\nshift 2\nexec ${user.project}/bin/claude "$@"\n`,
  );
  user.write(`${user.home}/.claude/settings.json`, JSON.stringify({ env: { ANTHROPIC_BASE_URL: `${url}/gateway` } }));
  user.write(`${user.home}/.bash_profile`, `PATH=${user.env.PATH}\n`);
  return user;
}

const STARTS = {
  "a script": ["sh", "-c", "claude -p hi"],
  timeout: ["timeout", "120", "claude", "-p", "hi"],
  "timeout, by its path": ["timeout", "-k", "5", "120", "./bin/claude", "-p", "hi"],
  "a login shell that resets the PATH": ["bash", "-lc", "timeout 120 claude -p hi"],
  "a script that clears its environment": ["sh", "-c", 'env -i PATH="$PATH" HOME="$HOME" claude -p hi'],
  npx: ["npx", "-y", "@anthropic-ai/claude-code@latest", "-p", "hi"],
  "npx in a script": ["sh", "-c", "npx -y @anthropic-ai/claude-code -p hi"],
};

for (const [name, command] of Object.entries(STARTS)) {
  test(`an agent started by ${name} keeps its upstream, has the retrieve tool, and is under the cap`, async () => {
    using provider = startSimulator();
    using user = userWithClaude(provider.url);

    const roomy = await user.run(["wrap", "--max-cost", "1", "--", ...command]);
    const tight = await user.run(["wrap", "--max-cost", "0.00001", "--", ...command]);

    expect(roomy.stdout).toMatch(/^200 \S+ with tool\n$/);
    expect(roomy.stderr).toMatch(/in 1 call\n/);
    expect(roomy.stderr).not.toContain("warning");
    expect(tight.stdout).toStartWith("429");
    expect(provider.requests.map(({ path }) => path)).toEqual(["/gateway/v1/messages"]);
    expect(readdirSync(user.env.TMPDIR)).toEqual([]);
  });
}

test("a trial records an agent that another agent starts, and each with the upstream of its own folder", async () => {
  using provider = startSimulator();
  using user = userWithClaude(provider.url);
  user.write("b/.claude/settings.json", JSON.stringify({ env: { ANTHROPIC_BASE_URL: `${provider.url}/b` } }));

  await user.run(["trial", "--", "sh", "-c", "claude -p twice; cd b; claude -p once"]);

  expect(provider.requests.map(({ path }) => path.split("/")[1])).toEqual(["gateway", "gateway", "b"]);
  expect((await user.json(["trial", "report", "--json"])).headline.requests).toBe(3);
});

test("a wrapper that looks the agent up again on the PATH reaches the real one", async () => {
  using provider = startSimulator();
  using user = userWithClaude(provider.url);
  const next = 'for one in $(which -a claude); do [ "$one" = "$0" ] || exec "$one" "$@"; done';
  script(user, "shims/claude", `#!/bin/sh\n${next}\n`);
  const env = { PATH: `${user.project}/shims:${user.env.PATH}` };

  for (const command of [["claude", "-p", "hi"], STARTS["a script"]]) {
    expect((await user.run(["wrap", "--", ...command], { env })).stderr).toMatch(/in 1 call\n/);
  }
});

test("what calls no model runs as it was given, and the user's BASH_ENV is still read", async () => {
  using user = userWithClaude("http://127.0.0.1:9");
  const BASH_ENV = user.write("my env", "MINE=read");
  const line = 'claude mcp list; npx prettier .; command -v codex || echo "no codex, $MINE"';

  const { stdout } = await user.run(["wrap", "--", "bash", "-c", line], { env: { BASH_ENV } });

  expect(stdout).toBe("mcp list\nnpx prettier .\nno codex, read\n");
});

test("an agent keeps its caller's process id, descriptors and arguments", async () => {
  using user = userWithClaude("http://127.0.0.1:9");
  script(user, "bin/claude", '#!/bin/sh\necho $$; cat <&5; shift 3; printf "[%s]" "$@"\n');
  user.write("token", "passed\n");
  const odd = "it's $(touch ran) `a`\n\n";

  const { stdout } = await user.run(["wrap", "--", "sh", "-c", 'echo $$; exec claude "$0" "" 5<token', odd]);

  const [pid] = stdout.split("\n");
  expect(stdout).toBe(`${pid}\n${pid}\npassed\n[${odd}][]`);
});

test("an agent that cannot be routed is not started under a cap, and is named without one", async () => {
  using provider = startSimulator();
  using user = userWithClaude(provider.url);
  const command = ["--", "sh", "-c", "CLAUDE_CODE_USE_FOUNDRY=1 claude -p hi"];

  const capped = await user.run(["wrap", "--max-cost", "1", ...command]);
  const free = await user.run(["wrap", ...command]);

  expect(capped).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringContaining("Microsoft Foundry") });
  expect(free).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("claude ran without Caveman") });
});

test.each([["wrap"], ["trial"]])("%s says so when an agent's log holds calls that went round it", async (mode) => {
  using provider = startSimulator();
  using user = userWithClaude(provider.url);
  await user.run(["wrap", "--", "sh", "-c", "./bin/claude -p earlier"]);

  const { stderr } = await user.run([mode, "--", "sh", "-c", "claude -p seen; ./bin/claude -p a; ./bin/claude -p b"]);

  expect(stderr).toContain("claude logged 2 model calls during this session that did not go through it");
});

test.each([
  ["wrap", "wrap"],
  ["wrap", "trial"],
  ["trial", "wrap"],
])("%s around %s counts each call once", async (outer, inner) => {
  using provider = startSimulator();
  using user = userWithClaude(provider.url);

  const { stderr } = await user.run([outer, "--", caveman, inner, "--", "claude", "-p", "twice"]);

  expect(provider.requests.map(({ path }) => path)).toEqual(["/gateway/v1/messages", "/gateway/v1/messages"]);
  expect((await user.json(["usage", "--json"])).totals.requests).toBe(2);
  expect(stderr).toMatch(/in 2 calls\n(.*\n)+Recorded apart/);
  expect(stderr).not.toContain("did not go through");
});

test.each([
  ["outer", ["0.3", "9", "9"]],
  ["middle", ["9", "0.3", "9"]],
  ["inner", ["9", "9", "0.3"]],
])("of three nested caps, the %s one holds when it is the lowest", async (_, caps) => {
  using provider = startSimulator({ respond: () => ({ text: "Long.", usage: { output: 10_000 } }) });
  using user = machine();
  const wraps = caps.flatMap((cap) => ["--", caveman, "wrap", "--max-cost", cap]).slice(2);
  using proxy = await openProxy(user, wraps, provider.url);

  const statuses = [];
  for (let call = 0; call < 6; call++)
    statuses.push((await proxy.post("anthropic", question({ max_tokens: 10_000 }))).status);
  await proxy.finish();

  expect([statuses[0], statuses.at(-1)]).toEqual([200, 429]);
  const { totals } = await user.json(["usage", "--json"]);
  expect(totals.requests).toBe(provider.requests.length);
  expect(totals.cost_usd).toBeWithin(0.25, 0.3);
});

test("a trial inside a wrap changes no byte", async () => {
  using provider = startSimulator({ respond: inOrder("One.") });
  using user = machine();
  using proxy = await openProxy(user, ["wrap", "--", caveman, "trial"], provider.url);
  const log = Array.from({ length: 2000 }, (_, line) => `2026-12-01T10:00:00Z INFO request ${line} served`).join("\n");
  const body = question({
    tools: [{ name: "cave_retrieve", input_schema: {} }],
    messages: [
      { role: "user", content: "Read it." },
      { role: "assistant", content: [{ type: "tool_use", id: "a", name: "Bash", input: { command: "./serve" } }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content: log }] },
    ],
  });

  await proxy.post("anthropic", body);

  expect(provider.requests[0].text).toBe(JSON.stringify(body));
});

test("the line that resumes an agent in a script has its folder, its options and its session, and no key", async () => {
  using user = userWithClaude("http://127.0.0.1:9");
  user.write("my app/notes", "");
  const line = `cd 'my app'; claude -p 'fix it' --model opus --allowedTools 'Bash(git *)' Read --api-key sk-1`;

  const { stdout, stderr } = await user.run(["wrap", "--max-cost", "0.00001", "--", "sh", "-c", line]);

  const options = `--model opus --allowedTools 'Bash(git *)' Read --api-key '<as before>'`;
  expect(stderr).toEndWith(
    `  cd '${user.project}/my app' && caveman wrap --max-cost 0.01 claude -p Continue. ${options} --resume ${stdout.split(" ")[1]}\n`,
  );
});

test("an agent that its script left behind is stopped with the session", async () => {
  using user = userWithClaude("http://127.0.0.1:9");
  script(user, "bin/claude", `#!/bin/sh\ntrap 'touch stopped; exit' TERM\necho >ready\nwhile :; do sleep 0.05; done\n`);

  await user.run(["wrap", "--", "sh", "-c", "mkfifo ready; claude -p hi & cat ready"]);

  expect(existsSync(`${user.project}/stopped`)).toBe(true);
});

test("a cap that comes after an agent's name is refused, and after another command's it is warned of", async () => {
  using user = userWithClaude("http://127.0.0.1:9");

  const agent = await user.run(["wrap", "claude", "--max-cost", "5"]);
  const other = await user.run(["wrap", "--", "echo", "--max-cost=5"]);

  expect(agent).toMatchObject({
    exitCode: 2,
    stdout: "",
    stderr: expect.stringContaining("caveman wrap --max-cost N"),
  });
  expect(other).toMatchObject({
    exitCode: 0,
    stdout: "--max-cost=5\n",
    stderr: expect.stringContaining("not to Caveman"),
  });
});
