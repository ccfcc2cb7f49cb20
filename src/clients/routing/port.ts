// An agent that calls the listener over http sends its key to whatever has the port. So each open session keeps a socket
// bound there, which accepts nothing: while the listener is down, the port refuses calls and cannot be taken.
// The listener binds beside those sockets with SO_REUSEPORT, which Linux allows only among one user's processes.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { Server } from "node:net";
import { LOOPBACK } from "../../core/environment.ts";
import { attempt, succeeds } from "../../core/error.ts";
import { openKernel } from "../../sandbox/worker/kernel.ts";

/** Elsewhere a socket that is only bound can be handed the listener's connections. */
const CAN_RESERVE = process.platform === "linux";

const [AF_INET, SOCK_STREAM, SOCK_CLOEXEC, SOL_SOCKET, SO_REUSEPORT] = [2, 1, 0o2000000, 1, 15];

const RETRY_MS = 5000;

/** Keeps the port until this process ends, where the system allows it. */
export function reservePort(port: number): void {
  // Neither Node nor Bun can bind a socket without listening on it.
  const kernel = CAN_RESERVE && attempt(openKernel);
  if (!kernel) return;
  const address = Buffer.alloc(16);
  address.writeUInt16LE(AF_INET);
  address.writeUInt16BE(port, 2);
  address.set(LOOPBACK.split(".").map(Number), 4);
  const socket = kernel.call("socket", AF_INET, SOCK_STREAM | SOCK_CLOEXEC);
  kernel.call("setsockopt", socket, SOL_SOCKET, SO_REUSEPORT, Int32Array.of(1), 4);
  // The closed connections of an earlier version's listener are in the way for up to a minute.
  const bind = (): void => {
    if (kernel.call("bind", socket, address, address.length) < 0) setTimeout(bind, RETRY_MS).unref();
  };
  bind();
}

/** The option alone would let the listener share its port with that of another of the user's homes. */
function isListenedOn(port: number): boolean {
  const table = (CAN_RESERVE && attempt(() => readFileSync("/proc/net/tcp", "utf8"))) || "";
  // A row has a socket's own address, its peer's, and its state, which is 0A while it listens.
  return new RegExp(`: (0100007F|0{8}):${port.toString(16).padStart(4, "0")} \\S+ 0A `, "i").test(table);
}

/** Whether the listener could have the port now. */
export function isPortFree(port: number): boolean {
  const options = { hostname: LOOPBACK, port, exclusive: !CAN_RESERVE, reusePort: CAN_RESERVE, socket: { data() {} } };
  return !isListenedOn(port) && succeeds(() => Bun.listen(options).stop(true));
}

/** False when another program has the port. */
export async function takePort(server: Server, port: number): Promise<boolean> {
  if (isListenedOn(port)) return false;
  try {
    await once(server.listen({ host: LOOPBACK, port, exclusive: true, reusePort: CAN_RESERVE }), "listening");
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return false;
    throw error;
  }
}
