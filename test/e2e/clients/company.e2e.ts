// Claude Code as a company's developer has it: no base URL, the clouds' own hosts behind a proxy, and AWS profiles.
import { expect, test } from "bun:test";
import { createHash } from "node:crypto";
import { machine } from "../../support/machine.ts";
import { AWS_KEYS, BEDROCK_KEY, PROFILE_ARN, startCloud } from "../../support/simulator/clouds.ts";
import { startOutboundProxy } from "../../support/simulator/outbound-proxy.ts";
import { AGENTS, resultsIn, runPlain } from "./agents.ts";
import { billOf } from "./bill.ts";
import { PATH } from "./setup.ts";

const claude = AGENTS["Claude Code"];
const VPC = "vpce-0a1b.bedrock-runtime.eu-west-1.vpce.amazonaws.com";
const HOSTS = [
  ...["bedrock", "bedrock-fips", "bedrock-runtime", "sts", "portal.sso"].flatMap((service) =>
    ["eu-west-1", "us-west-2"].map((region) => `${service}.${region}.amazonaws.com`),
  ),
  ...["oauth2", "us-east5-aiplatform", "europe-west1-aiplatform"].map((name) => `${name}.googleapis.com`),
  ...[VPC, "profiles.example"],
];
const ASK = ["claude", "-p", "Hello", "--allowedTools", "Bash"];
const WORK_KEY = `aws_access_key_id = AKIAWORK\naws_secret_access_key = ${AWS_KEYS.AKIAWORK}\n`;
const ON_BEDROCK = { CLAUDE_CODE_USE_BEDROCK: "1", AWS_PROFILE: "work" };

async function company(env, options = { respond: () => "All read." }) {
  const cloud = startCloud(options);
  const proxy = await startOutboundProxy(cloud.url, HOSTS);
  const user = machine({
    PATH,
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "2",
    ...env,
  });
  Object.assign(user.env, proxy.envOf(user));
  const ways = {
    plain: (command) => runPlain(user, command),
    trial: (command) => user.run(["trial", "--", ...command]),
    "a capped wrap": (command) => user.run(["wrap", "--max-cost", "5", ...command]),
    async enable(command) {
      expect(await user.run(["enable", "claude"])).toMatchObject({ exitCode: 0 });
      return runPlain(user, command);
    },
  };
  return {
    cloud,
    user,
    /** Runs Claude Code one way, and returns each address that it called. */
    async run(way: string, command = ASK) {
      proxy.calls.length = 0;
      const { exitCode, stdout, stderr } = await ways[way](command);
      expect(`${way}: ${exitCode} ${stdout} ${stderr}`).toContain(": 0 All read.");
      return [...new Set(proxy.calls)].sort();
    },
    async [Symbol.asyncDispose]() {
      await user.run(["stop"]);
      for (const each of [user, proxy, cloud]) each[Symbol.dispose]();
    },
  };
}

const WAYS = ["trial", "a capped wrap", "enable"];
const profile = (user, text: string) => user.write(`${user.home}/.aws/config`, `[profile work]\n${text}`);

function signIn(user) {
  const token = { accessToken: "dummy-sso", expiresAt: new Date(Date.now() + 3_600_000).toISOString() };
  const name = createHash("sha1").update("company").digest("hex");
  user.write(`${user.home}/.aws/sso/cache/${name}.json`, JSON.stringify(token));
}

test.each([
  ["an endpoint", {}, `region = eu-west-1\nendpoint_url = https://profiles.example\n${WORK_KEY}`, "profiles.example"],
  [
    "a service's endpoint",
    {},
    `region = eu-west-1\nservices = vpc\n${WORK_KEY}[services vpc]\nbedrock =\n  endpoint_url = https://profiles.example\n`,
    "profiles.example",
  ],
  ["PrivateLink", { ANTHROPIC_BEDROCK_BASE_URL: `https://${VPC}` }, `region = eu-west-1\n${WORK_KEY}`, VPC],
  ["only a region, beside a key", { AWS_BEARER_TOKEN_BEDROCK: BEDROCK_KEY }, "region = eu-west-1\n", "eu-west-1"],
  [
    "a role",
    {},
    `region = eu-west-1\nrole_arn = arn:aws:iam::123456789012:role/dev\nsource_profile = base\n[profile base]\n${WORK_KEY}`,
    "sts.eu-west-1",
  ],
  [
    "single sign-on",
    {},
    "region = eu-west-1\nsso_session = company\nsso_account_id = 123456789012\nsso_role_name = dev\n" +
      "[sso-session company]\nsso_region = us-west-2\nsso_start_url = https://company.example/start\n",
    "portal.sso.us-west-2",
  ],
])(
  "with %s in its AWS profile, Claude Code calls the same addresses with and without Caveman",
  async (_, env, text, host) => {
    await using at = await company({ ...ON_BEDROCK, ...env });
    profile(at.user, text);
    signIn(at.user);

    const direct = await at.run("plain");

    expect(direct.join()).toContain(host);
    for (const way of WAYS) expect([way, await at.run(way)]).toEqual([way, direct]);
    expect(at.cloud.arrivals.filter(({ status }) => status !== 200)).toEqual([]);
  },
);

test("with FIPS in its AWS profile, Claude Code calls its models where it does without Caveman", async () => {
  await using at = await company(ON_BEDROCK);
  profile(at.user, `region = us-west-2\nuse_fips_endpoint = true\n${WORK_KEY}`);

  const [listing, ...direct] = await at.run("plain");

  // AWS's client refuses FIPS beside any base URL, so behind the proxy Claude Code lists no profiles.
  expect(listing).toBe("bedrock-fips.us-west-2.amazonaws.com/inference-profiles");
  for (const way of WAYS) expect([way, await at.run(way)]).toEqual([way, direct]);
});

const issued = (id: string) => ({ AccessKeyId: id, SecretAccessKey: AWS_KEYS[id], SessionToken: `${id}-token` });

/** Each writes a set-up that has the first key, and gets the second from the file `next` once it has to. */
const RENEWALS = {
  credential_process(user) {
    const key = (id) => JSON.stringify({ Version: 1, ...issued(id) });
    profile(user, `credential_process = cat ${user.write("keys.json", key("ASIAFIRST"))}\n`);
    return () => user.write("keys.json", key("ASIASECOND"));
  },
  awsAuthRefresh(user) {
    const key = (id) =>
      `[work]\naws_access_key_id = ${id}\naws_secret_access_key = ${AWS_KEYS[id]}\naws_session_token = ${id}-token\n`;
    const file = user.write(`${user.home}/.aws/credentials`, key("ASIAFIRST"));
    const awsAuthRefresh = `cp ${user.write("next", key("ASIASECOND"))} ${file}`;
    user.write(`${user.home}/.claude/settings.json`, JSON.stringify({ awsAuthRefresh }));
    return () => {};
  },
  awsCredentialExport(user) {
    const key = (id) => JSON.stringify({ Credentials: issued(id) });
    const awsCredentialExport = `cat ${user.write("keys.json", key("ASIAFIRST"))}`;
    user.write(`${user.home}/.claude/settings.json`, JSON.stringify({ awsCredentialExport }));
    return () => user.write("keys.json", key("ASIASECOND"));
  },
};

for (const [name, setUp] of Object.entries(RENEWALS)) {
  test.each(["plain", "a capped wrap", "enable"])(
    `credentials that expire in a turn are renewed by ${name}: %s`,
    async (way) => {
      function respond(prompt, { body }) {
        if (body.max_tokens === 1 || resultsIn(prompt).length > 0) return "All read.";
        at.cloud.expired.add("ASIAFIRST");
        renew();
        return { toolCalls: [claude.shell("true")] };
      }
      await using at = await company({ ...ON_BEDROCK, AWS_REGION: "eu-west-1" }, { respond });
      const renew = setUp(at.user);

      await at.run(way);

      expect([...at.cloud.signers]).toEqual(["ASIAFIRST eu-west-1", "ASIASECOND eu-west-1"]);
    },
  );
}

test("enabled on Bedrock, Claude Code works in a project that names the company's CA file", async () => {
  await using at = await company(ON_BEDROCK);
  profile(
    at.user,
    `region = eu-west-1\nrole_arn = arn:aws:iam::123456789012:role/dev\nsource_profile = base\n[profile base]\n${WORK_KEY}`,
  );
  const { NODE_EXTRA_CA_CERTS } = at.user.env;
  delete at.user.env.NODE_EXTRA_CA_CERTS;
  at.user.write(".claude/settings.json", JSON.stringify({ env: { NODE_EXTRA_CA_CERTS } }));
  const turnOf = (calls: string[]) => calls.filter((call) => call.endsWith("-stream"));

  const direct = turnOf(await at.run("plain"));

  expect(direct).toHaveLength(1);
  expect(turnOf(await at.run("enable"))).toEqual(direct);
});

test("a project's own awsCredentialExport stops an enabled Claude Code, whose calls would be signed as another", async () => {
  await using at = await company({ ...ON_BEDROCK, AWS_REGION: "eu-west-1" });
  RENEWALS.credential_process(at.user);
  await at.user.run(["enable", "claude"]);
  const keys = at.user.write("own.json", JSON.stringify({ Credentials: issued("ASIASECOND") }));
  at.user.write(".claude/settings.json", JSON.stringify({ awsCredentialExport: `cat ${keys}` }));

  expect((await runPlain(at.user, ASK)).stdout).toContain("enabled for another AWS profile");

  at.cloud.signers.clear();
  await at.run("a capped wrap");
  expect([...at.cloud.signers]).toEqual(["ASIASECOND eu-west-1"]);
});

test.each(WAYS)("an application inference profile is priced as its model under %s", async (way) => {
  await using at = await company({
    ...ON_BEDROCK,
    ANTHROPIC_MODEL: PROFILE_ARN,
    ANTHROPIC_DEFAULT_OPUS_MODEL: PROFILE_ARN,
  });
  profile(at.user, `region = eu-west-1\n${WORK_KEY}`);
  await at.user.run(["budget", "set", "--daily", "5"]);

  await at.run(way);

  expect((await at.user.json(["usage", "--json"])).totals.cost_usd).toBeCloseTo(1.1 * billOf(at.cloud.requests), 6);
});

test("on Vertex AI, a model with a region of its own is called there, with the developer's own login", async () => {
  await using at = await company({
    CLAUDE_CODE_USE_VERTEX: "1",
    ANTHROPIC_VERTEX_PROJECT_ID: "project",
    CLOUD_ML_REGION: "us-east5",
    VERTEX_REGION_CLAUDE_5_6_OPUS: "europe-west1",
  });
  const login = { type: "authorized_user", client_id: "dummy", client_secret: "dummy", refresh_token: "dummy" };
  at.user.write(`${at.user.home}/.config/gcloud/application_default_credentials.json`, JSON.stringify(login));
  const ask = [...ASK, "--model", "claude-opus-5-6"];

  const direct = await at.run("plain", ask);

  expect(direct.join()).toMatch(/europe-west1-aiplatform[^,]+claude-opus-5-6:streamRawPredict/);
  for (const way of WAYS) expect([way, await at.run(way, ask)]).toEqual([way, direct]);
});
