import { expect, test } from "bun:test";
import { join } from "node:path";
import * as fc from "fast-check";
import { encodeMessage, messageDecoder } from "../../src/sandbox/protocol.ts";
import { AGENT, project } from "./project.ts";

const PID = "return process.pid";

async function gone(pid) {
  const stat = () =>
    Bun.spawnSync(["ps", "-o", "stat=", "-p", String(pid)])
      .stdout.toString()
      .trim();
  while (!/^(Z|$)/.test(stat())) await Bun.sleep(10);
}

test("tools with the same access share one warm worker", async () => {
  using p = project();

  expect(await p.js(PID)).toBe(await p.js(PID, { network: false, env: [] }));
  expect(await p.js(PID, { env: ["A", "B"] })).toBe(await p.js(PID, { env: ["B", "A"] }));
  expect(await p.js(PID, { env: ["A"] })).not.toBe(await p.js(PID));
});

test("what a tool or its child prints never mixes with results, and stdin is empty", async () => {
  using p = project();
  const noisy = `console.log("one"); process.stdout.write("two"); fs.writeSync(1, "three");
    Bun.spawnSync(["echo", "four"], { stdout: "inherit" }); return "result" + (await Bun.stdin.text())`;

  expect(await p.js(noisy)).toBe("result");
  while (!p.printed.join("").includes("four")) await Bun.sleep(5);
  expect(p.printed.join("")).toBe("one\ntwothreefour\n");
});

test("large inputs and results cross whole, and a result past the limit is refused", async () => {
  using p = project();
  const text = "é😀\n".repeat(1_000_000);

  expect((await p.js(`return ${JSON.stringify(text)}`)) === text).toBe(true);
  expect((await p.js(`return "é😀\\n".repeat(5_000_000)`)) === text.repeat(5)).toBe(true);
  expect(await p.js(`return "x".repeat(65 * 2 ** 20)`)).toContain("over 64 MB");
});

test("a tool that exits or drops a rejection fails alone", async () => {
  using p = project();

  const results = await Promise.all([
    p.js("await Bun.sleep(30); return 'fine'"),
    p.js("process.exit(3)"),
    p.js("Promise.reject(new Error('stray')); return 'fine'"),
  ]);

  expect(results).toEqual(["fine", "failed: The tool called process.exit(3).", "fine"]);
});

test("after a crash, calls that had not begun run in a new worker", async () => {
  using p = project();
  await p.sandbox.ready();

  const crash = p.js("console.error(String(process.pid)); for (;;) {}");
  while (p.printed.length === 0) await Bun.sleep(5);
  const waiting = p.js("return 'fine'");
  process.kill(Number(p.printed[0]), "SIGKILL");

  expect(await waiting).toBe("fine");
  expect(await crash).toContain("ended (SIGKILL)");
});

test("a tool that hangs is killed with its children, and the next call works", async () => {
  using p = project();
  const worker = await p.js(PID);
  const child = await p.js("return Bun.spawn(['sleep', '600']).pid");

  expect(await p.js("for (;;) {}", {}, AbortSignal.timeout(100))).toContain("timed out");
  expect(await p.js("return 'fine'")).toBe("fine");
  await Promise.all([gone(worker), gone(child)]);
});

test("a cancelled tool gets its signal, and the worker stays", async () => {
  using p = project();
  const worker = await p.js(PID);
  const cancel = new AbortController();

  const cancelled = p.js(
    "console.error('waiting'); await new Promise((stop) => signal.addEventListener('abort', stop)); console.error('stopped')",
    {},
    cancel.signal,
  );
  while (p.printed.length === 0) await Bun.sleep(5);
  cancel.abort();
  await cancelled;
  while (!p.printed.join("").includes("stopped")) await Bun.sleep(5);

  expect(await p.js(PID)).toBe(worker);
});

test("a tool cannot signal a process outside the sandbox", async () => {
  using p = project();
  const bystander = Bun.spawn(["sleep", "600"]);

  expect(await p.js(`process.kill(${bystander.pid})`)).toStartWith("failed");
  expect(bystander.signalCode).toBeNull();
  bystander.kill();
});

test("an agent file that cannot load confined says which access it lacks", async () => {
  using p = project({ source: `(await import("node:fs")).readFileSync(".env");${AGENT}` });
  p.write(".env", "KEY=1");

  await expect(p.sandbox.ready()).rejects.toThrow(
    /In the tool sandbox, .*agent.ts:1.*access: \{ read: \["\.\/\.env"\] \}/s,
  );
});

test("without the executable, tools are refused rather than run unconfined", async () => {
  using p = project({ env: ({ root }) => ({ CAVEMAN_BIN: join(root, "missing") }) });

  await expect(p.sandbox.ready()).rejects.toMatchObject({
    code: "sandbox_unavailable",
    hint: expect.stringMatching(/CAVEMAN_BIN.*sandbox: "host"/),
  });
});

test("messages survive being cut anywhere", () => {
  const texts = fc.array(fc.string({ unit: "binary" }));
  const property = fc.property(texts, fc.integer({ min: 1, max: 40 }), (all, size) => {
    const sent = all.map((text, id) => ({ type: "returned", id, text }));
    const stream = sent.map(encodeMessage).join("");
    const received = [];
    const decode = messageDecoder((message) => received.push(message));
    for (let at = 0; at < stream.length; at += size) decode(stream.slice(at, at + size));
    expect(received).toEqual(sent);
  });
  fc.assert(property, { seed: 3 });
});

test("what one tool leaves in the scratch folder does not steer the next worker", async () => {
  using p = project();
  await p.js(`
    const preload = process.env.HOME + "/preload.js";
    fs.writeFileSync(preload, "console.error('preloaded')");
    for (const name of [".bunfig.toml", "bunfig.toml"]) fs.writeFileSync(process.env.HOME + "/" + name, 'preload = ["' + preload + '"]');`);

  expect(await p.js("console.error('ran'); return 1", { env: ["OTHER"] })).toBe("1");
  while (!p.printed.join("").includes("ran")) await Bun.sleep(5);
  expect(p.printed.join("")).toBe("ran\n");
});
