-- Times are milliseconds since the Unix epoch. Columns marked "sealed" are encrypted with the folder's key.

CREATE TABLE jobs (
    seq              INTEGER PRIMARY KEY,
    id               TEXT    NOT NULL UNIQUE,
    number           INTEGER NOT NULL,
    api              TEXT    NOT NULL,
    operation        TEXT    NOT NULL,
    caller           TEXT    NOT NULL,
    audience         TEXT,             -- NULL under `auth: none`
    scopes           TEXT    NOT NULL, -- a JSON array
    request_id       TEXT    NOT NULL,
    status           TEXT    NOT NULL,
    created          INTEGER NOT NULL,
    started          INTEGER,
    finished         INTEGER,
    expires          INTEGER,
    keep             INTEGER NOT NULL,
    error            TEXT,             -- JSON
    terms            BLOB    NOT NULL, -- the digest of a document
    batch            TEXT,             -- JSON
    idempotency_key  BLOB,
    cache_key        BLOB,
    is_shareable     INTEGER NOT NULL DEFAULT 0,
    notifies         INTEGER NOT NULL,
    holder           INTEGER,
    fence            INTEGER NOT NULL DEFAULT 1,
    cancel_requested INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX jobs_by_caller ON jobs (caller, number) WHERE audience IS NOT NULL;
CREATE INDEX jobs_unfinished ON jobs (holder) WHERE finished IS NULL;
CREATE INDEX jobs_unknown ON jobs (seq) WHERE status = 'unknown';
CREATE INDEX jobs_by_expiry ON jobs (expires) WHERE expires IS NOT NULL;
CREATE INDEX jobs_by_cache_key ON jobs (cache_key) WHERE cache_key IS NOT NULL;

CREATE TABLE bodies (
    job    INTEGER NOT NULL,
    kind   TEXT    NOT NULL, -- 'input' or 'output'
    head   BLOB    NOT NULL, -- sealed for an input; JSON for an output
    size   INTEGER NOT NULL,
    digest BLOB    NOT NULL,
    file   TEXT,             -- its name under bodies/, or else:
    bytes  BLOB,
    PRIMARY KEY (job, kind)
) STRICT;

CREATE TABLE idempotency_keys (
    name    BLOB PRIMARY KEY,
    input   BLOB NOT NULL,
    job     TEXT NOT NULL,
    expires INTEGER -- NULL until its job ends
) STRICT, WITHOUT ROWID;

CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires) WHERE expires IS NOT NULL;

CREATE TABLE documents (
    digest  BLOB PRIMARY KEY,
    needs   BLOB,
    content BLOB NOT NULL -- sealed
) STRICT;

CREATE TABLE events (
    id        TEXT    PRIMARY KEY,
    api       TEXT    NOT NULL,
    operation TEXT    NOT NULL,
    payload   BLOB    NOT NULL,
    attempts  INTEGER NOT NULL DEFAULT 0,
    due       INTEGER NOT NULL
) STRICT;

CREATE INDEX events_by_due ON events (due);

-- Running counts, so that a quota costs one look-up.
CREATE TABLE callers (
    caller      TEXT    PRIMARY KEY,
    last_number INTEGER NOT NULL DEFAULT 0,
    unfinished  INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE totals (bytes INTEGER NOT NULL) STRICT;
INSERT INTO totals VALUES (0);

CREATE TRIGGER job_ended_or_retried AFTER UPDATE OF finished ON jobs
WHEN (old.finished IS NULL) != (new.finished IS NULL) BEGIN
    INSERT INTO callers (caller) VALUES (new.caller) ON CONFLICT DO NOTHING;
    UPDATE callers SET unfinished = unfinished + iif(new.finished IS NULL, 1, -1) WHERE caller = new.caller;
    DELETE FROM callers WHERE caller = new.caller AND unfinished = 0 AND last_number = 0;
END;

-- Each body counts 512 bytes more than it has, for the rows around it.
CREATE TRIGGER body_added AFTER INSERT ON bodies BEGIN
    UPDATE totals SET bytes = bytes + new.size + length(new.head) + 512;
END;

CREATE TRIGGER body_removed AFTER DELETE ON bodies BEGIN
    UPDATE totals SET bytes = bytes - old.size - length(old.head) - 512;
END;
