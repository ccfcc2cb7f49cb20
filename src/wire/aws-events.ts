// Bedrock streams in AWS's binary frames, each of which holds one ordinary event in base64.
import { EventStreamCodec } from "@smithy/core/event-streams";
import { asFields, asString, parseJson } from "../core/fields.ts";
import { decodeUtf8 } from "../core/memory.ts";

/** AWS's own limit is a little over 24 MiB. A longer frame is some other format, misread. */
const MAX_FRAME_BYTES = 32 * 1024 * 1024;

/** Returns a function that takes a stream's bytes, however they are chunked. It throws on a damaged frame. */
export function createFrameReader(onEvent: (json: string) => void): (bytes: Uint8Array) => void {
  const codec = new EventStreamCodec(decodeUtf8, (text) => Buffer.from(text));
  let pending = Buffer.alloc(0);
  return (bytes) => {
    pending = Buffer.concat([pending, bytes]);
    while (pending.length >= 4) {
      const length = pending.readUInt32BE();
      if (length > MAX_FRAME_BYTES) throw new Error("it is not an AWS event stream");
      if (pending.length < length) return;
      const { body } = codec.decode(pending.subarray(0, length));
      pending = pending.subarray(length);
      // An exception's frame has only a message, and leaves the answer unfinished.
      const encoded = asString(asFields(parseJson(decodeUtf8(body))).bytes);
      if (encoded) onEvent(Buffer.from(encoded, "base64").toString());
    }
  };
}
