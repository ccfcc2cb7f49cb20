import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LOOPBACK } from "../../core/environment.ts";
import { attempt } from "../../core/error.ts";
import { DAY_MS } from "../../core/numbers.ts";
import { cavemanHome } from "../../core/paths.ts";
import { readUtf8, replaceFile, stampFile } from "../config/files.ts";

// Any program can take the listener's port while it is down. An agent that reaches the listener over TLS, with a
// certificate whose key only this home holds, sends such a program nothing.

const VALID_DAYS = 30 * 365;

/** The private key and its certificate. */
const keyPath = (): string => join(cavemanHome(), "listener-key.pem");

/** What agents are told to trust: the listener's certificate, and the authorities that the user had added. */
export const caBundlePath = (): string => join(cavemanHome(), "listener-ca.pem");

/** What the listener trusts in its own calls, beside the usual authorities. */
export const upstreamCaPath = (): string => join(cavemanHome(), "upstream-ca.pem");

/** The listener's key and certificate as PEM, made on first use. It is no authority, so it cannot sign for any host. */
export async function loadKeyPair(): Promise<string> {
  const saved = readUtf8(keyPath());
  if (saved) return saved;
  const { generate } = await import("selfsigned");
  const made = await generate([{ name: "commonName", value: `Caveman listener ${crypto.randomUUID()}` }], {
    keyType: "ec",
    algorithm: "sha256",
    notBeforeDate: new Date(Date.now() - DAY_MS),
    notAfterDate: new Date(Date.now() + VALID_DAYS * DAY_MS),
    extensions: [
      { name: "basicConstraints", cA: false, critical: true },
      { name: "extKeyUsage", serverAuth: true },
      { name: "subjectAltName", altNames: [{ type: 7, ip: LOOPBACK }] },
    ],
  });
  const pem = `${made.private.trim()}\n${made.cert.trim()}\n`;
  replaceFile(keyPath(), pem);
  return pem;
}

/** Only the certificates, since a PEM file can also hold a key. A file that cannot be read is skipped, as in Node. */
function certificatesIn(file: string): string[] {
  const pem = attempt(() => readFileSync(file, "latin1"));
  return pem?.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

/** NODE_EXTRA_CA_CERTS names one file, so several have to be joined. The listener's certificate is always included. */
export function writeCaBundle(caFiles: string[], path: string = caBundlePath()): void {
  const bundle = `${[...new Set([keyPath(), ...caFiles].flatMap(certificatesIn))].join("\n")}\n`;
  if (bundle !== readUtf8(path)) replaceFile(path, bundle);
}

/**
 * The CA files of whatever ran this command, which may be a project's or a shell's own. Claude Code's settings replace
 * the shell's, so that one is read from what its process started with, where the system shows that.
 */
export function callerCaFiles(): string[] {
  const { NODE_EXTRA_CA_CERTS, CLAUDE_PID } = process.env;
  const original = CLAUDE_PID && attempt(() => readFileSync(`/proc/${Number(CLAUDE_PID)}/environ`, "utf8"));
  return [NODE_EXTRA_CA_CERTS, original?.match(/(?<=(^|\0)NODE_EXTRA_CA_CERTS=)[^\0]+/)?.[0]].flatMap(
    (file) => file || [],
  );
}

/** Has a running listener trust these authorities too, until it stops. */
export function addUpstreamCas(caFiles: string[]): void {
  if (caFiles.length > 0) writeCaBundle([upstreamCaPath(), ...caFiles], upstreamCaPath());
}

/** For the listener, which read the file when it started. The function takes up what has been added since. */
export function watchUpstreamCas(): () => Promise<void> {
  let known = stampFile(upstreamCaPath());
  return async () => {
    const stamp = stampFile(upstreamCaPath());
    if (stamp === known) return;
    const { getCACertificates, setDefaultCACertificates } = await import("node:tls");
    known = stamp;
    setDefaultCACertificates([
      ...getCACertificates(),
      ...getCACertificates("system"),
      ...certificatesIn(upstreamCaPath()),
    ]);
  };
}
