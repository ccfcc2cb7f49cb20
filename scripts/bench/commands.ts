// Every command's time and memory on a small input, a usual one and one ten times that. Usage: commands.ts [GROUP…]
import { table } from "../../src/report/table.ts";
import { compileIfStale } from "../compile.ts";
import { type Cost, GROUPS, type Group } from "./command-cases.ts";
import { MAX_GROWTH, verdict } from "./measure.ts";

async function timeGroup({ unit, sizes, measure }: Group): Promise<void> {
  const columns: Record<string, Cost>[] = [];
  for (const size of sizes) columns.push(await measure(size));
  const rows = Object.keys(columns[0] ?? {}).map((line) => ({ line, costs: columns.map((all) => all[line] as Cost) }));
  const cells = rows.map(({ line, costs }) => [
    line,
    ...costs.map(({ ms }) => ms.toFixed(0)),
    costs.at(-1)?.peakMb?.toFixed(0) ?? "",
  ]);
  console.log(`\n${table([[`ms, by ${unit}`, ...sizes.map(String), "peak MB"], ...cells])}`);
  if (sizes.length === 1) return;
  const growths = rows.flatMap(({ line, costs: [, usual, large] }) =>
    (["ms", "peakMb"] as const).map((field) => ({ line, times: (large?.[field] ?? 0) / (usual?.[field] ?? 1) })),
  );
  const { line, times } = growths.reduce((a, b) => (b.times > a.times ? b : a));
  verdict(
    `\`${line}\` grows most, ${times.toFixed(1)} times for ten times the input (at most ${MAX_GROWTH})`,
    times <= MAX_GROWTH,
  );
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS);
compileIfStale();
for (const name of names) {
  const group = GROUPS[name];
  if (!group) throw new Error(`The groups are: ${Object.keys(GROUPS).join(", ")}.`);
  await timeGroup(group);
}
