import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { BEDROCK } from "../../src/clients/clouds.ts";
import { prepareLaunch } from "../../src/clients/index.ts";
import { routeTo } from "../../src/clients/upstream.ts";
import { proxyHandler } from "../../src/gateway/handler.ts";
import { createMeter } from "../../src/wire/index.ts";
import { findEndpoint } from "../../src/wire/transport.ts";
import { bareGateway } from "../support/gateway.ts";
import { machine } from "../support/machine.ts";
import { awsFrame } from "../support/simulator/clouds.ts";

const ORIGIN = "http://127.0.0.1:1";
const BODY = JSON.stringify({ max_tokens: 10, messages: [{ role: "user", content: "Hello" }] });

/** Claude Code's routes with these variables, in front of a `fetch` that reaches no network and bills 100,000 tokens. */
async function routed(env, served = "claude-opus-5-6") {
  using user = machine(env);
  const launch = prepareLaunch({ command: ["claude"], env: user.env, cwd: user.project, proxyOrigin: ORIGIN });
  launch.cleanup();
  const urls = [];
  const gateway = await bareGateway({
    async fetch(url) {
      urls.push(url);
      return Response.json({ type: "message", model: served, usage: { input_tokens: 1e5, output_tokens: 0 } });
    },
  });
  const handle = proxyHandler({ gateway, routes: () => launch.routes, onProblem() {} });
  async function send(url, headers = {}, method = "POST") {
    const body = method === "POST" ? BODY : null;
    const response = await handle(new Request(url, { method, headers: { host: "127.0.0.1", ...headers }, body }));
    return { status: response.status, text: await response.text() };
  }
  return { env: launch.env, send, urls, records: gateway.records };
}

test.each([
  ["global", "claude-opus-5-6", "aiplatform.googleapis.com", 0.4],
  ["eu", "claude-opus-5-6", "aiplatform.eu.rep.googleapis.com", 0.44],
  ["us-east5", "claude-haiku-4-5@20251001", "us-east5-aiplatform.googleapis.com", 0.11],
  ["us-east5", "claude-sonnet-4@20250514", "us-east5-aiplatform.googleapis.com", 0.3],
])("on Vertex AI, %s and %s go to %s and cost $%d", async (location, model, host, usd) => {
  const { env, send, urls, records } = await routed({ CLAUDE_CODE_USE_VERTEX: "1" }, model.replace("@", "-"));
  const path = `/projects/p/locations/${location}/publishers/anthropic/models/${model}:rawPredict`;

  await send(env.ANTHROPIC_VERTEX_BASE_URL + path);

  expect(urls).toEqual([`https://${host}/v1${path}`]);
  expect(records).toMatchObject([{ billing: "api", cost: { usd, gap: null } }]);
});

const WITH_KEY = { CLAUDE_CODE_USE_BEDROCK: "1", AWS_BEARER_TOKEN_BEDROCK: "dummy", AWS_REGION: "eu-west-1" };
const ARN = "arn:aws:bedrock:eu-west-1:123456789012";

test.each([
  ["global.anthropic.claude-opus-5-6", "claude-opus-5-6", 0.4],
  ["eu.anthropic.claude-opus-5-6", "claude-opus-5-6", 0.44],
  ["eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001", 0.11],
  ["global.anthropic.claude-opus-5-6", "claude-haiku-4-5-20251001", 0.1],
  [`${ARN}:inference-profile/global.anthropic.claude-opus-5-6`, "claude-opus-5-6", 0.4],
  [`${ARN}:application-inference-profile/a1b2c3`, "claude-opus-5-6", 0.44],
])("on Bedrock, %s answered by %s costs $%d", async (id, served, usd) => {
  const { env, send, urls, records } = await routed(WITH_KEY, served);
  const path = `/model/${encodeURIComponent(id)}/invoke`;

  await send(env.ANTHROPIC_BEDROCK_BASE_URL + path);

  expect(urls).toEqual([`https://bedrock-runtime.eu-west-1.amazonaws.com${path}`]);
  expect(records).toMatchObject([{ billing: "api", cost: { usd, gap: null } }]);
});

test.each([
  ["anthropic.claude-opus-5-6", "claude-opus-5-6", 0.48],
  ["us-gov.anthropic.claude-opus-5-6", "claude-opus-5-6", 0.48],
  ["anthropic.claude-sonnet-4-20250514-v1:0", "claude-sonnet-4-20250514", 0.36],
  ["arn:aws-us-gov:bedrock:us-gov-west-1::foundation-model/anthropic.claude-opus-5-6", "claude-opus-5-6", 0.48],
  ["arn:aws-us-gov:bedrock:us-gov-west-1:123456789012:application-inference-profile/a1", "claude-opus-5-6", 0.48],
])("in GovCloud, %s answered by %s costs $%d", async (id, served, usd) => {
  const { env, send, records } = await routed({ ...WITH_KEY, AWS_REGION: "us-gov-west-1" }, served);

  await send(`${env.ANTHROPIC_BEDROCK_BASE_URL}/model/${encodeURIComponent(id)}/invoke`);

  expect(records).toMatchObject([{ cost: { usd, gap: null } }]);
});

test("on Bedrock, profiles are listed on their own host, and neither another maker nor another tier is priced as Claude", async () => {
  const { env, send, urls, records } = await routed(WITH_KEY);
  const base = env.ANTHROPIC_BEDROCK_BASE_URL;

  await send(`${base}/inference-profiles?type=SYSTEM_DEFINED`, {}, "GET");
  await send(`${base}/model/amazon.titan-embed-text-v2:0/invoke`);
  await send(`${base}/model/eu.anthropic.claude-opus-5-6/invoke`, { "x-amzn-bedrock-service-tier": "flex" });

  expect(urls[0]).toBe("https://bedrock.eu-west-1.amazonaws.com/inference-profiles?type=SYSTEM_DEFINED");
  expect(records).toMatchObject([{ service: { tier: "flex" }, cost: { gap: "unpriced" } }]);
});

test.each([
  [{ AWS_REGION: "example.com/" }, "no AWS region"],
  [{ ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION: "us-west-2" }, "two regions"],
  [{ CLAUDE_CODE_USE_MANTLE: "1" }, "Mantle"],
])("Bedrock with %j is refused, and no host is guessed", async (env, cause) => {
  await expect(routed({ ...WITH_KEY, ...env })).rejects.toThrow(cause);
});

test("Bedrock's frames give the same bill however they are chunked, and a damaged one is noticed", async () => {
  const events = [
    { type: "message_start", message: { id: "msg_bdrk_1", usage: { input_tokens: 7, output_tokens: 1 } } },
    { type: "content_block_delta", delta: { text: "語" } },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 5 } },
    { type: "message_stop" },
  ];
  const stream = Buffer.concat(events.map((event) => awsFrame(JSON.stringify(event))));
  const newMeter = () => createMeter(findEndpoint("/model/anthropic.claude-opus-5-6/invoke-with-response-stream"));

  await fc.assert(
    fc.property(fc.array(fc.nat(stream.length)), (cuts) => {
      const meter = newMeter();
      const ends = [...cuts.sort((a, b) => a - b), stream.length];
      for (const [index, end] of ends.entries()) meter.push(stream.subarray(ends[index - 1] ?? 0, end));
      expect(meter.reading).toMatchObject({ usage: { input: 7, output: 5 }, outputBytes: 3, closed: true });
    }),
    { seed: 1 },
  );
  expect(() => newMeter().push(stream.with(100, 0))).toThrow("checksum");
});

test.each([
  ["us-west-2", "us-west-2"],
  ["s3-us-west-1", "eu-west-1"],
  ["example.com#", "eu-west-1"],
])("a call signed for %s goes to Bedrock in %s", async (signed, region) => {
  const { upstream } = routeTo("/bedrock", BEDROCK.upstream(undefined, { AWS_REGION: "eu-west-1" }));
  const authorization = `AWS4-HMAC-SHA256 Credential=ID/20270101/${signed}/bedrock/aws4_request, SignedHeaders=host, Signature=0`;

  expect(await upstream(new Headers({ authorization }), "/model/m/invoke")).toBe(
    `https://bedrock-runtime.${region}.amazonaws.com`,
  );
});
