// What earlier calls show of the server behind a model. No cloud documents keep-alives, OpenAI does not say that they
// renew its cache, and a relay may pass them on wrongly or be paid by a subscription.
import { type CallRecord, totalInput } from "../../core/call.ts";
import type { Catalog } from "../../pricing/catalog.ts";

type ModelName = Pick<CallRecord, "provider" | "model">;

export type ServerRecord = {
  /** Takes completed calls, oldest first. */
  add(call: CallRecord): void;
  /** Whether keep-alives have cost money there and done no good. */
  wastesKeepAlives(model: ModelName): boolean;
  /** Behind a relay a subscription looks like API use, but for the quota that it reports. */
  isSubscription(provider: string): boolean;
};

/** One miss may be chance, as when a cloud routes a call to another region. */
const MAX_MISSES = 2;
const MAX_CONVERSATIONS = 1000;

export function createServerRecord(catalog: Catalog): ServerRecord {
  /** An answer may spell a model's name differently from its request. */
  const nameOf = ({ provider, model }: ModelName): string => catalog.find(provider, model)?.id ?? model;
  /** By model, since a keep-alive was last seen to renew the cache. */
  const misses = new Map<string, number>();
  const lastPurpose = new Map<string, CallRecord["purpose"]>();
  const reportsQuota = new Map<string, boolean>();
  return {
    add(call) {
      const { provider, thread, subagent, purpose, billing, quota, usage } = call;
      const model = nameOf(call);
      if (billing === "api") reportsQuota.set(provider, quota.length > 0);
      const conversation = `${model} ${thread} ${subagent}`;
      const before = lastPurpose.get(conversation);
      lastPurpose.delete(conversation);
      lastPurpose.set(conversation, purpose);
      if (lastPurpose.size > MAX_CONVERSATIONS) lastPurpose.delete(lastPurpose.keys().next().value as string);
      // With no call before it, it is a program's own, sent to fill the cache.
      if (purpose !== "keepalive" || !usage || !before) return;
      if (usage.output > 0) misses.set(model, MAX_MISSES);
      else if ((usage.cacheRead ?? 0) < totalInput(usage) / 2) misses.set(model, (misses.get(model) ?? 0) + 1);
      // A pause's first finds the cache anyway. Only a later one shows that it was renewed.
      else if (before === "keepalive") misses.delete(model);
    },
    wastesKeepAlives: (model) => (misses.get(nameOf(model)) ?? 0) >= MAX_MISSES,
    isSubscription: (provider) => reportsQuota.get(provider) === true,
  };
}
