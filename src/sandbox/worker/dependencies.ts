// Which values a tool uses that can differ between the caller's process and a worker: variables that were read while
// its module loaded, the command line, and module state that only the caller's own code sets.
import { attempt } from "../../core/error.ts";
import type { CallSite } from "../../define/check.ts";
import type { ToolOrigin } from "../../define/tool.ts";
import { ownFiles } from "../imported-files.ts";
import type { OfferedTool } from "../protocol.ts";
import { isFunctionNode, scanFunction } from "./names.ts";
import { type Declaration, overlaps, type Program, type Reference, readProgram } from "./program.ts";

export type EnvRead = { name: string; stack: CallSite[] };

/** A write to the agent's module state, on a line that the caller's code can reach and a worker does not run. */
export type HostWrite = { target: Reference; by: { path: string; line: number; site: string } };

const MAX_HOST_WRITES = 200;

const isAt = ({ file, firstLine, lastLine }: Declaration, { path, line }: CallSite): boolean =>
  file === path && firstLine <= line && line <= lastLine;

const isCallable = ({ value }: Declaration): boolean =>
  isFunctionNode(value.type === "ObjectProperty" ? value.value : value);

const runsOnlyAsMain = ({ value, reads }: Declaration): boolean =>
  value.type === "IfStatement" &&
  reads.some(({ path }) => /^(import\.meta,main|require,main|process,argv)/.test(String(path)));

/** `cache.set()` changes this process's memory. `redis.set()` and `db.run()` change something that a worker sees too. */
function keepsStateInMemory(program: Program, { file, value }: Declaration, method: string): boolean {
  const made = value.type === "ObjectProperty" ? value.value : value;
  const name = made.type === "NewExpression" && made.callee.type === "Identifier" ? made.callee.name : undefined;
  if (name === "AsyncLocalStorage") return true;
  if (method === "run") return false;
  if (!name) return made.type === "ArrayExpression" || (value.type.startsWith("Object") && /^set[A-Z]/.test(method));
  const isOwnClass = program.declaring(program.resolve(file, [name])).length > 0;
  return name === "Map" || name === "Set" || (isOwnClass && /^set[A-Z]/.test(method));
}

/** Runs before the worker is confined, as the caller's code may lie outside the project. */
export function findHostWrites(entryPath: string, callers: string[]): HostWrite[] {
  const loaded = new Set(ownFiles(entryPath));
  const scripts = callers.flatMap((path) => attempt(() => Bun.resolveSync(path, "/")) ?? []);
  const program = readProgram([...new Set([...loaded, ...scripts.flatMap(ownFiles)])]);
  const hostOnly = program.declarations.filter((each) => !loaded.has(each.file) || runsOnlyAsMain(each));
  const writes = [...program.reachedFrom(hostOnly, isCallable)].flatMap((declaration) =>
    program.writesOf(declaration).flatMap(({ target, line, site, byMethod }) => {
      const isShared =
        loaded.has(target.file) ||
        (target.file === "" && !/^(process|console|module|exports)$/.test(target.path[0] ?? ""));
      const isState =
        !byMethod || program.declaring(target).some((each) => keepsStateInMemory(program, each, byMethod));
      return isShared && isState ? [{ target, by: { path: declaration.file, line, site } }] : [];
    }),
  );
  return writes.slice(0, MAX_HOST_WRITES);
}

/** The declarations that a tool's code can reach, and all that it and they refer to. */
function traceTool(
  program: Program,
  files: string[],
  { execute, stack }: ToolOrigin,
): { captures: boolean; reached: Declaration[]; used: Reference[] } {
  const body = scanFunction(execute);
  const makers = program.declarations.filter((each) => stack.some((site) => isAt(each, site)));
  // After an `await`, the stack no longer shows who called the factory.
  const callsMaker = (each: Declaration): boolean =>
    program
      .references(each.file, each)
      .flatMap(program.declaring)
      .some((called) => makers.includes(called));
  const callers = stack.at(-1)?.isTopLevel ? [] : program.declarations.filter(callsMaker);
  const factory = [...program.reachedFrom([...makers, ...callers])];

  // A function does not say which file it is from, so a name that the tool's own file lacks is looked for in all.
  const named = (body?.reads ?? []).map((read) => {
    const inFile = (file: string): Reference[] => program.references(file, { ...(body as Declaration), reads: [read] });
    const own = inFile(stack[0]?.path ?? "");
    const found = own[0]?.file ? own : files.flatMap(inFile);
    const name = read.path[0] as string;
    const isKnown = name in globalThis || name === "import.meta" || found.some(({ file }) => file);
    return { found, isCaptured: !isKnown || factory.some(({ locals }) => locals.has(name)) };
  });
  const captures = !body || named.some(({ isCaptured }) => isCaptured);
  const direct = named.flatMap(({ found }) => found);
  const reached = [...program.reachedFrom([...direct.flatMap(program.declaring), ...(captures ? factory : [])])];
  return { captures, reached, used: [...direct, ...reached.flatMap((each) => program.references(each.file, each))] };
}

export function toolInspector(
  files: string[],
  envReads: EnvRead[],
  withheldEnv: string[],
  hostWrites: HostWrite[],
): (origin: ToolOrigin) => Pick<OfferedTool, "env" | "hostValue" | "captures"> {
  const program = readProgram(files);
  const isNamedAnywhere = (name: string): boolean => program.declarations.some(({ words }) => words.has(name));

  return (origin) => {
    const { captures, reached: all, used } = traceTool(program, files, origin);
    const reached = all.filter((each) => !runsOnlyAsMain(each));
    const atLoad = reached.flatMap(({ reads }) =>
      reads.filter(({ isDeferred }) => !isDeferred).map(({ path }) => path.join(".")),
    );
    const body = scanFunction(origin.execute);
    const ownWords = body?.words;
    const isNamed = (name: string): boolean => reached.some(({ words }) => words.has(name));
    // A library reads a variable that the user's code never names, so there the stack says for whom.
    const isUsed = ({ name, stack }: EnvRead): boolean => {
      const isReadHere = reached.some((each) => stack.some((site) => isAt(each, site)));
      return isNamed(name) || (isReadHere && (ownWords?.has(name) || !isNamedAnywhere(name)));
    };
    const unwatched = atLoad.some((path) => /^(Bun|import\.meta)\.env/.test(path)) ? withheldEnv.filter(isNamed) : [];
    const env = [...new Set([...envReads.filter(isUsed).map(({ name }) => name), ...unwatched])];

    const commandLine = atLoad.find((path) => /^((process|Bun)\.)?argv|^import\.meta\.main|^parseArgs$/.test(path));
    // A write that the tool can reach too, such as a cache's, happens in the worker as well.
    const code = body ? [...reached, { ...body, file: origin.stack[0]?.path ?? "" }] : reached;
    const write = hostWrites.find(
      ({ target, by }) =>
        used.some((each) => overlaps(each, target)) &&
        !code.flatMap(program.writesOf).some((own) => own.site === by.site && overlaps(own.target, target)),
    );
    const written = write && `${write.target.path.join(".")}, as set at ${write.by.path}:${write.by.line}`;
    return { env, captures, hostValue: written ?? (commandLine && "a value from this program's command line") };
  };
}
