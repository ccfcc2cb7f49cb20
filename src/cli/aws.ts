// AWS's libraries read their own process's variables, so the proxy runs these commands with the agent's.
import * as z from "zod";
import { type AwsCredentials, EXPORT_VARIABLE } from "../core/clouds.ts";
import { attempt, CavemanError, errorMessage } from "../core/error.ts";
import { asFields, parseJson } from "../core/fields.ts";
import { type Command, defineCommand } from "./command.ts";
import { print } from "./output.ts";

function fail(cause: unknown): never {
  throw new CavemanError("aws_failed", { message: errorMessage(cause), cause });
}

type Identity = Omit<AwsCredentials, "expiresAt"> & { expiration?: Date };

async function runChain(): Promise<Identity> {
  const [{ defaultProvider }, { FetchHttpHandler }] = await Promise.all([
    import("@aws-sdk/credential-provider-node"),
    import("@smithy/fetch-http-handler"),
  ]);
  // AWS's usual handler ignores HTTPS_PROXY, and a role or a single sign-on needs a call to AWS.
  return defaultProvider({ clientConfig: { requestHandler: new FetchHttpHandler() } })();
}

const exportedSchema = z.object({
  AccessKeyId: z.string(),
  SecretAccessKey: z.string(),
  SessionToken: z.string().optional(),
  Expiration: z.coerce.date().optional().catch(undefined),
});

/** What the command prints is left out of the errors, since it may hold a key. */
async function runExport(command: string): Promise<Identity> {
  const { execSync } = await import("node:child_process");
  const printed = attempt(() => execSync(command, { stdio: ["ignore", "pipe", "ignore"], encoding: "utf8" }));
  const fields = asFields(parseJson(printed ?? ""));
  const { data } = exportedSchema.safeParse(fields.Credentials ?? fields);
  if (!data)
    throw new Error(`The awsCredentialExport command ${printed === undefined ? "failed" : "printed no credentials"}.`);
  const { AccessKeyId, SecretAccessKey, SessionToken, Expiration } = data;
  return {
    accessKeyId: AccessKeyId,
    secretAccessKey: SecretAccessKey,
    sessionToken: SessionToken,
    expiration: Expiration,
  };
}

export const awsCredentialsCommand: Command = defineCommand({
  description: "For the proxy, print the agent's AWS credentials.",
  examples: ["caveman __aws-credentials"],
  args: {},
  async run() {
    const command = process.env[EXPORT_VARIABLE];
    const lookup = command ? runExport(command) : runChain();
    const { accessKeyId, secretAccessKey, sessionToken, expiration } = await lookup.catch(fail);
    const found: AwsCredentials = { accessKeyId, secretAccessKey, sessionToken, expiresAt: expiration?.getTime() };
    print(JSON.stringify(found));
  },
});

/** Claude Code's, where nothing names one. */
const DEFAULT_REGION = "us-east-1";

async function profileRegion(): Promise<string> {
  const { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } = await import(
    "@smithy/core/config"
  );
  return loadConfig({ ...NODE_REGION_CONFIG_OPTIONS, default: DEFAULT_REGION }, NODE_REGION_CONFIG_FILE_OPTIONS)();
}

async function resolveEndpoint(isRuntime: boolean, region: string): Promise<string> {
  const { getEndpointFromInstructions } = await import("@smithy/core/endpoints");
  if (isRuntime) {
    const { BedrockRuntimeClient, InvokeModelCommand } = await import("@aws-sdk/client-bedrock-runtime");
    const { config } = new BedrockRuntimeClient({ region });
    return (await getEndpointFromInstructions({}, InvokeModelCommand, config)).url.href;
  }
  const { BedrockClient, ListInferenceProfilesCommand } = await import("@aws-sdk/client-bedrock");
  const { config } = new BedrockClient({ region });
  return (await getEndpointFromInstructions({}, ListInferenceProfilesCommand, config)).url.href;
}

export const awsEndpointCommand: Command = defineCommand({
  description:
    "For the proxy, print the region in force, and with a service the endpoint that AWS's own client would call.",
  examples: ["caveman __aws-endpoint --service bedrock-runtime --region eu-west-1"],
  args: {
    service: { type: "string", description: "bedrock or bedrock-runtime" },
    region: { type: "string", description: "In place of the profile's" },
  },
  async run(args) {
    const region = args.region || (await profileRegion().catch(fail));
    const url = args.service && (await resolveEndpoint(args.service === "bedrock-runtime", region).catch(fail));
    print(JSON.stringify({ region, url }));
  },
});
