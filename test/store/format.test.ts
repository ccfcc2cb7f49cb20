import { expect, test } from "bun:test";
import { sha256 } from "../../src/core/hash.ts";
import { MIGRATIONS } from "../../src/store/migrations.ts";
import { openDatabase } from "../../src/store/store.ts";

/** Users' stores have these schemas. A release with a new format adds a line here; a digest never changes. */
const RELEASED = [
  { format: 1, digest: "5df400cc38e06dd5" },
  { format: 2, digest: "1b1f21f3a5be5d05" },
];

test.each(RELEASED)("the schema of released format $format never changes", ({ format, digest }) => {
  const database = openDatabase(":memory:");
  for (const sql of MIGRATIONS.slice(0, format)) database.exec(sql);
  const schema = database
    .all("SELECT sql FROM sqlite_schema ORDER BY name")
    .map(({ sql }) => sql?.replace(/\s+/g, " "));

  expect(sha256(schema.join()).slice(0, 16)).toBe(digest);
});
