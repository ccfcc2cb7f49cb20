// Writes a made-up history and prints its totals. Usage: history-data.ts AGENT FOLDER MEGABYTES
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { FORMATS, type Turn, writeOpencodeSession } from "./history-formats.ts";

export type Expected = { requests: number; output_tokens: number };

const CALLS_PER_SESSION = 250;
const START = Date.parse("2026-11-01T08:00:00Z");

let seed = 1;
function random(below: number): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed % below;
}

const SOURCE = Array.from(
  { length: 4000 },
  (_, row) =>
    `${row}\t  const item${random(999)} = await load("shop/${random(1e6).toString(36)}", { retries: ${random(9)} }); // ünit\n`,
).join("");

/** Most are short and a few are long, as tool results are. */
function prose(typical: number): string {
  const from = random(SOURCE.length / 2);
  return SOURCE.slice(from, from + random(typical) + (random(10) === 0 ? random(10 * typical) : 0));
}

function turnsOf(session: number): Turn[] {
  return Array.from({ length: CALLS_PER_SESSION }, (_, call) => ({
    at: new Date(START + session * 5 * 3_600_000 + call * 20_000).toISOString(),
    id: crypto.randomUUID().replaceAll("-", ""),
    said: prose(300),
    command: prose(400),
    result: prose(2200),
    prompt: 20_000 + 600 * call + random(600),
    output: 20 + random(900),
  }));
}

/** Returns the bytes that it took. */
function writeSession(agent: string, home: string, session: number, turns: Turn[]): number {
  if (agent === "opencode") return writeOpencodeSession(home, turns);
  const format = FORMATS[agent];
  if (!format) throw new Error(`Name one of: opencode, ${Object.keys(FORMATS).join(", ")}.`);
  const [path, text] = format(turns, session);
  mkdirSync(dirname(join(home, path)), { recursive: true });
  writeFileSync(join(home, path), text);
  return Buffer.byteLength(text);
}

/** Fills an agent's home with at least this many bytes of sessions, and returns what they add up to. */
function writeHistory(agent: string, home: string, bytes: number): Expected {
  const expected = { requests: 0, output_tokens: 0 };
  for (let session = 0, written = 0; written < bytes; session++) {
    const turns = turnsOf(session);
    written += writeSession(agent, home, session, turns);
    expected.requests += turns.length;
    for (const { output } of turns) expected.output_tokens += output;
  }
  return expected;
}

const [agent, home, megabytes] = process.argv.slice(2) as [string, string, string];
console.log(JSON.stringify(writeHistory(agent, home, Number(megabytes) * 1e6)));
