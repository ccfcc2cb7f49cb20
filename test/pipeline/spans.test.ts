import { expect, test } from "bun:test";
import { errorResponse } from "../../src/simulator/provider.ts";
import { machine } from "../support/machine.ts";
import { openProxy, question, serve } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";
import { startCollector } from "./collector.ts";

const usage = { input: 1000, cacheRead: 20_000, cacheWrite: 0, output: 100 };
const AS_JSON = { OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };

/** Runs an agent once, by default with export turned on. */
async function runExporting(collector, { env = {}, on = true, model = "claude-haiku-4-5", reply, prefix = [] } = {}) {
  using provider = startSimulator({ respond: () => reply ?? { text: "A private answer.", usage } });
  using user = machine({ ANTHROPIC_BASE_URL: provider.url, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, ...env });
  user.write(`${user.cavemanHome}/config.json`, JSON.stringify({ telemetry: { export: on } }));
  user.write(
    "agent.ts",
    `import { agent } from "@caveman-ai/agent";
    export default agent({ id: "support", instructions: "Some private rules.", model: "anthropic/${model}" });`,
  );
  user.write(
    "call.js",
    `const body = JSON.stringify({ model: "${model}", max_tokens: 500, messages: [{ role: "user", content: "A private question" }] });
    await (await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body })).text();`,
  );
  const args = prefix.length > 0 ? [...prefix, process.execPath, "call.js"] : ["run", "agent.ts", "A private question"];
  return { ...(await user.run(args)), requests: provider.requests };
}

test.each([
  ["run", []],
  ["trial", ["trial", "--"]],
])("a %s's call arrives as a GenAI span with its cost and without its content", async (kind, prefix) => {
  using collector = startCollector();
  const env = { ...AS_JSON, OTEL_SERVICE_NAME: "helpdesk", OTEL_EXPORTER_OTLP_HEADERS: "x-team=support" };

  const { requests } = await runExporting(collector, { env, prefix });

  expect(collector.spans()).toMatchObject([
    {
      name: "chat claude-haiku-4-5",
      "service.name": "helpdesk",
      "gen_ai.provider.name": "anthropic",
      "gen_ai.response.id": requests[0].responseId,
      "gen_ai.usage.input_tokens": 21_000,
      "gen_ai.usage.cache_read.input_tokens": 20_000,
      "gen_ai.usage.cache_write.input_tokens": 0,
      "gen_ai.usage.output_tokens": 100,
      "caveman.cost.usd": 0.0035,
      "caveman.session.kind": kind,
    },
  ]);
  expect(collector.received[0].headers.get("x-team")).toBe("support");
  expect(collector.received[0].text).not.toContain("private");
});

test("a call on a cloud names the cloud as its provider", async () => {
  using collector = startCollector();
  using provider = serve(() => Response.json({ type: "message", usage: { input_tokens: 9, output_tokens: 1 } }));
  using user = machine({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, ...AS_JSON });
  user.write(`${user.cavemanHome}/config.json`, JSON.stringify({ telemetry: { export: true } }));
  using proxy = await openProxy(user, ["trial"], provider.url);

  for (const path of [
    "/model/global.anthropic.claude-opus-5-6/invoke",
    "/projects/p/locations/global/publishers/anthropic/models/claude-opus-5-6:rawPredict",
  ])
    await (await fetch(proxy.base.anthropic + path, { method: "POST", body: JSON.stringify(question()) })).text();
  await proxy.finish();

  const names = collector.spans().map((span) => span["gen_ai.provider.name"]);
  expect(names.sort()).toEqual(["aws.bedrock", "gcp.vertex_ai"]);
});

test("protobuf is the default", async () => {
  using collector = startCollector();

  await runExporting(collector);

  const [{ path, headers, text }] = collector.received;
  expect([path, headers.get("content-type")]).toEqual(["/v1/traces", "application/x-protobuf"]);
  expect(text).toContain("gen_ai.usage.output_tokens");
});

test("an unpriced call's span has no cost, and a rejected call's has its status", async () => {
  using collector = startCollector();

  await runExporting(collector, { env: AS_JSON, model: "in-house" });
  await runExporting(collector, { env: AS_JSON, reply: errorResponse(401, "A private reason.") });

  const [unpriced, rejected] = collector.spans();
  expect([unpriced["caveman.cost.usd"], unpriced["caveman.cost.gap"]]).toEqual([undefined, "unpriced"]);
  expect(rejected).toMatchObject({ "error.type": "401", status: { code: 2 } });
  expect(collector.received[1].text).not.toContain("private");
});

test("the variables alone export nothing", async () => {
  using collector = startCollector();

  expect(await runExporting(collector, { on: false })).toMatchObject({ exitCode: 0 });
  expect(collector.received).toEqual([]);
});

test("a collector that never answers, or is gone, changes nothing about a run", async () => {
  using collector = startCollector(() => new Promise(() => {}));
  const answered = { exitCode: 0, stdout: "A private answer.\n" };

  expect(await runExporting(collector)).toMatchObject(answered);
  expect(collector.received).toHaveLength(1);
  collector.stop();
  expect(await runExporting(collector)).toMatchObject(answered);
});

test("asking for gRPC says what to set instead, and the run goes on", async () => {
  using collector = startCollector();

  const { exitCode, stderr } = await runExporting(collector, { env: { OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" } });

  expect(exitCode).toBe(0);
  expect(stderr).toContain("http/protobuf");
});
