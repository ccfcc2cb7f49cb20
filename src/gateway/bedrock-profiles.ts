// The ARN of an application inference profile names no model, so a call to one has no price and no cache rules. But
// Claude Code asks Bedrock what the profile is before it calls it, and that answer passes through the proxy.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { attempt } from "../core/error.ts";
import { sha256 } from "../core/hash.ts";
import { cavemanHome, privateFolder } from "../core/paths.ts";
import type { Catalog } from "../pricing/catalog.ts";
import type { Endpoint } from "../wire/transport.ts";

const PROFILE = "application-inference-profile";
const answerSchema = z.object({ models: z.array(z.object({ modelArn: z.string() })).min(1) });

/** A profile's model never changes. It is kept on disk because a session asks only once, and may outlive the listener. */
const folder = (): string => join(cavemanHome(), "bedrock-profiles");
const known = new Map<string, string>();

/** Bedrock's own id for the model. A global profile lists it once with no region. */
function modelId(modelArns: string[]): string | undefined {
  const [, partition, resource] = /^arn:([^:]+):.*:foundation-model\/(.+)$/.exec(modelArns[0] ?? "") ?? [];
  const isGlobal = modelArns.some((arn) => arn.split(":")[3] === "");
  return resource && `${isGlobal ? "global." : partition === "aws-us-gov" ? "us-gov." : ""}${resource}`;
}

/** Notes the model in Bedrock's answer about a profile. The answer stays unread for the client, and any other is ignored. */
export async function noteProfile(path: string, answer: Response): Promise<void> {
  const asked = answer.ok && path.includes(PROFILE) && /\/inference-profiles\/(.+)$/.exec(path)?.[1];
  if (!asked) return;
  const { data } = answerSchema.safeParse(
    await answer
      .clone()
      .json()
      .catch(() => undefined),
  );
  const arn = attempt(() => decodeURIComponent(asked));
  const id = data && modelId(data.models.map(({ modelArn }) => modelArn));
  if (!arn || !id) return;
  known.set(arn, id);
  attempt(() => writeFileSync(join(privateFolder(folder()), sha256(arn)), id));
}

/** The endpoint with a profile's model in place of its ARN, unless the user has given the ARN prices of its own. */
export function withProfileModel(endpoint: Endpoint | undefined, catalog: Catalog): Endpoint | undefined {
  const arn = endpoint?.model;
  if (!endpoint || !arn?.includes(PROFILE) || catalog.find("anthropic", arn)) return endpoint;
  const model = known.get(arn) ?? attempt(() => readFileSync(join(folder(), sha256(arn)), "utf8"));
  return model?.includes("claude") ? { ...endpoint, model } : endpoint;
}
