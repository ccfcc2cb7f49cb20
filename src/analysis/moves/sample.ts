// Chooses the sessions to replay when a history is too long to replay whole, by priority sampling: each session draws a
// number from its own name, and the largest sizes over those numbers go first. So the same history always gives the
// same sample, and a history that has grown keeps most of its sample, whose forecasts are already stored.
import { sha256 } from "../../core/hash.ts";
import { sum } from "../../core/numbers.ts";

export type SessionSize = { name: string; agent: string; requests: number; usd: number; tokens: number };

/** What a sampled session's dollars and tokens are multiplied by, to stand for the sessions that were left out too. */
export type Weight = Record<"usd" | "tokens", number>;

/** However long they are, so that no figure rests on one or two sessions. */
const LEAST_SESSIONS = { inAll: 8, perAgent: 3 };

/** A large session says more about the bill, and takes longer to replay. This balance gives the least error for the time. */
const importance = ({ tokens, requests }: SessionSize): number => (1 + tokens) / Math.sqrt(requests);

/** Between 0 and 1. */
const draw = (name: string): number => (1 + Number.parseInt(sha256(name).slice(0, 12), 16)) / 2 ** 48;

function sampleAgent<S extends SessionSize>(sessions: S[], maxRequests: number, leastSessions: number): [S, Weight][] {
  const ranked = sessions
    .map((session) => ({ session, priority: importance(session) / draw(session.name) }))
    .sort((a, b) => b.priority - a.priority);
  let count = 0;
  for (let requests = 0; count < ranked.length && (requests < maxRequests || count < leastSessions); count++)
    requests += ranked[count]?.session.requests ?? 0;
  const chosen = ranked.slice(0, count).map(({ session }) => session);
  // One over the chance that it had of being chosen.
  const standsFor = (session: S): number => Math.max(1, (ranked[count]?.priority ?? 0) / importance(session));
  if (count === ranked.length) return chosen.map((session) => [session, { usd: 1, tokens: 1 }]);
  // The whole bill is known, so the weights are corrected to add up to it.
  const correction = (field: keyof Weight): number =>
    sum(sessions, (each) => each[field]) / (sum(chosen, (each) => standsFor(each) * each[field]) || 1);
  const [usd, tokens] = [correction("usd"), correction("tokens")];
  return chosen.map((session) => [session, { usd: usd * standsFor(session), tokens: tokens * standsFor(session) }]);
}

/** Sessions with about this many requests in all, or every session if they have no more. Each agent gets its share. */
export function sampleSessions<S extends SessionSize>(sessions: S[], maxRequests: number): Map<S, Weight> {
  const total = sum(sessions, ({ requests }) => requests);
  const samples = [...Map.groupBy(sessions, ({ agent }) => agent).values()].flatMap((own) => {
    const share = sum(own, ({ requests }) => requests) / total;
    return sampleAgent(own, share * maxRequests, Math.max(LEAST_SESSIONS.perAgent, share * LEAST_SESSIONS.inAll));
  });
  return new Map(samples);
}
