import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { attempt, CavemanError, errorMessage, isCavemanError, succeeds } from "../core/error.ts";
import { cavemanHome, privateFolder } from "../core/paths.ts";
import { parseSettings, type Settings } from "../core/settings.ts";
import { migrate } from "./migrations.ts";
import { pendingFolder, recoverPendingCalls } from "./pending-calls.ts";
import { expire } from "./retention.ts";
import { createOwnerOnly, openDatabase, type Store } from "./store.ts";

export function storePath(home: string = cavemanHome()): string {
  return join(home, "caveman.db");
}

function open(path: string, limits: Settings["store"]): Store {
  const database = openDatabase(path);
  try {
    // Deleted rows are overwritten with zeros, in place of being left in the file's free space.
    database.exec("PRAGMA secure_delete = ON");
    migrate(database, path);
    database.exec("PRAGMA synchronous = NORMAL");
  } catch (error) {
    database.close();
    throw error;
  }
  return { ...database, path, limits, prefix: "", [Symbol.dispose]: database.close };
}

export function openStore(settings: Settings, home: string = cavemanHome()): Store {
  const path = storePath(home);
  try {
    privateFolder(home);
    createOwnerOnly(path);
    const store = open(path, settings.store);
    recoverPendingCalls(store);
    expire(store);
    return store;
  } catch (cause) {
    if (isCavemanError(cause)) throw cause;
    throw new CavemanError("store_unusable", {
      message: `The store at ${path} cannot be opened: ${errorMessage(cause)}.`,
      hint: "Check its permissions and the free disk space. If it is damaged, move it aside and Caveman starts a new one.",
      cause,
    });
  }
}

const connections = new Map<string, { store: Store; users: number }>();

/** One connection for any number of open conversations. It closes when the last of them has closed its own. */
export function shareStore(settings: Settings): Store {
  const path = storePath();
  const shared = connections.get(path) ?? { store: openStore(settings), users: 0 };
  connections.set(path, shared);
  shared.users++;
  function close(): void {
    if (--shared.users > 0) return;
    connections.delete(path);
    shared.store.close();
  }
  return { ...shared.store, limits: settings.store, close, [Symbol.dispose]: close };
}

/** For work that a mistake in the settings must not stop. Nothing expires, since the user's limit is not known. */
export function openStoreWithoutSettings(): Store {
  return openStore(parseSettings({ store: { expire_after_days: 36_500 } }));
}

/** A store that lasts only as long as the process, for work that must leave the user's own alone. */
export function openScratchStore(settings: Settings): Store {
  return open(":memory:", settings.store);
}

const allows = (mode: number, path: string): boolean => succeeds(() => fs.accessSync(path, mode));

/**
 * The store, for a command that only reports. Even to read, SQLite needs to write beside the file, and a report
 * imports and sums first. So a store that cannot be written is copied, and the copy lasts as long as it is open.
 */
export function openReadableStore(settings: Settings): Store {
  const path = storePath();
  const isWritable = [path, dirname(path)].every((one) => allows(fs.constants.W_OK, one));
  if (isWritable || !allows(fs.constants.R_OK, path)) return openStore(settings);
  const folder = fs.mkdtempSync(join(tmpdir(), "caveman-"));
  try {
    for (const suffix of ["", "-wal"].filter((one) => fs.existsSync(path + one))) {
      fs.copyFileSync(path + suffix, storePath(folder) + suffix, fs.constants.COPYFILE_FICLONE);
      fs.chmodSync(storePath(folder) + suffix, 0o600);
    }
    attempt(() => fs.cpSync(pendingFolder(dirname(path)), pendingFolder(folder), { recursive: true }));
    return openStore(settings, folder);
  } finally {
    // At once, so that not even a killed process leaves stored text where `purge` cannot reach it.
    fs.rmSync(folder, { recursive: true });
  }
}
