import { posix, win32 } from "node:path";
import { sum } from "../core/numbers.ts";
import { type Block, findStatedFolder, isFromModel, type Prompt } from "../core/prompt.ts";
import { type CallInfo, describeCall, isReadTool, parseArguments } from "./results/tool-calls.ts";
import { memoize, memoizeByName, type PooledText, type TextPool } from "./text.ts";

/** What is sent in place of a tool result. */
export type View = {
  text: string;
  /** `searched` is the answer to a search of the conversation, in place of the placeholder that the tool returned. */
  kind: "compressed" | "pointed" | "evicted" | "searched" | "whole";
  /** It ends with the names that a compaction took out of sight. A `whole` view differs from its original only by these. */
  listsNames?: true;
  /** The tokens that its pointers stand for, by the key of the call or result that they point at. */
  referencedTokens?: Record<string, number>;
};

/** A block in its place. `turn` counts the model's replies up to and including it. `shown` is what the provider gets. */
export type TranscriptItem = { index: number; block: Block; turn: number; original: PooledText; shown: PooledText };

export type CallItem = TranscriptItem & { info: CallInfo };

export type ResultItem = TranscriptItem & {
  /** Identifies the result in any request that holds it. */
  key: string;
  tool: string;
  call: CallItem | undefined;
  /** The calls that read its files: its own, or for retrieved text those of the result that was retrieved. */
  readers: CallItem[];
  /** The files whose contents it holds, as those calls spell them. */
  files: string[];
  retrieved: boolean;
  view?: View | undefined;
};

/** A prompt with each tool result tied to its call. `turn` is the newest. */
export type Transcript = {
  prompt: Prompt;
  items: TranscriptItem[];
  calls: CallItem[];
  results: ResultItem[];
  turn: number;
};

const describeOnce = memoizeByName(({ value }: PooledText, tool) => describeCall({ tool, text: value }));

/** Where a client gives calls no ids, the wire format counts them, and a compaction starts the count again. */
export const stableCallId = ({ callId = "" }: Block): string =>
  callId.includes("#") ? callId.replace(/#\d+$/, "") : callId;

/** Reads a conversation a block at a time. */
function createReader(intern: TextPool): Omit<Transcript, "prompt" | "turn"> & { add(block: Block): void } {
  const items: TranscriptItem[] = [];
  const callsById = new Map<string | undefined, CallItem[]>();
  const copies = new Map<string, number>();
  const calls: CallItem[] = [];
  const results: ResultItem[] = [];
  let [turn, replying] = [0, false];

  function addCall({ index, block, original }: TranscriptItem): CallItem {
    const { callId, tool } = block;
    const call = { index, block, turn, original, shown: original, info: describeOnce(original, tool ?? "") };
    // Some providers give one id to all the calls in a reply. A result may then belong to any of them.
    const namesakes = callsById.get(callId ?? tool)?.filter((other) => other.turn === turn);
    callsById.set(callId ?? tool, namesakes ? [...namesakes, call] : [call]);
    calls.push(call);
    return call;
  }

  function findReaders({ info: { handle } }: CallItem): CallItem[] {
    return (handle && results.find(({ original }) => original.hash.startsWith(handle))?.readers) || [];
  }

  function addResult({ index, block, original }: TranscriptItem): ResultItem {
    const askers = callsById.get(block.callId ?? block.tool) ?? [];
    const call = askers.at(-1);
    const name = `${original.id} ${call?.original.id} ${stableCallId(block)}`;
    const copy = copies.get(name) ?? 0;
    copies.set(name, copy + 1);
    const retrieved = askers.some(({ info }) => info.retrieves);
    const readers = retrieved ? askers.flatMap((asker) => (asker.info.retrieves ? findReaders(asker) : asker)) : askers;
    const files =
      readers.length === 1 ? (readers[0] as CallItem).info.files : readers.flatMap(({ info }) => info.files);
    const key = `${name} ${copy}`;
    const tool = block.tool ?? call?.block.tool ?? "";
    // biome-ignore format: plain fields
    const result = { index, block, turn, original, shown: original, key, tool, call, readers, files, retrieved, view: undefined };
    results.push(result);
    return result;
  }

  function add(block: Block): void {
    if (isFromModel(block) && !replying) turn++;
    replying = isFromModel(block);
    const original = intern(block.text);
    const item = { index: items.length, block, turn, original, shown: original };
    items.push(block.kind === "tool_call" ? addCall(item) : block.kind === "tool_result" ? addResult(item) : item);
  }

  return { items, calls, results, add };
}

const lastReaders = new WeakMap<TextPool, ReturnType<typeof createReader>>();

/** A replay's requests share their block objects, so one that extends the last is read only from where that ended. */
export function readTranscript(prompt: Prompt, intern: TextPool): Transcript {
  const last = lastReaders.get(intern);
  const reader = last?.items.every(({ block }, index) => block === prompt.blocks[index]) ? last : createReader(intern);
  lastReaders.set(intern, reader);
  for (const block of prompt.blocks.slice(reader.items.length)) reader.add(block);
  // Results are given views, so each request has copies of its own.
  const results = reader.results.map((result) => ({ ...result }));
  const items = reader.items.slice();
  for (const result of results) items[result.index] = result;
  return { prompt, items, calls: reader.calls.slice(), results, turn: items.at(-1)?.turn ?? 0 };
}

export const shownTokens = (items: TranscriptItem[]): number => sum(items, ({ shown }) => shown.tokens);

const joinArguments = memoize((call: PooledText): PooledText => {
  const values = parseArguments({ text: call.value }).map(([, argument]) => argument);
  return { ...call, value: values.join("\n") };
});

/** What the model can read in an item. A call's JSON would hide its line breaks in escapes. */
export function visibleText({ block, shown }: Pick<TranscriptItem, "block" | "shown">): PooledText {
  return block.kind === "tool_call" ? joinArguments(shown) : shown;
}

/** `id` is equal only where two reads are surely of one file. `path` is as much of its place as is sure. */
type LocatedFile = { id: string; name: string; path: string };

const ABSOLUTE = /^(?:[/~]|\w+:)/;
const UNRESOLVED = /[*?`]|(?<!\\)\$/;

/** Where some changes of folder lead. A step that only the shell can resolve leads to a place of that call's own. */
function resolvePath(from: string, steps: string[], callIndex: string): string {
  return steps.reduce((here, step) => {
    if (UNRESOLVED.test(step)) return `/?${callIndex}/?/?`;
    const path = step.replaceAll("\\", "/");
    return ABSOLUTE.test(path) ? posix.normalize(path) : posix.join(here, path);
  }, from);
}

const statedFolder = memoize(({ value }: PooledText) => findStatedFolder(value)?.replaceAll("\\", "/"));

/** Some shells stay where the last command left them and some start afresh, so a file's id holds both its places. */
const locateReads = memoizeByName(({ reads, folder }: CallInfo, place): LocatedFile[] => {
  const [index, start, current] = place.split("\0") as [string, string, string];
  return reads.map(({ path, moves, via }) => {
    const steps = [folder ?? ".", ...moves, path];
    const [afresh, stayed] = [start, current].map((from) => resolvePath(from, steps, index));
    const sure = UNRESOLVED.test(steps.join()) ? path : resolvePath(afresh === stayed ? start : ".", steps, index);
    const shown = ABSOLUTE.test(sure) || sure.startsWith("../") ? sure : `./${sure}`;
    return { id: `${afresh}\n${stayed}\n${via}`, name: win32.basename(path), path: via ? `${shown} (${via})` : shown };
  });
});

const locateAll = memoize(({ items }: Transcript): Map<TranscriptItem, LocatedFile[]> => {
  const located = new Map<TranscriptItem, LocatedFile[]>();
  let [start, current] = [".", "."];
  for (const item of items) {
    const { kind, tool } = item.block;
    const stated = kind === "system" || kind === "user" ? statedFolder(item.original) : undefined;
    if (stated && stated !== start) [start, current] = [stated, stated];
    if (kind !== "tool_call") continue;
    const { info, index } = item as CallItem;
    const here = current === start || isReadTool(tool) ? start : current;
    if (info.reads.length > 0) located.set(item, locateReads(info, `${index}\0${start}\0${here}`));
    if (info.folder === undefined) current = resolvePath(current, info.moves, `${index}`);
  }
  return located;
});

/** Where the files are whose contents a result holds. */
export function locateFiles({ readers, files }: ResultItem, transcript: Transcript): LocatedFile[] {
  return files.length > 0 ? readers.flatMap((call) => locateAll(transcript).get(call) ?? []) : [];
}
