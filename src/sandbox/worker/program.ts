// The user's modules as a graph of top-level declarations. It goes by names, without running anything. It follows an
// object through constants, parameters and getters, but not through a collection or a package.

import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Node } from "@babel/types";
import { attempt } from "../../core/error.ts";
import {
  aliasesIn,
  CALL,
  keyName,
  type NameUses,
  objectPath,
  type Path,
  returnedPath,
  scan,
  statements,
  targets,
  untyped,
  type Write,
} from "./names.ts";

/** A top-level statement, or a part of one that stands alone: a variable, or a property of a variable's object. */
export type Declaration = NameUses & { file: string; path: Path; value: Node; firstLine: number; lastLine: number };

/** `links` gives the file and name behind each import and re-export; the name is `*` for a whole module. */
type Module = {
  declarations: Declaration[];
  links: Map<string, [file: string, name: string]>;
  reExported: string[];
  aliases: Map<string, Path>;
};

/** A path, from the name that the file which declares it uses. Globals have no file. */
export type Reference = { file: string; path: Path };

/** `site` names the code that makes the change, which may be in a function that was called. */
type PlacedWrite = Write & { site: string };

export type Program = {
  declarations: Declaration[];
  resolve(file: string, path: Path): Reference;
  /** What some code reads. Calling a method counts as reading its whole object. */
  references(file: string, uses: NameUses): Reference[];
  declaring(reference: Reference): Declaration[];
  /** What a declaration writes to, under whatever name, itself or through the functions that it hands an object. */
  writesOf(declaration: NameUses & { file: string }): (PlacedWrite & { target: Reference })[];
  /** These declarations and all that they read, going on only into those that `enters` accepts. */
  reachedFrom(roots: Declaration[], enters?: (declaration: Declaration) => boolean): Set<Declaration>;
};

/** How many names or calls an object is followed through. Each step can branch. */
const MAX_ALIASES = 4;

/** Whether one is the other or a part of it. */
export function overlaps(a: Reference, b: Reference): boolean {
  return a.file === b.file && a.path.every((name, index) => name === (b.path[index] ?? name));
}

function readModule(file: string): Module {
  const module: Module = { declarations: [], links: new Map(), reExported: [], aliases: new Map() };
  const locate = (specifier: string): string => attempt(() => Bun.resolveSync(specifier, dirname(file))) ?? specifier;

  function declare(path: Path, value: Node, ...more: Node[]): void {
    const [firstLine = 0, lastLine = 0] = [value.loc?.start.line, value.loc?.end.line];
    module.declarations.push({ file, path, value, firstLine, lastLine, ...scan(value, ...more) });
  }

  function declareVariable(path: Path, given: Node): void {
    const value = untyped(given);
    if (value.type !== "ObjectExpression" || value.properties.length === 0) declare(path, value);
    else {
      for (const property of value.properties) {
        const key = "key" in property && !property.computed ? keyName(property.key) : undefined;
        declare(key ? [...path, key] : path, property);
      }
    }
  }

  function add(node: Node): void {
    if (node.type === "ExportAllDeclaration") module.reExported.push(locate(node.source.value));
    else if (node.type === "ExportDefaultDeclaration") {
      const name = (node.declaration as { id?: { name: string } }).id?.name;
      if (name) module.links.set("default", [file, name]);
      declareVariable([name ?? "default"], node.declaration);
    } else if (node.type === "ExportNamedDeclaration" && node.declaration) add(node.declaration);
    else if (node.type === "ImportDeclaration" || node.type === "ExportNamedDeclaration") {
      for (const each of node.specifiers) {
        const [near, far] =
          "exported" in each
            ? [each.exported, "local" in each && each.local]
            : [each.local, "imported" in each && each.imported];
        const name = far ? keyName(far) : each.type === "ImportDefaultSpecifier" ? "default" : "*";
        if (node.source || name !== keyName(near))
          module.links.set(keyName(near) as string, [node.source ? locate(node.source.value) : file, name as string]);
      }
    } else if (node.type === "VariableDeclaration") {
      for (const [name, path] of aliasesIn(node)) module.aliases.set(name, path);
      for (const { id, init } of node.declarations) {
        if (id.type === "Identifier") declareVariable([id.name], init ?? id);
        else
          for (const part of id.type === "ObjectPattern" ? id.properties : [id])
            for (const path of targets(part)) declare(path, init ?? id, part);
      }
    } else if ("id" in node && node.id?.type === "Identifier") declare([node.id.name], node);
    else {
      // A statement such as `tenant = …` or `init()` is a part of whatever it writes to.
      const written = scan(node).writes.map(({ path }) => path);
      for (const path of written.length > 0 ? written : [[`line ${node.loc?.start.line}`]]) declare(path, node);
    }
  }

  const source = /\.[cm]?[jt]sx?$/.test(file) ? (attempt(() => readFileSync(file, "utf8")) ?? "") : "";
  const jsx = /\.[cm]?ts$/.test(file) ? [] : (["jsx"] as const);
  statements(source, ["typescript", "decorators", ...jsx])?.forEach(add);
  return module;
}

export function readProgram(files: string[]): Program {
  const modules = new Map(files.map((file) => [file, readModule(file)]));

  function resolve(file: string, path: Path, depth = 0): Reference {
    const [name = "", ...rest] = path;
    const module = modules.get(file);
    const [source, original] = module?.links.get(name) ?? [];
    if (!module || path.length === 0 || depth > 20) return { file, path };
    if (source && original) return resolve(source, original === "*" ? rest : [original, ...rest], depth + 1);
    const isOwn = ({ path: [first], value }: Declaration): boolean =>
      first === name && !value.type.endsWith("Statement");
    if (module.declarations.some(isOwn)) return { file, path };
    const elsewhere = module.reExported
      .map((other) => resolve(other, path, depth + 1))
      .find((found) => modules.has(found.file));
    return elsewhere ?? { file: "", path: /^global(This)?$/.test(name) && rest.length > 0 ? rest : path };
  }

  const declarations = [...modules.values()].flatMap((module) => module.declarations);
  const declared = declarations.map((declaration) => ({
    declaration,
    as: resolve(declaration.file, declaration.path),
  }));
  const byFile = Map.groupBy(declared, ({ as }) => as.file);

  const declaring = (reference: Reference): Declaration[] =>
    (byFile.get(reference.file) ?? [])
      .filter(({ as }) => overlaps(as, reference))
      .map(({ declaration }) => declaration);

  const references = (file: string, { reads }: NameUses): Reference[] =>
    reads.map(({ path, isCall }) => {
      const found = resolve(file, path);
      return isCall && found.path.length > 1 ? { ...found, path: found.path.slice(0, -1) } : found;
    });

  /** The reference, and each other name for its object. */
  function allNames(file: string, path: Path, isInside: boolean, depth = 0): Reference[] {
    const found = resolve(file, path);
    const [name = ""] = found.path;
    const constant = modules.get(found.file)?.aliases.get(name);
    const others = declaring(found).flatMap(({ path: own, value, locals }): Path[] => {
      const rest = found.path.slice(own.length);
      const returned = rest[0] === CALL ? returnedPath(value) : undefined;
      if (returned) return locals.has(returned[0] as string) ? [] : [[...returned, ...rest.slice(1)]];
      const same = own.length === 1 ? constant : value.type === "ObjectProperty" && objectPath(value.value);
      return same && own.length <= found.path.length && (isInside || rest.length > 0) ? [[...same, ...rest]] : [];
    });
    const further =
      depth < MAX_ALIASES ? others.flatMap((other) => allNames(found.file, other, isInside, depth + 1)) : [];
    // What a call returns is no part of the function.
    return [...(found.path.includes(CALL) ? [] : [found]), ...further];
  }

  /** The writes, with those that the functions called make to their arguments, each on the line of its call. */
  function withPassed(file: string, { writes, passes }: NameUses["parameters"], depth = 0): PlacedWrite[] {
    const passed = (depth < MAX_ALIASES ? passes : []).flatMap(({ callee, index, path, line }) => {
      const called = resolve(file, callee);
      return declaring(called)
        .filter((each) => each.path.length === called.path.length)
        .flatMap((each) => withPassed(each.file, each.parameters, depth + 1))
        .filter((write) => write.path[0] === `${index}`)
        .map((write) => ({ ...write, line, path: [...path, ...write.path.slice(1)] }));
    });
    return [...writes.map((write) => ({ ...write, site: `${file}:${write.offset}` })), ...passed];
  }

  const writesOf: Program["writesOf"] = (declaration) =>
    withPassed(declaration.file, declaration).flatMap((write) =>
      allNames(declaration.file, write.path, write.isInside).map((target) => ({ ...write, target })),
    );

  function reachedFrom(roots: Declaration[], enters = (_: Declaration): boolean => true): Set<Declaration> {
    const reached = new Set(roots);
    for (const from of reached) {
      for (const next of references(from.file, from).flatMap(declaring)) if (enters(next)) reached.add(next);
    }
    return reached;
  }

  return { declarations, resolve, references, declaring, writesOf, reachedFrom };
}
