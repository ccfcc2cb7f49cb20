// Where Claude's calls go on a cloud, as Claude Code and Anthropic's cloud SDKs choose it.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bedrockUrl, isAwsRegion, vertexUrl } from "../core/clouds.ts";
import { type Environment, userHome } from "../core/environment.ts";
import { shellLine } from "./command-line.ts";
import { findText, type Layer, mergeVariables } from "./config/layers.ts";
import { cannotRoute } from "./profile.ts";
import { behindListener } from "./routing/journal.ts";
import type { AddRoute, UpstreamUrl } from "./upstream.ts";

type CloudApi = {
  /** The variable that makes Claude Code use it. */
  toggle: string;
  variable: string;
  prefix: string;
  /** `own` is the user's base URL. */
  upstream(own: string | undefined, env: Environment): UpstreamUrl;
};

/** Each model may have a location of its own, so without a base URL the host follows from each request's path. */
export const VERTEX: CloudApi = {
  toggle: "CLAUDE_CODE_USE_VERTEX",
  variable: "ANTHROPIC_VERTEX_BASE_URL",
  prefix: "/vertex/v1",
  upstream: (own) => (own ? { url: own } : { url: vertexUrl(""), byRegion: "vertex" }),
};

export const BEDROCK: CloudApi = {
  toggle: "CLAUDE_CODE_USE_BEDROCK",
  variable: "ANTHROPIC_BEDROCK_BASE_URL",
  prefix: "/bedrock",
  upstream: (own, env) => ({
    ...(own ? { url: own } : { url: bedrockUrl(chooseRegion(env)), byRegion: "bedrock" }),
    awsEnv: env as Record<string, string>,
  }),
};

export const CLOUD_APIS: CloudApi[] = [BEDROCK, VERTEX];

const isOn = (value: unknown): boolean => /^(1|true|yes|on)$/i.test(`${value}`);
const isSigned = (env: Environment): boolean =>
  !env.AWS_BEARER_TOKEN_BEDROCK && !isOn(env.CLAUDE_CODE_SKIP_BEDROCK_AUTH);
const refuse = (cause: string, fix: string): Error => cannotRoute("claude", cause, fix);

const awsConfigFile = (env: Environment): string => env.AWS_CONFIG_FILE || join(userHome(env), ".aws/config");

/** The variable or the setting of the AWS profile in use that moves Bedrock's calls off its usual endpoint. */
function findEndpointSetting(env: Environment): string | undefined {
  const variable = ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"].find((name) => env[name]);
  if (variable || isOn(env.AWS_USE_FIPS_ENDPOINT)) return variable ?? "AWS_USE_FIPS_ENDPOINT";
  const file = awsConfigFile(env);
  const sections = existsSync(file) ? readFileSync(file, "utf8").split(/^\s*\[/m) : [];
  const section = (...titles: string[]): string =>
    sections.filter((text) => titles.includes(text.split("]", 1).join().replace(/["']/g, "").trim())).join("\n");
  const name = env.AWS_PROFILE || "default";
  const profile = section(name, `profile ${name}`);
  const services = section(`services ${/^\s*services\s*=\s*(\S+)/m.exec(profile)?.[1]}`);
  const setting =
    /^(?:endpoint_url|use_fips_endpoint(?=\s*=\s*true))/im.exec(profile) ?? /^\s*bedrock_runtime/m.exec(services);
  return setting ? `${setting[0].trim()} in ${file}` : undefined;
}

/** A signature names its region. A request with a key does not, so wherever that could be another one, no guess is made. */
function chooseRegion(env: Environment): string {
  const setting = findEndpointSetting(env);
  if (setting) {
    const cause = `${setting} may send them to another endpoint than Bedrock's usual one`;
    throw refuse(cause, `Set ${BEDROCK.variable} to the endpoint that you want.`);
  }
  const named = env.AWS_REGION || env.AWS_DEFAULT_REGION;
  const region = named || "us-east-1";
  if (!isAwsRegion(region)) throw refuse(`"${region}" is no AWS region`, "Set AWS_REGION to one such as us-east-1.");
  if (isSigned(env)) return region;
  if (!named && existsSync(awsConfigFile(env)))
    throw refuse("a Bedrock key does not say which region they are for", "Set AWS_REGION.");
  if ((env.ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION || region) !== region)
    throw refuse(
      "a Bedrock key does not say which of two regions each is for",
      "Remove ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION.",
    );
  return region;
}

/** The layer that turns one of Claude Code's switches on, unless a stronger one turns it off. */
export function findSwitch(layers: Layer[], name: string): Layer | undefined {
  const layer = layers.find(({ values }) => values[name] !== undefined);
  return layer && isOn(layer.values[name]) ? layer : undefined;
}

export const chosenCloud = (layers: Layer[]): CloudApi | undefined =>
  CLOUD_APIS.find(({ toggle }) => findSwitch(layers, toggle));

/** Adds a cloud's route, and returns the variable that leads there. `layers` go from the strongest to the shell's. */
export function routeCloud(
  route: AddRoute,
  { variable, prefix, upstream }: CloudApi,
  layers: Layer[],
): Record<string, string> {
  const given = findText(layers, variable);
  const source = given?.source.replace("the environment", variable) ?? variable;
  // An earlier `enable` may have chosen for another region or profile, so only its base URL and its secret are kept.
  const earlier = given && behindListener({ url: given.text }, source);
  const chosen = upstream(earlier?.byRegion ? undefined : earlier?.url, mergeVariables(layers));
  if (!chosen.awsEnv) return { [variable]: route(prefix, chosen, source) };
  // The chain runs in the shell's own environment. Of the agent's settings it gets only what is AWS's.
  const forAws = Object.entries(chosen.awsEnv).filter(([name]) => name.startsWith("AWS_"));
  const awsEnv = { ...layers.at(-1)?.values, ...Object.fromEntries(forAws) } as Record<string, string>;
  const secret = (earlier?.awsEnv && given?.text.split("/").at(-1)) || randomUUID();
  return { [variable]: route(`${prefix}/${secret}`, { ...chosen, awsEnv }, source) };
}

/** Claude Code runs this setting's command for its credentials, which AWS's chain knows nothing of. */
export function refuseCredentialExport(settings: Layer[], variables: Layer[]): void {
  const exported = findText(settings, "awsCredentialExport");
  if (!exported || chosenCloud(variables) !== BEDROCK || !isSigned(mergeVariables(variables))) return;
  const cause = `they are signed with credentials from awsCredentialExport in ${exported.source}`;
  throw refuse(cause, "Make that command the credential_process of an AWS profile.");
}

/** An AWS config file can name a command to run, so a folder that is not trusted yet must not choose one, nor the upstream. */
export function refuseUntrustedAws(projectVariables: Layer[]): void {
  for (const { source, values } of projectVariables) {
    const isRisky = (name: string): boolean =>
      /^AWS_.*_(?:FILE|URI|URL|ENDPOINT)(?:_|$)/.test(name) || name === BEDROCK.variable;
    const name = Object.keys(values).find(isRisky);
    if (name)
      throw refuse(
        `${source} sets ${name}, but Claude Code does not trust this folder`,
        "Trust it in Claude Code first.",
      );
  }
}

/** What chooses an AWS identity. */
const IDENTITY_VARIABLES = ["AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN"];
const REGION_VARIABLES = ["AWS_REGION", "AWS_DEFAULT_REGION"];

/** What else AWS's chain reads that is no secret. */
const CHAIN_VARIABLE =
  /^(?:PATH|HOME|USERPROFILE|AWS_(?:ROLE_SESSION_NAME|\w+_TOKEN_FILE|CONTAINER_CREDENTIALS_\w+_URI|EC2_METADATA_\w+|ENDPOINT_URL_STS))$/;

/** For `enable`, whose routes are saved: it keeps where the credentials are, and never the credentials. */
export function withoutAwsKeys(route: AddRoute): AddRoute {
  return (prefix, { awsEnv, ...upstream }, source) => {
    if (!awsEnv) return route(prefix, upstream, source);
    if (awsEnv.AWS_ACCESS_KEY_ID && !awsEnv.AWS_PROFILE && isSigned(awsEnv)) {
      const cause = "the listener would have to save the AWS key in AWS_ACCESS_KEY_ID to sign them";
      throw refuse(cause, "Use an AWS profile, or `caveman wrap claude`.");
    }
    const isKept = ([name]: string[]): boolean =>
      [...IDENTITY_VARIABLES, ...REGION_VARIABLES].includes(`${name}`) || CHAIN_VARIABLE.test(`${name}`);
    return route(prefix, { ...upstream, awsEnv: Object.fromEntries(Object.entries(awsEnv).filter(isKept)) }, source);
  };
}

/** A hook's command that stops a session whose AWS profile, or with a key whose region, is not the listener's. */
export function checkAwsSession(origin: string, layers: Layer[]): string {
  const env = mergeVariables(layers);
  const areUnchanged = (names: string[]): string =>
    names.map((name) => `[ "$${name}" = ${shellLine([`${env[name] ?? ""}`])} ]`).join(" && ");
  const stopReason =
    "Caveman was enabled for another AWS profile or region. Use `caveman wrap claude` here, or run `caveman enable claude` again.";
  return (
    `case "$${BEDROCK.toggle} $${BEDROCK.variable}" in [1tTyY]*" "http*//${new URL(origin).host}/*) ` +
    `if [ -n "$AWS_BEARER_TOKEN_BEDROCK$CLAUDE_CODE_SKIP_BEDROCK_AUTH" ]; then ${areUnchanged(REGION_VARIABLES)}; ` +
    `else ${areUnchanged(IDENTITY_VARIABLES)} && [ -z "$AWS_ACCESS_KEY_ID" -o -n "$AWS_PROFILE" ]; fi ` +
    `|| echo ${shellLine([JSON.stringify({ continue: false, stopReason })])};; esac`
  );
}
