// Each archive holds what a released executable wrote, and what it answered then. record-release.ts makes one.
import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { machine } from "../support/machine.ts";
import { openProxy, upstreamsAt } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";

const folder = join(import.meta.dir, "releases");

async function unpack(archive: string, user) {
  await Bun.$`tar xzf ${join(folder, archive)} --no-same-owner -C ${user.root}`;
  const facts = JSON.parse(user.read(`${user.root}/facts.json`));
  for (const path of [`${user.home}/.codex/config.toml`, `${user.cavemanHome}/routing.json`])
    user.write(path, user.read(path).replaceAll(facts.root, user.root));
  return facts;
}

test.each(readdirSync(folder))("all that %s holds is still there, and still works", async (archive) => {
  using provider = startSimulator();
  using user = machine();
  const { usage, headline, request, shortened, log, config } = await unpack(archive, user);
  const env = { ...upstreamsAt(provider.url), ANTHROPIC_API_KEY: "none" };

  expect((await user.json(["usage", "--json"])).totals).toMatchObject(usage);
  const report = await user.json(["trial", "report", "--json", "--trial-id", "first"]);
  expect(report.headline).toMatchObject({ requests: 1, cost_usd: headline.cost_usd });
  expect(JSON.stringify(report.sinks)).toContain("Bash");
  expect((await user.run(["retrieve", /ccr_\w+/.exec(JSON.stringify(shortened))[0]])).stdout).toBe(log);

  using proxy = await openProxy(user, ["wrap"], provider.url);
  await (await proxy.post("anthropic", request)).text();
  await proxy.finish();
  expect(provider.requests[0].body.messages).toEqual(shortened);

  expect(await user.run(["check", "agent.ts"], { env })).toMatchObject({ exitCode: 0 });
  await user.run(["run", "agent.ts", "Do I prefer email?"], { env });
  expect(provider.requests.at(-1).text).toContain("Prefers email");

  expect(await user.run(["disable", "codex"])).toMatchObject({ exitCode: 0 });
  expect(user.read(`${user.home}/.codex/config.toml`)).toBe(config);
});
