import { seal, sealedName, sha256, unseal } from "../core/hash.ts";
import { type Block, isFromModel } from "../core/prompt.ts";
import { type ResultItem, stableCallId, type Transcript, type TranscriptItem, type View } from "./conversation.ts";
import { memoize, memoizeByName, type PooledText } from "./text.ts";

// A conversation is known by its content, never by a client's id. Each request stores the conversation's state under
// keys that any continuation of it can work out again, so a fork inherits what was decided before it branched and
// nothing after. The views are a linked list of layers: a request that changes any adds one, and the newest wins.

/** A value of `undefined` removes a key. A `durable` one outlives `purge` and expiry. */
type Write = { value: unknown; durable?: boolean };

/** Where decisions are kept: in the store for live traffic, and in a Map for a replay. */
export type DecisionStore = {
  get<Value>(key: string): Value | undefined;
  /** As `get`, for a key whose value never changes and so may be cached. */
  getImmutable<Value>(key: string): Value | undefined;
  /** All or none of the writes are made. */
  set(writes: Map<string, Write>): void;
  /** Makes originals retrievable, or renews them. Returns those that it could not store. */
  keep(originals: PooledText[]): PooledText[];
};

/** A conversation's state after one request. It is stored, so a field's name never changes. */
export type ConversationState = {
  /** When its cached prefix has surely expired. */
  expires: number;
  model: string;
  /** It has been sent to a model that may bind its reasoning to earlier bytes, and may go back to it. */
  bound: boolean;
  /** How many of its requests the optimizer has seen. */
  calls: number;
  /** The sealed names of that request's newest results: these have been sent, whole or not. */
  seen?: string[];
  /** The key of its newest layer of views. */
  layer?: string | undefined;
  /** The provider has taken that request. */
  accepted?: boolean;
  /** One request with new views was rejected, which may have been a passing fault. */
  warned?: boolean;
  /** The provider does not take its edits, so it gets no new ones. */
  frozen?: boolean;
  /** The provider clears its results, and last said that it had cleared those of this many calls. */
  cleared?: number;
  /** Requests in a row that only added to it, and yet read little of it from the cache. */
  surprises?: number;
  /** The turn of the last request that changed what had been sent. The cache breakpoints before it are lost. */
  rewroteAt?: number;
  /** When that request was sent. */
  sentAt?: number;
  /** The reasoning of this many turns after a tool call, named by its sealed key, and all before it, is left out. */
  omitsThrough?: { call: string; turns: number } | undefined;
  /** The provider turned down a batch that left reasoning out, or dropped reasoning itself, so no more is left out. */
  keepsReasoning?: boolean;
  /** It may have been compacted, and has had no result since that could list the names which went. */
  owesNames?: boolean;
  /** It is sent the retrieve tool's definition as the client gives it. Otherwise it began with the first one. */
  hasCurrentTool?: boolean;
};

/** A result's sealed name, and its view sealed under its key, which comes from the original. `null` restores it. */
type SealedView = [name: string, view: string | null];

type Layer = { below?: string | undefined; changes: SealedView[] };

/** `isSecret`: the key covers something that nobody could guess, so it gives away no short message that it covers. */
type Key = { key: string; isSecret(): boolean };

/** What is stored about the conversation that a request belongs to. */
export type PastDecisions = {
  previous: ConversationState | undefined;
  views: Map<ResultItem, View>;
  /** The results that no request has held before. */
  fresh: ResultItem[];
  /** This very request has been sent before. */
  isRepeat: boolean;
  /** The client has removed or changed some of what it sent before. */
  isRewritten: boolean;
  /** Stores this request's state and its `changed` results' views, to be confirmed or undone when it ends. */
  save(
    state: ConversationState,
    changed: ResultItem[],
  ): { confirm(more: Partial<ConversationState>): void; undo(): void };
};

const RANDOM_ID_CHARS = 20;
const UNGUESSABLE_TOKENS = 200;
/** Further back, only the key that is quick to work out is tried. */
const TURNS_KEYED_IN_FULL = 16;

const hashKey = (content: string): string => sha256(content).slice(0, 32);
const sealName = memoizeByName((_original: PooledText, key) => sealedName(key));
const openView = memoizeByName(
  ([, view]: SealedView, key) => view && (unseal(key, Buffer.from(view, "base64")) as View),
);

function isUnguessable({ block, original }: TranscriptItem): boolean {
  if (block.kind === "tool_result") return original.tokens >= UNGUESSABLE_TOKENS;
  return block.kind === "tool_call" && !block.callId?.includes("#") && stableCallId(block).length >= RANDOM_ID_CHARS;
}

const isStable = ({ kind }: Block): boolean => kind !== "tool_schema" && kind !== "system" && kind !== "reasoning";

/** A request that was read on from the one before it has the same first item. */
const joinedFrom = memoize((_first: TranscriptItem) => ({ ids: "", starts: [0] }));

/** The ids of the stable items as one text, and where in it each item starts. The last entry is its end. */
function joinIds(items: TranscriptItem[]): { ids: string; starts: number[] } {
  const joined = items[0] ? joinedFrom(items[0]) : { ids: "", starts: [0] };
  const { starts } = joined;
  for (const { block, original } of items.slice(starts.length - 1)) {
    if (isStable(block)) joined.ids += block.kind === "tool_call" ? stableCallId(block) + original.id : original.id;
    starts.push(joined.ids.length);
  }
  return joined;
}

/**
 * The keys of this request and then of those before it. A turn has three, most exact first: all of the conversation,
 * all up to the model's last reply, and only its last call, which survives a compaction. Reasoning and system text
 * are left out, as clients drop and change them in a conversation that goes on. The looser keys hold the model, so
 * that what a side request to another model evicts never reaches a model that binds its reasoning.
 */
function* keysByTurn({ items, prompt, turn }: Transcript): Generator<Key[]> {
  const { ids, starts } = joinIds(items);
  function keyBetween(start: number, end: number, prefix = "", suffix = ""): Key {
    let key: string | undefined;
    return {
      // Most are never asked for, as the search ends at the first that is found.
      get key() {
        key ??= prefix + hashKey(ids.slice(starts[start], starts[end])) + suffix;
        return key;
      },
      isSecret: () => items.some((item, index) => index >= start && index < end && isUnguessable(item)),
    };
  }
  let end = items.length;
  const lastBefore = (matches: (item: TranscriptItem) => boolean): number => {
    let index = end - 1;
    while (index >= 0 && !matches(items[index] as TranscriptItem)) index--;
    return index;
  };
  for (let at = turn; at > 0; at--) {
    end = lastBefore((item) => item.turn <= at) + 1;
    const replyEnd = lastBefore(({ block }) => isFromModel(block) && isStable(block)) + 1;
    const lastCall = lastBefore(({ block }) => block.kind === "tool_call");
    // Until there is a tool result, there is nothing to remember.
    if (lastCall < 0) return;
    const sinceLastCall = keyBetween(lastCall, replyEnd, "since ", ` ${prompt.model}`);
    if (turn - at >= TURNS_KEYED_IN_FULL) yield [sinceLastCall];
    else yield [keyBetween(0, end), keyBetween(0, replyEnd, "", ` ${prompt.model}`), sinceLastCall];
  }
}

/** The latest state that this request or one before it stored, and this request's own keys. */
function findState(
  store: DecisionStore,
  transcript: Transcript,
): { own: Key[]; found?: string; previous?: ConversationState } {
  let own: Key[] | undefined;
  for (const keys of keysByTurn(transcript)) {
    // This request has no state of its own yet, so under its loosest key it could only find a stranger's.
    const candidates = own ? keys : keys.slice(0, 2);
    own ??= keys;
    for (const { key } of candidates) {
      const previous = store.get<ConversationState>(key);
      if (previous) return { own, found: key, previous };
    }
  }
  return { own: own ?? [] };
}

/** How many of the requests before this one, counting back, have left no state here. */
export function countUnseenTurns(store: DecisionStore, transcript: Transcript): number {
  let turns = 0;
  for (const keys of keysByTurn(transcript)) {
    if ((turns === 0 ? keys.slice(0, 2) : keys).some(({ key }) => store.get(key))) break;
    turns++;
  }
  return Math.max(0, turns - 1);
}

/** The views that a store's last request found, and its top layer. The next request seldom adds more than one. */
const lastRead = new WeakMap<DecisionStore, { top: Layer | undefined; views: Map<string, SealedView> }>();

/** The newest view under each name. */
function mergeLayers(store: DecisionStore, top: string | undefined): Map<string, SealedView> {
  const last = lastRead.get(store);
  const read = (key: string | undefined): Layer | undefined => (key ? store.getImmutable(key) : undefined);
  const added: Layer[] = [];
  let layer = read(top);
  for (; layer && layer !== last?.top; layer = read(layer.below)) added.push(layer);
  const views = layer && last ? last.views : new Map<string, SealedView>();
  for (const { changes } of added.toReversed()) for (const change of changes.toReversed()) views.set(change[0], change);
  lastRead.set(store, { top: added[0] ?? layer, views });
  return views;
}

function readViews(store: DecisionStore, top: string | undefined, results: ResultItem[]): Map<ResultItem, View> {
  const newest = mergeLayers(store, top);
  const views = new Map<ResultItem, View>();
  for (const result of top ? results : []) {
    const sealed = newest.get(sealName(result.original, result.key));
    const view = sealed && openView(sealed, result.key);
    if (view) views.set(result, view);
  }
  return views;
}

export function findDecisions(store: DecisionStore, transcript: Transcript): PastDecisions {
  const { own, found, previous } = findState(store, transcript);
  const newest = transcript.results.filter(({ turn }) => turn === transcript.turn);
  const seen = newest.map(({ original, key }) => sealName(original, key));
  const resent = own.some(({ key }) => key === found) ? previous?.seen : undefined;

  /** Only a state that leads to views has to outlive a purge. */
  function write({ key, isSecret }: Key, value: ConversationState | undefined): [string, Write] {
    return [key, { value, durable: value?.layer !== undefined && isSecret() }];
  }

  function save(state: ConversationState, changed: ResultItem[]): ReturnType<PastDecisions["save"]> {
    if (own.length === 0) return { confirm() {}, undo() {} };
    const below = previous?.layer;
    const layer =
      changed.length > 0 ? hashKey(JSON.stringify([below, changed.map(({ key, view }) => [key, view])])) : below;
    const states = (more: Partial<ConversationState>): Map<string, Write> =>
      new Map(own.map((key) => write(key, { ...state, ...more, seen, layer })));
    const replaced = own.map((key) => write(key, store.get(key.key)));
    const changes = changed.map(({ key, view }) => [sealedName(key), view ? seal(key, view).toString("base64") : null]);
    const pending = states({ accepted: false });
    store.set(layer && layer !== below ? pending.set(layer, { value: { below, changes }, durable: true }) : pending);
    return {
      confirm: (more) => store.set(states({ ...more, accepted: true })),
      // The same request may have been sent twice at once, and taken the other time.
      undo: () => store.set(new Map(replaced.filter(([key]) => !store.get<ConversationState>(key)?.accepted))),
    };
  }

  return {
    previous,
    views: readViews(store, previous?.layer, transcript.results),
    fresh: newest.filter((_, at) => !resent?.includes(seen[at] as string)),
    isRepeat: previous !== undefined && found === own[0]?.key,
    isRewritten: found?.startsWith("since ") ?? false,
    save,
  };
}
