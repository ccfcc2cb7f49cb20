import type { CallRecord } from "../../core/call.ts";
import { totalInput } from "../../core/call.ts";
import { VERY_LARGE } from "../../core/memory.ts";
import { sum } from "../../core/numbers.ts";
import { type Block, isFromModel, type Prompt, sameBlock } from "../../core/prompt.ts";
import { loadTokenCounter, type TokenCounter } from "../../core/tokens.ts";
import { ANSWERS_BY_ID } from "../../wire/dialect.ts";

/** Allowances for what a provider adds: role markers, and its own instructions on how to call tools. */
const TOKENS_PER_BLOCK = 24;
const TOOL_PREAMBLE_TOKENS = 850;

/** Providers have counted up to 1.44 times the o200k tokens of the same conversation. */
const TOKENIZER_MARGIN = 1.7;
/** o200k is OpenAI's own tokenizer. */
const OPENAI_MARGIN = 1.25;

const MAX_REMEMBERED_CHARACTERS = 16 * 1024 * 1024;

function boundWith(blocks: Block[], tokensIn: TokenCounter): number {
  const preamble = blocks.some(({ kind }) => kind === "tool_schema") ? TOOL_PREAMBLE_TOKENS : 0;
  return preamble + sum(blocks, ({ text, opaqueTokens = 0 }) => tokensIn(text) + opaqueTokens + TOKENS_PER_BLOCK);
}

/** No tokenizer makes more than one token of a byte. Quick and certain, but about four times too high. */
export function looseInputBound(blocks: Block[]): number {
  return boundWith(blocks, (text) => Buffer.byteLength(text));
}

/**
 * Returns a closer bound, from the tokenizer with a margin. It counts a conversation's blocks only once.
 * Naming the provider narrows the margin where its tokenizer is known.
 */
export function tightInputBounder(): (blocks: Block[], provider?: string) => Promise<number> {
  const counted = new Map<string, number>();
  let remembered = 0;
  return async (blocks, provider) => {
    const margin = provider === "openai" ? OPENAI_MARGIN : TOKENIZER_MARGIN;
    const countTokens = await loadTokenCounter();
    if (remembered > MAX_REMEMBERED_CHARACTERS) {
      counted.clear();
      remembered = 0;
    }
    return boundWith(blocks, (text) => {
      // It is far past any context window, and counting it would take ten times its size in memory.
      if (text.length >= VERY_LARGE) return Buffer.byteLength(text);
      let tokens = counted.get(text);
      if (tokens === undefined) {
        tokens = countTokens(text);
        counted.set(text, tokens);
        remembered += text.length;
      }
      return Math.min(Buffer.byteLength(text), Math.ceil(tokens * margin));
    });
  };
}

/** What the provider has already counted of a request, and the blocks that it has not. */
export type KnownInput = { tokens: number; unseen: Block[] };

/** Remembers the provider's own counts, which bound a conversation's next call more closely than any estimate. */
export type InputLedger = {
  /** Nothing when the provider holds input whose size it has not told this process. */
  lookUp(sent: Prompt): KnownInput | undefined;
  note(sent: Prompt, call: CallRecord): void;
};

const MAX_CONVERSATIONS = 16;
const MAX_HELD_RESPONSES = 10_000;

/** Such input can grow unseen between two calls that name it. */
const holdsMoreThanAnswers = ({ heldInput }: Prompt): boolean => Boolean(heldInput) && heldInput !== ANSWERS_BY_ID;

const answersIn = (blocks: Block[]): number =>
  blocks.map(isFromModel).filter((fromModel, index, all) => fromModel && !all[index - 1]).length;

function continues(prompt: Prompt, earlier: Prompt): boolean {
  const same = (block: Block, index: number): boolean => sameBlock(block, prompt.blocks[index]);
  if (prompt.model !== earlier.model || holdsMoreThanAnswers(prompt) || !earlier.blocks.every(same)) return false;
  // All images read alike, so only the model's answer after them shows that they are the same ones.
  const next = prompt.blocks[earlier.blocks.length];
  return (next !== undefined && isFromModel(next)) || !earlier.blocks.some(({ kind }) => kind === "media");
}

export function createInputLedger(): InputLedger {
  /** The latest call of each conversation, newest first. */
  let latest: { sent: Prompt; tokens: number; output: number }[] = [];
  /** The size of each conversation that the provider holds, by the id of the response that ended it. */
  const held = new Map<string, number>();

  return {
    lookUp(sent) {
      const earlier = latest.find((call) => continues(sent, call.sent));
      const unseen = sent.blocks.slice(earlier?.sent.blocks.length);
      if (earlier && !sent.heldInput) return { tokens: earlier.tokens, unseen };
      // Of the answers named by id, only the one to that earlier call has a known size.
      if (earlier && answersIn(unseen) <= 1) return { tokens: earlier.tokens + earlier.output, unseen };
      const tokens = sent.heldInput ? held.get(sent.heldInput) : 0;
      return tokens === undefined ? undefined : { tokens, unseen: sent.blocks };
    },
    note(sent, { usage, outcome, responseId, purpose, providerEdits }) {
      // An unbilled refusal counts no input, and a compaction far less than it was sent.
      if (!usage || totalInput(usage) === 0 || outcome !== "complete" || purpose !== "turn") return;
      // What the provider cleared is still in the history, and the next call may be billed for it.
      const tokens = totalInput(usage) + (providerEdits?.clearedTokens ?? 0);
      if (held.size >= MAX_HELD_RESPONSES) held.clear();
      if (responseId) held.set(responseId, tokens + usage.output);
      if (holdsMoreThanAnswers(sent)) return;
      const others = latest.filter((call) => !continues(sent, call.sent));
      latest = [{ sent, tokens, output: usage.output }, ...others].slice(0, MAX_CONVERSATIONS);
    },
  };
}
