// Where Claude's calls go on a cloud, as Claude Code and Anthropic's cloud SDKs choose it.
import { randomUUID } from "node:crypto";
import { bedrockUrl, EXPORT_VARIABLE, isAwsRegion, vertexUrl } from "../core/clouds.ts";
import type { Environment } from "../core/environment.ts";
import { shellLine } from "./command-line.ts";
import { envSection, findText, type Layer, mergeVariables } from "./config/layers.ts";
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
    ...(own ? { url: own } : { url: regionalUrl(env), byRegion: "bedrock" }),
    awsEnv: env as Record<string, string>,
  }),
};

export const CLOUD_APIS: CloudApi[] = [BEDROCK, VERTEX];

const isOn = (value: unknown): boolean => /^(1|true|yes|on)$/i.test(`${value}`);
const isSigned = (env: Environment): boolean =>
  !env.AWS_BEARER_TOKEN_BEDROCK && !isOn(env.CLAUDE_CODE_SKIP_BEDROCK_AUTH);
const refuse = (cause: string, fix: string): Error => cannotRoute("claude", cause, fix);

/** Stands for Bedrock's host in the region of the AWS profile. It is never called. */
const ANY_REGION_URL = "https://bedrock-runtime.amazonaws.com";

/** A signature names its region. A request with a key does not, so wherever that could be one of two, no guess is made. */
function regionalUrl(env: Environment): string {
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION;
  if (region && !isAwsRegion(region))
    throw refuse(`"${region}" is no AWS region`, "Set AWS_REGION to one such as us-east-1.");
  if (!isSigned(env) && (env.ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION || region) !== region)
    throw refuse(
      "a Bedrock key does not say which of two regions each is for",
      "Remove ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION.",
    );
  return region ? bedrockUrl(region) : ANY_REGION_URL;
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

/** The variables that Claude Code's settings set, with the command that they name for its credentials as one more. */
export function settingsVariables(settings: Layer): Layer {
  const command = findText([settings], "awsCredentialExport")?.text;
  const { source, values } = envSection(settings);
  return { source, values: { ...values, ...(command && { [EXPORT_VARIABLE]: command }) } };
}

/** An AWS config file can name a command to run, so a folder that is not trusted yet must not choose one, nor the upstream. */
export function refuseUntrustedAws(projectVariables: Layer[]): void {
  for (const { source, values } of projectVariables) {
    const isRisky = (name: string): boolean =>
      /^AWS_.*_(?:FILE|URI|URL|ENDPOINT)(?:_|$)/.test(name) || [BEDROCK.variable, EXPORT_VARIABLE].includes(name);
    const name = Object.keys(values).find(isRisky);
    if (name)
      throw refuse(
        `${source} sets ${name.replace(EXPORT_VARIABLE, "awsCredentialExport")}, but Claude Code does not trust this folder`,
        "Trust it in Claude Code first.",
      );
  }
}

/** What chooses an AWS identity. */
const IDENTITY_VARIABLES = ["AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN"];
const REGION_VARIABLES = ["AWS_REGION", "AWS_DEFAULT_REGION"];

/** What else AWS's libraries read that is no secret, and what a `credential_process` needs to find a keyring or a browser. */
const CHAIN_VARIABLES = [
  /^AWS_(?:ROLE_SESSION_NAME|\w+_TOKEN_FILE|CONTAINER_CREDENTIALS_\w+_URI|EC2_METADATA_\w+|STS_REGIONAL_ENDPOINTS|CA_BUNDLE)$/,
  /^AWS_(?:ENDPOINT_URL(?:_\w+)?|USE_\w+_ENDPOINT|IGNORE_CONFIGURED_ENDPOINT_URLS|VAULT_(?:BACKEND|PROMPT|KEYCHAIN_NAME))$/,
  /^(?:PATH|HOME|USERPROFILE|USER|LOGNAME|LANG|BROWSER|(?:WAYLAND_)?DISPLAY|DBUS_SESSION_BUS_ADDRESS|XDG_\w+_(?:HOME|DIR))$/,
];

/** For `enable`, whose routes are saved: it keeps where the credentials are, and never the credentials. */
export function withoutAwsKeys(route: AddRoute): AddRoute {
  return (prefix, { awsEnv, ...upstream }, source) => {
    if (!awsEnv) return route(prefix, upstream, source);
    if (awsEnv.AWS_ACCESS_KEY_ID && !awsEnv.AWS_PROFILE && !awsEnv[EXPORT_VARIABLE] && isSigned(awsEnv)) {
      const cause = "the listener would have to save the AWS key in AWS_ACCESS_KEY_ID to sign them";
      throw refuse(cause, "Use an AWS profile, or `caveman wrap claude`.");
    }
    const isKept = ([name]: string[]): boolean =>
      [...IDENTITY_VARIABLES, ...REGION_VARIABLES, EXPORT_VARIABLE].includes(`${name}`) ||
      CHAIN_VARIABLES.some((pattern) => pattern.test(`${name}`));
    return route(prefix, { ...upstream, awsEnv: Object.fromEntries(Object.entries(awsEnv).filter(isKept)) }, source);
  };
}

/** A hook's command that stops a session whose AWS profile, or with a key whose region, is not the listener's. */
export function checkAwsSession(origin: string, layers: Layer[]): string {
  const env = mergeVariables(layers);
  const areUnchanged = (names: string[]): string =>
    names.map((name) => `[ "$${name}" = ${shellLine([`${env[name] ?? ""}`])} ]`).join(" && ");
  const choosesRegion =
    env.AWS_REGION || env.AWS_DEFAULT_REGION ? REGION_VARIABLES : [...REGION_VARIABLES, ...IDENTITY_VARIABLES];
  // A project's own command would give the session another identity than the listener's.
  const hasNoOwnExport = `{ [ "$CLAUDE_PROJECT_DIR" = "$HOME" ] || ! grep -qs '"awsCredentialExport"' "$CLAUDE_PROJECT_DIR"/.claude/settings*.json; }`;
  const stopReason =
    "Caveman was enabled for another AWS profile or region. Use `caveman wrap claude` here, or run `caveman enable claude` again.";
  return (
    `case "$${BEDROCK.toggle} $${BEDROCK.variable}" in [1tTyY]*" "http*//${new URL(origin).host}/*) ` +
    `if [ -n "$AWS_BEARER_TOKEN_BEDROCK$CLAUDE_CODE_SKIP_BEDROCK_AUTH" ]; then ${areUnchanged(choosesRegion)}; ` +
    `else ${areUnchanged(IDENTITY_VARIABLES)} && [ -z "$AWS_ACCESS_KEY_ID" -o -n "$AWS_PROFILE" ] && ${hasNoOwnExport}; fi ` +
    `|| echo ${shellLine([JSON.stringify({ continue: false, stopReason })])};; esac`
  );
}
