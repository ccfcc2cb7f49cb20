import { executable } from "../compile.ts";

export type LiveProxy = { pid: number; anthropic: string; openai: string; bedrock?: string; finish(): Promise<void> };

/** Runs `caveman ARGS` around a command that only waits, so that a benchmark can be the proxy's client. */
export async function openLiveProxy(args: string[], upstream: string, env: Record<string, string>): Promise<LiveProxy> {
  const child = Bun.spawn(
    [
      executable,
      ...args,
      "--",
      "sh",
      "-c",
      'echo "$ANTHROPIC_BASE_URL $OPENAI_BASE_URL $ANTHROPIC_BEDROCK_BASE_URL"; cat',
    ],
    {
      env: { ...env, ANTHROPIC_BASE_URL: upstream, OPENAI_BASE_URL: `${upstream}/v1` },
      stdio: ["pipe", "pipe", "ignore"],
    },
  );
  const { value } = await child.stdout.getReader().read();
  const [anthropic, openai, bedrock] = Buffer.from(value ?? [])
    .toString()
    .trim()
    .split(" ");
  if (!anthropic || !openai) throw new Error(`caveman ${args.join(" ")} did not start.`);
  return {
    pid: child.pid,
    anthropic,
    openai,
    bedrock,
    async finish() {
      child.stdin.end();
      await child.exited;
    },
  };
}
