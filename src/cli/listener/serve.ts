import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { stampFile } from "../../clients/config/files.ts";
import { withLean } from "../../clients/lean.ts";
import { PROFILES } from "../../clients/profiles/index.ts";
import { loadKeyPair, watchUpstreamCas } from "../../clients/routing/certificate.ts";
import { tendRouting } from "../../clients/routing/index.ts";
import { agentInPrefix, type Journal, journalPath, readJournal, watchRoutes } from "../../clients/routing/journal.ts";
import { announceListener, PORT_TAKEN } from "../../clients/routing/listener.ts";
import { takePort } from "../../clients/routing/port.ts";
import { fetchThrough } from "../../clients/upstream.ts";
import { LOOPBACK } from "../../core/environment.ts";
import { attempt, CavemanError, explain } from "../../core/error.ts";
import { readConversationFact, readRunningSession, runningSessionPath } from "../../core/live.ts";
import type { Route } from "../../core/route.ts";
import { loadSettings, parseSettings, type Settings, settingsPath } from "../../core/settings.ts";
import { withCredentials } from "../../gateway/aws-signing.ts";
import type { Forwarder } from "../../gateway/handler.ts";
import { createGateway, type Gateway } from "../../gateway/index.ts";
import { liftFetchLimit, type ProxyOptions, startProxy } from "../../gateway/server.ts";
import { endToEnd, sendUpstream } from "../../gateway/upstream.ts";
import { openPipeline, type Pipeline } from "../../pipeline/index.ts";
import { loadCatalog } from "../../pricing/catalog.ts";
import type { LeanTerms } from "../../store/sessions.ts";
import { log } from "../output.ts";

/** The first byte of every TLS connection. */
const TLS_HANDSHAKE = 0x16;

/** Serves http and https on one port, by handing each connection to the proxy that its first byte calls for. */
async function serveBothSchemes({
  port,
  pem,
  ...options
}: ProxyOptions): Promise<Record<"drain" | "stop", () => Promise<void>>> {
  /** Each connection to a proxy, with the client's own. */
  const handedOver = new Map<Socket, Socket>();
  const originalPorts: ProxyOptions["originalPorts"] = (own) => {
    const client = [...handedOver].find(([proxy]) => proxy.localPort === own)?.[1];
    return [client?.remotePort ?? 0, Number(port)];
  };
  const [plain, secure] = [startProxy({ ...options, originalPorts }), startProxy({ ...options, originalPorts, pem })];

  function handOver(client: Socket, first: Buffer): void {
    const { origin } = first[0] === TLS_HANDSHAKE ? secure : plain;
    const proxy = connect({ host: LOOPBACK, port: Number(new URL(origin).port), noDelay: true });
    proxy.write(first);
    handedOver.set(
      proxy.on("close", () => handedOver.delete(proxy)),
      client,
    );
    client.pipe(proxy).pipe(client);
    client.on("close", () => proxy.destroy());
    proxy.on("end", () => client.destroySoon());
    proxy.on("error", () => client.destroy());
  }

  const server = createServer({ noDelay: true }, (client) => {
    client.on("error", () => client.destroy());
    client.once("data", (first: Buffer) => handOver(client, first));
  });
  if (!(await takePort(server, Number(port)))) {
    await Promise.all([plain.stop(), secure.stop()]);
    throw new CavemanError("port_taken", {
      message: `${PORT_TAKEN} ${port}.`,
      hint: "End it, or move the listener: disable each enabled agent, change listener.port if you set it, and enable them again.",
    });
  }
  const closed = once(server, "close");
  return {
    async drain() {
      server.close();
      await Promise.all([plain.drain(), secure.drain()]);
      // What is left is idle, but for the ends of answers that are still on their way to the clients.
      for (const proxy of handedOver.keys()) proxy.end();
      await closed;
    },
    stop: async () => void (await Promise.all([plain.stop(), secure.stop()])),
  };
}

const DRAIN_MS = 3000;
const UPKEEP_MS = 1000;
const REMEMBERED_PROBLEMS = 200;

const reported = new Set<string>();

function onProblem(problem: string): void {
  if (reported.size >= REMEMBERED_PROBLEMS) reported.clear();
  if (!reported.has(problem)) log.info(`${new Date().toISOString()} ${problem}`);
  reported.add(problem);
}

/**
 * With these, views that were sent are sent again and nothing new is shortened. No text expires, since the user's own
 * limit is not known.
 */
const FALLBACK_SETTINGS = {
  optimizer: { compress: false, pointers: false, evict: false },
  store: { expire_after_days: 36_500 },
};

/** Enabled agents depend on the listener, so no mistake in the settings may stop it. */
function usableSettings(): Settings {
  try {
    const settings = loadSettings();
    loadCatalog(settings);
    return settings;
  } catch (error) {
    onProblem(`${explain(error)} Until then, new tool results go through unoptimized.`);
    return parseSettings(FALLBACK_SETTINGS);
  }
}

/** The settings, read again whenever their file changes. The object stays the same for as long as they do. */
function watchSettings(): () => Settings {
  let settings: Settings | undefined;
  let known: string | undefined;
  return () => {
    const stamp = stampFile(settingsPath());
    const latest = settings && stamp === known ? settings : usableSettings();
    if (!settings || !Bun.deepEquals(latest, settings)) settings = latest;
    known = stamp;
    return settings;
  };
}

/** Lean mode by the settings alone, with no threshold pinned. */
const NO_THRESHOLD: LeanTerms = { threshold: null, clientDefault: null };

/** The journal's agents, read again whenever it changes. A damaged journal is reported where its routes are read. */
function watchAgents(): () => Journal["agents"] {
  let agents: Journal["agents"] = {};
  let known: string | undefined;
  return () => {
    const stamp = stampFile(journalPath());
    if (stamp !== known) agents = attempt(readJournal)?.agents ?? agents;
    known = stamp;
    return agents;
  };
}

/**
 * A `wrap` or `trial` takes the calls of an agent that runs below it, so that its cap holds even when the agent was
 * started by its path. The agent's hook has named that session before the first call.
 */
function sessionAbove(agent: string, headers: Headers): Forwarder | undefined {
  const thread = headers.get(PROFILES.get(agent)?.commandLine.sessionHeader ?? "session-id");
  const sessionId = thread && readConversationFact(thread, "owner")?.sessionId;
  const relayUrl = sessionId && readRunningSession(runningSessionPath(sessionId))?.handOverUrl;
  if (!relayUrl) return undefined;
  return {
    async forward({ method, headers, body, signal }, url, _, aws) {
      const passed = endToEnd(aws ? await withCredentials(headers, aws) : headers);
      passed.delete("host");
      return sendUpstream(url, { method, headers: passed, body, signal }, fetchThrough(relayUrl));
    },
  };
}

/** Ends when Caveman's home is removed. */
async function upkeep(): Promise<void> {
  while (existsSync(journalPath())) {
    try {
      tendRouting();
    } catch (error) {
      onProblem(explain(error));
    }
    await Bun.sleep(UPKEEP_MS);
  }
}

/** Serves every enabled agent until it is told to stop. An agent's calls are one session until the settings change. */
export async function serveListener(): Promise<void> {
  liftFetchLimit();
  const { port } = readJournal();
  if (!port)
    throw new CavemanError("no_port", { kind: "usage", message: "It has no port yet.", hint: "Run `caveman start`." });
  const currentSettings = watchSettings();
  const updateUpstreamCas = watchUpstreamCas();
  const currentAgents = watchAgents();
  const sessions = new Map<string, { settings: Settings; lean: LeanTerms | undefined; gateway: Promise<Gateway> }>();
  const pipelines: Pipeline[] = [];

  async function openSession(agent: string, settings: Settings, lean: LeanTerms | undefined): Promise<Gateway> {
    const pipeline = await openPipeline({
      kind: "listener",
      agent,
      project: null,
      optimize: true,
      lean,
      settings: withLean(settings, lean !== undefined),
      onProblem,
    });
    pipelines.push(pipeline);
    const isCurrent = (): boolean => currentSettings() === settings && sessions.get(agent)?.lean === lean;
    return createGateway(pipeline, { client: { isOpen: isCurrent, mustBeFound: true } });
  }

  async function findGateway({ prefix }: Route, headers: Headers): Promise<Forwarder> {
    await updateUpstreamCas().catch((error: unknown) => onProblem(explain(error)));
    const agent = agentInPrefix(prefix);
    const above = sessionAbove(agent, headers);
    if (above) return above;
    const settings = currentSettings();
    const open = sessions.get(agent);
    const lean = currentAgents()[agent]?.lean ?? (settings.optimizer.lean ? NO_THRESHOLD : undefined);
    if (open?.settings === settings && Bun.deepEquals(open.lean, lean)) return open.gateway;
    const gateway = openSession(agent, settings, lean);
    sessions.set(agent, { settings, lean, gateway });
    gateway.catch(() => sessions.delete(agent));
    return gateway;
  }

  const routes = watchRoutes(onProblem);
  const proxy = await serveBothSchemes({ port, pem: await loadKeyPair(), routes, gateway: findGateway, onProblem });
  const stopping = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT"), upkeep()]);
  using _running = announceListener(port);
  await stopping;
  await Promise.race([proxy.drain(), Bun.sleep(DRAIN_MS)]);
  await proxy.stop();
  // Calls that were just broken off settle on the next turn of the event loop.
  await new Promise(setImmediate);
  for (const pipeline of pipelines) await pipeline.close();
}
