import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { attempt } from "../../src/core/error.ts";

export function percentile(samples: number[], fraction: number): number {
  return samples.toSorted((a, b) => a - b)[Math.floor(fraction * (samples.length - 1))] ?? Number.NaN;
}

export const median = (samples: number[]): number => percentile(samples, 0.5);

/** A temporary folder that is removed when the benchmark exits. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "caveman-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** An environment with an empty home, so that a benchmark neither reads nor writes the user's own. */
export function scratchEnv(extra: Record<string, string> = {}): Record<string, string> {
  return { PATH: process.env.PATH ?? "", HOME: scratchFolder(), ...extra };
}

/** A running process's resident memory, now (`VmRSS`) or at its peak (`VmHWM`). Linux only. */
export function memoryMb(pid: number, field: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** The last peak seen before a process ends. What the kernel reports at its exit also counts its parent's memory. */
export async function watchPeakMb(pid: number): Promise<number> {
  let peakMb = Number.NaN;
  for (let seen = memoryMb(pid, "VmHWM"); seen > 0; seen = attempt(() => memoryMb(pid, "VmHWM")) ?? 0) {
    peakMb = seen;
    await Bun.sleep(2);
  }
  return peakMb;
}

export type Timing = { ms: number; cpuMs: number; peakMb: number; stdout: string };

/** Runs a command that must succeed, or exit with the code that is given. */
export async function timeCommand(
  command: string[],
  env: Record<string, string>,
  cwd?: string,
  stdin?: string,
  expectedExitCode = 0,
): Promise<Timing> {
  const started = performance.now();
  const child = Bun.spawn(command, { env, cwd, stdio: [stdin ? Buffer.from(stdin) : "ignore", "pipe", "pipe"] });
  const [stdout, stderr, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  const ms = performance.now() - started;
  if (exitCode !== expectedExitCode) throw new Error(`${command.join(" ")} exited with ${exitCode}:\n${stderr}`);
  const cpuMs = Number(child.resourceUsage()?.cpuTime.total) / 1000;
  return { ms, cpuMs, peakMb: (child.resourceUsage()?.maxRSS ?? Number.NaN) / 1024 ** 2, stdout };
}

/** As `timeCommand`, under GNU time. A child's peak memory starts from its parent's, and that one is tiny. */
export async function timeAlone(
  command: string[],
  env: Record<string, string>,
  { cwd, stdin, exitCode }: { cwd?: string; stdin?: string; exitCode?: number } = {},
): Promise<Timing> {
  const report = join(tmpdir(), `caveman-bench-${process.pid}.time`);
  const timing = await timeCommand(["time", "-q", "-f", "%M", "-o", report, ...command], env, cwd, stdin, exitCode);
  const peakMb = Number(readFileSync(report, "utf8")) / 1024;
  rmSync(report);
  return { ...timing, peakMb };
}

/** Runs every arm once a round, so that all share whatever else the machine is doing. The first round only warms up. */
export async function interleave<Name extends string, Sample>(
  arms: Record<Name, () => Promise<Sample>>,
  rounds: number,
): Promise<Record<Name, Sample[]>> {
  const names = Object.keys(arms) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as Sample[]])) as Record<Name, Sample[]>;
  for (let round = 0; round <= rounds; round++) {
    for (const name of names) {
      const sample = await arms[name]();
      if (round > 0) samples[name].push(sample);
    }
  }
  return samples;
}

/** Ten times the input may take ten times as long, and wall times vary by about a fifth. */
export const MAX_GROWTH = 12;

/** Prints a target with its verdict. A miss fails the benchmark. */
export function verdict(claim: string, met: boolean): void {
  console.log(`${met ? "met   " : "MISSED"}  ${claim}`);
  if (!met) process.exitCode = 1;
}
