-- Times are milliseconds since the Unix epoch, by this server's clock. Columns marked "sealed" are
-- encrypted with the store's key, which is not in the database.

CREATE TABLE store (
    version   integer NOT NULL,
    id        text    NOT NULL DEFAULT gen_random_uuid(),
    -- Any role may listen on a channel that it can name, so this is known only to those who can read it here.
    channel   text    NOT NULL DEFAULT gen_random_uuid(),
    key_check bytea -- sealed
);
INSERT INTO store (version) VALUES (0);

-- The replicas that are alive. A job whose holder has no row here may be adopted.
CREATE TABLE holders (
    id           bigint PRIMARY KEY,
    expires      bigint NOT NULL,
    steady_since bigint NOT NULL -- it has missed no heartbeats since
);

CREATE TABLE jobs (
    seq              bigint  GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id               text    NOT NULL UNIQUE,
    number           bigint  NOT NULL,
    api              text    NOT NULL,
    operation        text    NOT NULL,
    caller           text    NOT NULL,
    audience         text,             -- NULL under `auth: none`
    scopes           text[]  NOT NULL,
    request_id       text    NOT NULL,
    status           text    NOT NULL,
    created          bigint  NOT NULL,
    started          bigint,
    finished         bigint,
    expires          bigint,
    keep             bigint  NOT NULL,
    error            text,             -- JSON
    terms            bytea   NOT NULL, -- the digest of a document
    batch            text,             -- JSON
    memo             bytea,            -- sealed
    idempotency_key  bytea,
    cache_key        bytea,
    is_shareable     boolean NOT NULL DEFAULT false,
    notifies         boolean NOT NULL,
    holder           bigint,
    fence            bigint  NOT NULL DEFAULT 1,
    cancel_requested boolean NOT NULL DEFAULT false
);

-- By hash, since a subject may be longer than an index allows.
CREATE INDEX jobs_by_caller ON jobs (hashtextextended(caller, 0), number) WHERE audience IS NOT NULL;
CREATE INDEX jobs_unfinished ON jobs (holder) WHERE finished IS NULL;
CREATE INDEX jobs_unknown ON jobs (seq) WHERE status = 'unknown';
CREATE INDEX jobs_by_expiry ON jobs (expires) WHERE expires IS NOT NULL;
CREATE INDEX jobs_by_cache_key ON jobs (cache_key, finished) WHERE cache_key IS NOT NULL;

CREATE TABLE bodies (
    job    bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    kind   text   NOT NULL, -- 'input' or 'output'
    head   bytea  NOT NULL, -- sealed for an input; JSON for an output
    size   bigint NOT NULL,
    digest bytea  NOT NULL,
    large  text,            -- its name in `large_bodies`, or else:
    bytes  bytea,
    PRIMARY KEY (job, kind)
);

-- A large body is written piece by piece, before the statement that gives it to its job.
CREATE TABLE large_bodies (
    name    text PRIMARY KEY,
    expires bigint -- NULL while a job has it
);

CREATE INDEX large_bodies_by_expiry ON large_bodies (expires) WHERE expires IS NOT NULL;

CREATE TABLE pieces (
    body  text   NOT NULL REFERENCES large_bodies,
    start bigint NOT NULL,
    bytes bytea  NOT NULL,
    PRIMARY KEY (body, start)
);
ALTER TABLE pieces ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE idempotency_keys (
    name    bytea PRIMARY KEY,
    input   bytea NOT NULL,
    job     text  NOT NULL,
    expires bigint -- NULL until its job ends
);

CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires) WHERE expires IS NOT NULL;

CREATE TABLE documents (
    digest  bytea  PRIMARY KEY,
    needs   bytea,
    content bytea  NOT NULL, -- sealed
    saved   bigint NOT NULL
);

CREATE TABLE events (
    id        text    PRIMARY KEY,
    api       text    NOT NULL,
    operation text    NOT NULL,
    job       text,            -- as it ended, or else:
    payload   bytea,           -- as an embedded store had it
    attempts  integer NOT NULL DEFAULT 0,
    due       bigint  NOT NULL
);

CREATE INDEX events_by_due ON events (due);

-- Running counts, so that a quota costs one look-up. A caller's row also puts its submissions in order.
CREATE TABLE callers (
    digest      bytea  PRIMARY KEY,
    last_number bigint NOT NULL DEFAULT 0,
    unfinished  bigint NOT NULL DEFAULT 0
);

-- Their sum is the bytes stored. Each connection has a row of its own, so that none waits for another.
CREATE TABLE totals (
    backend integer PRIMARY KEY,
    bytes   bigint  NOT NULL
);

-- The built-in issuer's key, and the tokens of `foregate login`.
CREATE TABLE secrets (
    name        text   PRIMARY KEY,
    content     bytea  NOT NULL, -- sealed
    turn        bigint,          -- set while a replica uses the refresh token
    turn_holder bigint
);

-- The logins of the built-in issuer. No token can be made from a row.
CREATE TABLE families (
    id      bytea  PRIMARY KEY,
    account text   NOT NULL,
    granted text   NOT NULL,
    stamp   bytea  NOT NULL,
    current bytea  NOT NULL,
    used    bigint NOT NULL,
    expires bigint NOT NULL
);

CREATE INDEX families_by_account ON families (account, used);
CREATE INDEX families_by_expiry ON families (expires);

-- Failed logins, as the time until which they count.
CREATE TABLE tallies (
    name  bytea  PRIMARY KEY, -- a keyed digest
    until bigint NOT NULL
);

CREATE INDEX tallies_by_expiry ON tallies (until);

-- The embedded stores that have been moved here.
CREATE TABLE moves (id text PRIMARY KEY);
