// The clouds' front doors. Each checks what the real one checks, and has the simulated provider answer.
import { createHash, createHmac } from "node:crypto";
import { crc32 } from "node:zlib";
import type { SimulatorOptions } from "../../../src/simulator/provider.ts";
import { serve } from "../proxy.ts";
import { startSimulator } from "./index.ts";

export const GOOGLE_TOKEN = "ya29.dummy-token";
export const BEDROCK_KEY = "ABSK-dummy-key";
/** Secrets by key id. A temporary key's session token is its id and `-token`. */
export const AWS_KEYS = {
  AKIAWORK: "dummy-work",
  AKIAOTHER: "dummy-other",
  ASIAFIRST: "dummy-1",
  ASIASECOND: "dummy-2",
};

/** An application inference profile, whose ARN does not name its model. */
export const PROFILE_ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2c3";
const PROFILE_MODEL = "arn:aws:bedrock:eu-west-1::foundation-model/anthropic.claude-opus-5-6";

const BEDROCK_PATH = /\/model\/([^/]+)\/(invoke|invoke-with-response-stream|count-tokens)$/;
const VERTEX_PATH =
  /\/v1\/projects\/[^/]+\/locations\/[^/]+\/publishers\/anthropic\/models\/([^/:]+):(streamR|r)awPredict$/;

const refuse = (status: number, message: string) => Response.json({ message }, { status });

const sha256 = (data: string | Buffer) => createHash("sha256").update(data).digest("hex");
const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text).digest();
const escapeUri = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

/** The key id and region of a request whose Signature Version 4 holds, by AWS's description and none of its code. */
function verifySignature({ method, url, headers }: Request, body: Buffer) {
  const pattern =
    /^AWS4-HMAC-SHA256 Credential=(\w+)\/(\d+\/([\w-]+)\/bedrock\/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$/;
  const [, keyId, scope, region, signedHeaders, signature] = pattern.exec(headers.get("authorization") ?? "") ?? [];
  if (!AWS_KEYS[keyId]) return undefined;
  if (headers.get("x-amz-security-token") !== (keyId.startsWith("ASIA") ? `${keyId}-token` : null)) return undefined;
  const { pathname, searchParams } = new URL(url);
  const names = signedHeaders.split(";");
  const canonical = [
    method,
    pathname.split("/").map(escapeUri).join("/"),
    [...searchParams]
      .map((pair) => pair.map(escapeUri).join("="))
      .sort()
      .join("&"),
    names.map((name) => `${name}:${headers.get(name)?.replace(/\s+/g, " ")}\n`).join(""),
    signedHeaders,
    sha256(body),
  ];
  const key = scope.split("/").reduce<string | Buffer>(hmac, `AWS4${AWS_KEYS[keyId]}`);
  const toSign = ["AWS4-HMAC-SHA256", headers.get("x-amz-date"), scope, sha256(canonical.join("\n"))].join("\n");
  return names.includes("host") && hmac(key, toSign).toString("hex") === signature ? `${keyId} ${region}` : undefined;
}

const uint32 = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
const withChecksum = (...parts: Buffer[]) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);

/** One event in AWS's binary framing: two lengths and their checksum, string headers, the payload, and a checksum. */
export function awsFrame(json: string) {
  const fields = { ":event-type": "chunk", ":content-type": "application/json", ":message-type": "event" };
  const headers = Buffer.from(
    Object.entries(fields)
      .map(([name, value]) => String.fromCharCode(name.length) + name + String.fromCharCode(7, 0, value.length) + value)
      .join(""),
  );
  const payload = Buffer.from(JSON.stringify({ bytes: Buffer.from(json).toString("base64"), p: "padding" }));
  return withChecksum(
    withChecksum(uint32(16 + headers.length + payload.length), uint32(headers.length)),
    headers,
    payload,
  );
}

const xml = (value) =>
  typeof value === "object"
    ? Object.entries(value)
        .map(([tag, inner]) => `<${tag}>${xml(inner)}</${tag}>`)
        .join("")
    : value;
const stsResult = (action: string, result) =>
  new Response(xml({ [`${action}Response`]: { [`${action}Result`]: result } }));

const ROLE_KEY = ["ASIAFIRST", AWS_KEYS.ASIAFIRST, "ASIAFIRST-token"];
const inAnHour = () => new Date(Date.now() + 3_600_000);

function assumeRole() {
  const [AccessKeyId, SecretAccessKey, SessionToken] = ROLE_KEY;
  return stsResult("AssumeRole", {
    Credentials: { AccessKeyId, SecretAccessKey, SessionToken, Expiration: inAnHour().toISOString() },
  });
}

function singleSignOn() {
  const [accessKeyId, secretAccessKey, sessionToken] = ROLE_KEY;
  return Response.json({ roleCredentials: { accessKeyId, secretAccessKey, sessionToken, expiration: +inAnHour() } });
}

/** `arrivals` has every request, with the status that it got. `requests` has the model calls that were let in. */
export function startCloud(options: SimulatorOptions = {}) {
  const provider = startSimulator(options);
  const arrivals: { path: string; status: number }[] = [];
  /** Each key id and region that signed a request. */
  const signers = new Set<string>();

  /** The ids of the keys that no longer work. */
  const expired = new Set<string>();

  const ask = (path: string, { headers }: Request, body: unknown) =>
    fetch(provider.url + path, {
      method: "POST",
      headers: [...headers].filter(([name]) => !/^(host|content-length)$/.test(name)),
      body: JSON.stringify(body),
    });

  function vertex(request: Request, [, model, kind]: string[], { anthropic_version, ...body }) {
    if (request.headers.get("authorization") !== `Bearer ${GOOGLE_TOKEN}`) return refuse(401, "No valid token.");
    if (model === "count-tokens") return Response.json({ input_tokens: 10 });
    if (!anthropic_version || body.model) return refuse(400, "This is no Vertex AI body.");
    if (Boolean(body.stream) !== (kind === "streamR")) return refuse(400, "The method and `stream` disagree.");
    return ask("/v1/messages", request, { ...body, model: model.replace("@", "-") });
  }

  async function bedrock(request: Request, path: string, bytes: Buffer) {
    const signer = verifySignature(request, bytes);
    if (expired.has(signer?.split(" ")[0])) return refuse(403, "The security token included in the request is expired");
    if (signer) signers.add(signer);
    else if (request.headers.get("authorization") !== `Bearer ${BEDROCK_KEY}`)
      return refuse(403, "No valid key or signature.");
    if ([...request.headers.keys()].join().includes("caveman"))
      return refuse(400, "A proxy's own header has come along.");
    if (decodeURIComponent(path).endsWith(`/inference-profiles/${PROFILE_ARN}`))
      return Response.json({
        inferenceProfileArn: PROFILE_ARN,
        type: "APPLICATION",
        models: [{ modelArn: PROFILE_MODEL }],
      });
    if (request.method === "GET") return Response.json({ inferenceProfileSummaries: [] });
    const [, id, action] = BEDROCK_PATH.exec(path);
    if (action === "count-tokens") return Response.json({ inputTokens: 10 });
    const { anthropic_version, anthropic_beta, ...body } = JSON.parse(`${bytes}`);
    if (!anthropic_version || "model" in body || "stream" in body) return refuse(400, "This is no Bedrock body.");
    const model = /claude.*?(?=(-v\d(:\d)?)?$)/.exec(decodeURIComponent(id).replace(PROFILE_ARN, PROFILE_MODEL))?.[0];
    const response = await ask("/v1/messages", request, { ...body, model, stream: action !== "invoke" });
    if (action === "invoke" || !response.ok) return response;
    const frames = [...(await response.text()).matchAll(/^data: (.*)/gm)].map(([, json]) => awsFrame(json));
    return new Response(Buffer.concat(frames), { headers: { "content-type": "application/vnd.amazon.eventstream" } });
  }

  async function codeAssist(request: Request, method: string, { model, request: body }) {
    if (request.headers.get("authorization") !== `Bearer ${GOOGLE_TOKEN}`) return refuse(401, "No valid token.");
    if (method === "loadCodeAssist")
      return Response.json({ currentTier: { id: "standard-tier" }, cloudaicompanionProject: "project" });
    if (!/generateContent/i.test(method)) return Response.json({});
    const response = await ask(`/v1beta/models/${model}:${method}`, request, body);
    const traceId = crypto.randomUUID();
    const wrap = (json: string) => JSON.stringify({ traceId, response: JSON.parse(json) });
    const text = await response.text();
    return new Response(method === "generateContent" ? wrap(text) : text.replace(/(?<=^data: ).*/gm, wrap));
  }

  function callerIdentity({ headers }: Request) {
    if (!expired.has(/Credential=(\w+)/.exec(headers.get("authorization"))?.[1]))
      return stsResult("GetCallerIdentity", { Account: "1" });
    return new Response(xml({ ErrorResponse: { Error: { Code: "ExpiredToken" } } }), { status: 403 });
  }

  async function answer(request: Request, path: string) {
    const bytes = Buffer.from(await request.arrayBuffer());
    // What Google's libraries call to exchange a workload's identity for a token.
    if (path === "/token") return Response.json({ access_token: GOOGLE_TOKEN, expires_in: 3600 });
    if (path === "/federation/credentials") return singleSignOn();
    if (`${bytes}`.includes("Action=AssumeRole&")) return assumeRole();
    if (`${bytes}`.includes("Action=GetCallerIdentity")) return callerIdentity(request);
    const method = /\/v1internal:(\w+)$/.exec(path)?.[1];
    if (method) return codeAssist(request, method, JSON.parse(`${bytes}` || "{}"));
    const onVertex = VERTEX_PATH.exec(path);
    if (onVertex) return vertex(request, onVertex, JSON.parse(`${bytes}`));
    if (BEDROCK_PATH.test(path) || path.includes("/inference-profiles")) return bedrock(request, path, bytes);
    return refuse(404, "The simulated cloud has no such path.");
  }

  const front = serve(async (request) => {
    const path = new URL(request.url).pathname;
    const response = await answer(request, path);
    arrivals.push({ path, status: response.status });
    return response;
  });
  return {
    url: front.url,
    requests: provider.requests,
    arrivals,
    signers,
    expired,
    [Symbol.dispose]() {
      front[Symbol.dispose]();
      provider.stop();
    },
  };
}
