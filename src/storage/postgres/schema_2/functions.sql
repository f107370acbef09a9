-- Locks are taken in one order: a job, its caller, its key. A submission locks no job that exists.

-- Between two heartbeats the wall clock fills in, for a little longer than they are apart.
CREATE FUNCTION store_ms() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT time + least(greatest(now_ms() - wall, 0), 1500) FROM clock);
END $$;

-- Advances the clock to a replica's reading of it, which is NULL before its first heartbeat.
CREATE FUNCTION tick(reading bigint) RETURNS bigint LANGUAGE sql AS $$
    UPDATE clock SET time = greatest(time, coalesce(reading, store_ms())), wall = now_ms() RETURNING time
$$;

-- Renews a lease, and returns the holder's id, which is a new one if it had been taken for dead.
CREATE OR REPLACE FUNCTION beat(me bigint, lease bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    steady bigint;
BEGIN
    -- A replica of schema 1 has not called `tick`.
    PERFORM tick(NULL) FROM clock WHERE wall <> now_ms();
    UPDATE holders SET expires = store_ms() + lease,
        steady_since = CASE WHEN expires < store_ms() + lease / 2 THEN store_ms() ELSE steady_since END
    WHERE id = me RETURNING steady_since INTO steady;
    IF NOT FOUND THEN
        -- Random, since a sequence may give an id again after a failover.
        me := hashtextextended(gen_random_uuid()::text, 0) | 1;
        steady := store_ms() - lease / 2;
        INSERT INTO holders VALUES (me, store_ms() + lease, steady);
    END IF;
    -- What kept this replica away may have kept the others away too, so they get time to come back.
    IF steady + lease <= store_ms() THEN
        DELETE FROM holders WHERE id IN (SELECT id FROM holders WHERE expires < store_ms() FOR UPDATE SKIP LOCKED);
    END IF;
    RETURN me;
END $$;

CREATE OR REPLACE FUNCTION document(job jobs) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', job.id, 'number', job.number, 'api', job.api, 'operation', job.operation, 'status', job.status,
        'created', job.created, 'started', job.started, 'finished', job.finished, 'error', job.error,
        'since_in', job.since - store_ms(), 'expires_in', job.expires - store_ms(),
        'caller', job.caller, 'audience', job.audience, 'scopes', job.scopes,
        'request_id', job.request_id)::text
$$;

CREATE OR REPLACE FUNCTION is_kept(job jobs) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT job.expires IS NULL OR job.expires > store_ms()
$$;

CREATE FUNCTION charge(payer bytea, more bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM charge(more);
    INSERT INTO usage VALUES (payer, pg_backend_pid(), more)
    ON CONFLICT (caller, backend) DO UPDATE SET bytes = usage.bytes + more;
END $$;

CREATE FUNCTION caller_bytes(payer bytea) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(bytes), 0)::bigint FROM usage WHERE caller = payer
$$;

-- What is stored, less what callers have beyond the largest share. Only a store that holds more than that reads every caller.
CREATE FUNCTION counted_bytes(largest_share bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT total - CASE WHEN total <= largest_share THEN 0 ELSE (
        SELECT coalesce(sum(own - largest_share), 0)::bigint
        FROM (SELECT sum(bytes) FROM usage GROUP BY caller) callers (own) WHERE own > largest_share) END
    FROM stored_bytes() total
$$;

-- A job's bodies are deleted before the job is, so that their caller can still be found.
CREATE FUNCTION job_removed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM bodies WHERE job = OLD.seq;
    -- The key of an unknown job has no end yet.
    IF OLD.status = 'unknown' THEN
        UPDATE idempotency_keys SET expires = store_ms() + greatest(OLD.keep, 86400000) WHERE name = OLD.idempotency_key AND job = OLD.id;
    END IF;
    RETURN OLD;
END $$;

CREATE TRIGGER job_removed BEFORE DELETE ON jobs FOR EACH ROW EXECUTE FUNCTION job_removed();

-- Each body counts 512 bytes more than it has, for the rows around it.
CREATE OR REPLACE FUNCTION body_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        UPDATE large_bodies SET expires = 0 WHERE name = OLD.large;
        PERFORM charge(caller_digest(caller), -(OLD.size + length(OLD.head) + 512)) FROM jobs WHERE seq = OLD.job;
        RETURN NULL;
    END IF;
    IF NEW.large IS NOT NULL THEN
        UPDATE large_bodies SET expires = NULL WHERE name = NEW.large;
        IF NEW.size IS DISTINCT FROM (SELECT sum(length(bytes)) FROM pieces WHERE body = NEW.large) THEN
            RAISE 'a large body has lost some of its pieces';
        END IF;
    END IF;
    PERFORM charge(caller_digest(caller), NEW.size + length(NEW.head) + 512) FROM jobs WHERE seq = NEW.job;
    RETURN NULL;
END $$;

-- Keys and events outlive their jobs, so they count by themselves.
CREATE OR REPLACE FUNCTION key_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM charge(coalesce(NEW.caller, OLD.caller), CASE TG_OP WHEN 'INSERT' THEN 256 ELSE -256 END);
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION event_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM charge(coalesce(NEW.caller, OLD.caller), CASE TG_OP
        WHEN 'INSERT' THEN coalesce(length(NEW.payload), length(NEW.job)) + 256
        ELSE -coalesce(length(OLD.payload), length(OLD.job)) - 256 END);
    RETURN NULL;
END $$;

-- Checks the key, the cache and the quotas, and adds the job. Repeating it finds the job that it added.
CREATE OR REPLACE FUNCTION submit(
    job_row text, body bodies, key_inputs bytea[], reuse_for bigint, most_unfinished bigint, most_bytes bigint,
    OUT outcome text, OUT found_job text
) LANGUAGE plpgsql AS $$
DECLARE
    added jobs := json_populate_record(NULL::jobs, job_row::json);
    own callers;
    key idempotency_keys;
    largest_share bigint := most_bytes / 3 * 2;
    counted bigint;
    held bigint;
BEGIN
    INSERT INTO callers AS c (digest) VALUES (caller_digest(added.caller))
    ON CONFLICT (digest) DO UPDATE SET unfinished = c.unfinished RETURNING * INTO own;
    SELECT 'new', document(j) INTO outcome, found_job FROM jobs j WHERE j.id = added.id;
    IF outcome IS NULL AND added.idempotency_key IS NOT NULL THEN
        SELECT * INTO key FROM idempotency_keys
        WHERE name = added.idempotency_key AND NOT is_free AND (expires IS NULL OR expires > store_ms());
        IF key.input <> ALL (key_inputs) THEN
            outcome := 'conflict';
        ELSIF FOUND THEN
            SELECT document(j) INTO found_job FROM jobs j WHERE j.id = key.job AND is_kept(j);
            outcome := CASE WHEN FOUND THEN 'repeated' ELSE 'gone' END;
        END IF;
    ELSIF outcome IS NULL AND added.cache_key IS NOT NULL THEN
        -- One statement, so that a job which ends meanwhile is found in one half or the other.
        SELECT 'reused', earlier INTO outcome, found_job FROM (
            (SELECT document(j) FROM jobs j WHERE j.cache_key = added.cache_key AND j.finished IS NOT NULL AND j.since > store_ms() - reuse_for
             AND is_kept(j) AND (j.caller = added.caller OR j.is_shareable) ORDER BY j.since DESC LIMIT 1)
            UNION ALL
            (SELECT document(j) FROM jobs j WHERE j.cache_key = added.cache_key AND j.finished IS NULL
             AND j.caller = added.caller AND NOT j.cancel_requested LIMIT 1)
        ) candidates (earlier) LIMIT 1;
    END IF;
    IF outcome IS NULL THEN
        -- The rule of `Quotas::check`, applied here under the caller's lock.
        counted := counted_bytes(largest_share);
        held := caller_bytes(own.digest);
        outcome := CASE
            WHEN own.unfinished >= most_unfinished THEN 'too_many_jobs'
            WHEN counted + body.size > most_bytes THEN 'too_many_bytes'
            WHEN held + body.size > CASE held WHEN 0 THEN largest_share
                ELSE (most_bytes - counted + least(held, largest_share)) / 3 * 2 END THEN 'share_full' END;
    END IF;
    IF outcome IS NOT NULL THEN
        UPDATE large_bodies SET expires = 0 WHERE name = body.large AND expires IS NOT NULL;
        DELETE FROM callers WHERE digest = own.digest AND unfinished = 0 AND last_number = 0;
        RETURN;
    END IF;

    -- If this is a repeat by a replica that was taken for dead, another may have run the job and let it expire.
    IF NOT EXISTS (SELECT FROM holders WHERE id = added.holder) THEN
        RAISE 'this replica has lost its lease';
    END IF;
    IF added.audience IS NOT NULL THEN
        UPDATE callers SET last_number = last_number + 1 WHERE digest = own.digest RETURNING last_number INTO added.number;
    END IF;
    INSERT INTO jobs (id, number, api, operation, caller, audience, scopes, request_id, status, created, keep, terms,
                      memo, idempotency_key, cache_key, notifies, holder)
    VALUES (added.id, added.number, added.api, added.operation, added.caller, added.audience, added.scopes, added.request_id, 'queued',
            now_ms(), added.keep, added.terms, added.memo, added.idempotency_key, added.cache_key, added.notifies, added.holder)
    RETURNING * INTO added;
    INSERT INTO bodies VALUES (added.seq, 'input', body.head, body.size, body.digest, body.large, body.bytes);
    IF added.idempotency_key IS NOT NULL THEN
        INSERT INTO idempotency_keys VALUES (added.idempotency_key, key_inputs[1], added.id, NULL, own.digest)
        ON CONFLICT (name) DO UPDATE SET input = excluded.input, job = excluded.job, expires = NULL, is_free = false;
    END IF;
    outcome := 'new';
    found_job := document(added);
END $$;

DROP FUNCTION end_job;

-- Ends a job under a fence or, with none, settles an unknown one. NULL if that is not allowed.
-- Repeating it under the same fence finds the job as it ended.
CREATE FUNCTION end_job(
    job_id text, under bigint, new_status text, new_error text, is_reusable boolean, is_for_all boolean,
    key_life bigint, event_id text, output bodies,
    keeps_input boolean DEFAULT false, frees_key boolean DEFAULT false, reply bodies DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ended jobs;
BEGIN
    UPDATE jobs SET status = new_status, finished = now_ms(), since = store_ms(), error = new_error,
        expires = CASE WHEN new_status <> 'unknown' THEN store_ms() + keep END,
        holder = NULL, cache_key = CASE WHEN is_reusable THEN cache_key END, is_shareable = is_for_all
    WHERE id = job_id AND CASE WHEN under IS NULL THEN status = 'unknown' ELSE fence = under AND finished IS NULL END
    RETURNING * INTO ended;
    IF NOT FOUND THEN
        UPDATE large_bodies SET expires = 0 WHERE name IN (output.large, reply.large) AND expires IS NOT NULL;
        RETURN (SELECT document(j) FROM jobs j WHERE id = job_id AND fence = under AND status = new_status);
    END IF;
    DELETE FROM bodies WHERE job = ended.seq AND (kind <> 'input' OR NOT (keeps_input OR ended.status = 'unknown'));
    INSERT INTO bodies VALUES (ended.seq, 'output', output.head, output.size, output.digest, output.large, output.bytes);
    IF reply.head IS NOT NULL THEN
        INSERT INTO bodies VALUES (ended.seq, 'reply', reply.head, reply.size, reply.digest, reply.large, reply.bytes);
    END IF;
    UPDATE idempotency_keys SET is_free = frees_key, expires = CASE
        WHEN key_life IS NULL THEN 0
        WHEN ended.expires IS NOT NULL THEN greatest(store_ms() + key_life, ended.expires) END
    WHERE name = ended.idempotency_key AND job = ended.id;
    IF ended.notifies THEN
        INSERT INTO events (id, api, operation, job, due, caller)
        VALUES (event_id, ended.api, ended.operation, document(ended), store_ms(), caller_digest(ended.caller));
    END IF;
    RETURN document(ended);
END $$;

-- False if the job has not kept its input, or if its key has made another job since.
CREATE OR REPLACE FUNCTION retry_job(job_id text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    retried jobs;
BEGIN
    SELECT * INTO retried FROM jobs WHERE id = job_id AND is_kept(jobs) AND finished IS NOT NULL
    AND EXISTS (SELECT FROM bodies WHERE job = seq AND kind = 'input') FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- The caller's row keeps a submission from taking the key meanwhile.
    INSERT INTO callers AS c (digest) VALUES (caller_digest(retried.caller))
    ON CONFLICT (digest) DO UPDATE SET unfinished = c.unfinished;
    UPDATE idempotency_keys SET expires = NULL, is_free = false WHERE name = retried.idempotency_key AND job = job_id;
    IF NOT FOUND AND retried.idempotency_key IS NOT NULL AND retried.status <> 'unknown' THEN
        DELETE FROM callers WHERE digest = caller_digest(retried.caller) AND unfinished = 0 AND last_number = 0;
        RETURN false;
    END IF;
    UPDATE jobs SET status = CASE WHEN batch IS NULL THEN 'queued' ELSE 'running' END,
        started = CASE WHEN batch IS NOT NULL THEN now_ms() END, since = CASE WHEN batch IS NOT NULL THEN store_ms() END,
        finished = NULL, expires = NULL, error = NULL, cancel_requested = false, is_promised = true, fence = fence + 1
    WHERE seq = retried.seq;
    DELETE FROM bodies WHERE job = retried.seq AND kind <> 'input';
    RETURN true;
END $$;

-- Removes some of what has expired, and says whether more may be left. It waits for no lock.
CREATE OR REPLACE FUNCTION expire() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    jobs_gone bigint;
    keys_gone bigint;
    unwanted  text;
BEGIN
    DELETE FROM jobs WHERE seq = ANY (ARRAY (SELECT seq FROM jobs WHERE expires <= store_ms() LIMIT 500 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS jobs_gone = ROW_COUNT;
    DELETE FROM idempotency_keys
    WHERE name = ANY (ARRAY (SELECT name FROM idempotency_keys WHERE expires <= store_ms() LIMIT 500 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS keys_gone = ROW_COUNT;
    SELECT name INTO unwanted FROM large_bodies WHERE expires <= store_ms() LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        DELETE FROM pieces WHERE body = unwanted AND start = ANY (ARRAY (SELECT start FROM pieces WHERE body = unwanted LIMIT 200));
        DELETE FROM large_bodies WHERE name = unwanted AND NOT EXISTS (SELECT FROM pieces WHERE body = unwanted);
    END IF;
    RETURN greatest(jobs_gone, keys_gone) = 500 OR unwanted IS NOT NULL;
END $$;

-- What can wait for a minute. Replicas save the documents that they use again every hour.
CREATE OR REPLACE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    folded bigint;
BEGIN
    DELETE FROM documents WHERE digest IN (
        WITH used AS (SELECT terms FROM jobs WHERE finished IS NULL UNION SELECT terms FROM jobs WHERE status = 'unknown'
                      UNION SELECT terms FROM jobs WHERE status = 'failed')
        SELECT digest FROM documents d WHERE saved < store_ms() - 86400000 AND digest NOT IN (TABLE used)
        AND NOT EXISTS (SELECT FROM documents WHERE needs = d.digest) FOR UPDATE SKIP LOCKED);
    DELETE FROM families WHERE id IN (SELECT id FROM families WHERE expires <= now_ms() LIMIT 10000 FOR UPDATE SKIP LOCKED);
    DELETE FROM tallies WHERE name IN (SELECT name FROM tallies WHERE until <= now_ms() LIMIT 50000 FOR UPDATE SKIP LOCKED);
    PERFORM charge(0);
    WITH gone AS (
        DELETE FROM totals WHERE backend IN (SELECT backend FROM totals WHERE backend <> pg_backend_pid() FOR UPDATE SKIP LOCKED)
        RETURNING bytes)
    SELECT coalesce(sum(bytes), 0) INTO folded FROM gone;
    PERFORM charge(folded);
    -- Only the holder of this lock writes the rows of backend 0.
    IF pg_try_advisory_xact_lock(hashtext('foregate usage'), hashtext(current_schema())) THEN
        WITH gone AS (
            DELETE FROM usage WHERE (caller, backend) IN (SELECT caller, backend FROM usage WHERE backend <> 0 FOR UPDATE SKIP LOCKED)
            RETURNING caller, bytes)
        INSERT INTO usage SELECT caller, 0, sum(bytes) FROM gone GROUP BY caller
        ON CONFLICT (caller, backend) DO UPDATE SET bytes = usage.bytes + excluded.bytes;
        DELETE FROM usage WHERE backend = 0 AND bytes = 0;
    END IF;
END $$;
