import type { Service } from "../core/call.ts";
import { GOVCLOUD, type Model } from "./model.ts";

export type Provider = {
  /** As that provider's SDK takes it. All but `anthropic` and `google` speak OpenAI's Chat Completions there. */
  baseUrl: string;
  /** The variables that may hold its key, the usual one first. */
  keyVariables: string[];
  /** Runs on the user's own machine and needs no key. */
  local?: boolean;
};

/** The makers of the wire formats. A call to an unknown host, such as a gateway, goes under its format's maker. */
export const MAKERS: string[] = ["anthropic", "openai", "google"];

/** The providers that sell their own models. The others resell, each at prices of its own. */
export const MODEL_MAKERS: string[] = [...MAKERS, "deepseek", "minimax", "mistral", "moonshotai", "xai", "zai"];

// biome-ignore format: a table
export const PROVIDERS: Record<string, Provider> = {
  anthropic: { baseUrl: "https://api.anthropic.com", keyVariables: ["ANTHROPIC_API_KEY"] },
  openai: { baseUrl: "https://api.openai.com/v1", keyVariables: ["OPENAI_API_KEY"] },
  google: { baseUrl: "https://generativelanguage.googleapis.com", keyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"] },
  cerebras: { baseUrl: "https://api.cerebras.ai/v1", keyVariables: ["CEREBRAS_API_KEY"] },
  deepseek: { baseUrl: "https://api.deepseek.com", keyVariables: ["DEEPSEEK_API_KEY"] },
  fireworks: { baseUrl: "https://api.fireworks.ai/inference/v1", keyVariables: ["FIREWORKS_API_KEY"] },
  groq: { baseUrl: "https://api.groq.com/openai/v1", keyVariables: ["GROQ_API_KEY"] },
  minimax: { baseUrl: "https://api.minimax.io/v1", keyVariables: ["MINIMAX_API_KEY"] },
  mistral: { baseUrl: "https://api.mistral.ai/v1", keyVariables: ["MISTRAL_API_KEY"] },
  moonshotai: { baseUrl: "https://api.moonshot.ai/v1", keyVariables: ["MOONSHOT_API_KEY"] },
  openrouter: { baseUrl: "https://openrouter.ai/api/v1", keyVariables: ["OPENROUTER_API_KEY"] },
  together: { baseUrl: "https://api.together.ai/v1", keyVariables: ["TOGETHER_API_KEY"] },
  xai: { baseUrl: "https://api.x.ai/v1", keyVariables: ["XAI_API_KEY"] },
  zai: { baseUrl: "https://api.z.ai/api/paas/v4", keyVariables: ["ZAI_API_KEY"] },
  ollama: { baseUrl: "http://127.0.0.1:11434/v1", keyVariables: [], local: true },
  llamacpp: { baseUrl: "http://127.0.0.1:8080/v1", keyVariables: [], local: true },
};

/** A local port says nothing certain about what listens there, so local providers are not known by address. */
const PROVIDER_OF_HOST = new Map([
  ...Object.entries(PROVIDERS)
    .filter(([, { local }]) => !local)
    .map(([name, { baseUrl }]): [string, string] => [new URL(baseUrl).hostname, name]),
  ["chatgpt.com", "openai"],
  ["api.together.xyz", "together"],
]);

/** The catalog's provider for a known host. */
export function providerAt(url: URL): string | undefined {
  return PROVIDER_OF_HOST.get(url.hostname);
}

/** The hosts that cost more, and whose responses do not say so: OpenAI's for data residency, and AWS GovCloud's. */
const REGION_OF_HOST: [RegExp, string][] = [
  [/^[a-z]{2}\.api\.openai\.com$/, "regional"],
  [/\.us-gov-[a-z]+-\d+\.(?:vpce\.)?amazonaws\.com$/, GOVCLOUD],
];

export function regionAt(url: URL, model: Model | undefined): Service | undefined {
  const region = REGION_OF_HOST.find(([host]) => host.test(url.hostname))?.[1];
  return region && model?.regions?.[region] ? { region } : undefined;
}
