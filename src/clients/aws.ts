// The AWS credentials and endpoints that an agent has, as AWS's own libraries find them from its variables and profile.
import { join } from "node:path";
import {
  type AwsCredentials,
  bedrockUrl,
  isAwsRegion,
  type LoadAwsCredentials,
  readAwsSignature,
} from "../core/clouds.ts";
import { type Environment, userHome } from "../core/environment.ts";
import { CavemanError } from "../core/error.ts";
import { stampFile } from "./config/files.ts";

const RENEW_BEFORE_MS = 5 * 60_000;
const TIMEOUT_MS = 60_000;
const MAX_REMEMBERED = 50;

/** Runs one of the commands in `cli/aws.ts`. It rejects with the reason that the command gave. */
async function askAws<Answer>(env: Environment, ...command: string[]): Promise<Answer> {
  const own = Object.entries(process.env).filter(([name]) => !name.startsWith("AWS_"));
  const child = Bun.spawn([process.execPath, ...command], {
    env: { ...Object.fromEntries(own), ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: TIMEOUT_MS,
  });
  const [found, said, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (exitCode === 0) return JSON.parse(found) as Answer;
  throw new Error(said.trim().replace(/^caveman: /, "") || "It gave no answer in time.");
}

const profileName = (env: Environment): string => `The AWS profile "${env.AWS_PROFILE || "default"}"`;

/** `isStale` is told whether one of AWS's two files has changed since the value was looked up. A failure is not kept. */
function createAwsCache<Value>(
  env: Environment,
  isStale: (value: Value, filesChanged: boolean) => boolean,
): (key: string, load: () => Promise<Value>) => Promise<Value> {
  const files = [
    env.AWS_CONFIG_FILE || join(userHome(env), ".aws/config"),
    env.AWS_SHARED_CREDENTIALS_FILE || join(userHome(env), ".aws/credentials"),
  ];
  const known = new Map<string, { value: Promise<Value>; stamp: string }>();
  return async (key, load) => {
    const stamp = files.map(stampFile).join();
    const earlier = known.get(key);
    if (earlier && !isStale(await earlier.value, earlier.stamp !== stamp)) return earlier.value;
    // A call that waited beside this one may have begun the new lookup.
    const latest = known.get(key);
    if (latest && latest !== earlier) return latest.value;
    if (known.size >= MAX_REMEMBERED) known.clear();
    const value = load();
    known.set(key, { value, stamp });
    value.catch(() => known.delete(key));
    return value;
  };
}

const runChain = (env: Environment): Promise<AwsCredentials> =>
  askAws<AwsCredentials>(env, "__aws-credentials").catch(({ message }: Error) => {
    throw new CavemanError("cannot_sign", {
      message: `${profileName(env)} gave no credentials to sign a call with. ${message}`,
      hint: "Sign in to AWS again. If the profile has changed since `caveman enable`, run that again.",
    });
  });

/** Two sessions of one role have different temporary keys. Any other difference means another identity. */
function checkIdentity(found: AwsCredentials, keyId: string, isTemporary: boolean): AwsCredentials {
  if (found.accessKeyId === keyId || (isTemporary && found.sessionToken)) return found;
  throw new CavemanError("cannot_sign", {
    message: "The call was signed with other AWS credentials than Caveman finds for this agent. It was not sent.",
    hint: "Choose them with AWS_PROFILE or AWS_ACCESS_KEY_ID, and run the agent with `caveman wrap`.",
  });
}

/** A lasting key's secret may have been corrected. A temporary key's never changes, and a lookup may ask the user to sign in. */
function needsLookup({ sessionToken, expiresAt = Infinity }: AwsCredentials, filesChanged: boolean): boolean {
  return expiresAt - Date.now() < RENEW_BEFORE_MS || (filesChanged && !sessionToken);
}

/** For a route. Credentials are looked up again when they near their end, or when the agent shows up with new ones. */
export function createAwsLookup(env: Environment): (headers: Headers) => LoadAwsCredentials | undefined {
  const cached = createAwsCache<AwsCredentials>(env, needsLookup);
  return (headers) => {
    const keyId = readAwsSignature(headers)?.keyId;
    if (keyId === undefined) return undefined;
    const load = async (): Promise<AwsCredentials> =>
      checkIdentity(await runChain(env), keyId, headers.has("x-amz-security-token"));
    return () => cached(keyId, load);
  };
}

type Endpoint = { region: string; url?: string };

/**
 * Where Claude Code would have sent a request. It calls a model with Anthropic's SDK, which knows only the region. It
 * lists profiles and counts tokens with AWS's, which also follows `endpoint_url`, FIPS and dual-stack settings.
 * `named` is the region for a request that is not signed; without one, it is the profile's.
 */
export function createBedrockResolver(
  env: Environment,
  named: string | undefined,
): (headers: Headers, path: string) => Promise<string> {
  const cached = createAwsCache<Endpoint>(env, (_, filesChanged) => filesChanged);
  return async (headers, path) => {
    const known = readAwsSignature(headers)?.region ?? named;
    const isAwsSdk = headers.has("amz-sdk-invocation-id");
    if (known && !isAwsSdk) return bedrockUrl(known, path);
    const service = isAwsSdk ? `bedrock${path.includes("/model/") ? "-runtime" : ""}` : "";
    const options = [...(service ? [`--service=${service}`] : []), ...(known ? [`--region=${known}`] : [])];
    try {
      const { region, url } = await cached(options.join(), () => askAws(env, "__aws-endpoint", ...options));
      if (!isAwsRegion(region)) throw new Error(`"${region}" is no AWS region.`);
      return url ?? bedrockUrl(region, path);
    } catch (cause) {
      const message = `${profileName(env)} gave no endpoint for Bedrock. ${(cause as Error).message}`;
      throw new CavemanError("cannot_sign", { message, hint: "Correct the profile, or set AWS_REGION.", cause });
    }
  };
}
