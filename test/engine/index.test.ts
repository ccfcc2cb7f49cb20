import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { makeHandle } from "../../src/core/hash.ts";
import { excerpt } from "../../src/engine/excerpt.ts";
import { compress } from "../../src/engine/index.ts";
import {
  grepLines,
  logLines,
  orders,
  passingLines,
  RECORD_FORMATS,
  renameDiff,
  textOf,
  times,
  viewOf,
  word,
} from "./outputs.ts";

const LINE_OUTPUTS = { log: logLines(), tests: passingLines(), search: grepLines(), diff: renameDiff().flat() };
const OUTPUTS = {
  ...Object.fromEntries(Object.entries(LINE_OUTPUTS).map(([name, lines]) => [name, textOf(lines)])),
  ...Object.fromEntries(Object.entries(RECORD_FORMATS).map(([name, format]) => [name, format(orders(1500))])),
};
const seeded = (numRuns: number) => ({ seed: 4, numRuns });

const cutWith = (marker: string) => (text: string) =>
  text.slice(0, text.length * 0.45) + marker + text.slice(text.length * 0.55);
const STATUS = "Chunk ID: 7b6d75\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\n";
const FORMS = {
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  "a BOM": (text) => `\ufeff${text}`,
  "colour codes": (text) => text.replace(/^.+$/gm, "\x1b[32m$&\x1b[0m"),
  "status lines": (text) => STATUS + text,
  "a cut inside a line": cutWith("…2685 tokens truncated…"),
  "a cut between lines": cutWith("\n\n... [5000 characters truncated] ...\n\n"),
  "a JSON wrapper": (text) => JSON.stringify({ exit_code: 1, output: text }),
};

test.each(Object.keys(FORMS))("output with %s compresses about as well as its clean form", (form) => {
  for (const [name, clean] of Object.entries(OUTPUTS)) {
    const text = FORMS[form](clean);
    const share = (compress(text).view ?? text).length / text.length;

    expect(share, name).toBeLessThan(viewOf(clean).length / clean.length + 0.1);
  }
});

test("a client's wrapping and its notice of a cut reach the model as they were", () => {
  for (const text of Object.values(OUTPUTS)) {
    const tagged = viewOf(`<untrusted_context>\nOutput: ${text}\nExit Code: 1\n</untrusted_context>`);

    expect(tagged).toStartWith("<untrusted_context>\nOutput: [caveman: ");
    expect(tagged).toEndWith("\nExit Code: 1\n</untrusted_context>");
    expect(viewOf(STATUS + text)).toStartWith(STATUS);
    expect(viewOf(FORMS["a cut inside a line"](text))).toContain("…2685 tokens truncated…");
    expect(JSON.parse(viewOf(FORMS["a JSON wrapper"](text))).exit_code).toBe(1);
  }
});

const SOURCES = {
  TypeScript: readFileSync(join(import.meta.dir, "../../src/engine/select/templates.ts"), "utf8"),
  "C constants": textOf(times(200, (n) => `#define REG_${word(n).toUpperCase()} 0x${n.toString(16)}`)),
  "a Python table": textOf(["RATES = [", ...times(200, (n) => `    ("${word(n)}", ${n}, 0.5),`), "]"]),
  "Go accessors": textOf(times(80, (n) => `func (c *Config) ${word(n)}() int {\n\treturn c.v[${n}]\n}\n`)),
  "SQL inserts": textOf(times(200, (n) => `INSERT INTO rates VALUES (${n}, '${word(n)}');`)),
  "a Makefile": textOf(times(100, (n) => `${word(n)}_FLAGS := -O2 -I${word(n)}\n`)),
  "JSON inside JavaScript": textOf(["export default [", ...orders().map((row) => `  ${JSON.stringify(row)},`), "];"]),
  "a changelog": textOf(times(60, (n) => `## 1.${n}.0\n\n- Updated dependencies\n  - core@2.${n}.0\n`)),
  "an essay": textOf(times(60, (n) => `${times(9 + (n % 7), (k) => word(n * 20 + k)).join(" ")}.\n`)),
};

test.each(Object.keys(SOURCES))("%s passes unchanged: bare, numbered, and after other output", (name) => {
  const source = SOURCES[name];
  const numbered = (mark: string) =>
    textOf(source.split("\n").map((line, n) => `${String(n + 1).padStart(6)}${mark}${line}`));

  for (const text of [source, numbered("\t"), numbered("→"), `${STATUS}  412 src/a\n${source}`]) {
    expect(compress(text)).toHaveProperty("unchanged");
    expect(compress(text, { maxViewChars: 1000 })).toHaveProperty("unchanged");
  }
});

test("a little source inside a long log stays exact", () => {
  const source = SOURCES["C constants"].split("\n").slice(0, 30);

  expect(viewOf(textOf(logLines(600).toSpliced(300, 0, ...source)))).toContain(source.join("\n"));
});

test("a page that is followed by source code passes unchanged", () => {
  expect(compress(`${OUTPUTS.html}\n${SOURCES["Go accessors"]}`)).toHaveProperty("unchanged");
});

test("a small output and a view pass unchanged", () => {
  expect(compress(textOf(logLines(20)))).toEqual({ unchanged: "it is small" });
  expect(compress(viewOf(OUTPUTS.search), { minChars: 0 })).toEqual({ unchanged: "it is a view already" });
});

test("a line unlike all the others survives wherever it is placed", () => {
  const lines = fc.constantFrom(
    ...Object.values(LINE_OUTPUTS),
    OUTPUTS.csv.split("\n"),
    OUTPUTS["json lines"].split("\n"),
  );
  const odd = fc
    .array(fc.stringMatching(/^[a-z]{3,9}$/), { minLength: 2, maxLength: 9 })
    .map((words) => words.join(" "));

  fc.assert(
    fc.property(lines, odd, fc.nat(), (usual, line, place) => {
      const text = textOf(usual.toSpliced(place % usual.length, 0, line));
      expect((compress(text).view ?? text).split("\n")).toContain(line);
    }),
    seeded(150),
  );
});

test("a record unlike all the others survives wherever it is placed", () => {
  const oddity = fc.constantFrom({ state: "frozen" }, { total: 77777.25 }, { total: -41.5 }, { buyer: "x@y.example" });

  fc.assert(
    fc.property(fc.constantFrom(...Object.values(RECORD_FORMATS)), oddity, fc.nat(299), (format, odd, place) => {
      const view = viewOf(format(orders().map((row, n) => (n === place ? { ...row, ...odd } : row))));
      expect(view.split("[summary")[0]).toMatch(new RegExp(`${5000 + place}\\W.{0,70}${Object.values(odd)[0]}`, "s"));
    }),
    seeded(150),
  );
});

test("putting back the lines that each marker names gives the original", () => {
  for (const text of [...Object.values(LINE_OUTPUTS).map(textOf), OUTPUTS.csv, OUTPUTS.yaml, OUTPUTS["json lines"]]) {
    const restored = viewOf(STATUS + text)
      .replace(/^\[(?:caveman|summary|the edit|[\d,]+ lines contain|matching lines).*\n/gm, "")
      .replace(/^\[… lines? ([\d-]+).*\n/gm, (_, lines) => excerpt(STATUS + text, { lines }));

    expect(restored).toBe(STATUS + text);
  }
});

test("damaged output never throws or grows, and its view is repeatable and names its original", () => {
  const scraps = fc.constantFrom(
    '"',
    "{",
    "]",
    "}",
    "\n",
    "\r",
    "\n- ",
    "\x1b[",
    "<td>",
    "@@ -1 +1 @@\n",
    "\\",
    "…9 tokens truncated…",
    "😀",
  );
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(300), fc.oneof(scraps, fc.string({ unit: "binary" }))), {
    maxLength: 8,
  });
  const samples = Object.values(OUTPUTS).map((text) => text.slice(0, 9000));

  fc.assert(
    fc.property(
      fc.constantFrom(...samples),
      damage,
      fc.option(fc.nat(5000), { nil: undefined }),
      (sample, edits, maxViewChars) => {
        const text = edits.reduce(
          (all, [at, cut, scrap]) => all.slice(0, at % all.length) + scrap + all.slice((at % all.length) + cut),
          sample,
        );
        const result = compress(text, { maxViewChars });
        expect(compress(text, { maxViewChars })).toEqual(result);
        expect(excerpt(text, { query: "ba" })).toBeString();
        if ("unchanged" in result) return;
        expect(result.view.length).toBeLessThan(text.length);
        expect(result.view).toContain(makeHandle(text));
        expect(result.view.isWellFormed()).toBe(true);
      },
    ),
    seeded(300),
  );
});

test("nesting past the limit passes unchanged", () => {
  for (const text of [
    "[".repeat(99_000),
    '{"a":'.repeat(20_000),
    `<html>${"<div>".repeat(20_000)}`,
    `a:\n${"- ".repeat(50_000)}`,
  ]) {
    expect(compress(text)).toHaveProperty("unchanged");
  }
});

test("a program in a language that is not recognised is known by how it opens", () => {
  const assembly = textOf(["// Multiplies rows.", ...times(200, (n) => `\tMOVQ ${8 * n}(SI), R${n % 8}`)]);

  expect(compress(assembly)).toEqual({ unchanged: "it holds source code" });
});

test("a client's cut is still named when colour codes stand inside its marker", () => {
  const lines = Array.from({ length: 900 }, (_, at) => `  ✓ handles case ${at} (1 ms)`);
  lines[450] = "  ✓ handles [\x1b[1m120 lines\x1b[0m truncated] (1 ms)";

  expect(compress(lines.join("\n")).view).toEndWith("[the original was already cut: [120 lines truncated]]");
});
