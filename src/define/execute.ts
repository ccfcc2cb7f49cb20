import { decodeUtf8 } from "../core/memory.ts";
import { type Agent, toolsWithin } from "./agent.ts";
import { isDefinition } from "./check.ts";
import { validate } from "./standard-schema.ts";
import type { Tool, ToolInvocation } from "./tool.ts";

/** The tools of a module's agents. A path is the export's name, any subagents on the way down, and the tool's name. */
export function exportedTools(exports: object): { tool: Tool; path: string[] }[] {
  return Object.entries(exports).flatMap(([name, value]) =>
    isDefinition<Agent>(value, "agent") ? toolsWithin(value, [name]) : [],
  );
}

/** JSON would silently turn a Map or a Set into `{}`, and refuse a bigint. */
function asJson(_key: string, value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return { error: value.message };
  return typeof value === "bigint" ? String(value) : value;
}

/** Runs a tool in this process on the model's raw arguments, and gives the text that the model will read. */
export async function executeTool(
  tool: Tool,
  input: unknown,
  signal: AbortSignal,
  call: ToolInvocation,
): Promise<string> {
  const checked = await validate(tool.input, input);
  if ("problems" in checked) throw new Error(`Invalid input: ${checked.problems}`);
  const result = await tool.execute(checked.value, signal, call);
  if (typeof result === "string") return result;
  return result instanceof Uint8Array ? decodeUtf8(result) : (JSON.stringify(result, asJson) ?? "");
}
