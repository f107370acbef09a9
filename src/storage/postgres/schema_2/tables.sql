-- Replicas of schema 1 may still be running, so `bodies` keeps its columns and each function still takes their arguments.

-- The store's own clock, which times `since`, `expires`, `due` and `saved` of jobs, keys, bodies, events, documents and
-- leases. Replicas advance it by their monotonic clocks, so a wall clock that jumps does not move it. `created`, `started`
-- and `finished` are by the wall clock, and are only shown.
CREATE TABLE clock (
    time bigint NOT NULL,
    wall bigint NOT NULL -- this server's wall clock at that reading
);

-- It starts at the last time that the store knows of, since the wall clock may be wrong now.
INSERT INTO clock VALUES (least(now_ms(), greatest(
    (SELECT max(expires) FROM holders),
    (SELECT max(coalesce(finished, started, created)) FROM jobs))), now_ms());

ALTER TABLE jobs
    ADD since       bigint,  -- when it ended or started or, if queued, when its first attempt failed
    ADD is_promised boolean DEFAULT true; -- whether a caller has had 202 for it; NULL until that is decided
ALTER TABLE jobs ALTER is_promised DROP DEFAULT;

-- `caller` is a digest, and is empty where schema 1 kept none.
ALTER TABLE idempotency_keys
    ADD caller  bytea   NOT NULL DEFAULT '',
    ADD is_free boolean NOT NULL DEFAULT false; -- it may make a new job, and until it does, its old one may be retried
ALTER TABLE events ADD caller bytea NOT NULL DEFAULT '';

UPDATE jobs SET since = coalesce(finished, started), expires = CASE WHEN status <> 'unknown' THEN expires END;
UPDATE idempotency_keys k SET caller = caller_digest(j.caller), expires = CASE WHEN j.status <> 'unknown' THEN k.expires END
FROM jobs j WHERE j.id = k.job;

CREATE INDEX jobs_by_cache_age ON jobs (cache_key, since) WHERE cache_key IS NOT NULL AND finished IS NOT NULL;
CREATE INDEX jobs_failed ON jobs (seq) WHERE status = 'failed';
CREATE INDEX events_by_source ON events (api, operation, due);
DROP INDEX events_by_due;

-- Each caller's part of `totals`. Each connection has rows of its own, which `tidy` folds into those of backend 0.
CREATE TABLE usage (
    caller  bytea   NOT NULL,
    backend integer NOT NULL,
    bytes   bigint  NOT NULL,
    PRIMARY KEY (caller, backend)
);

INSERT INTO usage SELECT caller, 0, sum(bytes) FROM (
    SELECT caller_digest(caller), size + length(head) + 512 FROM bodies JOIN jobs ON seq = job
    UNION ALL SELECT caller, 256 FROM idempotency_keys
    UNION ALL SELECT caller, coalesce(length(payload), length(job)) + 256 FROM events
) charges (caller, bytes) GROUP BY caller;
