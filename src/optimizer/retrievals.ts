// No model runs in a replay, so its retrievals are estimated: a reply that uses a name or a line which was no longer
// anywhere in sight would first have had to fetch it. What a model relies on without quoting it is missed.
import { makeHandle } from "../core/hash.ts";
import { type Block, type Edits, isFromModel, isRetrieveTool } from "../core/prompt.ts";
import { RETRIEVE_TOOL_SPEC } from "../engine/retrieve-tool.ts";
import { visibleText } from "./conversation.ts";
import { parseArguments } from "./results/tool-calls.ts";
import {
  countIdentical,
  findIdentifiers,
  hashLine,
  hashLines,
  identifiersIn,
  memoize,
  type PooledText,
  type TextPool,
} from "./text.ts";

export const RETRIEVE_SCHEMA: Block = {
  kind: "tool_schema",
  tool: RETRIEVE_TOOL_SPEC.name,
  text: JSON.stringify(RETRIEVE_TOOL_SPEC),
};
export const RETRIEVE_OUTPUT_TOKENS = 60;

const SHORTEST_QUOTE = 16;
const PATCH = /^(?:\*\*\* Update File|@@ )/m;

/** A name, or the hash of a line. */
type Quote = string | number;

/** What a call takes from earlier text. An edit quotes the lines that it replaces. */
const findQuotes = memoize((call: PooledText): Quote[] =>
  parseArguments({ text: call.value }).flatMap(([field, text]) => {
    const lines = /^(?:old|search)/i.test(field)
      ? text.split("\n")
      : (PATCH.test(text) && text.match(/(?<=^[ -]).+/gm)) || [];
    return [
      ...findIdentifiers(text).keys(),
      ...lines.filter((line) => line.trim().length >= SHORTEST_QUOTE).map(hashLine),
    ];
  }),
);

const lineSet = memoize((text: PooledText) => new Set(hashLines(text)));
const holds = (text: PooledText, quote: Quote): boolean =>
  typeof quote === "number" ? lineSet(text).has(quote) : identifiersIn(text).has(quote);

export type RetrievalEstimator = {
  /**
   * A request as it would have been: with the retrieve tool, and every retrieval so far. `onRetrieval` gets the request
   * of each extra call that is new. `forgotten` is what compactions have left out.
   */
  addTo(recorded: Block[], onRetrieval: (request: Block[], count: number) => void, forgotten?: Block[]): Block[];
  /** Notes how a request's results were shown. */
  see(blocks: Block[], edits: Edits): void;
  /** Whether a block is one that was added. */
  isAdded(block: Block): boolean;
};

export function createRetrievalEstimator(intern: TextPool): RetrievalEstimator {
  const identify = memoize(({ callId, text }: Block) => `${callId} ${intern(text).id}`);
  const views = new Map<string, string>();
  /** The retrievals that go before a reply, by its first tool call. */
  const detours = new Map<string, Block[]>();
  const added = new Set([RETRIEVE_SCHEMA]);
  /** The last request, and where its last reply starts in it, without and with what was added. */
  let last = { recorded: [] as Block[], blocks: [] as Block[], hasTool: false, start: 0, length: 0 };
  const findView = (block: Block): string | undefined =>
    block.kind === "tool_result" ? views.get(identify(block)) : undefined;

  function shows(block: Block, quote: Quote): boolean {
    const text = findView(block) ?? block.text;
    if (typeof quote === "string") return text.includes(quote);
    return lineSet(visibleText({ block, shown: intern(text) })).has(quote);
  }

  /** The originals that the model would have had to retrieve before making these calls. */
  function findNeeded(calls: Block[], earlier: Block[], forgotten: Block[]): string[] {
    const quotes = new Set(calls.flatMap(({ text }) => findQuotes(intern(text))));
    if (quotes.size === 0) return [];
    const lost = forgotten.filter(({ kind }) => kind === "tool_result");
    const hidden = [...lost, ...earlier.filter(findView)].map(({ text }) => intern(text));
    // A summary is taken to keep the names that the user and the model spoke of.
    const known = forgotten.filter(({ kind }) => kind === "user" || kind === "assistant").concat(earlier);
    const needed = new Set<PooledText>();
    for (const quote of quotes) {
      const holder = hidden.findLast((original) => holds(original, quote));
      if (holder && !needed.has(holder) && !known.findLast((block) => shows(block, quote))) needed.add(holder);
    }
    return [...needed].map(({ value }) => value);
  }

  function toDetour(originals: string[]): Block[] {
    const toBlocks = (kind: Block["kind"], texts: string[]): Block[] =>
      texts.map((text, at) => ({ kind, text, tool: RETRIEVE_TOOL_SPEC.name, callId: `retrieval ${added.size + at}` }));
    const asked = originals.map((text) => `{"recovery_handle":"${makeHandle(text)}"}`);
    const detour = [...toBlocks("tool_call", asked), ...toBlocks("tool_result", originals)];
    for (const block of detour) added.add(block);
    return detour;
  }

  function addTo(
    recorded: Block[],
    onRetrieval: (request: Block[], count: number) => void,
    forgotten: Block[] = [],
  ): Block[] {
    const hasTool = recorded.some(({ kind, tool }) => kind === "tool_schema" && isRetrieveTool(tool));
    const resumes = last.start > 0 && hasTool === last.hasTool && countIdentical(last.recorded, recorded) > last.start;
    const blocks = resumes ? last.blocks.slice(0, last.length) : hasTool ? [] : [RETRIEVE_SCHEMA];
    for (let start = resumes ? last.start : 0, end = start; start < recorded.length; start = end) {
      last = { recorded, blocks, hasTool, start, length: blocks.length };
      let firstCall: Block | undefined;
      for (; end < recorded.length && isFromModel(recorded[end] as Block); end++)
        if (recorded[end]?.kind === "tool_call") firstCall ??= recorded[end];
      const reply = firstCall && identify(firstCall);
      if (reply && !detours.has(reply)) {
        const calls = recorded.slice(start, end).filter(({ kind }) => kind === "tool_call");
        const detour = toDetour(findNeeded(calls, blocks, forgotten));
        detours.set(reply, detour);
        if (detour.length > 0) onRetrieval([...blocks, ...detour], detour.length / 2);
      }
      if (reply) blocks.push(...(detours.get(reply) as Block[]));
      while (end < recorded.length && !isFromModel(recorded[end] as Block)) end++;
      for (let index = start; index < end; index++) blocks.push(recorded[index] as Block);
    }
    return blocks;
  }

  function see(blocks: Block[], edits: Edits): void {
    for (const [index, text] of edits) views.set(identify(blocks[index] as Block), text);
  }

  return { addTo, see, isAdded: (block) => added.has(block) };
}
