-- These columns have been added by now:
--   jobs.since                when it ended or started or, if queued, when its first attempt failed
--   jobs.is_promised          whether a caller has had 202 for it; NULL until that is decided
--   idempotency_keys.is_free  the key may make a new job, and until it does, its old one may be retried
--   idempotency_keys.caller, events.caller
-- `bodies.kind` may be 'reply' too: what the backend sent to a job that is `unknown`.

-- `created`, `started` and `finished` are by the wall clock, and are only shown. `since`, `expires` and
-- `due` are by this clock. It starts at the last time that the store knows of, since the wall clock may be wrong now.
CREATE TABLE IF NOT EXISTS clock (
    time   INTEGER NOT NULL,
    wall   INTEGER NOT NULL, -- the wall clock, the boot's id and the system's uptime at that reading
    boot   TEXT,
    uptime INTEGER NOT NULL
) STRICT;

INSERT INTO clock
SELECT min(unixepoch() * 1000, coalesce(
           (SELECT max(coalesce(finished, started, created)) FROM jobs),
           (SELECT min(expires) - 86400000 FROM idempotency_keys),
           unixepoch() * 1000)), 0, NULL, 0
WHERE NOT EXISTS (SELECT 1 FROM clock);

UPDATE jobs SET since = coalesce(finished, started), is_promised = 1;
UPDATE jobs SET expires = NULL WHERE status = 'unknown';
UPDATE idempotency_keys SET expires = NULL WHERE job IN (SELECT id FROM jobs WHERE status = 'unknown');
UPDATE idempotency_keys SET caller = coalesce((SELECT caller FROM jobs WHERE id = job), '');

CREATE INDEX IF NOT EXISTS jobs_by_cache_age ON jobs (cache_key, since) WHERE cache_key IS NOT NULL AND finished IS NOT NULL;
CREATE INDEX IF NOT EXISTS events_by_source ON events (api, operation, due);
DROP INDEX IF EXISTS events_by_due;

-- Each caller's part of `totals`. What an earlier format kept with no caller has the empty one.
CREATE TABLE IF NOT EXISTS usage (
    caller TEXT    PRIMARY KEY,
    bytes  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS usage_by_bytes ON usage (bytes);

-- Inserting into this view adds to both counts.
CREATE VIEW IF NOT EXISTS charges AS SELECT caller, bytes FROM usage;

CREATE TRIGGER IF NOT EXISTS charged INSTEAD OF INSERT ON charges BEGIN
    UPDATE totals SET bytes = bytes + new.bytes;
    INSERT INTO usage VALUES (new.caller, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
    DELETE FROM usage WHERE caller = new.caller AND bytes = 0;
END;

DROP TRIGGER body_added;
DROP TRIGGER body_removed;
DROP TRIGGER key_added;
DROP TRIGGER key_removed;
DROP TRIGGER event_added;
DROP TRIGGER event_removed;

-- A job's bodies are deleted before the job is.
CREATE TRIGGER body_added AFTER INSERT ON bodies BEGIN
    INSERT INTO charges SELECT caller, new.size + length(new.head) + 512 FROM jobs WHERE seq = new.job;
END;

CREATE TRIGGER body_removed AFTER DELETE ON bodies BEGIN
    INSERT INTO charges SELECT caller, -(old.size + length(old.head) + 512) FROM jobs WHERE seq = old.job;
END;

CREATE TRIGGER key_added AFTER INSERT ON idempotency_keys BEGIN
    INSERT INTO charges VALUES (new.caller, 256);
END;

CREATE TRIGGER key_removed AFTER DELETE ON idempotency_keys BEGIN
    INSERT INTO charges VALUES (old.caller, -256);
END;

CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
    INSERT INTO charges VALUES (new.caller, length(new.payload) + 256);
END;

CREATE TRIGGER event_removed AFTER DELETE ON events BEGIN
    INSERT INTO charges VALUES (old.caller, -(length(old.payload) + 256));
END;

DELETE FROM usage;
UPDATE totals SET bytes = 0;
INSERT INTO charges SELECT caller, sum(size + length(head) + 512) FROM bodies JOIN jobs ON seq = job GROUP BY caller;
INSERT INTO charges SELECT caller, count(*) * 256 FROM idempotency_keys GROUP BY caller;
INSERT INTO charges SELECT caller, sum(length(payload) + 256) FROM events GROUP BY caller;
