// Gives each finding the command that cuts it, and ranks the findings by how much of them can be avoided.
import { INSPECTABLE_AGENTS } from "../clients/inspect.ts";
import { sum } from "../core/numbers.ts";
import { serverKey } from "../core/prefix.ts";
import type { Sink } from "./attribution/sinks.ts";
import { CONTEXT_LENGTH } from "./context-length.ts";
import { describeEffect, type Move, moveGain, WORTHWHILE } from "./moves/index.ts";
import type { KnownSetup } from "./setup.ts";

export type Finding = Sink & {
  share: number;
  /** The exact command that cuts this cost, or that shows what is in it. With `null`, no command avoids it. */
  command: string | null;
  /** The `optimizer_id` of the move that the command makes. */
  move: string | null;
};

/** The moves that cut each kind of finding, by the start of its id. The first that is worth making is taken. */
const MOVES: [string, string[]][] = [
  [CONTEXT_LENGTH, ["compact-earlier", "lean"]],
  ["conversation", ["compact-earlier"]],
  ["tool_call", ["compact-earlier"]],
  ["file_read", ["compact-earlier", "wrap"]],
  ["tool_result", ["wrap", "compact-earlier"]],
  ["cache_miss:idle_expiry", ["keep-warm", "long-cache"]],
  ["cache_miss:not_requested", ["keep-warm"]],
  ["skills", ["drop-skills"]],
  ["tool_schemas:Built-in tools", ["drop-tools"]],
];

/** The findings that `inspect` itemises. */
const IN_PREFIX = /^(?:unseen:Not in the logs|system_prompt|skills|mcp_server|tool_schemas:Built-in)/;

/** Where no move cuts any finding, a cost that is partly waste still outranks a somewhat larger one that is not. */
const LIKELY_AVOIDABLE: Record<Sink["avoidable"], number> = { all: 1, some: 1 / 3, little: 1 / 10 };

export function addRemedy(sink: Sink & { share: number }, moves: Move[], setup: KnownSetup): Finding {
  const server =
    sink.id.startsWith("mcp_server:") && setup.serverMoves.get(serverKey(sink.id.replace("mcp_server:", "")));
  if (server === null)
    return { ...sink, avoidable: "little", fix: "You have since switched it off.", command: null, move: null };
  const wanted = server ? [server] : (MOVES.find(([start]) => sink.id.startsWith(start))?.[1] ?? []);
  const fitting = wanted.flatMap((name) => moves.filter(({ optimizer_id }) => optimizer_id === name));
  // Dropping what is unused loses nothing, however little it gains.
  const move = fitting.find(
    (each) => each.command && (each.status === "recommended" || each.safety_class === "removes_tools"),
  );
  if (move) {
    const fix = `${move.title}, which ${describeEffect(move)}.`;
    return { ...sink, fix, command: move.command, move: move.optimizer_id };
  }
  const made = fitting.find(({ status }) => status === "applied");
  if (made) return { ...sink, fix: `The move for this, ${made.optimizer_id}, is in use.`, command: null, move: null };
  const agents = IN_PREFIX.test(sink.id) ? setup.uninspected.filter((agent) => INSPECTABLE_AGENTS.includes(agent)) : [];
  if (agents.length === 0) return { ...sink, command: null, move: null };
  const command = [...agents.map((agent) => `caveman inspect ${agent}`), "caveman learn"].join(" && ");
  return { ...sink, fix: "See what is in it and what you never use. That spends nothing.", command, move: null };
}

/** Most avoidable first. A move's gain is shared among the findings that it cuts, by their size. */
export function rankByAvoidable(findings: Finding[], moves: Move[]): Finding[] {
  function avoidableShare(finding: Finding): number {
    const { id, share, avoidable } = finding;
    const move = moves.find(({ optimizer_id }) => optimizer_id === finding.move);
    if (!move || avoidable === "all") return avoidable === "all" ? share : 0;
    // Context length overlaps the others, and is what its move acts on.
    const rivals = id === CONTEXT_LENGTH ? [finding] : findings.filter((other) => other.move === finding.move);
    return Math.min(share, (moveGain(move) * share) / (sum(rivals, (rival) => rival.share) || 1));
  }
  const likely = ({ share, avoidable }: Finding): number => share * LIKELY_AVOIDABLE[avoidable];
  const notable = (share: number): number => (share < WORTHWHILE ? 0 : share);
  const shares = new Map(findings.map((finding) => [finding, notable(avoidableShare(finding))]));
  return findings.toSorted((a, b) => (shares.get(b) ?? 0) - (shares.get(a) ?? 0) || likely(b) - likely(a));
}
