import { existsSync, lstatSync, readdirSync, rmdirSync, rmSync } from "node:fs";
import * as z from "zod";
import { foldersUpFrom } from "../../core/paths.ts";
import { readUtf8, removeDraft, replaceFile } from "./files.ts";
import { editText, type KeyPath, splice, syntaxFor, valueAt } from "./syntax.ts";

/** A value for an agent's config file. A path that ends in 0 adds an item to a list. */
export type Pin = { file: string; path: KeyPath; value: unknown };

/** A whole JavaScript file. */
export const scriptPin = (file: string, text: string): Pin => ({ file, path: ["script"], value: text });

/** A pin that was written, with what it takes to undo it. It holds no other text of the file. */
export const editSchema = z.object({
  file: z.string(),
  path: z.array(z.union([z.string(), z.int()])),
  value: z.unknown(),
  previous: z.unknown().optional(),
  /** How many parts of the path led to something that was already there. */
  existingDepth: z.int(),
  inserted: z.string(),
  removed: z.string(),
});

export type Edit = z.infer<typeof editSchema>;

const parseFile = (file: string, text: string): unknown => syntaxFor(file).parse(text, file);

function difference(before: string, after: string): Pick<Edit, "inserted" | "removed"> {
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  let tail = 0;
  while (start < shorter && before[start] === after[start]) start++;
  while (start + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return { inserted: after.slice(start, after.length - tail), removed: before.slice(start, before.length - tail) };
}

export function applyPin(text: string, pin: Pin): { text: string; edit: Edit } {
  const { file, path, value } = pin;
  const values = parseFile(file, text);
  const edited = editText(file, text, path, value);
  const previous = path.at(-1) === 0 ? undefined : valueAt(values, path);
  const existingDepth = path.findLastIndex((_, length) => valueAt(values, path.slice(0, length)) !== undefined);
  return { text: edited, edit: { ...pin, previous, existingDepth, ...difference(text, edited) } };
}

/** An agent may add keys of its own to an entry that starts the listener. It is Caveman's entry all the same. */
function isOurs(found: unknown, { value }: Pin): boolean {
  const startsListener = (entry: unknown): boolean => valueAt(entry, ["args", 0]) === "__listener";
  return Bun.deepEquals(found, value) || (startsListener(found) && startsListener(value));
}

/** Where the pin is now, unless the user has changed or removed it. */
function locate(values: unknown, edit: Pin): KeyPath | undefined {
  if (edit.path.at(-1) !== 0) return isOurs(valueAt(values, edit.path), edit) ? edit.path : undefined;
  const list = valueAt(values, edit.path.slice(0, -1));
  const index = Array.isArray(list) ? list.findIndex((item) => isOurs(item, edit)) : -1;
  return index < 0 ? undefined : edit.path.with(-1, index);
}

export function isInPlace(edit: Pin): boolean {
  return locate(parseFile(edit.file, currentText(edit.file)), edit) !== undefined;
}

/**
 * The text without the edit. Objects that the edit created go with it, unless the user has added to them. Swapping the
 * inserted text back for the removed one is tried first, which restores the same bytes where those lines are untouched.
 */
export function undoEdit(text: string, edit: Edit): string {
  const values = parseFile(edit.file, text);
  let path = locate(values, edit);
  if (!path) return text;
  const holdsOnlyOurs = (parent: KeyPath): boolean => Object.keys(valueAt(values, parent) ?? {}).length === 1;
  while (path.length > edit.existingDepth + 1 && holdsOnlyOurs(path.slice(0, -1))) path = path.slice(0, -1);
  const { inserted, removed, previous } = edit;
  const reversals: string[] = [];
  for (let at = text.indexOf(inserted); inserted && at >= 0; at = text.indexOf(inserted, at + 1)) {
    reversals.push(splice(text, at, at + inserted.length, removed));
  }
  return editText(edit.file, text, path, previous, reversals);
}

/** New texts by file, in the order to write them. All are worked out before any is written. */
type Drafts = Map<string, string>;

const currentText = (file: string): string => readUtf8(file) ?? "";

export function draftUndo(edits: Edit[]): Drafts {
  const drafts: Drafts = new Map();
  for (const edit of edits.toReversed()) {
    drafts.set(edit.file, undoEdit(drafts.get(edit.file) ?? currentText(edit.file), edit));
  }
  return drafts;
}

/** Applies pins on top of earlier drafts. */
export function draftPins(pins: Pin[], below: Drafts = new Map()): { drafts: Drafts; edits: Edit[] } {
  const drafts: Drafts = new Map();
  const edits = pins.map((pin) => {
    const { text, edit } = applyPin(drafts.get(pin.file) ?? below.get(pin.file) ?? currentText(pin.file), pin);
    drafts.set(pin.file, text);
    return edit;
  });
  return { drafts, edits };
}

export function changedFiles(drafts: Drafts): string[] {
  return [...drafts].filter(([file, text]) => text !== currentText(file)).map(([file]) => file);
}

/** The files and folders that writing the drafts would make, innermost first. */
export function missingPaths(drafts: Drafts): string[] {
  const missing = [...drafts.keys()]
    .flatMap(foldersUpFrom)
    .filter((path) => !lstatSync(path, { throwIfNoEntry: false }));
  return [...new Set(missing)].sort((a, b) => b.length - a.length);
}

/** Of the paths in `created`, those with nothing left in them are removed. */
export function writeDrafts(drafts: Drafts, created: string[] = []): void {
  for (const file of drafts.keys()) removeDraft(file);
  for (const file of changedFiles(drafts)) {
    const text = drafts.get(file) as string;
    if (created.includes(file) && /^\s*(\{\s*\}\s*)?$/.test(text)) rmSync(file);
    else replaceFile(file, text);
  }
  for (const path of created) {
    if (existsSync(path) && lstatSync(path).isDirectory() && readdirSync(path).length === 0) rmdirSync(path);
  }
}
