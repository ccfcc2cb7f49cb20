import { afterEach, expect, setSystemTime, test } from "bun:test";
import * as fc from "fast-check";
import { makeHandle } from "../../src/core/hash.ts";
import { VERY_LARGE } from "../../src/core/memory.ts";
import { parseSettings } from "../../src/core/settings.ts";
import { openScratchStore } from "../../src/store/index.ts";
import { requestReader, requestWriter } from "../../src/store/requests.ts";
import { purgeText } from "../../src/store/retention.ts";
import { putText, readOriginal, storedTextBytes } from "../../src/store/texts.ts";

const daysLater = (days: number) => setSystemTime(Date.now() + days * 86_400_000);
afterEach(() => setSystemTime());

test("a full store refuses a new text rather than drop one in use, until an old one has expired", () => {
  using store = openScratchStore(parseSettings({ store: { max_text_mb: 1, expire_after_days: 10 } }));
  const [used, unused, next] = ["a", "b", "c"].map((letter) => letter.repeat(400_000));

  expect([used, unused, next].map((text) => putText(store, text))).toEqual([true, true, false]);
  daysLater(8);
  readOriginal(store, makeHandle(used));
  daysLater(8);

  expect(putText(store, next)).toBe(true);
  expect(Buffer.from(readOriginal(store, makeHandle(used))).toString()).toBe(used);
  expect(() => readOriginal(store, makeHandle(unused))).toThrow("expired");
});

test("any sequence of requests reads back as it was written", () => {
  const block = fc.record({
    kind: fc.constantFrom("system", "user", "tool_result"),
    text: fc.constantFrom("", "a", "\uFEFFb", "語\0"),
    isError: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(fc.array(block, { maxLength: 4 })), (requests) => {
      using store = openScratchStore(parseSettings());
      const write = requestWriter(store);
      for (const [id, asked] of requests.entries()) write(id, { cache: "short", asked, sent: asked });

      const read = requestReader(store);
      const plain = (blocks) => blocks.map(({ kind, text, isError }) => [kind, text, isError]);
      expect(requests.map((_, id) => plain(read(id).sent))).toEqual(requests.map(plain));
    }),
    { seed: 6 },
  );
});

test("a conversation is stored once, even when its system prompt changes on every call", () => {
  using store = openScratchStore(parseSettings());
  const write = requestWriter(store);
  const messages = [];

  for (let call = 0; call < 300; call++) {
    messages.push({ kind: "user", text: String(call).padEnd(1000) });
    const asked = [{ kind: "system", text: String(-call).padStart(10) }, ...messages];
    write(call, { cache: "short", asked, sent: asked });
  }

  expect(store.get("SELECT count(*) AS n FROM blocks").n).toBe(600);
  expect(storedTextBytes(store)).toBe(300 * 1010 + 600 * 200 + 300 * 50);
});

test("a very large text that is still in memory reads back, but not after a purge", () => {
  using store = openScratchStore(parseSettings());
  const asked = [{ kind: "tool_result", text: "✓ line\n".repeat(VERY_LARGE / 4) }];
  requestWriter(store)(1, { cache: "none", asked, sent: asked });

  expect(requestReader(store)(1).asked[0].text === asked[0].text).toBe(true);
  purgeText(store);
  expect(requestReader(store)(1).asked).toMatchObject([{ text: "", textGone: true }]);
});
