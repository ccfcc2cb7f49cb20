import { expect, test } from "bun:test";
import { machine } from "../support/machine.ts";
import { launch, PROXY, refusalOf } from "./launching.ts";

test("any command runs as given, and each standard variable leads to the upstream that it had", () => {
  using user = machine();
  using run = launch(user, ["python", "agent.py", "-c"], { OPENAI_BASE_URL: "https://gw.example/openai/v1" });

  expect(run).toMatchObject({ agent: "python", command: ["python", "agent.py", "-c"] });
  expect(run.env.OPENAI_BASE_URL).toBe(`${PROXY}/openai/v1`);
  expect(run.upstreamOf(run.env.OPENAI_BASE_URL)).toBe("https://gw.example/openai/v1");
  expect(run.upstreamOf(run.env.ANTHROPIC_BASE_URL)).toBe("https://api.anthropic.com");
  expect(run.upstreamOf(run.env.GOOGLE_GEMINI_BASE_URL)).toBe("https://generativelanguage.googleapis.com");
});

test.each([
  [{}, "127.0.0.1"],
  [{ NO_PROXY: "localhost, .corp", no_proxy: "git.example" }, "localhost,.corp,git.example,127.0.0.1"],
  [{ no_proxy: "*" }, "*"],
])("calls to the proxy skip an outbound proxy, and the user's own exceptions stay: %j", (env, expected) => {
  using user = machine();

  expect(launch(user, ["node"], env).env).toMatchObject({ NO_PROXY: expected, no_proxy: expected });
});

test("an agent is recognised by the last part of its path", () => {
  using user = machine();
  using run = launch(user, ["/opt/tools/codex", "exec", "hi"]);

  expect(run.agent).toBe("codex");
  expect(run.command).toEqual(["/opt/tools/codex", "-c", `openai_base_url="${PROXY}/openai/v1"`, "exec", "hi"]);
});

test("a base URL that is no address is refused by its source, and not repeated", () => {
  using user = machine();

  const refusal = refusalOf(user, ["node"], { ANTHROPIC_BASE_URL: "sk-pasted-in-the-wrong-place" });

  expect(refusal).toContain("ANTHROPIC_BASE_URL");
  expect(refusal).not.toContain("sk-pasted");
});

test("a refused launch opens no trial and never starts the agent", async () => {
  using user = machine({ CLAUDE_CODE_USE_FOUNDRY: "1" });
  const agent = user.write("claude", "#!/bin/sh\necho started\n");
  Bun.spawnSync(["chmod", "+x", agent]);

  const trial = await user.run(["trial", "--trial-id", "first", "--", agent]);

  expect(trial).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringContaining("Microsoft Foundry") });
  expect((await user.run(["trial", "list", "--json"])).stdout).not.toContain("first");
});

test("a client that adds /v1 only to Anthropic's own address still reaches it, and a gateway's paths stay as they are", () => {
  using user = machine();
  using direct = launch(user, ["node"]);
  using gateway = launch(user, ["node"], { ANTHROPIC_BASE_URL: "https://gw.example/v1" });

  expect(direct.upstreamOf(`${direct.env.ANTHROPIC_BASE_URL}/messages`)).toBe("https://api.anthropic.com/v1/messages");
  expect(gateway.routes.filter(({ prefix }) => prefix.endsWith("/messages"))).toEqual([]);
});
