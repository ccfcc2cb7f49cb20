// The contract of a dialect, and the parts that all dialects share.
import type { ProviderEdits } from "../core/call.ts";
import { type Service, type SideCall, STANDARD_TIERS, type Usage } from "../core/call.ts";
import { asCount, asFields, asFieldsList, asString, type Fields, isFields } from "../core/fields.ts";
import { sum } from "../core/numbers.ts";
import type { Block, BlockKind, Prompt } from "../core/prompt.ts";
import type { JsonPath } from "./json-bytes.ts";
import { imageTokens, readInlineFile } from "./media.ts";

export type DialectId = "anthropic" | "responses" | "chat" | "gemini";

/** What a response has reported about its own bill so far. */
export type MeterReading = {
  model?: string;
  responseId?: string;
  usage?: Usage;
  service: Service;
  sideCalls: SideCall[];
  providerEdits?: ProviderEdits;
  /** The last tool that the answer calls. */
  calledTool?: string;
  /** About how much text, reasoning and tool input has arrived. */
  outputBytes: number;
  /** The model has stopped, so a stream that ends now was not cut short. */
  finished: boolean;
  /** The stream's last event has arrived. */
  closed: boolean;
};

export type RequestOptions = Omit<Prompt, "provider" | "model" | "blocks"> & {
  /** Where the output limit is, or would go. */
  outputLimitPath: JsonPath;
  isCompaction?: boolean;
};

/** Text, reasoning, or a tool call with its arguments in `text`. `metadata` must go back to the provider with it. */
export type ReplyPart = {
  type: "text" | "reasoning" | "tool-call";
  text: string;
  id?: string;
  name?: string;
  metadata?: Record<string, Record<string, string | undefined>>;
};

/** `stopReason` is in the provider's own word. It is missing while the answer has not ended. */
export type ParsedReply = { parts: ReplyPart[]; stopReason?: string };

/** The JSON bodies of one provider API. Which URL takes them, and how they are framed, is in transport.ts. */
export type Dialect = {
  id: DialectId;
  /** The provider to assume when the upstream's host does not say. */
  maker: string;
  /** Adds the request's blocks to `list`. */
  readRequest(body: Fields, list: BlockList): RequestOptions;
  /** Matches every stream event that could matter to the bill, so that the others need not be parsed. */
  billingEvent: RegExp;
  /** Returns a function that takes a whole response, or each event in turn, and updates `reading`. */
  responseReader(reading: MeterReading): (event: Fields) => void;
  /** Reads the provider's usage object. Without both input and output counts there is no usage. */
  readUsage(reported: unknown): Usage | undefined;
  /** The answer in a stream's events, or in a whole response as the only event. Any field may be missing. */
  readReply(events: Fields[]): ParsedReply;
};

/** As `minOutputTokens`: the request takes no output limit other than the one that it has. */
export const FIXED_OUTPUT: number = Number.POSITIVE_INFINITY;

/** As `heldInput`: the provider holds only the model's earlier answers, which the request names by their ids. */
export const ANSWERS_BY_ID = "answers by id";

/** What to allow for when a request offers web search without a limit. */
export const ASSUMED_WEB_SEARCHES = 5;

export const emptyReading = (): MeterReading => ({
  service: {},
  sideCalls: [],
  outputBytes: 0,
  finished: false,
  closed: false,
});

/**
 * Counts in a stream are cumulative, so a later one replaces an earlier one. Routers fill in what they no longer know
 * with zero or null, which must not erase what was reported.
 */
export function mergeCounts(earlier: Fields, later: unknown): Fields {
  const merged = { ...earlier, ...asFields(later) };
  for (const [field, known] of Object.entries(earlier)) {
    const value = merged[field];
    if (isFields(known)) merged[field] = mergeCounts(known, value);
    else merged[field] = asCount(known) === undefined ? (value ?? known) : asCount(value) || known;
  }
  return merged;
}

/** What a request's breakpoints ask of the cache. `areLong` has each one's TTL, in the order of the prompt. */
export function readCacheUse(areLong: boolean[]): Pick<Prompt, "cache" | "longCacheWrite"> {
  if (areLong.length === 0) return { cache: "none" };
  if (areLong.at(-1)) return { cache: "long" };
  return { cache: "short", ...(areLong.includes(true) && { longCacheWrite: true }) };
}

/** Reasoning is also dropped at a new turn or on a change of model, which no edit of the request causes. */
const isDroppedForEdit = ({ type, action, reason }: Fields): boolean =>
  (type === "thinking_dropped" || action === "removed") && String(reason).startsWith("prefix_");

/** Anthropic and OpenAI report these under the same names. Nothing when the provider removed nothing. */
export function readProviderEdits({ input_transformations, context_management }: Fields): ProviderEdits | undefined {
  const applied = asFieldsList(asFields(context_management).applied_edits);
  const edits = {
    droppedReasoning: asFieldsList(input_transformations).filter(isDroppedForEdit).length,
    clearedToolUses: sum(applied, (edit) => asCount(edit.cleared_tool_uses) ?? 0),
    clearedTokens: sum(applied, (edit) => asCount(edit.cleared_input_tokens) ?? 0),
  };
  return Object.values(edits).some(Boolean) ? edits : undefined;
}

/** A service tier's name in lower case, or nothing for the standard one. */
export function readTier(reported: unknown): string | undefined {
  const tier = asString(reported)
    ?.toLowerCase()
    .replace(/^(?:on_demand|service_tier)_/, "");
  return !tier || STANDARD_TIERS.has(tier) ? undefined : tier;
}

export const textPart = (text: unknown): ReplyPart => ({ type: "text", text: asString(text) ?? "" });

/** Arguments arrive as JSON text, or from some servers as the object itself. */
export function toolCallPart(id: unknown, name: unknown, input: unknown): ReplyPart {
  const text = asString(input) ?? (input ? JSON.stringify(input) : "");
  return { type: "tool-call", id: asString(id), name: asString(name), text };
}

/** Where a tool result is in the body. An `object` there has to stay one; any other `json` may become a string. */
export type ResultPlace = { path: JsonPath; form: "string" | "json" | "object" };

/** A part of the body that can carry a cache mark, and the last block that it holds. */
export type PartEnd = { block: number; path: JsonPath };

/** Encrypted reasoning is base64 of text, and text averages well over two bytes a token. */
export const encryptedTokens = (encrypted: unknown): number | undefined =>
  typeof encrypted === "string" && encrypted ? Math.ceil(encrypted.length / 3) : undefined;

/** Collects a request's blocks as a dialect reads them, and remembers where each tool result came from. */
export class BlockList {
  readonly blocks: Block[] = [];
  readonly places: Map<number, ResultPlace> = new Map();
  /** For each reasoning block that can be left out, the values that go with it. */
  readonly reasoningPaths: Map<number, JsonPath[]> = new Map();
  readonly partEnds: PartEnd[] = [];
  /** Set when the request names input that only the provider holds. */
  heldInput: string | undefined;
  /** The index of the last compaction block. */
  readFrom: number | undefined;
  readonly #toolByCall: Map<string | undefined, string | undefined> = new Map();
  readonly #model: string;

  /** The model decides only how many tokens an image may take. */
  constructor(model = "") {
    this.#model = model;
  }

  text(kind: BlockKind, text: unknown, opaqueTokens?: number): void {
    if (opaqueTokens) this.blocks.push({ kind, text: typeof text === "string" ? text : "", opaqueTokens });
    else if (typeof text === "string") this.blocks.push({ kind, text });
  }

  reasoning(text: unknown, encrypted: unknown, paths: JsonPath[]): void {
    this.reasoningPaths.set(this.blocks.length, paths);
    this.text("reasoning", asString(text) ?? "", encryptedTokens(encrypted));
  }

  /** Anything that has no closer description, as its JSON. A cache mark moves on every turn, so it is left out. */
  json(kind: BlockKind, { cache_control, ...value }: Fields, tool?: string, opaqueTokens?: number): void {
    this.blocks.push({
      kind,
      text: JSON.stringify(value),
      ...(tool && { tool }),
      ...(opaqueTokens && { opaqueTokens }),
    });
  }

  /** Call after the blocks of the part at `path` have been added. */
  endPart(path: JsonPath): void {
    this.partEnds.push({ block: this.blocks.length - 1, path });
  }

  /** Providers bill a structured answer's schema as input. */
  outputSchema(schema: unknown): void {
    if (isFields(schema) && Object.keys(schema).length > 1) this.json("system", schema);
  }

  image(detail?: unknown): void {
    this.text("media", "", imageTokens(this.#model, detail));
  }

  /** A file as base64 or as a data URL. With any other URL, or none, the provider holds it under `reference`. */
  attachment(data: unknown, reference: unknown, framesPerSecond?: number): void {
    const isInline = typeof data === "string" && !/^\w+:\/\//.test(data);
    const content = isInline && readInlineFile(data, this.#model, framesPerSecond);
    if (typeof content === "string") this.text("media", content);
    else if (content && Number.isFinite(content)) this.text("media", "", content);
    else {
      this.heldInput = String(reference);
      this.text("media", "");
    }
  }

  call(tool: string | undefined, callId: string | undefined, input: unknown): void {
    this.#toolByCall.set(callId, tool);
    const text = typeof input === "string" ? input : JSON.stringify(input ?? {});
    this.blocks.push({ kind: "tool_call", text, tool, callId });
  }

  result(callId: string | undefined, text: string, place: ResultPlace, details: Partial<Block> = {}): void {
    this.places.set(this.blocks.length, place);
    this.blocks.push({ kind: "tool_result", text, tool: this.#toolByCall.get(callId), callId, ...details });
  }

  /** A result that is one string or a list of parts. `other` reads the parts that are not text. */
  resultParts(id: unknown, content: unknown, path: JsonPath, other: (part: Fields) => void, isError = false): void {
    const callId = asString(id);
    const details = isError ? { isError } : {};
    if (typeof content === "string") this.result(callId, content, { path, form: "string" }, details);
    for (const [index, part] of asFieldsList(content).entries()) {
      if (typeof part.text !== "string") other(part);
      else this.result(callId, part.text, { path: [...path, index, "text"], form: "string" }, details);
    }
  }
}
