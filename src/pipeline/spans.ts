import { type Attributes, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, SimpleSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import type { CallRecord } from "../core/call.ts";
import { totalInput } from "../core/call.ts";
import { CavemanError } from "../core/error.ts";
import { VERSION } from "../core/version.ts";
import type { NewSession } from "../store/sessions.ts";
import type { FinishedCall } from "./call.ts";

export type SpanExport = { add(finished: FinishedCall): void; close(): Promise<void> };

/** One of OpenTelemetry's exporter variables. The one for traces wins over the general one. */
function otlpVariable(name: string): string | undefined {
  return (process.env[`OTEL_EXPORTER_OTLP_TRACES_${name}`] || process.env[`OTEL_EXPORTER_OTLP_${name}`])?.trim();
}

/** Below the exporter's first pause between retries, whose timer would keep a finished process alive. */
const TIMEOUT_MS = 750;

/** Where the conventions name a provider differently from the catalog. */
const PROVIDER_NAMES: Record<string, string> = {
  bedrock: "aws.bedrock",
  vertex: "gcp.vertex_ai",
  google: "gcp.gemini",
  mistral: "mistral_ai",
  moonshotai: "moonshot_ai",
  xai: "x_ai",
};

const operationName = ({ provider }: CallRecord): string => (provider === "google" ? "generate_content" : "chat");

function errorType({ outcome, httpStatus }: CallRecord): string | undefined {
  if (outcome === "complete") return undefined;
  return outcome === "partial" ? "incomplete" : String(httpStatus ?? "unreachable");
}

/** Names and figures only: no text of a request or a response. An unknown figure is left out, never zero. */
function spanAttributes({ call: { prompt, changes, cloud }, record }: FinishedCall, session: NewSession): Attributes {
  const { usage, cost } = record;
  const usd = cost.gap && cost.usd === 0 ? undefined : cost.usd;
  const isBilled = record.billing === "api";
  return {
    "gen_ai.operation.name": operationName(record),
    "gen_ai.provider.name": PROVIDER_NAMES[cloud ?? record.provider] ?? record.provider,
    "gen_ai.agent.name": record.subagent ?? session.agent,
    "gen_ai.conversation.id": record.thread ?? session.id,
    "gen_ai.request.model": prompt.model,
    "gen_ai.request.max_tokens": changes.outputLimit ?? prompt.maxOutputTokens,
    "gen_ai.response.model": record.model,
    "gen_ai.response.id": record.responseId ?? undefined,
    "gen_ai.usage.input_tokens": usage ? totalInput(usage) : undefined,
    "gen_ai.usage.cache_read.input_tokens": usage?.cacheRead ?? undefined,
    "gen_ai.usage.cache_write.input_tokens": usage?.cacheWrite ?? undefined,
    // The conventions' earlier name, which many collectors still read.
    "gen_ai.usage.cache_creation.input_tokens": usage?.cacheWrite ?? undefined,
    "gen_ai.usage.output_tokens": usage?.output,
    "gen_ai.usage.reasoning.output_tokens": usage?.reasoning ?? undefined,
    "error.type": errorType(record),
    "caveman.session.id": session.id,
    "caveman.session.kind": session.kind,
    "caveman.keepalive": record.purpose === "keepalive" || undefined,
    "caveman.billing": record.billing,
    "caveman.cost.usd": isBilled ? usd : 0,
    "caveman.cost.api_equivalent_usd": isBilled ? undefined : usd,
    "caveman.cost.gap": cost.gap ?? undefined,
    "caveman.removed_tokens": record.optimization?.removedTokens,
  };
}

type Collector = { provider: BasicTracerProvider; isDown: boolean };

function connect(): Collector {
  const protocol = otlpVariable("PROTOCOL") || "http/protobuf";
  if (protocol !== "http/protobuf" && protocol !== "http/json") {
    throw new CavemanError("otlp_protocol_unsupported", {
      kind: "usage",
      message: `Spans cannot be exported over ${protocol}.`,
      hint: "Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json, and use the collector's HTTP port (4318).",
    });
  }
  const Exporter = protocol === "http/json" ? JsonExporter : ProtobufExporter;
  const exporter = new Exporter(otlpVariable("TIMEOUT") ? {} : { timeoutMillis: TIMEOUT_MS });
  const watched: SpanExporter = {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        collector.isDown = result.error !== undefined;
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
  const fromUser = detectResources({ detectors: [envDetector] });
  const resource = resourceFromAttributes({ "service.name": "caveman" }).merge(fromUser);
  // Unbatched, since a process that uses an adapter ends without telling us.
  const provider = new BasicTracerProvider({ resource, spanProcessors: [new SimpleSpanProcessor(watched)] });
  const collector = { provider, isDown: false };
  return collector;
}

/** Shared by all of a process's sessions, so that a server's runs reuse one connection. */
let shared: Collector | undefined;

/** Sends a span for each call to the user's collector. */
export function openSpanExport(session: NewSession): SpanExport {
  shared ??= connect();
  const collector = shared;
  const tracer = collector.provider.getTracer("caveman", VERSION);
  return {
    add(finished) {
      const { call, record } = finished;
      const span = tracer.startSpan(`${operationName(record)} ${call.prompt.model}`, {
        kind: SpanKind.CLIENT,
        startTime: new Date(record.at),
        attributes: spanAttributes(finished, session),
      });
      if (errorType(record)) span.setStatus({ code: SpanStatusCode.ERROR });
      span.end(new Date(record.at + (record.latencyMs ?? 0)));
    },
    async close() {
      // A lost span is no reason to fail or to hold up a run: the store has the call.
      if (!collector.isDown) await collector.provider.forceFlush().catch(() => {});
    },
  };
}
