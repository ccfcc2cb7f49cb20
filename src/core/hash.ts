import { utf8Pieces, VERY_LARGE } from "./memory.ts";

let loaded: typeof import("node:crypto") | undefined;

/** Loaded on first use, because that takes longer than all of the status line's own work. */
const nodeCrypto = (): typeof import("node:crypto") => (loaded ??= process.getBuiltinModule("node:crypto"));

export function sha256(content: string | Uint8Array): string {
  if (content.length < VERY_LARGE) return nodeCrypto().hash("sha256", content, "hex");
  const hash = nodeCrypto().createHash("sha256");
  for (const piece of utf8Pieces(content)) hash.update(piece);
  return hash.digest("hex");
}

const HANDLE_DIGITS = 16;

/** A handle is the start of its original's SHA-256, so it is the same in every process and after any restart. */
export function makeHandle(original: string | Uint8Array): string {
  return `ccr_${sha256(original).slice(0, HANDLE_DIGITS)}`;
}

/** The hex digits of a well-formed handle. */
export function parseHandle(handle: string): string | undefined {
  return /^ccr_([0-9a-f]{12,64})$/.exec(handle.trim())?.[1];
}

// Encrypts a value under a secret that is never stored: whoever can supply the secret again finds and opens it.

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const keyFrom = (secret: string): Buffer => nodeCrypto().hash("sha256", `key ${secret}`, "buffer");

/** The name to store a sealed value under. It does not open the value. */
export function sealedName(secret: string): string {
  return sha256(`name ${secret}`).slice(0, 32);
}

export function seal(secret: string, value: unknown): Buffer {
  const nonce = nodeCrypto().randomBytes(NONCE_BYTES);
  const cipher = nodeCrypto().createCipheriv(CIPHER, keyFrom(secret), nonce);
  return Buffer.concat([nonce, cipher.update(JSON.stringify(value), "utf8"), cipher.final(), cipher.getAuthTag()]);
}

export function unseal(secret: string, sealed: Uint8Array): unknown {
  const decipher = nodeCrypto().createDecipheriv(CIPHER, keyFrom(secret), sealed.subarray(0, NONCE_BYTES));
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  const plain = Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  return JSON.parse(plain.toString());
}
