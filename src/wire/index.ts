// Reads and patches a request, and reads its response, for any endpoint that transport.ts finds.
import { asFields, asString, type Fields, isFields, parseJson } from "../core/fields.ts";
import type { Prompt, RequestChanges } from "../core/prompt.ts";
import { type CacheMarks, readCacheMarks } from "./cache-marks.ts";
import {
  BlockList,
  emptyReading,
  FIXED_OUTPUT,
  type MeterReading,
  type ParsedReply,
  type ResultPlace,
} from "./dialect.ts";
import { type JsonPatch, type JsonPath, readSources, spliceJson } from "./json-bytes.ts";
import { parseBody } from "./large-json.ts";
import { type Endpoint, eventsOrJson } from "./transport.ts";

/** A request body, read. It keeps what `patchRequest` needs to change it in place. */
export type WireRequest = {
  prompt: Prompt;
  isCompaction: boolean;
  body: Buffer;
  places: ReadonlyMap<number, ResultPlace>;
  reasoningPaths: ReadonlyMap<number, JsonPath[]>;
  outputLimitPath: JsonPath;
  cacheMarks: CacheMarks | undefined;
};

/** `body` is the decoded JSON. Throws when it is not an object. */
export function readRequest(endpoint: Endpoint, body: Buffer, provider = endpoint.dialect.maker): WireRequest {
  const parsed = parseBody(body);
  if (!isFields(parsed)) throw new Error("its body is not a JSON object");
  const model = endpoint.model ?? asString(parsed.model) ?? "";
  const list = new BlockList(model);
  const { outputLimitPath, isCompaction, ...options } = endpoint.dialect.readRequest(parsed, list);
  if (endpoint.onlyCompacts) options.minOutputTokens = FIXED_OUTPUT;
  const { blocks, places, reasoningPaths } = list;
  // A structured result is taken as it is written, so that its stored original is exact.
  const structured = [...places]
    .filter(([, { form }]) => form !== "string")
    .map(([index, { path }]) => ({ index, path }));
  if (structured.length > 0)
    readSources(body, structured, ({ index }, text) => Object.assign(blocks[index] ?? {}, { text }));
  const heldInput = list.heldInput ?? options.heldInput;
  const prompt = { readFrom: list.readFrom, ...options, provider, model, blocks, heldInput };
  return {
    prompt,
    isCompaction: Boolean(isCompaction || endpoint.onlyCompacts),
    body,
    places,
    reasoningPaths,
    outputLimitPath,
    cacheMarks: readCacheMarks(endpoint.dialect.id, parsed, list),
  };
}

/** Each client words a tool's definition in its own way, so it is found by its description, in any list of tools. */
function patchRetrieveTool(
  value: unknown,
  change: NonNullable<RequestChanges["retrieveTool"]>,
  path: JsonPath = [],
): JsonPatch[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => patchRetrieveTool(item, change, [...path, index]));
  const fields = asFields(value);
  const { from, to } = change.description;
  const description = asString(fields.description);
  const schema = Object.keys(fields).find((key) => isFields(asFields(fields[key]).properties));
  if (!schema || !description?.includes(from)) {
    const lists = ["request", "input", "tools", "function", "functionDeclarations"].filter((key) => key in fields);
    return lists.flatMap((key) => patchRetrieveTool(fields[key], change, [...path, key]));
  }
  return [
    { path: [...path, "description"], json: JSON.stringify(description.replace(from, to)) },
    { path: [...path, schema, "required"], json: JSON.stringify(change.required) },
  ];
}

/** The body with these changes made. No other byte changes. */
export function patchRequest(request: WireRequest, changes: RequestChanges): Buffer {
  const { results, outputLimit, retrieveTool } = changes;
  const patches = request.cacheMarks?.patches(changes) ?? [];
  for (const [index, text] of results) {
    const place = request.places.get(index);
    if (text === "") for (const path of request.reasoningPaths.get(index) ?? []) patches.push({ path, json: null });
    if (place)
      patches.push({ path: place.path, json: JSON.stringify(place.form === "object" ? { output: text } : text) });
  }
  if (retrieveTool) patches.push(...patchRetrieveTool(parseBody(request.body), retrieveTool));
  if (outputLimit !== undefined) patches.push({ path: request.outputLimitPath, json: String(outputLimit) });
  return spliceJson(request.body, patches);
}

/** Reads the bill out of a response's decoded bytes, however they are chunked. */
export type Meter = {
  reading: MeterReading;
  push(bytes: Uint8Array): void;
  /** Call when the body has ended by itself. */
  end(): void;
};

/** The fields in which any dialect puts the model's output. Arguments that are an object are taken to the end. */
const OUTPUT =
  /"(?:text|thinking|partial_json|delta|content|reasoning(?:_content)?|refusal|arguments|input|args)"\s*:\s*(?:"([^"\\]*(?:\\.[^"\\]*)*)"|(?<="(?:input|args)"\s*:\s*)(\{\s*"[\s\S]*))/g;

/** Responses repeats its output in every event that is not a delta. */
const REPEATS_OUTPUT = /"type"\s*:\s*"response\.[\w.]*(?<!\.delta)"/;

function countOutputBytes(json: string): number {
  let bytes = 0;
  for (const [, text, object] of json.matchAll(OUTPUT)) bytes += Buffer.byteLength(text ?? object ?? "");
  return bytes;
}

/** Without `alt=sse`, Gemini streams one JSON array of responses. Nothing for a body that is not JSON. */
function parseWhole(body = ""): unknown[] | undefined {
  const whole = parseJson(body);
  return whole === undefined ? undefined : [whole].flat();
}

export function createMeter({ dialect, framing = eventsOrJson }: Endpoint): Meter {
  const reading = emptyReading();
  const read = dialect.responseReader(reading);
  const frames = framing((json) => {
    if (reading.closed) return;
    if (!REPEATS_OUTPUT.test(json)) reading.outputBytes += countOutputBytes(json);
    if (json === "[DONE]") Object.assign(reading, { finished: true, closed: true });
    else if (dialect.billingEvent.test(json)) read(asFields(parseJson(json)));
  });
  function end(): void {
    const body = frames.end();
    const whole = parseWhole(body);
    for (const response of whole ?? []) read(asFields(response));
    if (whole) Object.assign(reading, { finished: true, outputBytes: countOutputBytes(body as string) });
  }
  return { reading, push: frames.push, end };
}

const isFailure = ({ type, error }: Fields): boolean =>
  Boolean(error) || type === "error" || type === "response.failed";

/**
 * Reads the answer out of a whole response body. Otherwise it says why there is none: the provider reported a failure,
 * the body was cut off, or it is in some other format.
 */
export async function readWholeReply(
  { dialect, framing = eventsOrJson }: Endpoint,
  body: AsyncIterable<Uint8Array> | Uint8Array[],
): Promise<Required<ParsedReply> | "failed" | "cut" | "unreadable"> {
  const events: Fields[] = [];
  let [isClosed, hasFailed, hasJunk] = [false, false, false];
  function take(value: unknown, type?: string): void {
    const event = { type, ...asFields(value) };
    events.push(event);
    hasFailed ||= isFailure(event);
    hasJunk ||= !isFields(value);
  }
  const frames = framing((json, type) => {
    if (json === "[DONE]") isClosed = true;
    else if (json) take(parseJson(json), type);
  });
  for await (const chunk of body) {
    frames.push(chunk);
    if (hasFailed) return "failed";
  }
  // An incomplete last event shows a cut, so only junk before it shows another format.
  if (hasJunk) return "unreadable";
  const rest = frames.end();
  const whole = parseWhole(rest);
  for (const response of whole ?? []) take(response);
  if (hasFailed) return "failed";
  if (rest?.trimStart().startsWith("<") || (whole && hasJunk)) return "unreadable";
  const { parts, stopReason } = dialect.readReply(events);
  if (!stopReason && !isClosed && !whole) return "cut";
  const filled = parts.filter(({ type, text }) => text || type !== "text");
  return stopReason || filled.length > 0 ? { parts: filled, stopReason: stopReason ?? "stop" } : "unreadable";
}
