-- Stores of format 1 were written with and without what this adds, so it assumes neither.
-- The column `jobs.memo`, which is sealed, has been added by now: SQL cannot ask whether it is there.

DROP INDEX jobs_by_cache_key;
CREATE INDEX jobs_by_cache_key ON jobs (cache_key, finished) WHERE cache_key IS NOT NULL;

-- Keys and events outlive their jobs, so they count by themselves.
CREATE TRIGGER IF NOT EXISTS key_added AFTER INSERT ON idempotency_keys BEGIN
    UPDATE totals SET bytes = bytes + 256;
END;

CREATE TRIGGER IF NOT EXISTS key_removed AFTER DELETE ON idempotency_keys BEGIN
    UPDATE totals SET bytes = bytes - 256;
END;

CREATE TRIGGER IF NOT EXISTS event_added AFTER INSERT ON events BEGIN
    UPDATE totals SET bytes = bytes + length(new.payload) + 256;
END;

CREATE TRIGGER IF NOT EXISTS event_removed AFTER DELETE ON events BEGIN
    UPDATE totals SET bytes = bytes - length(old.payload) - 256;
END;

UPDATE totals SET bytes = (SELECT coalesce(sum(size + length(head) + 512), 0) FROM bodies)
                        + (SELECT count(*) * 256 FROM idempotency_keys)
                        + (SELECT coalesce(sum(length(payload) + 256), 0) FROM events);

-- What one process has done that another should hear of: an operator's command, or both sides of an upgrade.
CREATE TABLE news (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    holder  INTEGER NOT NULL,
    message TEXT    NOT NULL,
    expires INTEGER NOT NULL
) STRICT;
