// The names that a piece of code reads and writes outside itself, from its syntax alone.
import { type ParserOptions, parse } from "@babel/parser";
import type { Node } from "@babel/types";
import { attempt } from "../../core/error.ts";

/** A variable and the properties that follow it, such as `["config", "tenant"]`. */
export type Path = string[];

/** As a part of a path, what the function before it returns. */
export const CALL = "()";

/** `isInside` tells a change to the object at the path from an assignment that replaces it. */
export type Write = { path: Path; line: number; offset: number; isInside: boolean; byMethod?: string };

/** An object that is given to a function as its argument number `index`. */
type Pass = { callee: Path; index: number; path: Path; line: number };

/** What a piece of code refers to outside itself. */
export type NameUses = {
  reads: { path: Path; isCall: boolean; isDeferred: boolean }[];
  writes: Write[];
  passes: Pass[];
  /** For a function, what it does to its parameters. These paths begin with a parameter's number. */
  parameters: { writes: Write[]; passes: Pass[] };
  /** The names that it declares inside itself. */
  locals: Set<string>;
  /** Its identifiers, property names and strings. */
  words: Set<string>;
};

const ASSIGNERS = /^(Object,(assign|definePropert(y|ies))|Reflect,set)$/;
const MUTATORS = /^(set([A-Z]\w*)?|add|push|unshift|splice|delete|clear|enterWith|run)$/;

export const isFunctionNode = ({ type }: Node): boolean => /Function|Method$/.test(type);

export function keyName(node: Node): string | undefined {
  if (node.type === "Identifier") return node.name;
  return node.type === "StringLiteral" ? node.value : undefined;
}

/** Without `as`, `satisfies` and `!`. */
export const untyped = (node: Node): Node =>
  /^TS\w+Expression$/.test(node.type) && "expression" in node ? untyped(node.expression as Node) : node;

function toPath(given: Node): Path | undefined {
  const node = untyped(given);
  if (node.type === "Identifier") return [node.name];
  if (node.type === "MetaProperty") return ["import.meta"];
  if (node.type !== "MemberExpression" && node.type !== "OptionalMemberExpression") return undefined;
  const object = toPath(node.object);
  const name = node.computed && node.property.type === "Identifier" ? undefined : keyName(node.property);
  return object && name ? [...object, name] : undefined;
}

/** Like `toPath`, but also through calls, as in `getConfig().limits`. */
export function objectPath(given: Node | null | undefined): Path | undefined {
  const node = given && untyped(given);
  if (node?.type === "AwaitExpression") return objectPath(node.argument);
  const isCall = node?.type === "CallExpression";
  if (!isCall && node?.type !== "MemberExpression") return node ? toPath(node) : undefined;
  const object = objectPath(isCall ? node.callee : node.object);
  const name = isCall
    ? CALL
    : node.computed && node.property.type === "Identifier"
      ? undefined
      : keyName(node.property);
  return object && name ? [...object, name] : undefined;
}

/** Each name that a pattern binds to the object at `path`, or to one of its properties. */
function bindings(pattern: Node, path: Path): [string, Path][] {
  if (pattern.type === "Identifier") return [[pattern.name, path]];
  if (pattern.type === "AssignmentPattern") return bindings(pattern.left, path);
  if (pattern.type !== "ObjectPattern") return [];
  return pattern.properties.flatMap((each) => {
    const key = each.type === "ObjectProperty" && !each.computed ? keyName(each.key) : undefined;
    return key && "value" in each ? bindings(each.value, [...path, key]) : [];
  });
}

/** The constants of a declaration that are other names for an object. A `let` may come to hold anything. */
export function aliasesIn(node: Node): [string, Path][] {
  if (node.type !== "VariableDeclaration" || node.kind !== "const") return [];
  return node.declarations.flatMap(({ id, init }) => {
    const path = objectPath(init);
    return path ? bindings(id, path) : [];
  });
}

const asFunction = (node: Node): Node | undefined =>
  [node.type === "ObjectProperty" ? untyped(node.value) : node].find(isFunctionNode);

/** The object that a function ends by returning. */
export function returnedPath(node: Node): Path | undefined {
  const { body } = (asFunction(node) ?? {}) as { body?: Node };
  const last = body?.type === "BlockStatement" ? body.body.at(-1) : body;
  return objectPath(last?.type === "ReturnStatement" ? last.argument : last);
}

/** The variables and properties that a pattern assigns to. `list[index]` counts as all of `list`. */
export function targets(node: Node | null): Path[] {
  if (!node) return [];
  if (node.type === "ObjectPattern") return node.properties.flatMap(targets);
  if (node.type === "ArrayPattern") return node.elements.flatMap(targets);
  if (node.type === "ObjectProperty") return targets(node.value);
  if (node.type === "AssignmentPattern") return targets(node.left);
  if (node.type === "RestElement") return targets(node.argument);
  const path = objectPath(node);
  return path ? [path] : "object" in node ? targets(node.object as Node) : [];
}

/** What never runs in the sandbox for a tool's sake: tools' bodies, descriptions and access, and an agent's other fields. */
function isIrrelevantToTools(node: Node, parents: Node[]): boolean {
  if (node.type !== "ObjectProperty" && node.type !== "ObjectMethod") return false;
  const call = parents.at(-2);
  const helper = call?.type === "CallExpression" ? toPath(call.callee)?.at(-1) : undefined;
  if (helper === "agent") return keyName(node.key) !== "tools";
  if (helper !== "tool") return false;
  const isBody = keyName(node.key) === "execute" && isFunctionNode(node.type === "ObjectMethod" ? node : node.value);
  return isBody || /^(description|access)$/.test(keyName(node.key) ?? "");
}

export function scan(...roots: Node[]): NameUses {
  const uses: Omit<NameUses, "parameters"> = { reads: [], writes: [], passes: [], locals: new Set(), words: new Set() };
  const { params = [] } = ((roots[0] && asFunction(roots[0])) ?? {}) as { params?: Node[] };
  const aliases = new Map(params.flatMap((param, index) => bindings(param, [`${index}`])));

  const unaliased = ([name = "", ...rest]: Path): Path => [...(aliases.get(name) ?? [name]), ...rest];

  function noteBindingsAndWrites(node: Node): void {
    const bound = [
      ...("params" in node ? (node.params as Node[]) : []),
      ...(/^(VariableDeclarator|FunctionDeclaration|ClassDeclaration)$/.test(node.type) && !roots.includes(node)
        ? [(node as { id: Node }).id]
        : []),
      ...(node.type === "CatchClause" && node.param ? [node.param] : []),
    ];
    for (const [name] of bound.flatMap(targets)) uses.locals.add(name as string);
    for (const [name, path] of roots.includes(node) ? [] : aliasesIn(node)) aliases.set(name, unaliased(path));
    const place = { line: node.loc?.start.line ?? 0, offset: node.start ?? 0 };
    function write(target: Node | undefined, isInside: boolean, byMethod?: string): void {
      for (const path of targets(target ?? null)) {
        // Assigning to a parameter changes no object, and ends its being another name for one.
        if (!isInside && path.length === 1) aliases.delete(path[0] as string);
        uses.writes.push({ ...place, path: unaliased(path), isInside, byMethod });
      }
    }
    const assign = (target: Node): void => write(target, "computed" in target && !objectPath(target));
    if (node.type === "AssignmentExpression") assign(node.left);
    else if (node.type === "UpdateExpression") assign(node.argument);
    else if (node.type === "UnaryExpression" && node.operator === "delete") assign(node.argument);
    if (node.type !== "CallExpression") return;
    const callee = objectPath(node.callee);
    const method = node.callee.type === "MemberExpression" ? (keyName(node.callee.property) ?? "") : "";
    if (ASSIGNERS.test(`${callee}`)) write(node.arguments[0], true);
    else if (MUTATORS.test(method) && "object" in node.callee) write(node.callee.object as Node, true, method);
    for (const [index, path] of node.arguments.map(objectPath).entries())
      if (callee && path)
        uses.passes.push({ line: place.line, callee: unaliased(callee), index, path: unaliased(path) });
  }

  function visit(node: Node, parents: Node[]): void {
    if (/^TS(Type|Interface)/.test(node.type) || isIrrelevantToTools(node, parents)) return;
    noteBindingsAndWrites(node);
    const path = toPath(node);
    for (const word of path ?? [keyName(node) ?? ""]) uses.words.add(word);
    if (path) {
      const isCall = (parents.at(-1) as { callee?: Node } | undefined)?.callee === node;
      uses.reads.push({ path, isCall, isDeferred: parents.some(isFunctionNode) });
      return;
    }
    for (const [field, value] of Object.entries(node)) {
      const isLabel = (field === "key" || field === "property") && !(node as { computed?: boolean }).computed;
      if (isLabel) uses.words.add(keyName(value) ?? "");
      else for (const child of [value].flat()) if (child?.type && child.loc) visit(child, [...parents, node]);
    }
  }

  for (const root of roots) visit(root, []);
  const isParameter = ({ path }: { path: Path }): boolean => /^\d/.test(path[0] as string);
  const isFree = (use: { path: Path }): boolean => !uses.locals.has(use.path[0] as string) && !isParameter(use);
  const { reads, writes, passes } = uses;
  const parameters = { writes: writes.filter(isParameter), passes: passes.filter(isParameter) };
  return {
    ...uses,
    reads: reads.filter(isFree),
    writes: writes.filter(isFree),
    passes: passes.filter(isFree),
    parameters,
  };
}

export function statements(code: string, plugins: ParserOptions["plugins"] = []): Node[] | undefined {
  return attempt(() => parse(code, { sourceType: "module", errorRecovery: true, attachComment: false, plugins }))
    ?.program.body;
}

/** Nothing for a function whose source is hidden, such as a bound one. */
export function scanFunction(code: CallableFunction): NameUses | undefined {
  const body = statements(`(${code})`) ?? statements(`({ ${code} })`);
  return body && scan(...body);
}
