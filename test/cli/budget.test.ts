import { expect, test } from "bun:test";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { routedUser } from "../clients/routing/routed-user.ts";
import { caveman, machine } from "../support/machine.ts";
import { openProxy, question, upstreamsAt } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";

const PRICES = '{"models":{"anthropic/round":{"input":0,"output":1000}}}';
/** Each costs $0.25 exactly, and cannot be lowered. */
const QUARTER = { model: "round", max_tokens: 250 };

function withRoundPrices(user) {
  user.write(`${user.cavemanHome}/config.json`, PRICES);
  return user;
}
const spendsAll = () => ({ usage: { output: 250 } });

/** The status of each of `count` calls, and the last one's error. */
async function ask(proxy, count = 1, init = {}) {
  const outcome = { statuses: [], message: "" };
  for (let sent = 0; sent < count; sent++) {
    const response = await proxy.post("anthropic", question(QUARTER), init);
    outcome.statuses.push(response.status);
    outcome.message = (await response.json()).error?.message;
  }
  return outcome;
}

/** Runs the command that a refusal names. */
const obey = (user, { message }) => user.run(/`caveman (budget add [\d.]+)`/.exec(message)[1].split(" "));
const spent = async (user) => (await user.json(["budget", "--json"])).budgets.map(({ spent_usd }) => spent_usd);

test("a budget binds a session that was already running, counts what it had spent, and is raised by the command that the refusal names", async () => {
  using user = withRoundPrices(machine());
  using provider = startSimulator({ respond: spendsAll });
  using proxy = await openProxy(user, ["wrap"], provider.url);
  await ask(proxy, 2);
  expect(existsSync(join(user.cavemanHome, "budgets"))).toBe(false);

  const set = await user.run(["budget", "set", "--day", "1", "--month", "300"]);
  const stopped = await ask(proxy, 3);
  const raised = await obey(user, stopped);

  expect(set.stdout).toMatch(/all calls +day +\$1\.0000 +\$0\.5000 +\$0\.0000 +\$0\.5000/);
  expect(stopped.statuses).toEqual([200, 200, 429]);
  expect(stopped.message).toContain("$1.0000 of the $1.0000 daily budget is used");
  expect(raised.stdout).toMatch(/^Raised the daily budget by \$0\.3200 to \$1\.3200, until \w+ \d+ \w+ 00:00/);
  expect((await ask(proxy, 2)).statuses).toEqual([200, 429]);
  await user.run(["budget", "clear"]);
  expect((await ask(proxy)).statuses).toEqual([200]);
  await user.run(["purge", "--yes"]);
  await user.run(["budget", "set", "--week", "5"]);
  expect(await spent(user)).toEqual([1.5]);
});

test.each(["wrap", "trial"])(
  "under %s, a call in flight when the first budget is set counts, and later ones are stopped",
  async (mode) => {
    using user = withRoundPrices(machine());
    using provider = startSimulator({ respond: () => user.run(["budget", "set", "--day", "0.3"]).then(spendsAll) });
    using proxy = await openProxy(user, [mode], provider.url);

    expect((await ask(proxy, 2)).statuses).toEqual([200, 429]);
    expect(provider.requests).toHaveLength(1);
    await proxy.finish();

    expect(await spent(user)).toEqual([0.25]);
  },
);

test("`budget add` raises a running session's --max-cost and no other's, and says so once it has ended", async () => {
  using user = withRoundPrices(machine());
  using provider = startSimulator({ respond: spendsAll });
  using proxy = await openProxy(user, ["wrap", "--max-cost", "0.25"], provider.url);
  using other = await openProxy(user, ["wrap", "--max-cost", "0.25"], provider.url);
  expect(await user.run(["budget", "add", "1"])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("No limit has stopped"),
  });
  const { message } = await ask(other, 2);
  expect(message).toContain("$0.2500 of the $0.2500 cap is used");
  expect(message).not.toContain("maxCostUsd");
  await ask(proxy, 2);

  await user.run(["budget", "add", "0.25"]);
  const { stdout } = await user.run(["budget", "add", "0.25"]);

  expect(stdout).toBe("Raised the running session's cap by $0.2500 to $0.7500.\n");
  expect([(await ask(other)).statuses, (await ask(proxy, 3)).statuses]).toEqual([[429], [200, 200, 429]]);
  await proxy.finish();
  expect((await user.run(["budget", "add", "1"])).stderr).toContain("a session that has ended");
});

test("the listener's calls go by the folder that they state, through links and in later calls that state none", async () => {
  using provider = startSimulator({ respond: spendsAll });
  await using user = withRoundPrices(routedUser({ ANTHROPIC_BASE_URL: provider.url }));
  user.write("app/src/a", "");
  symlinkSync(join(user.project, "app"), join(user.root, "link"));
  await user.run(["enable", "claude"]);
  async function askIn(folder, thread) {
    const { ANTHROPIC_BASE_URL, NODE_EXTRA_CA_CERTS } = user.claudeEnv();
    const body = JSON.stringify(question({ ...QUARTER, system: folder && `Working directory: ${folder}` }));
    const tls = NODE_EXTRA_CA_CERTS && { ca: user.read(NODE_EXTRA_CA_CERTS) };
    const response = await fetch(`${ANTHROPIC_BASE_URL}/v1/messages`, {
      method: "POST",
      body,
      tls,
      headers: { "x-session-id": thread },
    });
    await response.text();
    return response.status;
  }
  await askIn(`${user.root}/link`, "a");

  await user.run(["budget", "set", "--day", "0.5", "--project", "app"]);

  expect([
    await askIn(`${user.project}/app/src`, "b"),
    await askIn(`${user.root}/link/src`, "c"),
    await askIn(undefined, "b"),
    await askIn(`${user.project}/apple`, "d"),
  ]).toEqual([200, 429, 429, 200]);
});

test.each([
  ["a nested wrap", `${caveman} wrap -- ${process.execPath} call.js`],
  ["a run inside a wrap", `${caveman} run agent.ts Hello`],
])("%s counts once, even when one call needs the whole budget", async (_, command) => {
  using provider = startSimulator({ respond: () => ({ text: "Hi", usage: { output: 200 } }) });
  using user = withRoundPrices(machine({ ...upstreamsAt(provider.url), ANTHROPIC_API_KEY: "dummy" }));
  user.write(
    "call.js",
    `await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body: '${JSON.stringify(question(QUARTER))}' });`,
  );
  user.write(
    "agent.ts",
    `import { agent } from "@caveman-ai/agent"; export default agent({ id: "a", instructions: "Answer.", model: "anthropic/round", reasoning: "none" });`,
  );
  await user.run(["wrap", "--", "sh", "-c", command]);
  await user.run(["budget", "set", "--day", "0.5"]);

  const { exitCode, stderr } = await user.run(["wrap", "--", "sh", "-c", command]);

  expect([exitCode, provider.requests.length, await spent(user)], stderr).toEqual([0, 2, [0.4]]);
});

test("what cannot be priced is refused only where a budget binds it", async () => {
  using user = withRoundPrices(machine());
  using provider = startSimulator({ respondToOther: () => Response.json({}) });
  using proxy = await openProxy(user, ["trial"], provider.url);
  async function statuses() {
    const others = ["embeddings", "messages/count_tokens"].map((path) =>
      fetch(`${proxy.base.openai}/${path}`, { method: "POST", body: "{}" }),
    );
    return (await Promise.all([proxy.post("anthropic", question({ model: "unheard-of" })), ...others])).map(
      ({ status }) => status,
    );
  }

  await user.run(["budget", "set", "--day", "1", "--tenant", "acme"]);
  expect(await statuses()).toEqual([200, 200, 200]);
  await user.run(["budget", "set", "--day", "1", "--project", user.root]);
  expect(await statuses()).toEqual([429, 429, 200]);
});

test.each(["a damaged", "an emptied"])(
  "%s ledger stops calls only while a budget is set, and `clear --all` mends it",
  async (how) => {
    using user = withRoundPrices(machine());
    using provider = startSimulator({ respond: spendsAll });
    const damage = () => {
      for (const suffix of ["", "-wal"])
        user.write(
          `${user.cavemanHome}/budgets/ledger.db${suffix}`,
          "not a database ".repeat(how === "a damaged" ? 99 : 0),
        );
    };
    await user.run(["budget", "set", "--day", "1"]);
    damage();
    using proxy = await openProxy(user, ["wrap"], provider.url);

    expect(await ask(proxy)).toEqual({
      statuses: [429],
      message: expect.stringContaining("caveman budget clear --all"),
    });
    expect((await user.run(["budget", "clear", "--all"])).exitCode).toBe(0);
    damage();
    expect((await ask(proxy)).statuses).toEqual([200]);
  },
);

test("the demo and doctor neither spend from a budget nor are stopped by it", async () => {
  using user = machine();
  await user.run(["budget", "set", "--day", "0.000001"]);

  const [demo, doctor] = await Promise.all([user.run(["demo"]), user.run(["doctor"])]);

  expect([demo.exitCode, await spent(user)]).toEqual([0, [0]]);
  expect(doctor.stdout).toContain("billed exactly");
  expect((await user.run(["budget", "add", "1"])).exitCode).toBe(2);
});

const LOGIN = { headers: { authorization: "Bearer sk-ant-oat01-dummy" } };
const quotaHeaders = (fraction, resetsInSeconds = 3600) => ({
  "anthropic-ratelimit-unified-5h-utilization": `${fraction}`,
  "anthropic-ratelimit-unified-5h-reset": `${Math.floor(Date.now() / 1000) + resetsInSeconds}`,
});

test.each([
  ["wrap --max-quota", [], ["wrap", "--max-quota", "80"]],
  ["budget set --quota", ["budget", "set", "--quota", "80"], ["wrap"]],
  ["budget set --quota, under trial,", ["budget", "set", "--quota", "80"], ["trial"]],
])("%s stops at the reading, in the next session too, until it is raised", async (_, setUp, wrap) => {
  using user = withRoundPrices(machine());
  const readings = [0.79, 0.8, 0.84, 0.85];
  using provider = startSimulator({
    respond: (_, { headers }) => ({ headers: headers.has("authorization") ? quotaHeaders(readings.shift()) : {} }),
  });
  await user.run(setUp);
  using earlier = await openProxy(user, wrap, provider.url);
  expect((await ask(earlier, 3, LOGIN)).statuses).toEqual([200, 200, 429]);
  using proxy = await openProxy(user, wrap, provider.url);

  const stopped = await ask(proxy, 1, LOGIN);

  expect(stopped.message).toMatch(/80% of the subscription's 5h quota is used.* It resets \w+ \d+ \w+ \d\d:\d\d\./);
  expect((await ask(proxy)).statuses).toEqual([200]);
  expect((await obey(user, stopped)).stdout).toContain("5h quota to 85%");
  expect((await ask(proxy, 3, LOGIN)).statuses).toEqual([200, 200, 429]);
  expect((await ask(earlier)).statuses).toEqual([200]);
});

test("a reading lapses at its reset, and a subscription spends no dollars", async () => {
  using user = withRoundPrices(machine());
  using provider = startSimulator({ respond: () => ({ ...spendsAll(), headers: quotaHeaders(0.99, -1) }) });
  await user.run(["budget", "set", "--quota", "80", "--day", "0.01"]);
  using proxy = await openProxy(user, ["wrap"], provider.url);

  expect([(await ask(proxy, 2, LOGIN)).statuses, await spent(user)]).toEqual([[200, 200], [0]]);
});

test.each([
  ["responses", (id) => [{ model: "gpt-5.5", input: "Hi" }, { headers: { "chatgpt-account-id": id } }]],
  [
    "anthropic",
    (id) => [question({ metadata: { user_id: JSON.stringify({ device_id: "d", account_uuid: id }) } }), LOGIN],
  ],
])("another account's reading does not stop a call to %s", async (format, requestAs) => {
  using user = machine();
  const headers =
    format === "anthropic"
      ? quotaHeaders(0.9)
      : { "x-codex-primary-used-percent": "90", "x-codex-primary-window-minutes": "300" };
  using provider = startSimulator({ respond: () => ({ headers }) });
  using proxy = await openProxy(user, ["wrap", "--max-quota", "80"], provider.url);
  const statuses = [];

  for (const account of ["work", "work", "own", "work"]) {
    const response = await proxy.post(format, ...requestAs(account));
    await response.text();
    statuses.push(response.status);
  }

  expect(statuses).toEqual([200, 429, 200, 429]);
});

test("periods end at the user's own midnight", async () => {
  using user = machine({ TZ: "Asia/Kathmandu" });

  const { budgets } = await user.json(["budget", "set", "--day", "1", "--week", "2", "--month", "3", "--json"]);

  expect(budgets.map(({ resets_at }) => resets_at.slice(10, 16))).toEqual(["T18:15", "T18:15", "T18:15"]);
});

test.each([
  [["set"], "Give a limit"],
  [["set", "--day", "ten"], "US dollars above zero"],
  [["set", "--quota", "0.8"], "from 1 to 100"],
  [["set", "--day", "1", "--project", "missing"], "is not a folder"],
  [["set", "--day", "1", "--project", ".", "--tenant", "a"], "either --project or --tenant"],
  [["add", "5", "--period", "day"], "There is no daily budget"],
])("budget %j is bad usage, and sets nothing", async (args, said) => {
  using user = machine();

  expect(await user.run(["budget", ...args])).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(said) });
  expect((await user.run(["budget"])).stdout).toContain("No budget is set");
});

test.each([
  "postgres://me:12/hunter2@127.0.0.1:1/db",
  "postgres://me:hunter2#x@127.0.0.1:1/db",
  "mysql://me:hunter2@127.0.0.1:1/db",
])("the ledger URL %s is refused without being shown", async (url) => {
  using user = machine({ CAVEMAN_LEDGER_URL: url });

  const { exitCode, stderr } = await user.run(["budget"]);

  expect([exitCode, stderr.includes("hunter2"), stderr.includes("percent-encoded")]).toEqual([2, false, true]);
});
