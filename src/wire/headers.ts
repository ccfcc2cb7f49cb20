import type { CallRecord, QuotaSnapshot } from "../core/call.ts";
import { asFields, parseJson } from "../core/fields.ts";

const THREAD_HEADERS = ["x-claude-code-session-id", "thread-id", "session-id", "session_id", "x-session-id"];

/**
 * Anthropic's workload identity tokens look like a subscription's, but are billed as API use.
 * They are sent by Anthropic's own SDKs, and a subscription's by coding agents.
 */
function seemsSubscribed(headers: Headers): boolean {
  const isSdk = /^\w*Anthropic\//.test(headers.get("user-agent") ?? "");
  return headers.has("chatgpt-account-id") || (hasAnthropicToken(headers) && !isSdk);
}

const hasAnthropicToken = (headers: Headers): boolean => headers.get("authorization")?.includes(" sk-ant-oat") ?? false;

/** How Anthropic bills a token, where its response says. A subscription's extra usage is paid for like API use. */
function readBilling(headers: Headers): CallRecord["billing"] | undefined {
  if (headers.get("anthropic-ratelimit-unified-overage-in-use") === "true") return "api";
  const limits = [...headers.keys()].filter((name) => name.startsWith("anthropic-ratelimit-"));
  if (limits.length === 0) return undefined;
  return limits.some((name) => name.includes("-unified-")) ? "subscription" : "api";
}

/** Who pays for a call. For an Anthropic token only a response says, so each client's last answer is remembered. */
export type BillingTracker = (request: Headers, response?: Headers) => CallRecord["billing"];

export function createBillingTracker(): BillingTracker {
  const byUserAgent = new Map<string | null, CallRecord["billing"]>();
  return (request, response) => {
    const assumed = seemsSubscribed(request) ? "subscription" : "api";
    if (!hasAnthropicToken(request)) return assumed;
    const reported = response && readBilling(response);
    if (reported) byUserAgent.set(request.get("user-agent"), reported);
    return byUserAgent.get(request.get("user-agent")) ?? assumed;
  };
}

/** What a coding agent's request headers say about the call. No credential is kept. */
export function readCaller(headers: Headers): Pick<CallRecord, "thread" | "subagent" | "purpose" | "billing"> {
  const thread = THREAD_HEADERS.map((name) => headers.get(name)).find(Boolean) ?? null;
  const codexTurn = headers.get("x-codex-turn-metadata");
  return {
    thread,
    subagent: headers.get("x-claude-code-agent-id") ?? (headers.has("x-openai-subagent") ? thread : null),
    purpose: codexTurn && asFields(parseJson(codexTurn)).request_kind === "compaction" ? "compaction" : "turn",
    billing: seemsSubscribed(headers) ? "subscription" : "api",
  };
}

/** Whether an API key pays. A login's token never counts, even where its use is billed: it is for its own client alone. */
export function hasApiKey(headers: Headers): boolean {
  const bearer = /^Bearer +(\S+)/i.exec(headers.get("authorization") ?? "")?.[1];
  if (headers.has("chatgpt-account-id") || /^(?:sk-ant-oat|eyJ|ya29\.)/.test(bearer ?? "")) return false;
  const key = headers.get("x-api-key") || headers.get("api-key") || bearer;
  return Boolean(key) && !key?.startsWith("sk-ant-oat");
}

/** Whether a coding agent says that it was started by a program, as with `claude -p` and `codex exec`. */
export function isUnattended(headers: Headers): boolean {
  return /\bsdk-|_exec\b|_sdk/.test(`${headers.get("user-agent")} ${headers.get("originator")}`);
}

/** Codex asks for a conversation's title in a thread of its own, with tools, as if it were another conversation. */
export const asksForTitle = (headers: Headers): boolean =>
  asFields(parseJson(headers.get("x-codex-turn-metadata") ?? "{}")).thread_source === "thread_title";

/** `5h` for 300 minutes, `7d` for 10,080. */
export function quotaWindowName(minutes: number): string {
  if (minutes % 1440 === 0) return `${minutes / 1440}d`;
  return minutes % 60 === 0 ? `${minutes / 60}h` : `${minutes}m`;
}

/** A subscription's use of its quota, from the response headers of Anthropic and of ChatGPT. */
export function readQuota(headers: Headers): QuotaSnapshot[] {
  const snapshots: QuotaSnapshot[] = [];

  function numberAt(name: string): number | undefined {
    const value = Number.parseFloat(headers.get(name) ?? "");
    return Number.isFinite(value) ? value : undefined;
  }

  function add(provider: string, window: string, percent: number, resetHeader: string): void {
    const resetSeconds = numberAt(resetHeader);
    const usedPercent = Math.round(percent * 100) / 100;
    const plan = headers.get("x-codex-plan-type");
    snapshots.push({ provider, plan, window, usedPercent, resetsAt: resetSeconds ? resetSeconds * 1000 : null });
  }

  for (const window of ["5h", "7d"]) {
    const fraction = numberAt(`anthropic-ratelimit-unified-${window}-utilization`);
    if (fraction !== undefined) add("anthropic", window, 100 * fraction, `anthropic-ratelimit-unified-${window}-reset`);
  }
  for (const rank of ["primary", "secondary"]) {
    const percent = numberAt(`x-codex-${rank}-used-percent`);
    const minutes = numberAt(`x-codex-${rank}-window-minutes`);
    // A plan without this window reports it as zeros.
    if (percent === undefined || !(percent || minutes || numberAt(`x-codex-${rank}-reset-at`))) continue;
    add("openai", minutes ? quotaWindowName(minutes) : rank, percent, `x-codex-${rank}-reset-at`);
  }
  return snapshots;
}
