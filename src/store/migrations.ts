// The whole schema, as the steps that build it.
import { attempt, CavemanError, succeeds } from "../core/error.ts";
import { type Database, isLockError } from "./store.ts";

const FORMAT_1 = `
  CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    project TEXT,
    optimized INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    exit_code INTEGER,
    check_passed INTEGER,
    notes TEXT NOT NULL DEFAULT '[]'
  );
  CREATE INDEX sessions_by_kind ON sessions (kind, started_at);
  CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    at INTEGER NOT NULL,
    latency_ms REAL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    response_id TEXT,
    thread TEXT,
    subagent TEXT,
    purpose TEXT NOT NULL,
    billing TEXT NOT NULL,
    outcome TEXT NOT NULL,
    http_status INTEGER,
    input INTEGER,
    cache_read INTEGER,
    cache_write INTEGER,
    cache_write_long INTEGER,
    output INTEGER,
    reasoning INTEGER,
    web_searches INTEGER,
    tier TEXT,
    region TEXT,
    usd REAL NOT NULL,
    gap TEXT,
    quota TEXT,
    optimization TEXT,
    -- Set where another session holds this same call, so that totals across sessions count it once.
    repeated INTEGER NOT NULL
  );
  CREATE INDEX calls_by_session ON calls (session_id);
  CREATE INDEX calls_by_response ON calls (response_id);
  -- Use is kept apart from the body, as SQLite rewrites a whole row to change one column.
  CREATE TABLE texts (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, bytes INTEGER NOT NULL, used_at INTEGER NOT NULL);
  CREATE INDEX texts_by_use ON texts (used_at);
  CREATE TABLE text_bodies (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
  CREATE TABLE text_size (bytes INTEGER NOT NULL);
  INSERT INTO text_size VALUES (0);
  CREATE TRIGGER text_added AFTER INSERT ON texts BEGIN
    UPDATE text_size SET bytes = bytes + new.bytes;
  END;
  CREATE TRIGGER text_removed AFTER DELETE ON texts BEGIN
    UPDATE text_size SET bytes = bytes - old.bytes;
    DELETE FROM text_bodies WHERE id = old.id;
  END;
  CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    chain_hash TEXT NOT NULL UNIQUE,
    previous INTEGER,
    kind TEXT NOT NULL,
    tool TEXT,
    call_id TEXT,
    is_error INTEGER NOT NULL,
    opaque_tokens INTEGER,
    text_hash TEXT NOT NULL,
    tokens INTEGER NOT NULL
  );
  CREATE TABLE requests (
    call_id INTEGER PRIMARY KEY,
    cache TEXT NOT NULL,
    preamble INTEGER,
    asked INTEGER,
    sent INTEGER
  );
  CREATE TABLE decisions (key TEXT PRIMARY KEY, used_at INTEGER NOT NULL, value TEXT NOT NULL);
  CREATE INDEX decisions_by_use ON decisions (used_at);
  CREATE TABLE memories (
    id INTEGER PRIMARY KEY,
    scope TEXT NOT NULL,
    text TEXT NOT NULL,
    saved_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    UNIQUE (scope, text)
  );
  CREATE INDEX memories_by_age ON memories (scope, saved_at);
  CREATE INDEX memories_by_expiry ON memories (expires_at);
  CREATE TABLE imported_files (
    path TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified_at REAL NOT NULL,
    offset INTEGER NOT NULL,
    anchor TEXT NOT NULL,
    bad_lines INTEGER NOT NULL,
    cut_short INTEGER NOT NULL,
    state TEXT NOT NULL
  ) WITHOUT ROWID;
  CREATE TABLE session_files (session_id TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (session_id, path)) WITHOUT ROWID;
  CREATE TABLE matched_calls (history_id TEXT PRIMARY KEY, call_id INTEGER NOT NULL UNIQUE) WITHOUT ROWID;
  CREATE TABLE import_marks (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE spend (
    sessionId TEXT NOT NULL, provider TEXT NOT NULL, model TEXT NOT NULL, billing TEXT NOT NULL, outcome TEXT NOT NULL,
    gap TEXT, count INTEGER NOT NULL, firstAt INTEGER NOT NULL, at INTEGER NOT NULL, quotaAt INTEGER,
    input INTEGER, cacheRead INTEGER, cacheWrite INTEGER, output INTEGER, usd REAL NOT NULL
  );
  CREATE INDEX spend_by_session ON spend (sessionId);
  CREATE TABLE spend_summed (last_call INTEGER PRIMARY KEY);
  CREATE TABLE spend_stale (session_id TEXT PRIMARY KEY) WITHOUT ROWID;
  CREATE TRIGGER call_changed AFTER UPDATE ON calls BEGIN
    INSERT OR IGNORE INTO spend_stale VALUES (old.session_id), (new.session_id);
  END;
  CREATE TRIGGER call_removed AFTER DELETE ON calls BEGIN
    INSERT OR IGNORE INTO spend_stale VALUES (old.session_id);
    UPDATE spend_summed SET last_call = min(last_call, coalesce((SELECT max(id) FROM calls), 0));
  END;
  CREATE TABLE analyses (session_id TEXT PRIMARY KEY, record TEXT NOT NULL, method TEXT NOT NULL, report TEXT NOT NULL);`;

/** About what a row takes on disk, with its indexes. */
export const BLOCK_BYTES = 200;
export const REQUEST_BYTES = 50;

const countedInSize = (table: string, bytes: number): string => `
  UPDATE text_size SET bytes = bytes + ${bytes} * (SELECT count(*) FROM ${table});
  CREATE TRIGGER ${table}_added AFTER INSERT ON ${table} BEGIN UPDATE text_size SET bytes = bytes + ${bytes}; END;
  CREATE TRIGGER ${table}_removed AFTER DELETE ON ${table} BEGIN UPDATE text_size SET bytes = bytes - ${bytes}; END;`;

const FORMAT_2 = `
  ALTER TABLE sessions ADD COLUMN tenant TEXT;

  CREATE TABLE inspections (agent TEXT NOT NULL, project TEXT NOT NULL, at INTEGER NOT NULL, items TEXT NOT NULL, PRIMARY KEY (agent, project));
  CREATE TABLE surveys (key TEXT PRIMARY KEY, stamp TEXT NOT NULL, survey TEXT NOT NULL);
  ALTER TABLE sessions ADD COLUMN lean TEXT;
  -- The conversations that began with the first definition of the retrieve tool, which their reasoning may be bound to.
  CREATE TABLE first_tool_threads AS SELECT DISTINCT thread, subagent FROM calls
    WHERE thread IS NOT NULL AND session_id IN (SELECT id FROM sessions WHERE optimized);
  CREATE INDEX first_tool_threads_by_thread ON first_tool_threads (thread);
  -- Other tables name a text by its id and this random value, never by its hash, which would outlive the
  -- text and confirm a guess at it. An id alone will not do, as SQLite uses ids again.
  ALTER TABLE texts ADD COLUMN nonce TEXT;
  UPDATE texts SET nonce = hex(randomblob(8));
  -- Blocks name their text by reference in place of its hash, and both tables expire and count toward the limit.
  -- No row's used_at is later than that of a block which it needs, so deleting by age never breaks a chain.
  ALTER TABLE blocks RENAME COLUMN text_hash TO text_reference;
  ALTER TABLE blocks ADD COLUMN used_at INTEGER;
  ALTER TABLE requests ADD COLUMN used_at INTEGER;
  UPDATE blocks SET chain_hash = 'format 1:' || id, used_at = unixepoch() * 1000, text_reference = renamed.reference
    FROM (
      SELECT text_reference AS old, coalesce(texts.id || ':' || nonce, 'gone:' || min(blocks.id)) AS reference
      FROM blocks LEFT JOIN texts ON hash = text_reference GROUP BY text_reference
    ) AS renamed WHERE text_reference = renamed.old;
  UPDATE requests SET used_at = coalesce((SELECT min(used_at) FROM blocks), 0);
  CREATE INDEX blocks_by_use ON blocks (used_at);
  CREATE INDEX requests_by_use ON requests (used_at);
  ${countedInSize("blocks", BLOCK_BYTES)}
  ${countedInSize("requests", REQUEST_BYTES)}
  -- A scope is a hash, so a tenant's notes are found by trying each agent and namespace that has been in use.
  -- Format 1 did not record namespaces; an agent's id is the likeliest one.
  CREATE TABLE memory_namespaces (agent TEXT NOT NULL, namespace TEXT NOT NULL, PRIMARY KEY (agent, namespace));
  INSERT INTO memory_namespaces SELECT DISTINCT agent, agent FROM sessions WHERE kind = 'run';
  -- A lease is kept apart from the body, as SQLite rewrites a whole row to change one column.
  CREATE TABLE saved_conversations (key TEXT PRIMARY KEY, used_at INTEGER NOT NULL, body BLOB NOT NULL);
  CREATE INDEX saved_conversations_by_use ON saved_conversations (used_at);
  CREATE TRIGGER conversation_saved AFTER INSERT ON saved_conversations BEGIN
    UPDATE text_size SET bytes = bytes + length(new.body);
  END;
  CREATE TRIGGER conversation_removed AFTER DELETE ON saved_conversations BEGIN
    UPDATE text_size SET bytes = bytes - length(old.body);
  END;
  CREATE TABLE conversation_leases (
    key TEXT PRIMARY KEY, token TEXT NOT NULL, pid INTEGER NOT NULL, namespace TEXT NOT NULL, expires_at INTEGER NOT NULL
  ) WITHOUT ROWID;
  -- A call that the cap refuses is never sent, so it has no row in calls.
  CREATE TABLE refusals (session_id TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
  -- What learn has replayed. It holds only figures.
  CREATE TABLE forecasts (name TEXT PRIMARY KEY, inputs TEXT NOT NULL, forecasts TEXT NOT NULL);
  -- Rows of decisions, which are in the clear, are still read. They are sealed when purged or expired.
  CREATE TABLE sealed_decisions (name TEXT PRIMARY KEY, durable INTEGER NOT NULL, used_at INTEGER NOT NULL, value BLOB NOT NULL);
  CREATE INDEX sealed_decisions_by_use ON sealed_decisions (durable, used_at);
  -- A log's copy of a call that Caveman recorded is kept, marked as repeated, and paired with it in matched_calls.
  -- Format 1 deleted those copies and missed some calls, so every file is read again and every sum is made again.
  ALTER TABLE calls ADD COLUMN project TEXT;
  ALTER TABLE calls ADD COLUMN called_tool TEXT;
  ALTER TABLE calls ADD COLUMN cache_changes TEXT;
  ALTER TABLE calls ADD COLUMN log_key TEXT;
  ALTER TABLE calls ADD COLUMN line_id TEXT;
  ALTER TABLE calls ADD COLUMN request_id TEXT;
  DROP INDEX calls_by_response;
  UPDATE calls SET log_key = response_id, response_id = iif(response_id GLOB '~*', NULL, response_id)
    WHERE session_id IN (SELECT id FROM sessions WHERE kind = 'history');
  CREATE INDEX calls_by_response ON calls (response_id, at) WHERE log_key IS NULL;
  CREATE INDEX calls_by_thread ON calls (thread) WHERE log_key IS NULL;
  CREATE INDEX calls_by_log_key ON calls (log_key) WHERE log_key IS NOT NULL;
  CREATE TABLE subagent_threads (thread TEXT PRIMARY KEY, session_id TEXT NOT NULL) WITHOUT ROWID;
  ALTER TABLE imported_files DROP COLUMN offset;
  ALTER TABLE imported_files DROP COLUMN cut_short;
  ALTER TABLE imported_files RENAME COLUMN anchor TO cursor;
  UPDATE imported_files SET size = 0, cursor = '';
  CREATE INDEX imported_files_by_thread ON imported_files (state ->> 'thread');
  DELETE FROM import_marks WHERE name IN ('catalog', 'settled_call');
  DELETE FROM spend;
  DELETE FROM spend_summed;
  CREATE TABLE packs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL, thread TEXT NOT NULL, first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL, count INTEGER NOT NULL, billing TEXT NOT NULL, sums TEXT NOT NULL, hashes BLOB NOT NULL,
    calls TEXT NOT NULL
  );
  CREATE INDEX packs_by_session ON packs (session_id);
  ALTER TABLE calls ADD COLUMN branch TEXT;
  ALTER TABLE calls ADD COLUMN subagent_type TEXT;
  ALTER TABLE spend ADD COLUMN branch TEXT;
  ALTER TABLE spend ADD COLUMN subagent TEXT;
  ALTER TABLE spend ADD COLUMN purpose TEXT;
  ALTER TABLE sessions ADD COLUMN cap_usd REAL;
  ALTER TABLE spend ADD COLUMN thread TEXT;
  ALTER TABLE spend ADD COLUMN project TEXT;`;

const FORMAT_3 = `
  -- SQLite copies a value twice to write it. So of a very large text, text_bodies holds only the first piece.
  CREATE TABLE text_pieces (id INTEGER PRIMARY KEY, text_id INTEGER NOT NULL, body BLOB NOT NULL);
  CREATE INDEX text_pieces_by_text ON text_pieces (text_id);
  CREATE TRIGGER text_pieces_removed AFTER DELETE ON texts BEGIN DELETE FROM text_pieces WHERE text_id = old.id; END;`;

/** Entry N takes a store from format N to N + 1. Once released, an entry never changes: add another. */
export const MIGRATIONS: string[] = [FORMAT_1, FORMAT_2, FORMAT_3];

const readFormat = (database: Database): number =>
  database.get<{ user_version: number }>("PRAGMA user_version")?.user_version ?? 0;

export function migrate(database: Database, path: string, migrations: string[] = MIGRATIONS): void {
  const format = readFormat(database);
  if (format === migrations.length) return;
  if (format > migrations.length) {
    throw new CavemanError("store_too_new", {
      message: `The store at ${path} has format ${format}; this Caveman reads up to ${migrations.length}. It was not changed.`,
      hint: "Upgrade Caveman, or set CAVEMAN_HOME to another folder.",
    });
  }
  enableWriteAheadLog(database);
  database.transaction(() => {
    // Another process may have migrated while this one waited for the lock.
    for (const sql of migrations.slice(readFormat(database))) database.exec(sql);
    database.exec(`PRAGMA user_version = ${migrations.length}`);
  });
  // Format 1 left expired text readable in the file's free space. Without room for the copy that VACUUM makes, the
  // store works all the same, and `purge` tries again.
  if (format === 1 && succeeds(() => database.exec("VACUUM"))) attempt(() => database.emptyLog({ wait: false }));
}

/** SQLite does not wait for a lock when it changes the journal mode, so processes that start together take turns. */
function enableWriteAheadLog(database: Database): void {
  for (const deadline = Date.now() + 2000; ; ) {
    try {
      database.exec("PRAGMA journal_mode = WAL");
      return;
    } catch (error) {
      if (Date.now() > deadline || !isLockError(error)) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    }
  }
}
