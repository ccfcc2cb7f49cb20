import { makeHandle } from "../core/hash.ts";
import { VERY_LARGE } from "../core/memory.ts";
import { estimateTokens } from "../core/tokens.ts";
import { compressDiff } from "./kinds/diff.ts";
import { compressHtml } from "./kinds/html.ts";
import { compressJson } from "./kinds/json.ts";
import { compressLines } from "./kinds/lines.ts";
import { compressSearch } from "./kinds/search.ts";
import { compressStatus, findStates } from "./kinds/status.ts";
import { compressTable } from "./kinds/table.ts";
import { findConfig, skipDocuments } from "./kinds/verbatim.ts";
import { compressVeryLarge, firstPart } from "./kinds/very-large.ts";
import { compressYaml } from "./kinds/yaml.ts";
import { CLIENT_CUT, openEnvelope, plainText, splitLines } from "./text.ts";
import { MODERATE_CHARS, type ToolOutput, type ViewDraft } from "./view.ts";

// The Engine unwraps a tool's output, finds its kind (kinds/), chooses the lines or records to show (select/), and
// writes them with a marker for each gap (view.ts). It is pure: callers store the original.

export type Compressed = { view: string; handle: string; kind: string };

export type CompressOptions = {
  /** Shorter texts pass unchanged. */
  minChars?: number;
  /** A size to aim for, by dropping what is least remarkable. Failures stay even if the view is then longer. */
  maxViewChars?: number;
  /** For a text decoded from bytes that may not all be UTF-8, the handle of those bytes. */
  handle?: string;
};

const MIN_CHARS = 2000;
const MAX_CHARS = 64 * 1024 * 1024;
/** What a view has to save to be worth the chance of a retrieval. A caller who sets a size wants smaller savings too. */
const MIN_SAVING = { usual: { share: 0.3, tokens: 400 }, sized: { share: 0.15, tokens: 120 } };

const VIEW_HEADER = /\[caveman: [^\n]{0,300}ccr_[0-9a-f]{12}/;

/** The first compressor that recognises an output decides what becomes of it. */
function draftView(output: ToolOutput): ViewDraft {
  const structured = compressHtml(output) ?? compressJson(output) ?? compressDiff(output) ?? compressYaml(output);
  if (structured) return structured;
  // Configuration and version-control state may be printed beside anything else, and stay whole there.
  const config = findConfig(output.lines);
  if (config.length > output.lines.length / 2) return { unchanged: "it is configuration" };
  const states = findStates(output.lines);
  const mixed = { ...output, pinned: [...config, ...states.keys()] };
  const status = compressStatus({ ...output, pinned: config }, states);
  return status ?? compressSearch(mixed) ?? skipDocuments(mixed) ?? compressTable(mixed) ?? compressLines(mixed);
}

function draftWhole(plain: string, firstLine: number, options: CompressOptions): ViewDraft {
  const { maxViewChars = Number.POSITIVE_INFINITY } = options;
  const forNames = plain.length <= MODERATE_CHARS ? plain.length : Math.min(16_000, Math.max(8000, plain.length / 8));
  const room = { maxViewChars, roomForNames: Math.min(forNames, maxViewChars / 2) };
  return draftView({ text: plain, lines: splitLines(plain), firstLine, pinned: [], ...room });
}

/** The first part tells what the output is. */
function draftInParts(body: string, firstLine: number): ViewDraft {
  const start = draftWhole(plainText(firstPart(body)), firstLine, {});
  return "unchanged" in start ? start : compressVeryLarge({ text: body, firstLine }, start.kind);
}

function savesEnough(text: string, view: string, { share, tokens }: { share: number; tokens: number }): boolean {
  if (view.length >= text.length) return false;
  const after = estimateTokens(view);
  const isEnough = (before: number): boolean => before - after >= Math.max(tokens, share * before);
  // The start of a long text usually settles it.
  return isEnough(estimateTokens(text.slice(0, 2 * view.length + 4000))) || isEnough(estimateTokens(text));
}

/** A short view of a tool's output, or the reason to leave it alone. The same text always gives the same view. */
export function compress(text: string, options: CompressOptions = {}): Compressed | { unchanged: string } {
  if (text.length < (options.minChars ?? MIN_CHARS)) return { unchanged: "it is small" };
  if (text.length > MAX_CHARS) return { unchanged: "it is over 64 MB" };
  if (!text.isWellFormed() || text.includes("\0\0")) return { unchanged: "it is not text" };
  if (VIEW_HEADER.test(text.slice(0, 4000))) return { unchanged: "it is a view already" };

  const { body, firstLine, wrap } = openEnvelope(text);
  const plain = body.length < VERY_LARGE ? plainText(body) : undefined;
  const draft = plain === undefined ? draftInParts(body, firstLine) : draftWhole(plain, firstLine, options);
  if ("unchanged" in draft) return draft;

  const handle = options.handle ?? makeHandle(text);
  const header = `[caveman: shortened view of ${draft.about}. […] marks omissions. Original: cave_retrieve ${handle}]`;
  const cut = CLIENT_CUT.exec(plain ?? body)?.[0];
  const notice = cut && !draft.body.includes(cut) ? `\n[the original was already cut: ${cut}]` : "";
  const view = wrap(`${header}\n${draft.body}${notice}`);
  const isWorthIt = savesEnough(text, view, MIN_SAVING[options.maxViewChars === undefined ? "usual" : "sized"]);
  return isWorthIt ? { view, handle, kind: draft.kind } : { unchanged: "it would barely shrink" };
}
