import { decodeUtf8 } from "../core/memory.ts";
import { loadSettings } from "../core/settings.ts";
import { excerpt } from "../engine/excerpt.ts";
import { openStore } from "../store/index.ts";
import { forTenant } from "../store/store.ts";
import { readOriginal } from "../store/texts.ts";
import { type Command, defineCommand } from "./command.ts";
import { write } from "./output.ts";

export const retrieveCommand: Command = defineCommand({
  description: "Print the exact original behind a view, or a part of it.",
  examples: [
    "caveman retrieve ccr_d752a7f949fb0209 > original.log",
    "caveman retrieve ccr_d752a7f949fb0209 --lines 120-180",
    "caveman retrieve ccr_d752a7f949fb0209 --query timeout",
  ],
  args: {
    handle: { type: "positional", required: true, description: "The handle that the view names" },
    lines: { type: "string", valueHint: "A-B", description: "Only these lines, counted from 1" },
    records: { type: "string", valueHint: "PATH", description: "Only these JSON values, such as /items/20-40" },
    query: { type: "string", valueHint: "TEXT", description: "Only the lines or records with this text" },
    tenant: { type: "string", valueHint: "NAME", description: "Whose text it is, for a run that had a tenant" },
  },
  run({ handle, lines, records, query, tenant }) {
    using store = openStore(loadSettings());
    const original = readOriginal(forTenant(store, tenant), handle);
    const isWhole = (lines ?? records ?? query) === undefined;
    write(isWhole ? original : excerpt(decodeUtf8(original), { lines, records, query }));
  },
});
