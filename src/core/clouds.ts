// The addresses of the clouds that serve Claude, and what a request signed for AWS says.

export type Cloud = "vertex" | "bedrock";

export const vertexLocation = (path: string): string => /\/locations\/([a-z\d-]+)\//.exec(path)?.[1] ?? "global";

/** The base URL that serves the location in a request's path. */
export function vertexUrl(path: string): string {
  const location = vertexLocation(path);
  if (location === "us" || location === "eu") return `https://aiplatform.${location}.rep.googleapis.com/v1`;
  return `https://${location === "global" ? "" : `${location}-`}aiplatform.googleapis.com/v1`;
}

/** Strict, since a region becomes part of a host's name. */
export const isAwsRegion = (text: string): boolean => /^[a-z]{2,4}(?:-[a-z]+)+-\d+$/.test(text);

/** Models are called on one host, and listed on another. */
export function bedrockUrl(region: string, path = "/model/"): string {
  return `https://bedrock${path.includes("/model/") ? "-runtime" : ""}.${region}.amazonaws.com`;
}

export type AwsCredentials = {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiresAt?: number;
};

/** Holds Claude Code's `awsCredentialExport` command, which takes the place of AWS's chain. */
export const EXPORT_VARIABLE = "AWS_CAVEMAN_CREDENTIAL_EXPORT";

export type LoadAwsCredentials = () => Promise<AwsCredentials>;

const SIGNATURE = /^AWS4-HMAC-SHA256 Credential=([^/]+)\/\d{8}\/([^/]+)\/bedrock\/aws4_request, *SignedHeaders=([^,]+)/;

/** Nothing for a request that is not signed for Bedrock. */
export function readAwsSignature(headers: Headers): { keyId: string; region: string; headers: string[] } | undefined {
  const [, keyId = "", region = "", names = ""] = SIGNATURE.exec(headers.get("authorization") ?? "") ?? [];
  return isAwsRegion(region) ? { keyId, region, headers: names.split(";") } : undefined;
}
