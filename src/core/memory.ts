// A text can be many times the size of any context window. Such a text is worked on in pieces, never copied whole.

/** From this many bytes or characters on, a text is very large. */
export const VERY_LARGE = 16 * 1024 * 1024;

/** Frees what the last step left of a very large text. Bun would let that pile up to several times the text's size. */
export function collectGarbageIfLarge(size: number): void {
  if (size < VERY_LARGE || !process.versions.bun) return;
  // The text of the last match is kept for `RegExp.input`.
  /./.exec(".");
  (process.getBuiltinModule("bun") as { gc(synchronously: boolean): void }).gc(true);
}

export const PIECE_BYTES = 1024 * 1024;

/** A text's UTF-8, whole unless it is very large. Each piece of a string is overwritten by the next. */
export function* utf8Pieces(content: string | Uint8Array): Generator<Uint8Array> {
  if (content.length < VERY_LARGE) yield typeof content === "string" ? Buffer.from(content) : content;
  else if (typeof content !== "string")
    for (let at = 0; at < content.length; at += PIECE_BYTES) yield content.subarray(at, at + PIECE_BYTES);
  else {
    const piece = new Uint8Array(PIECE_BYTES);
    for (let at = 0; at < content.length; ) {
      const { read, written } = new TextEncoder().encodeInto(content.slice(at), piece);
      yield piece.subarray(0, written);
      at += read;
    }
  }
}

/** Without a copy of the bytes, and with any byte order mark kept. */
export const decodeUtf8 = ({ buffer, byteOffset, length }: Uint8Array): string =>
  Buffer.from(buffer, byteOffset, length).toString();
