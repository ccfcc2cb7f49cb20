import { expect, test } from "bun:test";
import { VERY_LARGE } from "../../src/core/memory.ts";
import { compress } from "../../src/engine/index.ts";
import { machine } from "../support/machine.ts";
import { openProxy, question, serve } from "../support/proxy.ts";

const WORDS = ["cache", "worker", "order", "session", "socket", "index", "render"];
const ODD = 70_001;

/** Enough items to pass the size from which an output is read in parts. */
function many(item: (at: number) => string): string[] {
  const items = [];
  for (let chars = 0; chars < VERY_LARGE + 10_000; chars += items.at(-1).length) items.push(item(items.length));
  return items;
}

const note = "accepted by the warehouse and queued for the next collection in the usual way, with nothing to declare";
const record = (id) => ({ id, name: WORDS[id % 7], status: id === ODD ? "quarantined" : "ok", note });
const logLine = (at) => `2027-01-01T10:00:00Z ${at === ODD ? "ERROR quarantined" : "INFO"} ✓ job ${at} ${note}`;

/** Walks a view and its original side by side: every shown line is in its place, and every gap and count is exact. */
function checkAgainst(original: string[], view: string) {
  let next = 0;
  for (const line of view.split("\n").slice(1)) {
    const gap = /^\[… lines? (\d+)(?:-(\d+))?\]$/.exec(line);
    const count = /^\[([\d,]+) lines contain "(.*)"\]$/.exec(line);
    if (gap) {
      expect(Number(gap[1])).toBe(next + 1);
      next = Number(gap[2] ?? gap[1]);
    } else if (count) {
      expect(Number(count[1].replaceAll(",", ""))).toBe(original.filter((each) => each.includes(count[2])).length);
    } else expect(line).toBe(original[next++]);
  }
  expect(next).toBe(original.length);
}

test.each([
  ["a log", () => many(logLine).join("\n")],
  ["a coloured log with CRLF", () => many((at) => `\x1b[32m${logLine(at)}\x1b[0m`).join("\r\n")],
  ["CSV", () => ["id,name,status,note,more", ...many((at) => Object.values(record(at)).join())].join("\n")],
  ["indented JSON", () => `[\n${many((at) => JSON.stringify(record(at), null, 2)).join(",\n")}\n]`],
])(
  "the view of %s is short, true, and shows the odd entry whole",
  (_, write) => {
    const text = write();

    const { view } = compress(text);

    expect(view.length).toBeLessThan(6000);
    expect(view).toContain("quarantined");
    expect(view).toMatch(new RegExp(`\\b${ODD}\\b(?![\\]-])`));
    checkAgainst(text.replace(/\x1b\[\d+m/g, "").split(/\r?\n/), view);
  },
  60_000,
);

test("JSON on one line is shown as whole records, in order", () => {
  const text = `[${many((at) => JSON.stringify(record(at))).join(",")}]`;

  const [header, ...shown] = compress(text).view.split("\n");

  expect(header).toContain("1 line:");
  const ids = JSON.parse(shown.filter((line) => line !== "[… part of line 1]").join("")).map(({ id }) => id);
  expect(ids).toContain(ODD);
  expect(ids).toEqual(ids.toSorted((a, b) => a - b));
  expect(ids.length).toBeLessThan(30);
}, 60_000);

test("source passes whole, also where it only begins after a log", () => {
  const source = many((at) => `function step${at}(a) {\n  return a + ${at};\n}`).join("\n");
  const log = Array.from({ length: 20_000 }, (_, at) => logLine(at)).join("\n");

  for (const text of [source, `${log}\n${source}`])
    expect(compress(text)).toEqual({ unchanged: "it holds source code" });
}, 60_000);

test("trial relays such a result byte for byte, wrap shortens it, and it comes back exact until it is purged", async () => {
  using user = machine();
  const content = many((at) => `${logLine(at)} 😀`).join("\n");
  const messages = [
    { role: "assistant", content: [{ type: "tool_use", id: "1", name: "logs", input: {} }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "1", content }] },
  ];
  const body = question({ tools: [{ name: "cave_retrieve" }], messages });
  const received = [];
  using provider = serve(async (request) => {
    received.push({ headers: request.headers, text: await request.text() });
    return Response.json({ type: "message", content: [], usage: { input_tokens: 1, output_tokens: 1 } });
  });

  for (const mode of ["trial", "wrap"]) {
    using proxy = await openProxy(user, [mode], provider.url);
    await (await proxy.post("anthropic", body)).text();
    await proxy.finish();
  }

  const [relayed, shortened] = received;
  expect(relayed.text === JSON.stringify(body)).toBe(true);
  expect(relayed.headers.get("content-length")).toBe(`${Buffer.byteLength(relayed.text)}`);
  expect(relayed.headers.has("transfer-encoding")).toBe(false);
  expect(shortened.text.length).toBeLessThan(6000);
  const [handle] = /ccr_\w+/.exec(shortened.text);
  expect(new Bun.CryptoHasher("sha256").update(content).digest("hex")).toStartWith(handle.slice(4));
  expect((await user.run(["retrieve", handle])).stdout === content).toBe(true);
  const lines = content.split("\n");
  const range = await user.run(["retrieve", handle, "--lines", `5000-${ODD}`]);
  expect(range.stdout === `${lines.slice(4999, ODD).join("\n")}\n`).toBe(true);
  expect((await user.run(["retrieve", handle, "--query", "quarantined"])).stdout).toBe(`${ODD + 1}:${lines[ODD]}\n`);
  await user.run(["purge"]);
  expect(Bun.file(`${user.cavemanHome}/caveman.db`).size).toBeLessThan(1_000_000);
}, 120_000);
