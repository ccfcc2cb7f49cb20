import { type Envelope, openEnvelope } from "../../engine/text.ts";
import { type CallItem, locateFiles, type ResultItem, type Transcript, visibleText } from "../conversation.ts";
import { memoize, type PooledText } from "../text.ts";
import type { PointerSource } from "./pointers.ts";
import { abbreviateCommand, findNumbering } from "./tool-calls.ts";

// The calls and results that a pointer may refer to, and names for them that the model cannot mistake.

export type PointerTarget = PointerSource & { key: string; result?: ResultItem };

/** A short name, and a full one for when the short one fits several things. `id` tells those apart. */
type Label = { name: string; path: string; id: string };

const keyCall = memoize(({ id }: PooledText) => `call ${id}`);
export const callKey = ({ original }: CallItem): string => keyCall(original);

export const envelopeOf: (text: PooledText) => Envelope = memoize(({ value }) => openEnvelope(value));

/** An output without the status lines or JSON that its client wrapped it in. */
export const unwrapOutput: (text: PooledText) => PooledText = memoize((text) => ({
  ...text,
  value: envelopeOf(text).body,
}));

export function resultNumbering({ call, original }: ResultItem): RegExp | undefined {
  return call && findNumbering(call.block, call.info, unwrapOutput(original).value);
}

const abbreviateOnce = memoize(abbreviateCommand);

function labelCommand({ call, tool }: ResultItem): Label[] {
  const name = (call && abbreviateOnce(call.info)) || tool;
  const id = ([] as string[]).concat(call?.info.folder ?? [], call?.info.moves ?? []).join("/") || ".";
  return [{ name, path: `${name} in ${id}`, id }];
}

/** Says which result is meant: by its file or command, by its folder if need be, and by its number among namesakes. */
function nameResult(result: ResultItem, earlier: ResultItem[], transcript: Transcript): string {
  const labelFiles = (other: ResultItem): Label[] => locateFiles(other, transcript);
  const isOneFile = new Set(labelFiles(result).map(({ id }) => id)).size === 1;
  const [noun, label] = isOneFile ? ["read", labelFiles] : ["result", labelCommand];
  const [own] = label(result) as [Label];
  const others = earlier.flatMap((other) => label(other).map((each) => ({ ...each, call: other.call })));
  const form = others.some(({ name, id }) => name === own.name && id !== own.id) ? "path" : "name";
  // One call may have a result in several parts.
  const namesakes = [...new Set(others.filter((other) => other[form] === own[form]).map(({ call }) => call))];
  return `${namesakes.length === 1 ? `the earlier ${noun}` : `${noun} ${namesakes.indexOf(result.call) + 1}`} of ${own[form]}`;
}

function nameCall(call: CallItem, calls: CallItem[]): string {
  const { tool } = call.block;
  const namesakes = calls.filter(({ block }) => block.tool === tool);
  return namesakes.length === 1 ? `your earlier ${tool} call` : `your ${tool} call ${namesakes.indexOf(call) + 1}`;
}

/** The calls and results before a result, as the provider sees them. */
export function findTargets({ index, call: own }: ResultItem, transcript: Transcript): PointerTarget[] {
  const results = transcript.results.filter((result) => result.index < index && result.call !== own);
  const calls = transcript.calls.filter((call) => call.index < index);
  const name = memoize((result: ResultItem) => nameResult(result, results, transcript));
  return [
    ...calls.map((call) => ({ key: callKey(call), text: visibleText(call), name: () => nameCall(call, calls) })),
    ...results.map((result) => ({
      result,
      key: result.key,
      text: unwrapOutput(result.shown),
      original: unwrapOutput(result.original),
      numbering: () => resultNumbering(result),
      name: () => name(result),
    })),
  ];
}

/** Whether a pointer's number, as in "read 2 of", counts something that the client has since removed. */
export function isMisnumbered(result: ResultItem, keys: string[], transcript: Transcript): boolean {
  const view = keys.length > 0 ? unwrapOutput(result.shown).value : "";
  if (!/ as in (?:read \d|result \d|your \S+ call \d)/.test(view)) return false;
  const targets = findTargets(result, transcript);
  return keys.some((key) => !targets.some((target) => target.key === key && view.includes(` as in ${target.name()}]`)));
}
