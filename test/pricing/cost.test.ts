import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { NO_TOKENS, totalInput } from "../../src/core/call.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { loadCatalog } from "../../src/pricing/catalog.ts";
import { priceCall, priceUsage, worstRates } from "../../src/pricing/cost.ts";
import { splitName } from "../../src/pricing/model.ts";
import { createMeter } from "../../src/wire/index.ts";
import { ENDPOINTS } from "../wire/support.ts";

const catalog = loadCatalog(parseSettings());
const TODAY = Date.parse("2027-01-02T12:00Z");

function callTo(name, usage, { at = TODAY, ...service } = {}) {
  const { provider, id } = splitName(name);
  return { provider, model: id, at, usage: usage && { ...NO_TOKENS, ...usage }, service };
}

const cost = (...call) => priceUsage(catalog, callTo(...call));
const exactly = (usd) => ({ usd, gap: null });

function metered(format, events) {
  const meter = createMeter(ENDPOINTS[format]);
  meter.push(Buffer.from(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")));
  meter.end();
  return meter.reading.usage;
}

describe("a call costs what the provider would bill", () => {
  test("OpenAI's totals already hold cached, written and reasoning tokens", () => {
    const usage = ENDPOINTS.responses.dialect.readUsage({
      input_tokens: 10_000,
      input_tokens_details: { cached_tokens: 6000, cache_write_tokens: 3000 },
      output_tokens: 500,
      output_tokens_details: { reasoning_tokens: 200 },
    });
    expect(cost("openai/gpt-6.3-astra", usage)).toEqual(exactly(0.0604));
  });

  test("a stream's later counts replace its earlier ones", () => {
    const opening = { input_tokens: 100, cache_read_input_tokens: 50_000, output_tokens: 1 };
    const usage = metered("anthropic", [
      { type: "message_start", message: { usage: opening } },
      { type: "message_delta", usage: { ...opening, output_tokens: 300 } },
    ]);
    expect(cost("anthropic/claude-opus-5-6", usage)).toEqual(exactly(0.0164));
  });

  test("a long-lived cache write has its own rate", () => {
    const writes = { cacheWrite: 100_000, cacheWriteLong: 40_000 };
    expect(cost("anthropic/claude-opus-5", writes)).toEqual(exactly(0.775));
    expect(cost("anthropic/claude-opus-5-6", writes)).toEqual(exactly(0.62));
    expect(cost("openai/gpt-6.3-astra", writes)).toEqual(exactly(1.4));
  });

  test("the whole prompt picks the long-context tier for every token", () => {
    const long = { input: 10_000, cacheRead: 140_000, output: 1000 };
    expect(cost("anthropic/claude-haiku-5-5", long)).toEqual(exactly(0.0145));
    expect(cost("openai/gpt-6.3-astra", { input: 272_000 })).toEqual(exactly(2.176));
    expect(cost("openai/gpt-6.3-astra", { input: 272_001 })).toEqual(exactly(4.352016));
    expect(cost("anthropic/claude-opus-5-6", { input: 900_000 })).toEqual(exactly(3.6));
  });

  test.each([
    ["openai/gpt-5.6-sol", {}, 0.42],
    ["openai/gpt-5.6-sol", { tier: "default" }, 0.42],
    ["openai/gpt-5.6-sol", { tier: "priority" }, 0.84],
    ["openai/gpt-5.6-sol", { tier: "flex" }, 0.21],
    ["anthropic/claude-opus-5", { tier: "standard", region: "global" }, 0.525],
    ["anthropic/claude-opus-5", { tier: "fast" }, 1.05],
    ["anthropic/claude-mythos-5-2", { tier: "fast" }, 1.68],
    ["anthropic/claude-opus-5", { region: "us" }, 0.5775],
    ["anthropic/claude-opus-5", { tier: "fast", region: "us" }, 1.155],
  ])("%s served as %j", (name, service, usd) => {
    expect(cost(name, { input: 100_000, output: 1000 }, service)).toEqual(exactly(usd));
  });

  test("web searches add their fee", () => {
    expect(cost("anthropic/claude-opus-5", { input: 100_000, output: 1000, webSearches: 3 })).toEqual(exactly(0.555));
  });

  test("a call has the price of its own day and hour", () => {
    const on = (name, time) => cost(name, { input: 100_000 }, { at: Date.parse(time) }).usd;
    expect(on("openai/gpt-5.6-sol", "2026-08-20T23:59Z")).toBe(0.5);
    expect(on("openai/gpt-5.6-sol", "2026-08-21T00:00Z")).toBe(0.4);
    expect(on("deepseek/deepseek-flash", "2027-01-04T02:00Z")).toBe(0.03);
    expect(on("deepseek/deepseek-flash", "2027-01-04T12:00Z")).toBe(0.015);
  });

  test("tokens with no rate of their own cost the input rate, not nothing", () => {
    expect(cost("openai/gpt-5.5", { cacheWrite: 100_000 })).toEqual(exactly(0.5));
  });

  test("an advisor's tokens cost what its own model does", () => {
    const call = { ...callTo("anthropic/claude-haiku-4-5", { input: 1000 }), outcome: "complete" };
    const bill = priceCall(catalog, call, [{ model: "claude-opus-5", usage: { ...NO_TOKENS, input: 1000 } }]);
    expect(bill).toMatchObject({ usage: { input: 2000 }, cost: exactly(0.006) });
  });
});

describe("unknown is never zero", () => {
  test.each([
    ["anthropic/claude-opus-5-7", {}],
    ["openai/gpt-6.3-astra", { tier: "scale" }],
    ["openai/gpt-5.6-sol", { tier: "constructor" }],
    ["anthropic/claude-opus-5", { region: "mars" }],
  ])("%s served as %j is unpriced, and has no worst case", (name, service) => {
    const { provider, id } = splitName(name);
    const model = catalog.find(provider, id);
    expect(cost(name, { input: 1000 }, service)).toEqual({ usd: 0, gap: "unpriced" });
    expect(model && worstRates(model, { cache: "short", service }, 1000, TODAY)).toBeUndefined();
  });

  test("missing usage is marked", () => {
    expect(cost("anthropic/claude-opus-5-6", null)).toEqual({ usd: 0, gap: "no_usage" });
  });

  test("a call cut short costs at least its input", () => {
    const call = { ...callTo("anthropic/claude-opus-5-6", { input: 50_000 }), outcome: "partial" };
    expect(priceCall(catalog, call).cost).toEqual({ usd: 0.2, gap: "partial" });
  });

  test("a search with no known fee makes the cost a floor", () => {
    expect(cost("xai/grok-4.6", { input: 1000, webSearches: 1 })).toEqual({ usd: 0.002, gap: "unpriced" });
  });
});

describe("the worst case", () => {
  const perMillion = (name, prompt, tokens) => {
    const { provider, id } = splitName(name);
    const { input, output } = worstRates(catalog.find(provider, id), prompt, tokens, TODAY);
    return [input, output].map((rate) => Number((rate * 1e6).toFixed(6)));
  };

  test("takes only the cache writes and tiers that the request can incur", () => {
    const service = { region: "global" };
    expect(perMillion("anthropic/claude-opus-5", { cache: "none", service }, 1000)).toEqual([5, 25]);
    expect(perMillion("anthropic/claude-opus-5", { cache: "long", service }, 1000)).toEqual([10, 25]);
    expect(perMillion("openai/gpt-6.3-astra", { cache: "short" }, 272_000)).toEqual([20, 80]);
    expect(perMillion("openai/gpt-6.3-astra", { cache: "short" }, 272_001)).toEqual([40, 120]);
  });

  test("is never below the bill, however the input is cached and whatever the account defaults to", () => {
    const count = fc.nat(200_000);
    const service = fc.record({
      tier: fc.constantFrom(undefined, "priority"),
      region: fc.constantFrom(undefined, "us"),
    });
    const usage = fc.record({ input: count, cacheRead: count, cacheWrite: count, output: count });
    const models = catalog.all().filter(({ provider }) => provider !== "openrouter");
    const holds = fc.property(fc.constantFrom(...models), usage, service, count, (model, usage, service, slack) => {
      const call = callTo(`${model.provider}/${model.id}`, { ...usage, cacheWriteLong: usage.cacheWrite }, service);
      const bound = totalInput(call.usage) + slack;
      // Gemini serves a tier only to a request that names it.
      const asked = model.provider === "google" ? { tier: service.tier } : {};
      const worst =
        worstRates(model, { cache: "long", service: asked }, bound, TODAY) ??
        worstRates(model, { cache: "long" }, bound, TODAY);
      expect(priceUsage(catalog, call).usd).toBeLessThanOrEqual(
        bound * worst.input + usage.output * worst.output + 1e-9,
      );
    });
    fc.assert(holds, { seed: 1, numRuns: 2000 });
  });
});
