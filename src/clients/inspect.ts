// Starts the user's own agent against a stand-in for its provider, to see the first request that it sends.
import { randomUUID } from "node:crypto";
import { type Environment, LOOPBACK } from "../core/environment.ts";
import { attempt, CavemanError } from "../core/error.ts";
import type { Prompt } from "../core/prompt.ts";
import { readRequest } from "../wire/index.ts";
import { findCodec, findEndpoint } from "../wire/transport.ts";
import { withoutFallbacks } from "./fallbacks.ts";
import { prepareLaunch } from "./index.ts";
import { findPrograms } from "./launchers.ts";
import { PROFILES } from "./profiles/index.ts";

/** A server that `npx` has to fetch first can take this long. */
const SERVER_WAIT_MS = 30_000;
const REQUEST_WAIT_MS = 120_000;
const EXIT_WAIT_MS = 5000;
const MAX_BODY_BYTES = 64 * 1024 * 1024;

type OneCall = (prompt: string, origin: string, env: Environment) => { args: string[]; env?: Environment };

/** How each agent makes one call that it does not save, with all its servers up and nothing sent to its vendor. */
const ONE_CALL: Record<string, OneCall> = {
  claude: (prompt, _, { ANTHROPIC_API_KEY }) => ({
    args: ["-p", prompt, "--no-session-persistence"],
    env: {
      CLAUDE_CODE_MCP_STARTUP_WAIT_MS: `${SERVER_WAIT_MS}`,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // Without a key, it would take a subscription's login to Anthropic to fetch the profile.
      ANTHROPIC_API_KEY: ANTHROPIC_API_KEY || "caveman-inspect",
      ENABLE_CLAUDEAI_MCP_SERVERS: "false",
    },
  }),
  codex: (prompt, origin) => ({
    args: [
      ...["-c", `chatgpt_base_url="${origin}/"`, "-c", "analytics.enabled=false"],
      ...["-c", "mcp_optional_startup_grace_ms=0"],
      ...["exec", "--ephemeral", "--skip-git-repo-check", prompt],
    ],
  }),
};

export const INSPECTABLE_AGENTS: string[] = Object.keys(ONE_CALL);

/** Forwards nothing. It refuses every model call in the one way that no client retries, so no turn ever ends. */
function startStandIn(onPrompt: (prompt: Prompt) => void): Bun.Server<undefined> {
  return Bun.serve({
    hostname: LOOPBACK,
    port: 0,
    development: false,
    async fetch(request) {
      if (request.headers.has("upgrade")) return new Response(null, { status: 426 });
      const endpoint = request.method === "POST" && findEndpoint(new URL(request.url).pathname);
      if (!endpoint) return new Response(null, { status: 404 });
      const bytes = Buffer.from(await request.arrayBuffer());
      attempt(() => {
        const body = findCodec(request.headers)?.decode(bytes, { maxOutputLength: MAX_BODY_BYTES }) ?? bytes;
        onPrompt(readRequest(endpoint, body).prompt);
      });
      const error = { type: "rate_limit_error", message: "caveman inspect reads requests and answers none." };
      return Response.json({ type: "error", error }, { status: 429, headers: { "x-should-retry": "false" } });
    },
  });
}

export function findInstalled(agent: string, env: Environment, cwd: string): string {
  const [program] = findPrograms(agent, env, cwd);
  if (program) return program;
  throw new CavemanError("agent_missing", {
    kind: "usage",
    message: `${agent} is not on the PATH.`,
    hint: `Install it with \`npm install -g ${PROFILES.get(agent)?.npmPackage}\`.`,
  });
}

/** The agent's first request in `cwd`, without the message that prompted it. An abort ends the agent. */
export async function captureFirstRequest(
  agent: string,
  { env, cwd, signal }: { env: Environment; cwd: string; signal: AbortSignal },
): Promise<Prompt> {
  const question = `caveman inspect ${randomUUID()}`;
  const { promise: captured, resolve } = Promise.withResolvers<Prompt>();
  using standIn = startStandIn((prompt) => {
    // The agent's hooks may call a model too, and its own side calls have no tools.
    const blocks = prompt.blocks.filter(({ text }) => text.trim() !== question);
    const hasQuestion = prompt.blocks.some(({ text }) => text.includes(question));
    if (hasQuestion && blocks.some(({ kind }) => kind === "tool_schema")) resolve({ ...prompt, blocks });
  });
  const proxyOrigin = standIn.url.origin;
  const call = (ONE_CALL[agent] as OneCall)(question, proxyOrigin, env);
  const command = [findInstalled(agent, env, cwd), ...call.args];
  const launch = prepareLaunch({ command, env: { ...withoutFallbacks(env), ...call.env }, cwd, proxyOrigin });
  try {
    const child = Bun.spawn(launch.command, {
      cwd,
      env: launch.env,
      stdio: ["ignore", "pipe", "pipe"],
      timeout: REQUEST_WAIT_MS,
      signal,
    });
    const output = Promise.all([child.stdout.text(), child.stderr.text()]);
    const prompt = await Promise.race([captured, child.exited.then(() => undefined)]);
    const stop = setTimeout(() => child.kill(), EXIT_WAIT_MS);
    await child.exited.finally(() => clearTimeout(stop));
    if (prompt) return prompt;
    signal.throwIfAborted();
    // A server that it left running may hold the pipes open.
    const said = (await Promise.race([output, Bun.sleep(1000)]))?.join("\n").trim().split("\n").slice(-8).join("\n");
    throw new CavemanError("no_request", {
      message: `${agent} ended without sending a request.${said ? ` It said:\n${Bun.stripANSI(said)}` : ""}`,
      hint: `Check that \`${agent}\` starts in this folder and is logged in. Nothing was spent.`,
    });
  } finally {
    launch.cleanup();
  }
}
