import { expect, test } from "bun:test";
import { chmodSync, existsSync } from "node:fs";
import { machine } from "../../support/machine.ts";
import { question, upstreamsAt } from "../../support/proxy.ts";
import { startSimulator } from "../../support/simulator/index.ts";

const FILES = ["--report", "cost.json", "--summary", "cost.md"];

/** Sends a call for each size of question, and exits with the code. */
const program = (sizes: number[], code: number) => [
  process.execPath,
  "-e",
  `for (const size of ${JSON.stringify(sizes)}) {
    const body = { ...${JSON.stringify(question({ max_tokens: 60_000 }))}, messages: [{ role: "user", content: "a b ".repeat(size) }] };
    await (await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body: JSON.stringify(body) })).text();
  }
  process.exit(${code});`,
];
const [FITS, TOO_LARGE] = [1, 50_000];

test("a command that the guard stops exits with 3, and both files say why", async () => {
  using provider = startSimulator({ respond: () => ({ text: "Hi", usage: { input: 1000, output: 50 } }) });
  using user = machine(upstreamsAt(provider.url));
  user.write("cost.md", "An earlier step");
  user.write("cost.json", "stale");

  const { exitCode } = await user.run([
    "wrap",
    "--max-cost",
    "0.1",
    "--trial-id",
    "ci-7",
    ...FILES,
    "--",
    ...program([FITS, TOO_LARGE], 1),
  ]);

  expect(exitCode).toBe(3);
  expect(JSON.parse(user.read("cost.json"))).toMatchObject({
    trial_id: "ci-7",
    exit_code: 3,
    command_exit_code: 1,
    stopped_by_guard: true,
    totals: { requests: 1, cost_usd: 0.005 },
    cap: { max_cost_usd: 0.1, spent_usd: 0.005 },
    refusals: [{ code: "cave_run_cost_budget_exceeded" }],
    lowered_limits: [{ asked_tokens: 60_000, limit_tokens: provider.requests[0].body.max_tokens, cut: false }],
  });
  expect(user.read("cost.md")).toMatch(/^An earlier step\n\n### Caveman: .* was stopped by a limit\n/);
  expect(user.read("cost.md")).toContain("| Cap | $0.0050 of $0.1000 used |");
  expect(await user.json(["trial", "report", "--json", "--trial-id", "ci-7"])).toMatchObject({ cap_usd: 0.1 });
});

test.each([
  ["wrap", "succeeds after a refusal", [TOO_LARGE], 0, 0],
  ["wrap", "fails with no refusal", [FITS], 7, 7],
  ["wrap", "goes on after a refusal and then fails", [TOO_LARGE, FITS], 7, 7],
  ["wrap", "is interrupted after a refusal", [TOO_LARGE], 130, 130],
  ["trial", "fails on a refusal", [TOO_LARGE], 7, 3],
])("the exit code of a %s whose command %s", async (kind, _, sizes, code, expected) => {
  using provider = startSimulator();
  using user = machine(upstreamsAt(provider.url));

  expect((await user.run([kind, "--max-cost", "0.1", "--", ...program(sizes, code)])).exitCode).toBe(expected);
});

test("a budget's stop exits with 3 too, with no cap", async () => {
  using provider = startSimulator();
  using user = machine(upstreamsAt(provider.url));
  await user.run(["budget", "set", "--day", "0.1"]);

  const { exitCode, stderr } = await user.run(["wrap", "--", ...program([TOO_LARGE], 1)]);

  expect({ exitCode, stderr }).toEqual({ exitCode: 3, stderr: expect.stringContaining("daily budget") });
});

test.each([
  ["SIGTERM", 143],
  ["SIGINT", 130],
])("the files are written after %s", async (signal, code) => {
  using provider = startSimulator();
  using user = machine(upstreamsAt(provider.url));
  const signalsAndWaits = program([FITS], 0).map((word) =>
    word.replace("process.exit(0)", `process.kill(process.ppid, "${signal}"); setInterval(() => {}, 1000)`),
  );

  await user.run(["wrap", ...FILES, "--", ...signalsAndWaits]);

  expect(JSON.parse(user.read("cost.json"))).toMatchObject({ exit_code: code, cap: null, totals: { requests: 1 } });
  expect(user.read("cost.md")).toContain(`exited with ${code}`);
});

test.each([
  [["--report", "missing/cost.json"]],
  [["--report", "cost.json", "--summary", "."]],
  [["--report", "cost.json", "--summary", "./cost.json"]],
  [["--report", "cost.json", "--trial-id", "../up"]],
])("%j is refused before the command starts", async (options) => {
  using user = machine();

  expect(await user.run(["wrap", ...options, "--", "echo", "started"])).toMatchObject({ exitCode: 2, stdout: "" });
  expect(existsSync(`${user.project}/cost.json`)).toBe(false);
});

test("names stay text in the summary", async () => {
  const name = "a|b`<img src=x>[c](d)*e*@f```";
  using provider = startSimulator();
  using user = machine(upstreamsAt(provider.url));
  const body = JSON.stringify(question({ model: name }));
  const script = `await (await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body: '${body}' })).text();`;
  user.write("call.js", script);
  chmodSync(user.write(name, `#!/bin/sh\nexec ${process.execPath} call.js\n`), 0o755);

  for (const cap of [[], ["--max-cost", "1"]]) await user.run(["wrap", ...cap, ...FILES, "--", `./${name}`]);

  const html = Bun.markdown.html(user.read("cost.md"));
  const tags = new Set([...html.matchAll(/<(\w+)/g)].map(([, tag]) => tag));
  expect([...tags].sort().join(" ")).toBe("code h3 p pre strong table tbody td th thead tr");
  expect(html.split(Bun.escapeHTML(name)).length - 1).toBe(4);
});
