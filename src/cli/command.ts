import { type ArgsDef, type CommandDef, type ParsedArgs, renderUsage, runCommand } from "citty";
import { CavemanError, suggest } from "../core/error.ts";
import { ownEntry } from "../core/fields.ts";
import { print, printJsonError } from "./output.ts";

export type CommandLoader = () => Promise<Command>;

/** A citty command, with what citty lacks: examples, a child command that is passed on whole, and an exit code. */
export type Command<Args extends ArgsDef = ArgsDef> = {
  /** One sentence for `--help`. */
  description: string;
  /** Whole command lines, at least one. */
  examples: string[];
  args: Args;
  /**
   * Names, in the usage line, a command that follows the options and reaches `run` untouched as `childCommand`.
   * Where this starts with `--`, so must that command.
   */
  child?: string;
  subcommands?: Record<string, CommandLoader>;
  /** What the shell offers for the first argument. */
  choices?: readonly string[];
  /** Returns the exit code; nothing means 0. A thrown `CavemanError` is printed and sets the code by its kind. */
  // biome-ignore lint/suspicious/noConfusingVoidType: most commands return nothing
  run(args: ParsedArgs<Args>, childCommand: string[]): number | void | Promise<number | void>;
};

export function defineCommand<const Args extends ArgsDef>(command: Command<Args>): Command {
  return command as unknown as Command;
}

/** A mistake on the command line. `path` is the command as typed, such as `caveman trial`. */
export function usageError(path: string, message: string, meant?: string): CavemanError {
  const hint = `${meant ? `Did you mean ${meant}? ` : ""}Run \`${path} --help\` for usage.`;
  return new CavemanError("bad_usage", { kind: "usage", message, hint });
}

/**
 * citty accepts unknown options, missing values and extra words, and would read a child command's options as ours.
 * So this checks each word, and returns them in a form with one reading: `--name=value … -- word …`.
 */
function checkArguments(path: string, command: Command, argv: string[]): string[] | "help" {
  const defined = Object.entries(command.args);
  const takesValue = new Map<string, boolean>();
  for (const [name, arg] of defined) {
    if (arg.type !== "positional") takesValue.set(`--${name}`, arg.type !== "boolean");
    if ("negativeDescription" in arg) takesValue.set(`--no-${name}`, false);
  }
  const options: string[] = [];
  const words: string[] = [];
  for (let index = 0; index < argv.length; index++) {
    const word = argv[index] as string;
    const isOption = /^-\S/.test(word);
    if (!isOption && command.child?.startsWith("--")) {
      const meant = suggest(word, Object.keys(command.subcommands ?? {})) ?? `-- ${word}`;
      throw usageError(
        path,
        `Unknown subcommand "${word}".\nusage: ${path} [options] ${command.child}`,
        `\`${path} ${meant}\``,
      );
    }
    if (word === "--" || (command.child && !isOption)) {
      words.push(...argv.slice(word === "--" ? index + 1 : index));
      break;
    }
    if (word === "--help" || word === "-h") return "help";
    if (!isOption) {
      words.push(word);
      continue;
    }
    const [name = "", inline] = word.split(/=(.*)/s);
    if (!takesValue.has(name)) throw usageError(path, `Unknown option ${name}.`, suggest(name, [...takesValue.keys()]));
    const value = takesValue.get(name) ? (inline ?? argv[++index]) : inline;
    if (!takesValue.get(name) && value !== undefined) throw usageError(path, `${name} takes no value.`);
    if (takesValue.get(name) && (!value || (!inline && value.startsWith("--")))) {
      throw usageError(path, `${name} needs a value.`);
    }
    options.push(value === undefined ? name : `${name}=${value}`);
  }
  const extra = words[defined.filter(([, { type }]) => type === "positional").length];
  if (!command.child && extra !== undefined) {
    throw usageError(path, `Unexpected argument "${extra}". Put quotes around text that has spaces.`);
  }
  return [...options, "--", ...words];
}

async function renderHelp(
  path: string,
  { description, args, child, subcommands = {}, examples }: Command,
): Promise<string> {
  const listed = Object.entries(subcommands).map(([name, load]) => [name, async () => ({ meta: await load() })]);
  const usage = await renderUsage({
    meta: { name: path, description },
    args,
    subCommands: listed.length > 0 ? Object.fromEntries(listed) : undefined,
  });
  // citty colours its text even for a pipe, pads the end of each line, and leaves a blank one under each heading.
  const plain = Bun.stripANSI(usage)
    .replace(/ +$|(?<=^[A-Z]+\n)\n/gm, "")
    .trimEnd();
  const withChild = child ? plain.replace(/\[OPTIONS\]( ?)/, (_, more) => `[OPTIONS] ${child}${more && " | "}`) : plain;
  return `${withChild.replace("USAGE", "usage:")}\n\n${["Examples:", ...examples].join("\n  ")}`;
}

/** Runs the command, or shows its help, and returns its exit code. */
export async function invoke(path: string, command: Command, argv: string[]): Promise<unknown> {
  // Left to citty, a subcommand would lose its exit code, and its parent would run after it.
  const subcommand = ownEntry(command.subcommands, argv[0]);
  if (subcommand) return invoke(`${path} ${argv[0]}`, await subcommand(), argv.slice(1));
  // Where there is a child command, stdout is its own, and so may the option be.
  const wantsJson = "json" in command.args && !command.child && argv.includes("--json");
  return runChecked(path, command, argv).catch((error: unknown) => {
    if (wantsJson) printJsonError(error);
    throw error;
  });
}

async function runChecked(path: string, command: Command, argv: string[]): Promise<unknown> {
  const rawArgs = checkArguments(path, command, argv);
  if (rawArgs === "help") return print(await renderHelp(path, command));
  const definition: CommandDef = { args: command.args, run: ({ args }) => command.run(args, args._) };
  try {
    return (await runCommand(definition, { rawArgs })).result;
  } catch (error) {
    throw error instanceof Error && error.name === "CLIError" ? usageError(path, Bun.stripANSI(error.message)) : error;
  }
}
