import { expect, test } from "bun:test";
import builtIn from "../../catalog.json";
import { machine } from "../support/machine.ts";
import { openProxy, question, serve } from "../support/proxy.ts";
import { startSimulator } from "../support/simulator/index.ts";

const now = Date.now();
const daysAhead = (days: number) => new Date(now + days * 86_400_000).toISOString().slice(0, 10);
const priced = (input) => ({ prices: [{ standard: [{ input, output: 0 }] }] });
const catalog = (date: string, input: unknown = 7) =>
  JSON.stringify({ date, aliases: {}, models: { "anthropic/claude-next": priced(input) } }, null, 2);
const dateOf = async (user) => (await user.json(["catalog", "claude-opus-5-6", "--json"])).date;

test("a model from an update is priced, in calls from before it too, and the built-in ones stay", async () => {
  using user = machine();
  using provider = startSimulator({ respond: () => ({ text: "Hi", usage: { input: 1e6 } }) });
  using server = serve(() => new Response(catalog(daysAhead(2))));
  using proxy = await openProxy(user, ["wrap"], provider.url);
  await proxy.post("anthropic", question({ model: "claude-next" }));
  await proxy.finish();
  expect((await user.json(["usage", "--json"])).totals.cost_is_floor).toBe(true);

  await user.run(["catalog", "update", `${server.url}/catalog.json`]);

  expect((await user.json(["usage", "--json"])).totals).toMatchObject({ cost_usd: 7, cost_is_floor: false });
  expect(await dateOf(user)).toBe(daysAhead(2));
});

test("the project's own catalog passes the check, saved with a BOM, a comment and CRLF too", async () => {
  using user = machine();
  const file = user.write(
    "c.json",
    `\ufeff// Ours\r\n${JSON.stringify({ ...builtIn, date: daysAhead(2) }, null, 1).replaceAll("\n", "\r\n")}`,
  );
  const before = await user.json(["catalog", "--json"]);

  await user.run(["catalog", "update", file]);

  expect(await user.json(["catalog", "--json"])).toEqual({ ...before, date: daysAhead(2) });
});

test.each([
  ["older prices", catalog(daysAhead(1)), 0, "Nothing was changed"],
  ["a negative price", catalog(daysAhead(3), -1), 2, "models.anthropic/claude-next.prices.0.standard.0.input"],
  ["a web page", "<html>", 2, "it is not valid JSON: invalid symbol on line 1.\n"],
  ["a mistyped year", catalog("2999-01-01"), 2, "2999-01-01, is in the future"],
  ["a new date alone", JSON.stringify({ date: daysAhead(3), aliases: {}, models: {} }), 2, "lists no models"],
  [
    "an alias of nothing",
    catalog(daysAhead(3)).replace("{}", '{"anthropic/claude-opus-5-6": "anthropic/gone"}'),
    2,
    "an alias of anthropic/gone",
  ],
])("after %s, the catalog is as it was", async (_, text, code, said) => {
  using user = machine();
  await user.run(["catalog", "update", user.write("good.json", catalog(daysAhead(2)))]);

  const { stdout, stderr, exitCode } = await user.run(["catalog", "update", user.write("bad.json", text)]);

  expect([exitCode, stdout + stderr]).toEqual([code, expect.stringContaining(said)]);
  expect(await dateOf(user)).toBe(daysAhead(2));
});

test("a failed download names the host, and not the token in its URL", async () => {
  using user = machine();
  using server = serve(() => new Response(null, { status: 403 }));

  const { stderr } = await user.run(["catalog", "update", `${server.url}/catalog.json?token=secret`]);

  expect(stderr).toContain("the server answered 403");
  expect(stderr).not.toContain("secret");
});

test("an update that is older than the executable no longer applies", async () => {
  using user = machine();
  user.write(`${user.cavemanHome}/catalog.json`, catalog("2020-01-01"));

  expect(await dateOf(user)).toBe(builtIn.date);
});
