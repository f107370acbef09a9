-- Locks are taken in one order: a job, its caller, its key. A submission locks no job that exists.

CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT (extract(epoch FROM statement_timestamp()) * 1000)::bigint
$$;

CREATE FUNCTION caller_digest(caller text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(caller, 'UTF8'))
$$;

-- Renews a lease, and returns the holder's id, which is a new one if it had been taken for dead.
CREATE FUNCTION beat(me bigint, lease bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    steady bigint;
BEGIN
    UPDATE holders SET expires = now_ms() + lease,
        steady_since = CASE WHEN expires < now_ms() + lease / 2 THEN now_ms() ELSE steady_since END
    WHERE id = me RETURNING steady_since INTO steady;
    IF NOT FOUND THEN
        -- Random, since a sequence may give an id again after a failover.
        me := hashtextextended(gen_random_uuid()::text, 0) | 1;
        steady := now_ms() - lease / 2;
        INSERT INTO holders VALUES (me, now_ms() + lease, steady);
    END IF;
    -- What kept this replica away may have kept the others away too, so they get time to come back.
    IF steady + lease <= now_ms() THEN
        DELETE FROM holders WHERE id IN (SELECT id FROM holders WHERE expires < now_ms() FOR UPDATE SKIP LOCKED);
    END IF;
    RETURN me;
END $$;

CREATE FUNCTION document(job jobs) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', job.id, 'number', job.number, 'api', job.api, 'operation', job.operation, 'status', job.status,
        'created', job.created, 'started', job.started, 'finished', job.finished, 'error', job.error,
        'expires', job.expires, 'caller', job.caller, 'audience', job.audience, 'scopes', job.scopes,
        'request_id', job.request_id)::text
$$;

CREATE FUNCTION is_kept(job jobs) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT job.expires IS NULL OR job.expires > now_ms()
$$;

-- A notification holds less than 8,000 bytes, so a larger job is only named.
CREATE FUNCTION announce(news text, job jobs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    whole text := document(job);
BEGIN
    PERFORM pg_notify((SELECT channel FROM store), news || ' ' || CASE WHEN octet_length(whole) < 7900 THEN whole ELSE job.id END);
END $$;

CREATE FUNCTION job_changed() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    more integer := (NEW.finished IS NULL)::integer - (TG_OP = 'UPDATE' AND OLD.finished IS NULL)::integer;
BEGIN
    IF more <> 0 THEN
        INSERT INTO callers AS c (digest, unfinished) VALUES (caller_digest(NEW.caller), more)
        ON CONFLICT (digest) DO UPDATE SET unfinished = c.unfinished + more;
        DELETE FROM callers WHERE digest = caller_digest(NEW.caller) AND unfinished = 0 AND last_number = 0;
    END IF;
    PERFORM announce('changed', NEW);
    RETURN NULL;
END $$;

CREATE TRIGGER job_added AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION job_changed();
CREATE TRIGGER job_changed AFTER UPDATE OF status ON jobs FOR EACH ROW
WHEN (OLD.status <> NEW.status) EXECUTE FUNCTION job_changed();

CREATE FUNCTION charge(more bigint) RETURNS void LANGUAGE sql AS $$
    INSERT INTO totals VALUES (pg_backend_pid(), more)
    ON CONFLICT (backend) DO UPDATE SET bytes = totals.bytes + more
$$;

CREATE FUNCTION stored_bytes() RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(bytes), 0)::bigint FROM totals
$$;

-- Each body counts 512 bytes more than it has, for the rows around it.
CREATE FUNCTION body_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        UPDATE large_bodies SET expires = 0 WHERE name = OLD.large;
        PERFORM charge(-(OLD.size + length(OLD.head) + 512));
        RETURN NULL;
    END IF;
    IF NEW.large IS NOT NULL THEN
        UPDATE large_bodies SET expires = NULL WHERE name = NEW.large;
        IF NEW.size IS DISTINCT FROM (SELECT sum(length(bytes)) FROM pieces WHERE body = NEW.large) THEN
            RAISE 'a large body has lost some of its pieces';
        END IF;
    END IF;
    PERFORM charge(NEW.size + length(NEW.head) + 512);
    RETURN NULL;
END $$;

CREATE TRIGGER body_changed AFTER INSERT OR DELETE ON bodies FOR EACH ROW EXECUTE FUNCTION body_changed();

-- Keys and events outlive their jobs, so they count by themselves.
CREATE FUNCTION key_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM charge(CASE TG_OP WHEN 'INSERT' THEN 256 ELSE -256 END);
    RETURN NULL;
END $$;

CREATE TRIGGER key_changed AFTER INSERT OR DELETE ON idempotency_keys FOR EACH ROW EXECUTE FUNCTION key_changed();

CREATE FUNCTION event_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM charge(CASE TG_OP
        WHEN 'INSERT' THEN coalesce(length(NEW.payload), length(NEW.job)) + 256
        ELSE -coalesce(length(OLD.payload), length(OLD.job)) - 256 END);
    RETURN NULL;
END $$;

CREATE TRIGGER event_changed AFTER INSERT OR DELETE ON events FOR EACH ROW EXECUTE FUNCTION event_changed();

-- Checks the key, the cache and the quotas, and adds the job. Repeating it finds the job that it added.
CREATE FUNCTION submit(
    job_row text, body bodies, key_inputs bytea[], reuse_for bigint, most_unfinished bigint, most_bytes bigint,
    OUT outcome text, OUT found_job text
) LANGUAGE plpgsql AS $$
DECLARE
    added jobs := json_populate_record(NULL::jobs, job_row::json);
    own callers;
    key idempotency_keys;
BEGIN
    INSERT INTO callers AS c (digest) VALUES (caller_digest(added.caller))
    ON CONFLICT (digest) DO UPDATE SET unfinished = c.unfinished RETURNING * INTO own;
    SELECT 'new', document(j) INTO outcome, found_job FROM jobs j WHERE j.id = added.id;
    IF outcome IS NULL AND added.idempotency_key IS NOT NULL THEN
        SELECT * INTO key FROM idempotency_keys WHERE name = added.idempotency_key AND (expires IS NULL OR expires > now_ms());
        IF key.input <> ALL (key_inputs) THEN
            outcome := 'conflict';
        ELSIF FOUND THEN
            SELECT document(j) INTO found_job FROM jobs j WHERE j.id = key.job AND is_kept(j);
            outcome := CASE WHEN FOUND THEN 'repeated' ELSE 'gone' END;
        END IF;
    ELSIF outcome IS NULL AND added.cache_key IS NOT NULL THEN
        -- One statement, so that a job which ends meanwhile is found in one half or the other.
        SELECT 'reused', earlier INTO outcome, found_job FROM (
            (SELECT document(j) FROM jobs j WHERE j.cache_key = added.cache_key AND j.finished > now_ms() - reuse_for
             AND is_kept(j) AND (j.caller = added.caller OR j.is_shareable) ORDER BY j.finished DESC LIMIT 1)
            UNION ALL
            (SELECT document(j) FROM jobs j WHERE j.cache_key = added.cache_key AND j.finished IS NULL
             AND j.caller = added.caller AND NOT j.cancel_requested LIMIT 1)
        ) candidates (earlier) LIMIT 1;
    END IF;
    outcome := coalesce(outcome, CASE
        WHEN own.unfinished >= most_unfinished THEN 'too_many_jobs'
        WHEN stored_bytes() + body.size > most_bytes THEN 'too_many_bytes' END);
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
        INSERT INTO idempotency_keys VALUES (added.idempotency_key, key_inputs[1], added.id, NULL)
        ON CONFLICT (name) DO UPDATE SET input = excluded.input, job = excluded.job, expires = NULL;
    END IF;
    outcome := 'new';
    found_job := document(added);
END $$;

-- Ends a job under a fence or, with none, settles an unknown one. NULL if that is not allowed.
-- Repeating it under the same fence finds the job as it ended.
CREATE FUNCTION end_job(
    job_id text, under bigint, new_status text, new_error text, is_reusable boolean, is_for_all boolean,
    key_life bigint, event_id text, output bodies
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ended jobs;
BEGIN
    UPDATE jobs SET status = new_status, finished = now_ms(), expires = now_ms() + keep, error = new_error,
        holder = NULL, cache_key = CASE WHEN is_reusable THEN cache_key END, is_shareable = is_for_all
    WHERE id = job_id AND CASE WHEN under IS NULL THEN status = 'unknown' ELSE fence = under AND finished IS NULL END
    RETURNING * INTO ended;
    IF NOT FOUND THEN
        UPDATE large_bodies SET expires = 0 WHERE name = output.large AND expires IS NOT NULL;
        RETURN (SELECT document(j) FROM jobs j WHERE id = job_id AND fence = under AND status = new_status);
    END IF;
    -- An operator may yet send an unknown job again, so that one keeps its input.
    DELETE FROM bodies WHERE job = ended.seq AND (kind = 'output' OR ended.status <> 'unknown');
    INSERT INTO bodies VALUES (ended.seq, 'output', output.head, output.size, output.digest, output.large, output.bytes);
    UPDATE idempotency_keys
    SET expires = CASE WHEN key_life IS NULL THEN 0 ELSE greatest(now_ms() + key_life, ended.expires) END
    WHERE name = ended.idempotency_key AND job = ended.id;
    IF ended.notifies THEN
        INSERT INTO events (id, api, operation, job, due) VALUES (event_id, ended.api, ended.operation, document(ended), now_ms());
    END IF;
    RETURN document(ended);
END $$;

CREATE FUNCTION retry_job(job_id text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    retried jobs;
BEGIN
    UPDATE jobs SET status = CASE WHEN batch IS NULL THEN 'queued' ELSE 'running' END,
        started = CASE WHEN batch IS NOT NULL THEN now_ms() END,
        finished = NULL, expires = NULL, error = NULL, cancel_requested = false, fence = fence + 1
    WHERE id = job_id AND status = 'unknown' RETURNING * INTO retried;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE idempotency_keys SET expires = NULL WHERE name = retried.idempotency_key AND job = job_id;
    DELETE FROM bodies WHERE job = retried.seq AND kind = 'output';
    RETURN true;
END $$;

-- Removes some of what has expired, and says whether more may be left. It waits for no lock.
CREATE FUNCTION expire() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    jobs_gone bigint;
    keys_gone bigint;
    unwanted  text;
BEGIN
    DELETE FROM jobs WHERE seq = ANY (ARRAY (SELECT seq FROM jobs WHERE expires <= now_ms() LIMIT 500 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS jobs_gone = ROW_COUNT;
    DELETE FROM idempotency_keys
    WHERE name = ANY (ARRAY (SELECT name FROM idempotency_keys WHERE expires <= now_ms() LIMIT 500 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS keys_gone = ROW_COUNT;
    SELECT name INTO unwanted FROM large_bodies WHERE expires <= now_ms() LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        DELETE FROM pieces WHERE body = unwanted AND start = ANY (ARRAY (SELECT start FROM pieces WHERE body = unwanted LIMIT 200));
        DELETE FROM large_bodies WHERE name = unwanted AND NOT EXISTS (SELECT FROM pieces WHERE body = unwanted);
    END IF;
    RETURN greatest(jobs_gone, keys_gone) = 500 OR unwanted IS NOT NULL;
END $$;

-- What can wait for a minute. Replicas save the documents that they use again every hour.
CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    folded bigint;
BEGIN
    DELETE FROM documents WHERE digest IN (
        WITH used AS (SELECT terms FROM jobs WHERE finished IS NULL UNION SELECT terms FROM jobs WHERE status = 'unknown')
        SELECT digest FROM documents d WHERE saved < now_ms() - 86400000 AND digest NOT IN (TABLE used)
        AND NOT EXISTS (SELECT FROM documents WHERE needs = d.digest) FOR UPDATE SKIP LOCKED);
    DELETE FROM families WHERE id IN (SELECT id FROM families WHERE expires <= now_ms() LIMIT 10000 FOR UPDATE SKIP LOCKED);
    DELETE FROM tallies WHERE name IN (SELECT name FROM tallies WHERE until <= now_ms() LIMIT 50000 FOR UPDATE SKIP LOCKED);
    PERFORM charge(0);
    WITH gone AS (
        DELETE FROM totals WHERE backend IN (SELECT backend FROM totals WHERE backend <> pg_backend_pid() FOR UPDATE SKIP LOCKED)
        RETURNING bytes)
    SELECT coalesce(sum(bytes), 0) INTO folded FROM gone;
    PERFORM charge(folded);
END $$;
