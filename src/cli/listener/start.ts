import { basename } from "node:path";
import { addUpstreamCas, callerCaFiles } from "../../clients/routing/certificate.ts";
import {
  currentListener,
  listenerOrigin,
  PORT_TAKEN,
  reviveListener,
  runningListener,
  watchListener,
} from "../../clients/routing/listener.ts";
import { explain } from "../../core/error.ts";
import { type Command, defineCommand } from "../command.ts";
import { log, print } from "../output.ts";

export const startCommand: Command = defineCommand({
  description: "Start the listener in the background. An enabled agent also starts it when it needs it.",
  examples: ["caveman start"],
  args: {},
  async run() {
    // Claude Code runs this before every prompt, so the usual case loads as little as it can.
    const running = currentListener();
    if (running) addUpstreamCas(callerCaFiles());
    const { port, pid } = running ?? (await (await import("../../clients/routing/start.ts")).startListener());
    print(`The listener is ${running ? "already " : ""}running at ${listenerOrigin(port)} (pid ${pid}).`);
  },
});

const CLIENT_PID = process.ppid;

/**
 * Codex cannot check the listener's certificate and has no hook that could stop a call. It does not start without this
 * server, but if another program takes a port that could not be reserved, only ending Codex keeps its key from that program.
 */
async function onListenerLost(error: unknown): Promise<void> {
  log.error(explain(error));
  if (!explain(error).includes(PORT_TAKEN) || process.ppid !== CLIENT_PID) return;
  const client = await Bun.$`ps -o comm= -p ${CLIENT_PID}`.nothrow().text();
  if (basename(client.trim()) === "codex") process.kill(CLIENT_PID, "SIGTERM");
}

async function reserveListenerPort(): Promise<void> {
  const { reservePort } = await import("../../clients/routing/port.ts");
  const running = runningListener();
  if (running) reservePort(running.port);
}

export const listenerCommand: Command = defineCommand({
  description: "Run the listener in the foreground. `caveman start` does this in the background.",
  examples: ["caveman __listener"],
  args: {
    mcp: { type: "boolean", description: "Serve the retrieve tool instead, and keep the listener running meanwhile" },
  },
  async run(args) {
    if (!args.mcp) return (await import("./serve.ts")).serveListener();
    // An agent waits for its MCP servers before its first call, so the port is open by then.
    const [{ mcpCommand }] = await Promise.all([import("../mcp.ts"), reviveListener().then(reserveListenerPort)]);
    return Promise.race([mcpCommand.run({ _: [] } as never, []), watchListener(onListenerLost)]);
  },
});
