// A request's cache marks, and the providers' requests for no output:
// https://platform.claude.com/docs/en/build-with-claude/prompt-caching
// https://developers.openai.com/api/docs/guides/prompt-caching
import { asFields, asFieldsList, type Fields, isFields } from "../core/fields.ts";
import type { CacheControls, Prompt, RequestChanges } from "../core/prompt.ts";
import type { DialectId, PartEnd } from "./dialect.ts";
import type { JsonPatch, JsonPath } from "./json-bytes.ts";

/** What can be done for one request's cache, and the patches that do it. */
export type CacheMarks = CacheControls & {
  /** The request is itself one for no output. */
  isKeepAlive: boolean;
  patches(changes: RequestChanges): JsonPatch[];
};

const patch = (path: JsonPath, value: unknown): JsonPatch => ({ path, json: JSON.stringify(value) });

const valueAt = (body: Fields, path: JsonPath): unknown =>
  path.reduce<unknown>((holder, key) => (holder as Fields | undefined)?.[key], body);

type Mark = { block: number; path: JsonPath; ttl: unknown };

/** The marks on a part, and on the parts inside it. */
function findMarks(holder: unknown, path: JsonPath, block: number): Mark[] {
  const { cache_control: mark, content } = asFields(holder);
  const inner = Array.isArray(content)
    ? content.flatMap((part, at) => findMarks(part, [...path, "content", at], block))
    : [];
  return isFields(mark) ? [...inner, { block, path: [...path, "cache_control"], ttl: mark.ttl }] : inner;
}

const MARKABLE_PARTS: unknown[] = ["text", "tool_result", "image", "document"];

function anthropicMarks(body: Fields, ends: PartEnd[], lastBlock: number): CacheMarks {
  const inPreamble = (field: string): Mark[] =>
    asFieldsList(body[field]).flatMap((part, at) => findMarks(part, [field, at], 0));
  const marks = [
    ...inPreamble("tools"),
    ...inPreamble("system"),
    ...ends.flatMap(({ block, path }) => findMarks(valueAt(body, path), path, block)),
    ...findMarks({ cache_control: body.cache_control }, [], lastBlock),
  ];

  /** A message that is one string becomes the one text part that it stands for. */
  function addMark(block: number, ttl: unknown): JsonPatch | undefined {
    const path = ends.findLast((end) => end.block === block)?.path;
    // The provider refuses a mark on a message that it is to clear.
    if (!path || asFields(valueAt(body, path.slice(0, 2))).clear_at === "next_user_message") return undefined;
    const cache_control = { type: "ephemeral", ttl };
    const content = valueAt(body, path.slice(0, -1));
    if (typeof content === "string")
      return content.trim() ? patch(path.slice(0, -1), [{ type: "text", text: content, cache_control }]) : undefined;
    const { type, text } = asFields(valueAt(body, path));
    return MARKABLE_PARTS.includes(type) && text !== "" ? patch([...path, "cache_control"], cache_control) : undefined;
  }

  const needsOutput =
    asFields(body.thinking).type === "enabled" ||
    /^(?:any|tool)$/.test(String(asFields(body.tool_choice).type)) ||
    Boolean(asFields(body.output_config).format ?? body.output_format ?? body.compaction);
  return {
    marks: marks.map(({ block }) => block),
    canMark: (block) => addMark(block, undefined) !== undefined,
    canExtend: marks.every(({ ttl }) => ttl === undefined || ttl === "1h"),
    // In a container, a tool's result resumes the code that called the tool.
    canKeepAlive: !needsOutput && !body.container,
    isKeepAlive: body.max_tokens === 0,
    patches({ longTtl, breakpoint, keepAlive }) {
      // Long marks must come before short ones, so a new one takes the TTL of the next.
      const ttl = longTtl ? "1h" : marks.find(({ block }) => block >= (breakpoint ?? 0))?.ttl;
      return [
        ...(longTtl ? marks.map(({ path }) => patch([...path, "ttl"], "1h")) : []),
        breakpoint !== undefined && addMark(breakpoint, ttl),
        keepAlive && patch(["max_tokens"], 0),
        keepAlive && body.stream === true && patch(["stream"], false),
      ].filter((each) => !!each);
    },
  };
}

/** The least output limit that OpenAI takes. It bounds the cost at a server that does not know `prewarm`. */
export const PREWARM_OUTPUT_LIMIT = 16;

/** A prompt as its keep-alive is priced. */
export const withoutOutput = (prompt: Prompt): Prompt => ({
  ...prompt,
  maxOutputTokens: PREWARM_OUTPUT_LIMIT,
  minOutputTokens: undefined,
  webSearches: undefined,
});

/** Whether sending this prompt again could do more than read the cache: extend what the provider holds, or compact it. */
export const isUnsafeToRepeat = ({ heldInput, autoCompaction, background }: Prompt): boolean =>
  Boolean(heldInput || autoCompaction || background);

function responsesMarks(body: Fields, ends: PartEnd[], lastBlock: number): CacheMarks {
  const options = asFields(body.prompt_cache_options);

  function partsOf(path: JsonPath): { parts: Fields[]; path: JsonPath } {
    const item = asFields(valueAt(body, path));
    const field = item.output === undefined ? "content" : "output";
    return { parts: asFieldsList(item[field]), path: [...path, field] };
  }

  const marks = ends.flatMap(({ block, path }) =>
    partsOf(path).parts.flatMap(({ prompt_cache_breakpoint: mark }) =>
      isFields(mark) ? { block, ttl: mark.ttl } : [],
    ),
  );

  function addMark(block: number): JsonPatch | undefined {
    const end = ends.findLast((each) => each.block === block);
    const { parts = [], path = [] } = end ? partsOf(end.path) : {};
    if (!String(parts.at(-1)?.type).startsWith("input_")) return undefined;
    return patch([...path, parts.length - 1, "prompt_cache_breakpoint"], { mode: "explicit" });
  }

  return {
    marks: [...marks.map(({ block }) => block), ...(options.mode === "explicit" ? [] : [lastBlock])],
    canMark: (block) => addMark(block) !== undefined,
    canExtend: !options.ttl && !body.prompt_cache_retention && marks.every(({ ttl }) => !ttl),
    // An approval makes the provider run a tool.
    canKeepAlive: !asFieldsList(body.input).some(({ type }) => type === "mcp_approval_response"),
    isKeepAlive: options.prewarm === true,
    patches({ longTtl, breakpoint, keepAlive }) {
      const added = { ...(longTtl && { ttl: "12h" }), ...(keepAlive && { prewarm: true }) };
      return [
        (longTtl || keepAlive) && patch(["prompt_cache_options"], { ...options, ...added }),
        breakpoint !== undefined && addMark(breakpoint),
        keepAlive && patch(["max_output_tokens"], PREWARM_OUTPUT_LIMIT),
      ].filter((each) => !!each);
    },
  };
}

/** Nothing for a dialect whose cache takes no marks that Caveman can change. */
export function readCacheMarks(
  dialect: DialectId,
  body: Fields,
  { partEnds, blocks }: { partEnds: PartEnd[]; blocks: unknown[] },
): CacheMarks | undefined {
  const read = dialect === "anthropic" ? anthropicMarks : dialect === "responses" ? responsesMarks : undefined;
  return read?.(body, partEnds, blocks.length - 1);
}
