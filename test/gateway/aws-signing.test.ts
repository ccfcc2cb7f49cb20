import { expect, test } from "bun:test";
import { chmodSync, statSync } from "node:fs";
import { refusalOf } from "../clients/launching.ts";
import { caveman, machine } from "../support/machine.ts";
import { AWS_KEYS, startCloud } from "../support/simulator/clouds.ts";

const MODEL = `/model/${encodeURIComponent("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-6")}/invoke`;
const BODY = {
  anthropic_version: "bedrock-2023-05-31",
  max_tokens: 100_000,
  messages: [{ role: "user", content: "Hi" }],
};

const bedrockUser = (url, env = {}) =>
  machine({ AWS_EC2_METADATA_DISABLED: "true", CLAUDE_CODE_USE_BEDROCK: "1", ANTHROPIC_BEDROCK_BASE_URL: url, ...env });

const KEYS = { AWS_ACCESS_KEY_ID: "AKIAWORK", AWS_SECRET_ACCESS_KEY: AWS_KEYS.AKIAWORK };

/** A request as a client signs it for the proxy, which reads only whose it is and for which region. */
async function post(url, keyId = "AKIAWORK", headers = {}) {
  const authorization = `AWS4-HMAC-SHA256 Credential=${keyId}/20270101/eu-west-1/bedrock/aws4_request, SignedHeaders=host, Signature=0`;
  const response = await fetch(url, {
    method: "POST",
    headers: { authorization, ...headers },
    body: JSON.stringify(BODY),
  });
  return { status: response.status, text: await response.text() };
}

/** Runs these Caveman arguments around a command that only tells its base URL and waits. */
async function open(user, args) {
  const child = user.spawn([...args, "--", "sh", "-c", 'echo "$ANTHROPIC_BEDROCK_BASE_URL"; cat']);
  const { value } = await child.stdout.getReader().read();
  return {
    base: Buffer.from(value).toString().trim(),
    async [Symbol.asyncDispose]() {
      child.stdin.end();
      await child.exited;
    },
  };
}

test("the listener signs only behind its secret, only model calls, and only as the caller's own identity", async () => {
  using cloud = startCloud();
  using user = bedrockUser(cloud.url);
  user.write(
    `${user.home}/.aws/credentials`,
    `[default]\naws_access_key_id=AKIAWORK\naws_secret_access_key=${AWS_KEYS.AKIAWORK}`,
  );
  const file = user.write(`${user.home}/.claude/settings.json`, "{}");
  chmodSync(file, 0o644);
  try {
    await user.run(["enable", "claude"], { env: { AWS_SESSION_TOKEN: "not-to-be-saved" } });
    const settings = user.read(file);
    const base = JSON.parse(settings).env.ANTHROPIC_BEDROCK_BASE_URL.replace("https", "http");
    const [, guessable, secret] = /(.*)\/(.{36})$/.exec(base);

    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(settings.split(secret)).toHaveLength(2);
    expect(user.read(`${user.cavemanHome}/routing.json`)).not.toMatch(/not-to-be-saved|dummy-work/);
    expect((await post(guessable + MODEL)).status).toBe(404);
    expect((await post(`${guessable}/${crypto.randomUUID()}${MODEL}`)).status).toBe(404);
    expect(await post(`${base}/provisioned-model-throughput`)).toMatchObject({
      status: 403,
      text: expect.stringContaining("signs only"),
    });
    expect(await post(base + MODEL, "AKIAOTHER")).toMatchObject({
      status: 403,
      text: expect.stringContaining("other AWS credentials"),
    });
    expect(cloud.arrivals).toEqual([]);
    expect((await post(base + MODEL, "", { authorization: "none" })).text).toContain("No valid key or signature");
    expect((await post(base + MODEL)).status).toBe(200);
    expect([...cloud.signers]).toEqual(["AKIAWORK eu-west-1"]);

    await user.run(["enable", "claude"]);
    expect(user.read(file)).toBe(settings);
    expect((await user.run(["status", "--json"])).stdout).not.toContain(secret);
  } finally {
    await user.run(["stop"]);
  }
});

test("a call that an outer session's cap changes is signed as it finally leaves", async () => {
  using cloud = startCloud();
  using user = bedrockUser(cloud.url, KEYS);
  await using proxy = await open(user, ["wrap", "--max-cost", "1", "--", caveman, "wrap"]);

  expect((await post(proxy.base + MODEL)).status).toBe(200);
  expect(cloud.requests[0].body.max_tokens).toBeLessThan(BODY.max_tokens);
});

test("a profile's temporary credentials are looked up once while they last, and a failure says why", async () => {
  using cloud = startCloud();
  using user = bedrockUser(cloud.url, { AWS_PROFILE: "work" });
  const issued = `${user.home}/issued.json`;
  user.write(`${user.home}/.aws/config`, `[profile work]\ncredential_process = cat ${issued}\n`);
  const issue = (id, minutes) => {
    const Expiration = new Date(Date.now() + minutes * 60_000).toISOString();
    const keys = { AccessKeyId: id, SecretAccessKey: AWS_KEYS[id], SessionToken: `${id}-token` };
    user.write(issued, JSON.stringify({ Version: 1, ...keys, Expiration }));
  };
  await using proxy = await open(user, ["wrap"]);
  const call = () => post(proxy.base + MODEL, "ASIAAGENT", { "x-amz-security-token": "the agent's own" });

  expect(await call()).toMatchObject({ status: 403, text: expect.stringContaining("gave no credentials") });
  issue("ASIAFIRST", 2);
  await call();
  issue("ASIASECOND", 60);
  await call();
  user.write(issued, "");

  expect((await call()).status).toBe(200);
  expect([...cloud.signers]).toEqual(["ASIAFIRST eu-west-1", "ASIASECOND eu-west-1"]);
});

test("credentials that Caveman would have to save are refused", async () => {
  using user = bedrockUser("http://127.0.0.1:9", KEYS);

  expect(await user.run(["enable", "claude"])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("Use an AWS profile"),
  });
});

test.each(['{"env": {"AWS_CONFIG_FILE": "aws.ini"}}', '{"awsCredentialExport": "print-keys"}'])(
  "a folder's %s counts only once Claude Code trusts it",
  (settings) => {
    using user = bedrockUser("http://127.0.0.1:9");
    user.write(".claude/settings.json", settings);

    expect(refusalOf(user, ["claude"])).toContain("does not trust this folder");
    user.write(
      `${user.home}/.claude.json`,
      JSON.stringify({ projects: { [user.project]: { hasTrustDialogAccepted: true } } }),
    );
    expect(refusalOf(user, ["claude"])).toBeUndefined();
  },
);

test("a secret that is corrected in the credentials file is used from the next call", async () => {
  using cloud = startCloud();
  using user = bedrockUser(cloud.url);
  const save = (secret) =>
    user.write(
      `${user.home}/.aws/credentials`,
      `[default]\naws_access_key_id=AKIAWORK\naws_secret_access_key=${secret}`,
    );
  save("mistyped");
  await using proxy = await open(user, ["wrap"]);
  expect((await post(proxy.base + MODEL)).status).toBe(403);

  save(AWS_KEYS.AKIAWORK);

  expect((await post(proxy.base + MODEL)).status).toBe(200);
});

test.each([
  ["bedrock-runtime", "default", "https://bedrock-runtime.us-east-1.amazonaws.com/"],
  ["bedrock-runtime", "fips", "https://bedrock-runtime-fips.us-west-2.amazonaws.com/"],
  ["bedrock-runtime", "private", "https://vpc.example/"],
  ["bedrock", "private", "https://bedrock.cn-north-1.amazonaws.com.cn/"],
])("%s in the profile %s is at %s", async (service, AWS_PROFILE, url) => {
  using user = machine({ AWS_PROFILE });
  const lines = [
    ["[default]", "# endpoint_url = https://old.example"],
    ["[profile fips] # audited", "region = us-west-2", "use_fips_endpoint=true"],
    ["[profile private]", "region = cn-north-1", "services = vpc"],
    ["[services vpc]", "bedrock_runtime =", "  endpoint_url = https://vpc.example"],
  ];
  user.write(`${user.home}/.aws/config`, lines.flat().join("\r\n"));

  expect(await user.json(["__aws-endpoint", "--service", service])).toMatchObject({ url });
});
