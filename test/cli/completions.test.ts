import { expect, test } from "bun:test";
import { dirname } from "node:path";
import { caveman, machine } from "../support/machine.ts";

test.each([
  ["wr", ["wrap"]],
  ["trial co", ["compare"]],
  ["trial report --h", ["--help", "--html"]],
  ["trial -- cl", ["claude"]],
  ["wrap --max-cost 5 cod", ["codex"]],
  ["wrap --max-c", ["--max-cost"]],
  ["wrap claude --m", []],
  ["enable ge", ["gemini"]],
  ["enable p", []],
  ["inspect ", ["claude", "codex"]],
  ["apply --yes comp", ["compact-earlier", "compress"]],
  ["completions z", ["zsh"]],
  ["help bud", ["budget"]],
  ["--v", ["--version"]],
  ["usage --by mo", ["model", "month"]],
  ["eval --no", ["--no-cap"]],
  ["run ", []],
  ["nonsense ", []],
])("`caveman %s` completes to %p", async (line, expected) => {
  using user = machine();

  const { stdout, exitCode } = await user.run(["__complete", "--", ...line.split(" ")]);

  expect([stdout.split("\n").filter(Boolean).sort(), exitCode]).toEqual([expected, 0]);
});

/** What each shell needs to read before it completes, typed at its prompt. */
const SHELLS = {
  bash: [["bash", "--norc", "-i"], 'eval "$(caveman completions bash)"'],
  zsh: [["zsh", "-fi"], 'eval "$(caveman completions zsh)"'],
  fish: [["fish", "--no-config", "-i"], "caveman completions fish | source"],
} as const;

for (const [shell, [command, setUp]] of Object.entries(SHELLS)) {
  test.skipIf(!Bun.which(shell))(`Tab in ${shell} completes a command, an option and a file name`, async () => {
    using user = machine({ PATH: `${dirname(caveman)}:${process.env.PATH}`, TERM: "dumb" });
    user.write("build-output.log", "Tab found this file.\n");
    const done = Promise.withResolvers<string>();
    let screen = "";
    const data = (_, bytes) => {
      screen += Buffer.from(bytes);
      if (screen.includes("status 0") || /status [1-9]/.test(screen)) done.resolve(screen);
    };
    const child = Bun.spawn([...command], { cwd: user.project, env: user.env, terminal: { data, cols: 200 } });

    child.terminal.write(
      `${setUp}\ncaveman compr\t--js\tbuild-o\t; echo status ${shell === "fish" ? "$status" : "$?"}\n`,
    );
    const shown = await done.promise.finally(() => child.kill("SIGKILL"));

    expect(shown).toMatch(/"Tab found this file.*status 0/s);
  });
}
