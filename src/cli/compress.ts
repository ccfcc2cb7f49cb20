import { readFileSync } from "node:fs";
import { CavemanError, errorMessage } from "../core/error.ts";
import { makeHandle } from "../core/hash.ts";
import { decodeUtf8 } from "../core/memory.ts";
import { estimateTokens } from "../core/tokens.ts";
import { compress } from "../engine/index.ts";
import { type Command, defineCommand, usageError } from "./command.ts";
import { JSON_OPTION, readCount } from "./options.ts";
import { log, printJson, write } from "./output.ts";

async function readInput(file: string | undefined): Promise<Uint8Array> {
  if (file === undefined && process.stdin.isTTY)
    throw usageError("caveman compress", "Name a file, or pipe something in.");
  if (file === undefined || file === "-") return Bun.stdin.bytes();
  try {
    return readFileSync(file);
  } catch (cause) {
    const message = `${file} cannot be read: ${errorMessage(cause)}.`;
    throw new CavemanError("unreadable_file", { kind: "usage", message, hint: "Check the path.", cause });
  }
}

/** Returns what went wrong, if anything did. */
async function storeOriginal(original: Uint8Array): Promise<string | undefined> {
  const [{ loadSettings }, { openStore }, { putText }] = await Promise.all([
    import("../core/settings.ts"),
    import("../store/index.ts"),
    import("../store/texts.ts"),
  ]);
  try {
    using store = openStore(loadSettings());
    return putText(store, original) ? undefined : "The store is full: raise store.max_text_mb, or run `caveman purge`.";
  } catch (error) {
    return errorMessage(error);
  }
}

export const compressCommand: Command = defineCommand({
  description: "Print a short view of a large output, and store the original so that it can be retrieved exactly.",
  examples: ["npm test 2>&1 | caveman compress", "caveman compress server.log"],
  args: {
    file: { type: "positional", required: false, description: "The file to read; standard input by default" },
    "max-chars": {
      type: "string",
      valueHint: "N",
      description: "Aim for a view this short. Lines that report failures always stay",
    },
    json: JSON_OPTION,
  },
  async run(args) {
    const maxViewChars = args["max-chars"] === undefined ? undefined : readCount("--max-chars", args["max-chars"]);
    const original = await readInput(args.file);
    const text = decodeUtf8(original);
    let result = compress(text, { maxViewChars, handle: makeHandle(original) });
    const problem = "view" in result && (await storeOriginal(original));
    if (problem) {
      log.warn(`Printed unchanged, as the original cannot be stored. ${problem}`);
      result = { unchanged: "the original cannot be stored" };
    }
    if (args.json) {
      const view = "view" in result ? result.view : text;
      const tokens = { basis: "inferred", before: estimateTokens(text), after: estimateTokens(view) };
      printJson({ kind: null, handle: null, unchanged: null, ...result, tokens, view });
    } else write("view" in result ? result.view : original);
  },
});
