-- Instants are UTC microseconds, flags are 0 or 1, and JSON is text, since jsonb refuses some of it.
-- Names are compared byte by byte, as on SQLite, whatever the database's own collation.
--
-- A partial index that was empty at the last ANALYZE looks free, and the planner would read it all
-- for any query that meets its condition. So only the queries that an index is for can meet that:
-- it names the first column, or has an `IS TRUE`, `+ 0` or `|| ''` that a query must repeat.

CREATE TABLE IF NOT EXISTS fluentsched_meta (
    store_id    text PRIMARY KEY,
    version     integer NOT NULL,
    min_reader  integer NOT NULL,  -- older releases keep out if they know fewer versions
    ever_served integer NOT NULL,
    all_set_by  bigint             -- null here, since writers would queue for it
);

INSERT INTO fluentsched_meta
SELECT md5(random()::text || clock_timestamp()::text), 3, 3, 0, NULL
WHERE NOT EXISTS (SELECT FROM fluentsched_meta);

-- What was set under each key. A firing does not write this row, and its lock is the key's.
CREATE TABLE fluentsched_keys (
    key        text COLLATE "C" PRIMARY KEY,
    kind       text NOT NULL,     -- timer, subscription, start, or ended with firings left
    generation text NOT NULL,     -- changes with the schedule, and begins the ids of its runs
    handler    text COLLATE "C" NOT NULL,
    firing     bigint,            -- the id of the firing that its series has come to
    due        bigint,            -- where it is listed, if it has no such firing
    paused     integer NOT NULL DEFAULT 0,
    paused_at  bigint,
    paused_until bigint,         -- when the pause ends by itself
    skipping   integer NOT NULL DEFAULT 0,  -- the firings that fall in the pause never run
    resumed    bigint,
    version    integer NOT NULL DEFAULT 0,  -- counts callers' changes, and a one-shot's attempts
    reached    bigint,           -- the latest firing of its earlier schedules
    triggered  integer NOT NULL DEFAULT 0,  -- a subscription is to send what it has now
    drained_to bigint NOT NULL DEFAULT 0,   -- none of its deliveries has a lower id, or ever will
    expression text NOT NULL,     -- or a subscription's topic
    zone       text NOT NULL,
    anchor     bigint NOT NULL,   -- when it was set, from which its expression counts
    repeats    integer NOT NULL,
    options    text NOT NULL,
    lane       text COLLATE "C",
    rules      text COLLATE "C",  -- the calendar and zone data that placed its firing, if any did
    context    text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX fluentsched_keys_listed ON fluentsched_keys (due, key)
    WHERE firing IS NULL AND due IS NOT NULL;
CREATE INDEX fluentsched_keys_of_handler ON fluentsched_keys (handler)
    WHERE firing IS NULL AND handler IS NOT NULL;
CREATE INDEX fluentsched_keys_of_kind ON fluentsched_keys (kind) WHERE kind <> 'timer';
CREATE INDEX fluentsched_keys_paused ON fluentsched_keys (due, key) WHERE paused = 1;
CREATE INDEX fluentsched_keys_resuming ON fluentsched_keys (paused_until)
    WHERE paused_until IS NOT NULL;
CREATE INDEX fluentsched_keys_ruled ON fluentsched_keys (rules, firing) WHERE rules IS NOT NULL;
-- It goes by hash, since a topic can be longer than a B-tree's entry.
CREATE INDEX fluentsched_keys_topic ON fluentsched_keys (hashtext(expression))
    WHERE kind || '' = 'subscription';
CREATE INDEX fluentsched_keys_drained ON fluentsched_keys (drained_to) WHERE drained_to > 0;
-- It finds timers that were set under a wrong clock, and has no entry for each row.
CREATE INDEX fluentsched_keys_set ON fluentsched_keys USING brin (anchor) WITH (autosummarize = on);

CREATE SEQUENCE IF NOT EXISTS fluentsched_setting_order;

-- What is to run, is running or has given up. A series' row moves on in place.
CREATE TABLE fluentsched_firings (
    id               bigint PRIMARY KEY DEFAULT nextval('fluentsched_setting_order'),
    state            text NOT NULL,  -- queued, paused, in_lane, limited, waiting, running or failed
    purpose          text NOT NULL,  -- series, trigger, retry, backfill, batch, start or hook
    alone            integer NOT NULL DEFAULT 0,  -- it is untouched, and its key has no other
    key              text COLLATE "C" NOT NULL,
    handler          text COLLATE "C" NOT NULL,
    due              bigint NOT NULL,
    ready_at         bigint NOT NULL,   -- due plus jitter, or the end of a backoff
    run_id           text COLLATE "C" NOT NULL,
    generation       text NOT NULL,     -- of the timer that it came from
    weight           integer NOT NULL DEFAULT 0,  -- the length of a heavy context or batch
    -- Its attempts.
    attempts         integer NOT NULL DEFAULT 0,  -- those that have failed
    deaths           integer NOT NULL DEFAULT 0,  -- of workers, under it and in a row
    merged           integer NOT NULL DEFAULT 0,  -- missed firings that it stands for, out of its series
    begun            integer NOT NULL DEFAULT 0,
    forced           integer NOT NULL DEFAULT 0,  -- its next attempt ignores a pause
    late_from        bigint,            -- it was held on purpose until then
    -- Its claim.
    worker           text COLLATE "C",  -- also the one that an @start firing waits for
    token            text,
    claimed          bigint,
    cancel_requested integer NOT NULL DEFAULT 0,
    stopping         integer NOT NULL DEFAULT 0,  -- its worker has been told to stop
    detached         text,              -- its timer was unscheduled, replaced or set_again meanwhile
    -- The lines that it stands in.
    lane             text COLLATE "C",
    turn             bigint,
    width            integer NOT NULL DEFAULT 1,  -- it starts only if fewer of its lane are under way
    priority         integer NOT NULL DEFAULT 0,
    joined           bigint,            -- when its lane let it through, to the back of the queue
    queued_at        bigint GENERATED ALWAYS AS (
        CASE WHEN joined > ready_at THEN joined ELSE ready_at END
    ) STORED,
    limiter          text COLLATE "C",
    was_limited      integer NOT NULL DEFAULT 0,
    -- Its place in the series.
    place            text,              -- in terms that outlast a change of rules
    checkpoint       text,              -- how far `times` has counted
    missed           text,              -- the firings that it has merged so far, for history
    -- It is an open failure while it has a failed_at, even during its retry.
    failed_at        bigint,
    failed_run       text,
    last_run         text,
    size             integer,           -- how many events a batch has
    zone             text,              -- null for its timer's, as is the context
    error            text,              -- of its last attempt
    failure          text,              -- the error with which it gave up
    cause            text,              -- the line that names its exception; null if it was upgraded
    progress         text,              -- what its runs have stored with `set_progress`
    context          text,
    events           text
) WITH (autovacuum_vacuum_scale_factor = 0.02);

-- A batch is read once, so compressing it would only cost time.
ALTER TABLE fluentsched_firings ALTER events SET STORAGE EXTERNAL;

-- Claims come from these. The handler is first, so that no backlog is in another's way. Firings that
-- have a priority are apart, by time and by priority, so that the others pay nothing for them.
CREATE INDEX fluentsched_firings_queue ON fluentsched_firings (handler, queued_at, id)
    WHERE state = 'waiting' AND priority = 0 AND handler IS NOT NULL;
CREATE INDEX fluentsched_firings_ranked ON fluentsched_firings (handler, queued_at, id)
    WHERE state = 'waiting' AND priority <> 0 AND handler IS NOT NULL;
CREATE INDEX fluentsched_firings_ranks ON fluentsched_firings (handler, priority, queued_at, id)
    WHERE state = 'waiting' AND priority + 0 <> 0 AND handler IS NOT NULL;
CREATE INDEX fluentsched_firings_state ON fluentsched_firings (state, handler)
    WHERE (state <> 'waiting') IS TRUE;
CREATE INDEX fluentsched_firings_listed ON fluentsched_firings (due, key)
    WHERE purpose = 'series' AND due IS NOT NULL;

-- These list the failed timers and the paused ones.
CREATE INDEX fluentsched_firings_halted ON fluentsched_firings (due, key)
    WHERE (purpose = 'series' AND state = 'failed') IS TRUE;
CREATE INDEX fluentsched_firings_held ON fluentsched_firings (due, key)
    WHERE (purpose = 'series' AND (state IN ('paused', 'queued', 'failed') OR forced = 1)) IS TRUE;

-- A firing that is alone and in no lane is in none of the others.
CREATE INDEX fluentsched_firings_of_key ON fluentsched_firings (key, state, purpose, due, id)
    WHERE alone = 0 AND key IS NOT NULL;
CREATE INDEX fluentsched_firings_of_run ON fluentsched_firings (run_id)
    WHERE alone = 0 AND run_id IS NOT NULL;
CREATE INDEX fluentsched_firings_lane ON fluentsched_firings (lane, turn, id)
    WHERE state = 'in_lane' AND lane IS NOT NULL;
CREATE INDEX fluentsched_firings_let_through ON fluentsched_firings (lane)
    WHERE lane IS NOT NULL AND state <> 'in_lane';
CREATE INDEX fluentsched_firings_limited
    ON fluentsched_firings (limiter, state, priority DESC, queued_at, id) WHERE limiter IS NOT NULL;
CREATE INDEX fluentsched_firings_suspect ON fluentsched_firings (handler, ready_at) WHERE deaths >= 2;
CREATE INDEX fluentsched_firings_cancelled ON fluentsched_firings (worker) WHERE cancel_requested = 1;
CREATE INDEX fluentsched_failures_by_time ON fluentsched_firings (failed_at, id)
    WHERE failed_at + 0 IS NOT NULL;
CREATE INDEX fluentsched_failures_by_key ON fluentsched_firings (key, failed_at, id)
    WHERE failed_at IS NOT NULL AND key IS NOT NULL;
CREATE INDEX fluentsched_failures_by_handler ON fluentsched_firings (handler, failed_at, id)
    WHERE failed_at IS NOT NULL AND handler IS NOT NULL;
-- A whole cause can be longer than a B-tree's entry.
CREATE INDEX fluentsched_failures_by_cause ON fluentsched_firings (substr(cause, 1, 200), failed_at, id)
    WHERE (failed_at IS NOT NULL) IS TRUE;

-- Lanes whose first firing may have changed. Writers only append, so none waits for another.
CREATE TABLE fluentsched_stirs (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    lane text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- Rate limits that have a line, and when its first firing may be called.
CREATE TABLE fluentsched_limiters (
    id      text COLLATE "C" CONSTRAINT fluentsched_limiters_id PRIMARY KEY,
    handler text COLLATE "C" NOT NULL,
    shared  text COLLATE "C",  -- its permits go by this in place of its id, if it has a rate_name
    most    bigint NOT NULL,
    period  bigint NOT NULL,
    call_at bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX fluentsched_limiters_calling ON fluentsched_limiters (handler, call_at);
CREATE INDEX fluentsched_limiters_due ON fluentsched_limiters ((call_at + 0));
CREATE INDEX fluentsched_limiters_shared ON fluentsched_limiters (shared) WHERE shared IS NOT NULL;

-- The starts that one turn was allowed under a rate limit.
CREATE TABLE fluentsched_permits (
    limiter text COLLATE "C" NOT NULL,
    token   text NOT NULL,
    starts  integer NOT NULL,
    started bigint,
    expires bigint NOT NULL,
    CONSTRAINT fluentsched_permits_id PRIMARY KEY (limiter, token)
);

CREATE INDEX fluentsched_permits_expiry ON fluentsched_permits (expires);

-- One lease for each worker, however many runs it has.
CREATE TABLE fluentsched_workers (
    id           text COLLATE "C" PRIMARY KEY,
    handlers     text NOT NULL,
    declarations text NOT NULL,
    started      bigint NOT NULL,
    expected     bigint NOT NULL,  -- by when it should have renewed its lease
    expires      bigint NOT NULL
);

CREATE TABLE fluentsched_notes (name text COLLATE "C" PRIMARY KEY, value text NOT NULL);

-- Handlers that are to succeed at least once in each period.
CREATE TABLE fluentsched_expectations (
    handler text COLLATE "C" PRIMARY KEY,
    period  bigint NOT NULL,
    since   bigint NOT NULL  -- it counts from then, or from a later success
);

CREATE TABLE fluentsched_calendars (
    key  text COLLATE "C" PRIMARY KEY,
    days text NOT NULL
);

-- The zone and holiday data that workers have come with. The latest to arrive governs.
CREATE TABLE fluentsched_data_versions (
    subject text NOT NULL,
    data    text NOT NULL,
    since   bigint NOT NULL,
    worker  text COLLATE "C" NOT NULL,  -- one that has it
    PRIMARY KEY (subject, data)
);

-- An upgrade keeps the tables from here on.

CREATE TABLE IF NOT EXISTS fluentsched_runs (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id   text NOT NULL,
    key      text COLLATE "C" NOT NULL,
    handler  text COLLATE "C" NOT NULL,
    zone     text NOT NULL,
    due      bigint NOT NULL,
    attempt  integer NOT NULL,
    started  bigint NOT NULL,
    finished bigint NOT NULL,
    outcome  text NOT NULL,
    worker   text NOT NULL,
    error    text,
    result   text,
    missed   bigint NOT NULL DEFAULT 0
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX IF NOT EXISTS fluentsched_runs_key ON fluentsched_runs (key, id);
CREATE INDEX IF NOT EXISTS fluentsched_runs_troubled ON fluentsched_runs (outcome, id)
    WHERE outcome <> 'succeeded';

-- Counts that outlive history. Minute 0 holds all that is over a day old.
CREATE TABLE IF NOT EXISTS fluentsched_tallies (
    minute      bigint NOT NULL,
    handler     text COLLATE "C" NOT NULL,
    outcome     text COLLATE "C" NOT NULL,
    late_digits integer NOT NULL,  -- of the lateness in milliseconds, 7 at most
    time_digits integer NOT NULL,  -- of the run time, likewise
    backend     integer NOT NULL DEFAULT pg_backend_pid(),  -- so that none waits for another
    runs        bigint NOT NULL,
    late_sum    double precision NOT NULL,
    time_sum    double precision NOT NULL,
    events      bigint NOT NULL,
    last_finished bigint NOT NULL DEFAULT 0,  -- 0 if an upgrade could not tell
    PRIMARY KEY (minute, handler, outcome, late_digits, time_digits, backend)
);

-- Events that are in no batch yet, once for each subscription.
CREATE TABLE IF NOT EXISTS fluentsched_deliveries (
    id           bigint GENERATED ALWAYS AS IDENTITY,
    subscription text COLLATE "C" NOT NULL,
    at           bigint NOT NULL,
    bytes        integer NOT NULL,
    event        text NOT NULL,
    PRIMARY KEY (subscription, id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- It tells whether the sequence has fallen behind.
CREATE INDEX IF NOT EXISTS fluentsched_deliveries_last ON fluentsched_deliveries ((id + 0));

-- When a subscription may have a batch to give. Publishers only append, so none waits for another.
CREATE TABLE IF NOT EXISTS fluentsched_nudges (
    id           bigint GENERATED ALWAYS AS IDENTITY,
    subscription text COLLATE "C" NOT NULL,
    handler      text COLLATE "C" NOT NULL,
    at           bigint NOT NULL,
    PRIMARY KEY (handler, at, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX IF NOT EXISTS fluentsched_nudges_of ON fluentsched_nudges (subscription, handler);
CREATE INDEX IF NOT EXISTS fluentsched_nudges_last ON fluentsched_nudges ((id + 0));

CREATE TABLE IF NOT EXISTS fluentsched_dedupes (
    value text COLLATE "C" PRIMARY KEY,
    at    bigint NOT NULL
);

CREATE INDEX IF NOT EXISTS fluentsched_dedupes_at ON fluentsched_dedupes (at);

-- A declaration outlives its timer, so one that has run out is not started over.
CREATE TABLE IF NOT EXISTS fluentsched_declarations (
    key        text COLLATE "C" PRIMARY KEY,
    handler    text NOT NULL,
    expression text NOT NULL,
    zone       text NOT NULL,
    options    text NOT NULL,
    lane       text,
    anchor     bigint NOT NULL,
    superseded text NOT NULL
);

-- The `on_failure` hooks that workers have had of late.
CREATE TABLE IF NOT EXISTS fluentsched_hooks (
    name    text COLLATE "C" NOT NULL,
    handler text COLLATE "C" NOT NULL,  -- whose failures it hears of; empty for all
    seen    bigint NOT NULL,
    PRIMARY KEY (name, handler)
);
