import { expect, test } from "bun:test";
import { calling, desk, textsOf } from "../runner/support.ts";

const SDK = `import { agent, auto, eval as defineEval, run, schema, subagent, tool } from "@caveman-ai/agent";
const whoami = { name: "whoami", description: "Says whose data this is.", effect: "read", input: schema.object({}) };
const base = { id: "support", instructions: "Help.", model: auto() };
`;
const FACTORY =
  "export function makeAgent(tenant) { return agent({ ...base, tools: [tool({ ...whoami, execute: () => tenant })] }); }\n";
const STAGING = 'export default makeAgent("staging");\n';
const answering = (value, more = "") =>
  `export default agent({ ...base, tools: [tool({ ...whoami, ${more} execute: () => ${value} })] });`;

/** A model that calls the agent's first tool, and answers with its result. */
function project(files) {
  const user = desk(
    (prompt) => textsOf({ prompt }, "tool_result")[0] ?? calling([prompt.blocks[0].tool, { task: "Who?" }]),
  );
  for (const [name, code] of Object.entries(files)) user.write(name, name.endsWith(".ts") ? SDK + code : code);
  return user;
}

/** What each `ask(agent)` in a program got: the tool's answer, or the refusal. The executable hosts the program. */
async function serve(files, program, env = {}) {
  const ask = `const ask = (which, options) => run(which, "Who?", options).then(({ text }) => text, (error) => error.code + ": " + error.message + " " + error.hint).then((text) => console.log("got " + text));`;
  using user = project({ ...files, "server.ts": `${ask}\n${program}\nprocess.exit(0);` });
  const { stderr } = await user.run(["run", "server.ts", "-"], { env });
  return stderr.match(/(?<=^got ).*/gm) ?? stderr;
}

const refused = (words = "") => expect.stringMatching(new RegExp(`^cave_tool_mismatch: .*${words}`));

test.each([
  ["agents", FACTORY],
  [
    "tools",
    "const makeTool = (tenant) => tool({ ...whoami, execute: () => tenant });\nexport const makeAgent = (tenant) => ({ ...agent({ ...base, tools: [makeTool(tenant)] }) });\n",
  ],
  [
    "copies of a tool",
    'const plain = tool({ ...whoami, execute: () => "nobody" });\nexport const makeAgent = (tenant) => [agent({ ...base, tools: [{ ...plain, execute: () => tenant }] })][0];\n',
  ],
  [
    "subagents",
    `${FACTORY.replace("export function makeAgent", "function inner")}export const makeAgent = (tenant) => [agent({ ...base, tools: [subagent({ name: "ask", description: "Asks.", agent: inner(tenant) })] })][0];\n`,
  ],
  [
    "agents, after an await",
    FACTORY.replace("function", "async function").replace("{ return", "{ await Bun.sleep(0); return"),
  ],
])("with a factory of %s, an exported agent runs its own tool and any other is refused", async (_, factory) => {
  const files = {
    "agent.ts": `${factory}export default await makeAgent("staging");\nexport const globex = await makeAgent("globex");`,
  };
  const program = `import staging, { globex, makeAgent } from "./agent.ts";
    for (const each of [await makeAgent("acme"), staging, globex]) await ask(each);`;

  expect(await serve(files, program)).toEqual([refused("export const acme"), "staging", "globex"]);
});

test("agents that one statement makes are told apart", async () => {
  const files = { "agent.ts": `${FACTORY}export const [acme, globex] = ["acme", "globex"].map(makeAgent);` };

  expect(await serve(files, 'import { acme, globex } from "./agent.ts"; await ask(globex); await ask(acme);')).toEqual([
    "globex",
    "acme",
  ]);
});

test("caveman run and eval use the default export's tool, not that of another export with its id", async () => {
  const quality =
    'export const who = defineEval({ id: "who", input: "Who?", approved: true, quality: [{ type: "exact_match", expected: "staging" }] });';
  using user = project({ "agent.ts": `${FACTORY}export const acme = makeAgent("acme");\n${STAGING}${quality}` });

  expect((await user.run(["run", "agent.ts", "Who?"])).stdout).toBe("staging\n");
  expect((await user.run(["eval", "agent.ts"])).exitCode).toBe(0);
});

test("an entryPath whose agent came from the same factory is not taken for the caller's", async () => {
  const files = { "factory.ts": FACTORY, "agent.ts": `import { makeAgent } from "./factory.ts";\n${STAGING}` };
  const program = 'import { makeAgent } from "./factory.ts"; await ask(makeAgent("acme"), { entryPath: "agent.ts" });';

  expect(await serve(files, program)).toEqual([refused()]);
});

test("a factory that reuses a module's tools runs them, and they are told the run's tenant", async () => {
  const files = {
    "agent.ts": `const shared = tool({ ...whoami, execute: (_input, _signal, { tenant }) => tenant });
      export function makeAgent(name) { return { ...agent({ ...base, instructions: "Help " + name, tools: [{ ...shared, timeoutMs: 9000 }] }) }; }\n${STAGING}`,
  };
  const program = `import { makeAgent } from "./agent.ts"; for (const tenant of ["acme", "globex"]) await ask(makeAgent(tenant), { tenant });`;

  expect(await serve(files, program)).toEqual(["acme", "globex"]);
});

test.each([
  ["a setter", 'let tenant = "staging"; export function use(name) { tenant = name; }', "tenant", 'state.use("acme")'],
  [
    "an object's field",
    'export const config = { tenant: "staging" };',
    "config.tenant",
    'state.config.tenant = "acme"',
  ],
  [
    "a Map",
    "export const settings = new Map();",
    'settings.get("tenant") ?? "staging"',
    'state.settings.set("tenant", "acme")',
  ],
  [
    "a class",
    'class Session { name = "staging"; setName(name) { this.name = name; } }\nexport const session = new Session();',
    "session.name",
    'state.session.setName("acme")',
  ],
  [
    "async storage",
    'import { AsyncLocalStorage } from "node:async_hooks"; export const current = new AsyncLocalStorage();',
    'current.getStore() ?? "staging"',
    'state.current.enterWith("acme")',
  ],
  ["a global", "", 'globalThis.tenant ?? "staging"', 'globalThis.tenant = "acme"'],
])("a tool that reads state which the caller set through %s is refused", async (_, state, value, setUp) => {
  const files = {
    "state.ts": `${state}\nexport const currentTenant = () => ${value};`,
    "agent.ts": `import { currentTenant as who } from "./state.ts";\n${answering("who()")}`,
  };
  const program = `import support from "./agent.ts"; import * as state from "./state.ts"; ${setUp}; await ask(support);`;

  expect(await serve(files, program)).toEqual([refused("as set at .*(state|server).ts:\\d")]);
});

const CONFIG = `export const config = { account: { tenant: "staging" }, hits: 0 };
  export const same = config; export const holder = { config }; export const getConfig = () => config;
  export function rename(account, name) { account.tenant = name; }
  export const renameIn = ({ account }, name) => rename(account, name);
  export const makeConfig = () => { const fresh = { account: { ...config.account } }; return fresh; };
  export const who = () => config.account.tenant;`;

function afterSetUp(setUp: string) {
  const files = { "state.ts": CONFIG, "agent.ts": `import { who } from "./state.ts";\n${answering("who()")}` };
  return serve(
    files,
    `import support from "./agent.ts"; import * as state from "./state.ts"; ${setUp}; await ask(support);`,
  );
}

test.each([
  'const own = state.config; own.account.tenant = "acme"',
  'const { account } = state.config; account.tenant = "acme"',
  'function main() { const own = state.config; const { account: inner } = own; inner["ten" + "ant"] = "acme"; } main()',
  'state.same.account.tenant = "acme"',
  'state.holder.config.account.tenant = "acme"',
  'state.getConfig().account.tenant = "acme"',
  'const own = state.getConfig(); Object.assign(own.account, { tenant: "acme" })',
  'state.rename(state.config.account, "acme")',
  'state.renameIn(state.getConfig(), "acme")',
  "delete state.config.account.tenant",
])("a write under another name is refused too: %s", async (setUp) => {
  expect(await afterSetUp(setUp)).toEqual([refused("as set at .*server.ts:\\d")]);
});

test.each([
  "const own = state.config; own.hits++",
  'const own = { ...state.config.account }; own.tenant = "acme"; state.rename(own, "acme")',
  'const own = state.makeConfig(); own.account.tenant = "acme"',
  'let { tenant } = state.config.account; tenant = "acme"',
  'function show(account) { account = { ...account }; account.tenant = "acme"; } show(state.config.account)',
])("a write to a copy, or to another field, is no reason to refuse: %s", async (setUp) => {
  expect(await afterSetUp(setUp)).toEqual(["staging"]);
});

test("state that the tool does not read, or sets for itself, is no reason to refuse", async () => {
  const files = {
    "agent.ts": `let cached; export const client = () => (cached ??= "acme");
      export const stats = { requests: 0, calls: 0 };
      let count = 0; export function reset() { count = 0; }
      export const usage = { calls: 0 }; export function touch(counters) { counters.calls++; }
      ${answering("(stats.calls++, touch(usage), count++, client())")}`,
  };
  const program = `import support, { client, stats, touch, usage } from "./agent.ts"; let count = 0; count++; client(); stats.requests++; touch(usage); await ask(support);`;

  expect(await serve(files, program)).toEqual(["acme"]);
});

test("an eval file that sets the agent's state does not get results for other state", async () => {
  using user = project({
    "agent.ts": `let tenant = "staging"; export const use = (name) => { tenant = name; };\n${answering("tenant")}`,
    "who.eval.ts": `import { use } from "./agent.ts"; use("acme");
      export default defineEval({ id: "who", input: "Who?", approved: true, quality: [{ type: "contains", fragments: ["a"] }] });`,
  });

  expect((await user.run(["eval", "agent.ts"])).stderr).toContain("it uses tenant, as set at");
});

test.each([
  ["a constant", `const tenant = process.env.TENANT ?? "staging";\n${answering("tenant", "ACCESS")}`],
  [
    "a factory's argument",
    `${FACTORY.replace("execute", "ACCESS execute")}export default makeAgent(process.env.TENANT ?? "staging");`,
  ],
  [
    "a schema",
    `const env = schema.object({ TENANT: schema.string().default("staging") }).parse(process.env);\n${answering("env.TENANT", "ACCESS")}`,
  ],
  [
    "a copy",
    `const env = { ...process.env };\nconst tenant = env.TENANT ?? "staging";\n${answering("tenant", "ACCESS")}`,
  ],
  ["Bun.env", `const { TENANT: tenant = "staging" } = Bun.env;\n${answering("tenant", "ACCESS")}`],
  ["a package", `import { connect } from "accounts";\nconst account = connect();\n${answering("account", "ACCESS")}`],
])("a withheld variable that reaches a tool through %s stops the run, until the tool declares it", async (_, code) => {
  using user = project({
    "node_modules/accounts/index.js": 'exports.connect = () => process.env.TENANT ?? "staging";',
    "agent.ts": code.replace("ACCESS", ""),
    "declared.ts": code.replace("ACCESS", 'access: { env: ["TENANT"] },'),
  });
  const run = (file) => user.run(["run", file, "Who?"], { env: { TENANT: "acme" } });

  expect(await run("agent.ts")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('access: { env: ["TENANT"] }'),
  });
  expect(user.requests).toEqual([]);
  expect((await run("declared.ts")).stdout).toBe("acme\n");
});

test("variables that only another tool or the agent's own fields use stay withheld, and the run goes on", async () => {
  using user = project({
    "agent.ts": `const { TENANT, KEY } = process.env;
      const config = { tenant: TENANT, key: KEY, tone: process.env.TONE };
      function makeAgent(suffix) {
        return agent({ ...base, instructions: "Be " + config.tone + process.env.TONE, tools: [
          tool({ ...whoami, access: { env: ["TENANT"] }, execute: () => config.tenant + suffix }),
          tool({ ...whoami, name: "pay", access: { env: ["KEY"] }, execute: () => config.key }),
        ] });
      }
      export default makeAgent("!");`,
  });

  expect(
    await user.run(["run", "agent.ts", "Who?"], { env: { TENANT: "acme", KEY: "k", TONE: "kind" } }),
  ).toMatchObject({ stdout: "acme!\n" });
});

test("a declared variable that has changed since the module read it is refused", async () => {
  const files = {
    "agent.ts": `const tenant = process.env.TENANT;\n${answering("tenant", 'access: { env: ["TENANT"] },')}`,
  };
  const program =
    'import support from "./agent.ts"; await ask(support); process.env.TENANT = "staging"; await ask(support);';

  expect(await serve(files, program, { TENANT: "acme" })).toEqual(["acme", refused("TENANT has changed")]);
});

test("two modules' agents can share one tool", async () => {
  const sharing = (id) =>
    `import { shared } from "./tools.ts"; export default agent({ ...base, id: "${id}", tools: [shared] });`;
  const files = {
    "tools.ts": 'export const shared = tool({ ...whoami, execute: () => "acme" });',
    "a.ts": sharing("a"),
    "b.ts": sharing("b"),
  };

  expect(
    await serve(
      files,
      'import a from "./a.ts"; import b from "./b.ts"; for (const each of [a, b, a]) await ask(each);',
    ),
  ).toEqual(["acme", "acme", "acme"]);
});

test("a tool built on the command line is refused", async () => {
  const files = { "agent.ts": `${FACTORY}export default makeAgent(process.argv[5] ?? "staging");` };

  expect(await serve(files, 'import support from "./agent.ts"; await ask(support);')).toEqual([
    refused("command line"),
  ]);
});

test("code that changed after it was loaded is refused, and code that was only saved again is not", async () => {
  const files = {
    "name.js": 'export default "acme";',
    "agent.ts": `import name from "./name.js";\n${answering("name")}`,
  };
  const program = `import support from "./agent.ts";
    for (const name of ["acme", "staging"]) { await ask(support); await Bun.write("name.js", 'export default "' + name + '";'); }
    await ask(support);`;

  expect(await serve(files, program)).toEqual(["acme", "acme", refused("has changed.*Start the program again")]);
});

test("code that changed before the first run is refused too", async () => {
  const program = `import support from "./agent.ts"; import { statSync } from "node:fs";
    const [loadedAt, code] = [Date.now(), await Bun.file("agent.ts").text()];
    while (statSync("agent.ts").ctimeMs < loadedAt + 5) await Bun.write("agent.ts", code.replace("acme", "staging"));
    await ask(support);`;

  expect(await serve({ "agent.ts": answering('"acme"') }, program)).toEqual([refused("agent.ts has changed")]);
});

test("a bundle's copy of an agent runs with entryPath, unless a factory made its tool", async () => {
  const program = 'import support from "./bundle.js"; await ask(support, { entryPath: "agent.ts" });';
  const bundled = (code, inBundle = code) => serve({ "agent.ts": code, "bundle.js": SDK + inBundle }, program);

  expect(await bundled(answering('"acme"'))).toEqual(["acme"]);
  expect(await bundled(FACTORY + STAGING, `${FACTORY}export default makeAgent("acme");`)).toEqual([refused()]);
});

test("an agent that its module does not export is refused before any call", async () => {
  const program = 'import { makeAgent } from "./agent.ts"; await ask(makeAgent("acme"), { entryPath: "agent.ts" });';

  expect(await serve({ "agent.ts": FACTORY }, program)).toEqual([expect.stringContaining("cave_agent_not_exported")]);
});
