import { expect, test } from "bun:test";
import { sampleSessions } from "../../../src/analysis/moves/sample.ts";
import { sum } from "../../../src/core/numbers.ts";

/** Sessions of 20 to 410 requests, of which the longer are dearer for each request and save a larger share. */
function history(count: number, salt = "", agent = "claude") {
  return Array.from({ length: count }, (_, n) => {
    const requests = 20 + 10 * (n % 40);
    const tokens = requests * requests * 500;
    return { name: `${agent}:${salt}${n}`, agent, requests, tokens, usd: tokens / 1e6, share: requests / 1000 };
  });
}

test("a history within the limit is taken whole and unweighted", () => {
  const sessions = [...history(20), ...history(7, "", "codex")];
  const sample = sampleSessions(
    sessions,
    sum(sessions, ({ requests }) => requests),
  );

  expect(sessions.map((session) => sample.get(session))).toEqual(sessions.map(() => ({ usd: 1, tokens: 1 })));
});

test("a sample stays near the limit, stands for the whole bill, and leaves no agent out", () => {
  const sessions = [...history(2000), ...history(5, "", "codex")];
  const sample = sampleSessions(sessions, 5000);

  expect(sum(sample.keys(), ({ requests }) => requests)).toBeWithin(5000, 5600);
  expect(sum(sample, ([{ usd }, weight]) => usd * weight.usd)).toBeCloseTo(sum(sessions, ({ usd }) => usd));
  expect([...sample.keys()].filter(({ agent }) => agent === "codex")).toHaveLength(3);
});

test("favouring large sessions does not bias the saving", () => {
  const errors = Array.from({ length: 200 }, (_, salt) => {
    const sessions = history(400, `${salt}-`);
    const estimate = sum(sampleSessions(sessions, 5000), ([{ usd, share }, weight]) => usd * share * weight.usd);
    return (estimate - sum(sessions, ({ usd, share }) => usd * share)) / sum(sessions, ({ usd }) => usd);
  });

  expect(Math.abs(sum(errors, (error) => error) / errors.length)).toBeLessThan(0.004);
});

test("a session that is much of the bill is always taken, and an unpriced history is sampled by its tokens", () => {
  const giant = { name: "giant", agent: "claude", requests: 3000, tokens: 1e12, usd: 0 };
  const sessions = [giant, ...history(400).map((session) => ({ ...session, usd: 0 }))];
  const sample = sampleSessions(sessions, 5000);

  expect(sample.get(giant).tokens).toBeCloseTo(1, 1);
  expect(sample.size).toBeGreaterThanOrEqual(8);
});

test("a history that has grown keeps most of its sample, in whatever order it is listed", () => {
  const names = (sessions) => new Set([...sampleSessions(sessions, 5000).keys()].map(({ name }) => name));
  const [before, after] = [names(history(400)), names(history(420).reverse())];

  expect(after.intersection(before).size).toBeGreaterThan(0.8 * after.size);
});
