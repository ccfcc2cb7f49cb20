import { CavemanError, errorMessage, isCavemanError } from "../core/error.ts";
import type { Prompt, RequestChanges } from "../core/prompt.ts";
import type { NewCall } from "../pipeline/call.ts";
import type { CacheMarks } from "../wire/cache-marks.ts";
import { asksForTitle, readCaller } from "../wire/headers.ts";
import { patchRequest, readRequest } from "../wire/index.ts";
import { nestsDeeperThan } from "../wire/json-bytes.ts";
import { type Codec, type Endpoint, findCodec } from "../wire/transport.ts";

/** Above every provider's own limit for one model call. It holds for a body as sent and as decoded. */
const MAX_BODY_BYTES: number = 128 * 1024 * 1024;
const MAX_NESTING = 1000;

function tooLarge(): CavemanError {
  return new CavemanError("request_too_large", {
    message: `The request is larger than ${MAX_BODY_BYTES / 1024 / 1024} MiB, more than any provider accepts. It was not sent.`,
    hint: "Send large files through the provider's file API.",
  });
}

function tooDeep(): CavemanError {
  return new CavemanError("request_too_deep", {
    message: `The request's JSON nests more than ${MAX_NESTING} levels deep. It was not sent.`,
    hint: "Flatten the tool schema or the arguments.",
  });
}

/** A model call as it arrived, and its bytes with the pipeline's changes made. */
type ReadCall = { call: NewCall; cacheMarks?: CacheMarks | undefined; bodyWith(changes: RequestChanges): Uint8Array };

export async function readBody(request: Request): Promise<Buffer> {
  const declared = request.headers.get("content-length");
  if (Number(declared) > MAX_BODY_BYTES) throw tooLarge();
  if (declared || !request.body) return Buffer.from(await request.arrayBuffer());
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of request.body) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A body as it arrived, and its JSON or the reason why that cannot be had. */
export type ReceivedBody = { bytes: Buffer; json: Buffer | Error; codec?: Codec | undefined };

/** Throws for a body that is past the limits, and for no other. */
export function decodeBody(bytes: Buffer, headers: Headers): ReceivedBody {
  try {
    const codec = findCodec(headers);
    const json = codec?.decode(bytes, { maxOutputLength: MAX_BODY_BYTES }) ?? bytes;
    if (nestsDeeperThan(json, MAX_NESTING)) throw tooDeep();
    return { bytes, json, codec };
  } catch (error) {
    if (isCavemanError(error)) throw error;
    if ((error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE") throw tooLarge();
    return { bytes, json: error as Error };
  }
}

type Arrival = {
  endpoint: Endpoint;
  provider: string;
  headers: Headers;
  body: ReceivedBody;
  signal: AbortSignal;
  resultsByName?: ReadonlyMap<string, string> | undefined;
};

/** Puts each named result in its block, and returns the edits that put them in the body too. */
function fillInResults({ blocks }: Prompt, resultsByName: Arrival["resultsByName"]): [number, string][] {
  if (!resultsByName?.size) return [];
  return blocks.flatMap((block, index): [number, string][] => {
    const text = block.kind === "tool_result" && resultsByName.get(block.text);
    if (text) block.text = text;
    return text ? [[index, text]] : [];
  });
}

/** A request that cannot be read still goes out as it came, with an empty prompt. */
export function readCall({ endpoint, provider, headers, body, signal, resultsByName }: Arrival): ReadCall {
  const { bytes, json, codec } = body;
  const caller = readCaller(headers);
  const call = { ...caller, parallel: caller.subagent !== null, forTitle: asksForTitle(headers), signal };
  try {
    if (json instanceof Error) throw json;
    const request = readRequest(endpoint, json, provider);
    const { prompt, isCompaction, cacheMarks } = request;
    const filledIn = fillInResults(prompt, resultsByName);
    const purpose = isCompaction ? "compaction" : cacheMarks?.isKeepAlive ? "keepalive" : call.purpose;
    return {
      call: { ...call, prompt, purpose },
      cacheMarks,
      bodyWith(changes) {
        const { results: edited, ...others } = changes;
        const results = filledIn.length > 0 ? new Map([...filledIn, ...edited]) : edited;
        if (results.size === 0 && Object.values(others).every((change) => (change ?? false) === false)) return bytes;
        const patched = patchRequest(request, { ...changes, results });
        return codec?.encode(patched) ?? patched;
      },
    };
  } catch (error) {
    const prompt = { provider, model: "", blocks: [], cache: "none" as const };
    return { call: { ...call, prompt, unreadable: errorMessage(error) }, bodyWith: () => bytes };
  }
}
