// Shell completion. The scripts only pass the typed words to `caveman __complete`, so they never go out of date.
import { ownEntry } from "../core/fields.ts";
import { type Command, type CommandLoader, defineCommand, usageError } from "./command.ts";
import { print } from "./output.ts";

/** Each falls back to file names where Caveman offers nothing. */
const SCRIPTS: Record<string, string> = {
  bash: `_caveman() {
  local IFS=$'\\n'
  COMPREPLY=($(caveman __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _caveman caveman`,
  zsh: `#compdef caveman
_caveman() {
  local -a offered=(\${(f)"$(caveman __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offered )); then compadd -a offered; else _files; fi
}
if [[ $funcstack[1] == _caveman ]]; then
  _caveman
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }
  compdef _caveman caveman
fi`,
  fish: `function __caveman_complete
  set -l current (commandline -ct)
  caveman __complete -- (commandline -opc)[2..] "$current" 2>/dev/null
end
complete -c caveman -n 'count (__caveman_complete) >/dev/null' -f -a '(__caveman_complete)'`,
};

const listAgents = async (): Promise<string[]> => [...(await import("../clients/profiles/index.ts")).PROFILES.keys()];

/** What may follow the words `typed` after a command's name. `current` is the unfinished word. */
async function offer(command: Command, typed: string[], current: string): Promise<string[]> {
  const subcommand = ownEntry(command.subcommands, typed[0]);
  if (subcommand) return offer(await subcommand(), typed.slice(1), current);
  const options = Object.entries(command.args).filter(([, { type }]) => type !== "positional");
  const findValueOption = (word?: string) =>
    options.find(([name, { type }]) => word === `--${name}` && type !== "boolean")?.[1];
  const awaitingValue = findValueOption(typed.at(-1));
  if (awaitingValue) return "options" in awaitingValue ? (awaitingValue.options ?? []) : [];
  const words = typed.filter((word, index) => !word.startsWith("-") && !findValueOption(typed[index - 1]));
  // From the agent's name on, the words are the agent's own.
  if (command.child && words.length > 0) return [];
  if (current.startsWith("-") && !typed.includes("--")) {
    return ["--help", ...options.map(([name, arg]) => ("negativeDescription" in arg ? `--no-${name}` : `--${name}`))];
  }
  if (words.length > 0) return [];
  if (command.choices) return [...command.choices];
  if (command.child && (!command.child.startsWith("--") || typed.includes("--"))) return listAgents();
  return typed.length === 0 ? Object.keys(command.subcommands ?? {}) : [];
}

/** Prints, one to a line, what the last word may be completed to. */
export function createCompleteCommand(commands: Record<string, CommandLoader>): Command {
  return defineCommand({
    description: "Complete a command line, for the scripts of `caveman completions`.",
    examples: ["caveman __complete -- wrap --max"],
    args: {},
    child: "-- WORDS…",
    async run(_, words) {
      const current = words.at(-1) ?? "";
      const args = { version: { type: "boolean" } } as const;
      const caveman = { description: "", examples: [], args, subcommands: commands, run() {} };
      const offered = await offer(caveman, words.slice(words[0] === "help" ? 1 : 0, -1), current);
      for (const word of offered) if (word.startsWith(current)) print(word);
    },
  });
}

export const completionsCommand: Command = defineCommand({
  description: "Print the script that makes your shell complete Caveman's commands and options.",
  examples: [
    `echo 'eval "$(caveman completions bash)"' >> ~/.bashrc`,
    `echo 'eval "$(caveman completions zsh)"' >> ~/.zshrc`,
    "caveman completions fish > ~/.config/fish/completions/caveman.fish",
  ],
  choices: Object.keys(SCRIPTS),
  args: { shell: { type: "positional", description: "bash, zsh or fish" } },
  run({ shell }) {
    const script = ownEntry(SCRIPTS, shell);
    if (!script) throw usageError("caveman completions", "Name a shell: bash, zsh or fish.");
    print(script);
  },
});
