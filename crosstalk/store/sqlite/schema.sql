-- Each record is JSON in `body`. The other columns exist to be searched or counted. Times are Unix seconds.

CREATE TABLE IF NOT EXISTS sessions (
    n INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, active REAL NOT NULL,
    -- Null until the session itself is saved.
    started REAL, unreviewed INTEGER, mode TEXT, channel TEXT, inquiry TEXT, rating INTEGER, resolved INTEGER, body TEXT
);
CREATE INDEX IF NOT EXISTS sessions_listed ON sessions (started, mode, rating, resolved, channel, inquiry);
CREATE INDEX IF NOT EXISTS sessions_active ON sessions (active);
CREATE INDEX IF NOT EXISTS sessions_unreviewed ON sessions (active) WHERE unreviewed;

-- See `ownership.py`. A row outlives its session as a tombstone, which has a time in `deleted`.
CREATE TABLE IF NOT EXISTS ownerships (
    id TEXT PRIMARY KEY, owner TEXT, revision INTEGER NOT NULL, deleted_revision INTEGER NOT NULL DEFAULT 0,
    event_batch_count INTEGER NOT NULL DEFAULT 0, deleted REAL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS ownerships_deleted ON ownerships (deleted) WHERE deleted IS NOT NULL;

CREATE TABLE IF NOT EXISTS turns (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE, position INTEGER NOT NULL,
    -- Null except in the agent's spoken turns.
    spoken_at REAL, gap_step INTEGER, cut INTEGER NOT NULL, body TEXT NOT NULL,
    UNIQUE (session, position)
);
CREATE INDEX IF NOT EXISTS turns_spoken ON turns (spoken_at, gap_step, cut) WHERE spoken_at IS NOT NULL;

-- Not FTS5, which keeps deleted words in its segments until they happen to be merged.
CREATE TABLE IF NOT EXISTS terms (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE, term TEXT NOT NULL, PRIMARY KEY (session, term)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS terms_term ON terms (term);

CREATE TABLE IF NOT EXISTS events (
    piece INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_session ON events (session);

CREATE TABLE IF NOT EXISTS audio (
    piece INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE, pcm BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS audio_session ON audio (session);

CREATE TABLE IF NOT EXISTS notes (
    id TEXT PRIMARY KEY, session TEXT NOT NULL, kind TEXT NOT NULL, done INTEGER NOT NULL, at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS notes_listed ON notes (kind, done, at);
CREATE INDEX IF NOT EXISTS notes_session ON notes (session);

CREATE TABLE IF NOT EXISTS webhook_deliveries (
    id TEXT PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE, receiver TEXT NOT NULL,
    status TEXT NOT NULL, queued REAL NOT NULL, due REAL, version INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS webhook_deliveries_due ON webhook_deliveries (receiver, due) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS webhook_deliveries_listed ON webhook_deliveries (status, queued);
CREATE INDEX IF NOT EXISTS webhook_deliveries_session ON webhook_deliveries (session);

CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, body TEXT NOT NULL, text BLOB NOT NULL, passages BLOB NOT NULL);

CREATE TABLE IF NOT EXISTS orders (
    key TEXT PRIMARY KEY, created REAL NOT NULL, status TEXT NOT NULL, sample INTEGER NOT NULL, text TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS orders_listed ON orders (created DESC, key, status, text);
CREATE INDEX IF NOT EXISTS orders_sample ON orders (sample) WHERE sample;

-- The email addresses and tracking numbers of the orders.
CREATE TABLE IF NOT EXISTS order_lookup_keys (
    order_key TEXT NOT NULL REFERENCES orders ON DELETE CASCADE, value TEXT NOT NULL, PRIMARY KEY (order_key, value)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS order_lookup_keys_value ON order_lookup_keys (value);

CREATE TABLE IF NOT EXISTS operators (id TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The members of the expiring sets.
CREATE TABLE IF NOT EXISTS tries (
    key TEXT NOT NULL, value TEXT NOT NULL, expires REAL NOT NULL, PRIMARY KEY (key, value)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS singles (name TEXT PRIMARY KEY, value NOT NULL);
INSERT OR IGNORE INTO singles VALUES ('documents_revision', 0), ('shop', '{}');
