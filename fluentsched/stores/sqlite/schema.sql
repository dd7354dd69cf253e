-- Instants are UTC microseconds, flags are 0 or 1, and JSON is text.
-- An index has `IS TRUE` or `+ 0` where the queries that are shared with PostgreSQL need it there.

CREATE TABLE IF NOT EXISTS fluentsched_meta (
    store_id    TEXT NOT NULL,
    version     INTEGER NOT NULL,
    min_reader  INTEGER NOT NULL,  -- older releases keep out if they know fewer versions
    ever_served INTEGER NOT NULL,
    all_set_by  INTEGER            -- no timer was set later, so none can be ahead of its clock
) STRICT;

INSERT INTO fluentsched_meta
SELECT lower(hex(randomblob(16))), 3, 3, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM fluentsched_meta);

-- What was set under each key. A firing does not write this row.
CREATE TABLE fluentsched_keys (
    key        TEXT NOT NULL UNIQUE,
    kind       TEXT NOT NULL,     -- timer, subscription, start, or ended with firings left
    generation TEXT NOT NULL,     -- changes with the schedule, and begins the ids of its runs
    handler    TEXT NOT NULL,
    firing     INTEGER,           -- the id of the firing that its series has come to
    due        INTEGER,           -- where it is listed, if it has no such firing
    paused     INTEGER NOT NULL DEFAULT 0,
    paused_at  INTEGER,
    paused_until INTEGER,        -- when the pause ends by itself
    skipping   INTEGER NOT NULL DEFAULT 0,  -- the firings that fall in the pause never run
    resumed    INTEGER,
    version    INTEGER NOT NULL DEFAULT 0,  -- counts callers' changes, and a one-shot's attempts
    reached    INTEGER,          -- the latest firing of its earlier schedules
    triggered  INTEGER NOT NULL DEFAULT 0,  -- a subscription is to send what it has now
    expression TEXT NOT NULL,     -- or a subscription's topic
    zone       TEXT NOT NULL,
    anchor     INTEGER NOT NULL,  -- when it was set, from which its expression counts
    repeats    INTEGER NOT NULL,
    options    TEXT NOT NULL,
    lane       TEXT,
    rules      TEXT,              -- the calendar and zone data that placed its firing, if any did
    context    TEXT NOT NULL      -- last, so that a long one is in no reader's way
) STRICT;

CREATE INDEX fluentsched_keys_listed ON fluentsched_keys (due, key) WHERE firing IS NULL;
CREATE INDEX fluentsched_keys_of_handler ON fluentsched_keys (handler) WHERE firing IS NULL;
CREATE INDEX fluentsched_keys_of_kind ON fluentsched_keys (kind) WHERE kind <> 'timer';
CREATE INDEX fluentsched_keys_paused ON fluentsched_keys (due, key) WHERE paused = 1;
CREATE INDEX fluentsched_keys_resuming ON fluentsched_keys (paused_until)
    WHERE paused_until IS NOT NULL;
CREATE INDEX fluentsched_keys_ruled ON fluentsched_keys (rules, firing) WHERE rules IS NOT NULL;
CREATE INDEX fluentsched_keys_topic ON fluentsched_keys (expression) WHERE kind = 'subscription';

-- What is to run, is running or has given up. A series' row moves on in place.
CREATE TABLE fluentsched_firings (
    id               INTEGER PRIMARY KEY,  -- the order of setting
    state            TEXT NOT NULL,  -- queued, paused, in_lane, limited, waiting, running or failed
    purpose          TEXT NOT NULL,  -- series, trigger, retry, backfill, batch, start or hook
    alone            INTEGER NOT NULL DEFAULT 0,  -- it is untouched, and its key has no other
    key              TEXT NOT NULL,
    handler          TEXT NOT NULL,
    due              INTEGER NOT NULL,
    ready_at         INTEGER NOT NULL,  -- due plus jitter, or the end of a backoff
    run_id           TEXT NOT NULL,
    generation       TEXT NOT NULL,     -- of the timer that it came from
    weight           INTEGER NOT NULL DEFAULT 0,  -- the length of a heavy context or batch
    -- Its attempts.
    attempts         INTEGER NOT NULL DEFAULT 0,  -- those that have failed
    deaths           INTEGER NOT NULL DEFAULT 0,  -- of workers, under it and in a row
    merged           INTEGER NOT NULL DEFAULT 0,  -- missed firings that it stands for, out of its series
    begun            INTEGER NOT NULL DEFAULT 0,
    forced           INTEGER NOT NULL DEFAULT 0,  -- its next attempt ignores a pause
    late_from        INTEGER,           -- it was held on purpose until then
    -- Its claim.
    worker           TEXT,              -- also the one that an @start firing waits for
    token            TEXT,
    claimed          INTEGER,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    stopping         INTEGER NOT NULL DEFAULT 0,  -- its worker has been told to stop
    detached         TEXT,              -- its timer was unscheduled, replaced or set_again meanwhile
    -- The lines that it stands in.
    lane             TEXT,
    turn             INTEGER,
    width            INTEGER NOT NULL DEFAULT 1,  -- it starts only if fewer of its lane are under way
    priority         INTEGER NOT NULL DEFAULT 0,
    joined           INTEGER,           -- when its lane let it through, to the back of the queue
    queued_at        INTEGER GENERATED ALWAYS AS (
        CASE WHEN joined > ready_at THEN joined ELSE ready_at END
    ) VIRTUAL,
    limiter          TEXT,
    was_limited      INTEGER NOT NULL DEFAULT 0,
    -- Its place in the series.
    place            TEXT,              -- in terms that outlast a change of rules
    checkpoint       TEXT,              -- how far `times` has counted
    missed           TEXT,              -- the firings that it has merged so far, for history
    -- It is an open failure while it has a failed_at, even during its retry.
    failed_at        INTEGER,
    failed_run       TEXT,
    last_run         TEXT,
    size             INTEGER,           -- how many events a batch has
    zone             TEXT,              -- null for its timer's, as is the context
    error            TEXT,              -- of its last attempt
    failure          TEXT,              -- the error with which it gave up
    cause            TEXT,              -- the line that names its exception; null if it was upgraded
    progress         TEXT,              -- what its runs have stored with `set_progress`
    context          TEXT,
    events           TEXT
) STRICT;

-- Claims come from these. The handler is first, so that no backlog is in another's way. Firings that
-- have a priority are apart, by time and by priority, so that the others pay nothing for them.
CREATE INDEX fluentsched_firings_queue ON fluentsched_firings (handler, queued_at)
    WHERE state = 'waiting' AND priority = 0;
CREATE INDEX fluentsched_firings_ranked ON fluentsched_firings (handler, queued_at)
    WHERE state = 'waiting' AND priority <> 0;
CREATE INDEX fluentsched_firings_ranks ON fluentsched_firings (handler, priority, queued_at)
    WHERE state = 'waiting' AND priority + 0 <> 0;
CREATE INDEX fluentsched_firings_state ON fluentsched_firings (state, handler)
    WHERE (state <> 'waiting') IS TRUE;
CREATE INDEX fluentsched_firings_listed ON fluentsched_firings (due, key, handler)
    WHERE purpose = 'series';

-- These list the failed timers and the paused ones.
CREATE INDEX fluentsched_firings_halted ON fluentsched_firings (due, key)
    WHERE (purpose = 'series' AND state = 'failed') IS TRUE;
CREATE INDEX fluentsched_firings_held ON fluentsched_firings (due, key)
    WHERE (purpose = 'series' AND (state IN ('paused', 'queued', 'failed') OR forced = 1)) IS TRUE;

-- A firing that is alone, in no lane and of a common size is in none of the others.
CREATE INDEX fluentsched_firings_of_key ON fluentsched_firings (key, state, purpose, due)
    WHERE alone = 0;
CREATE INDEX fluentsched_firings_of_run ON fluentsched_firings (run_id) WHERE alone = 0;
CREATE UNIQUE INDEX fluentsched_firings_one_run ON fluentsched_firings (key)
    WHERE alone = 0 AND token IS NOT NULL AND purpose <> 'batch' AND purpose <> 'hook'
      AND detached IS NULL;
CREATE INDEX fluentsched_firings_lane ON fluentsched_firings (lane, turn) WHERE state = 'in_lane';
CREATE INDEX fluentsched_firings_let_through ON fluentsched_firings (lane)
    WHERE lane IS NOT NULL AND state <> 'in_lane';
CREATE INDEX fluentsched_firings_limited ON fluentsched_firings (limiter, state, priority DESC, queued_at)
    WHERE limiter IS NOT NULL;
CREATE INDEX fluentsched_firings_suspect ON fluentsched_firings (handler, queued_at) WHERE deaths >= 2;
CREATE INDEX fluentsched_firings_heavy ON fluentsched_firings (handler, priority, queued_at)
    WHERE weight > 0;
CREATE INDEX fluentsched_firings_cancelled ON fluentsched_firings (worker) WHERE cancel_requested = 1;
CREATE INDEX fluentsched_failures_by_time ON fluentsched_firings (failed_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX fluentsched_failures_by_key ON fluentsched_firings (key, failed_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX fluentsched_failures_by_handler ON fluentsched_firings (handler, failed_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX fluentsched_failures_by_cause ON fluentsched_firings (substr(cause, 1, 200), failed_at)
    WHERE (failed_at IS NOT NULL) IS TRUE;

-- Lanes whose first firing may have changed. Writers note them, and workers do the looking.
CREATE TABLE fluentsched_stirs (id INTEGER PRIMARY KEY, lane TEXT NOT NULL) STRICT;

-- Rate limits that have a line, and when its first firing may be called.
CREATE TABLE fluentsched_limiters (
    id      TEXT PRIMARY KEY,
    handler TEXT NOT NULL,
    shared  TEXT,  -- its permits go by this in place of its id, if it has a rate_name
    most    INTEGER NOT NULL,
    period  INTEGER NOT NULL,
    call_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX fluentsched_limiters_calling ON fluentsched_limiters (handler, call_at);
CREATE INDEX fluentsched_limiters_due ON fluentsched_limiters ((call_at + 0));
CREATE INDEX fluentsched_limiters_shared ON fluentsched_limiters (shared) WHERE shared IS NOT NULL;

-- The starts that one turn was allowed under a rate limit.
CREATE TABLE fluentsched_permits (
    limiter TEXT NOT NULL,
    token   TEXT NOT NULL,
    starts  INTEGER NOT NULL,
    started INTEGER,
    expires INTEGER NOT NULL,
    PRIMARY KEY (limiter, token)
) STRICT, WITHOUT ROWID;

CREATE INDEX fluentsched_permits_expiry ON fluentsched_permits (expires);

-- One lease for each worker, however many runs it has.
CREATE TABLE fluentsched_workers (
    id           TEXT PRIMARY KEY,
    handlers     TEXT NOT NULL,
    declarations TEXT NOT NULL,
    started      INTEGER NOT NULL,
    expected     INTEGER NOT NULL,  -- by when it should have renewed its lease
    expires      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE fluentsched_notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- Handlers that are to succeed at least once in each period.
CREATE TABLE fluentsched_expectations (
    handler TEXT PRIMARY KEY,
    period  INTEGER NOT NULL,
    since   INTEGER NOT NULL  -- it counts from then, or from a later success
) STRICT, WITHOUT ROWID;

CREATE TABLE fluentsched_calendars (
    key  TEXT PRIMARY KEY,
    days TEXT NOT NULL
) STRICT;

-- The zone and holiday data that workers have come with. The latest to arrive governs.
CREATE TABLE fluentsched_data_versions (
    subject TEXT NOT NULL,
    data    TEXT NOT NULL,
    since   INTEGER NOT NULL,
    worker  TEXT NOT NULL,  -- one that has it
    PRIMARY KEY (subject, data)
) STRICT, WITHOUT ROWID;

-- An upgrade keeps the tables from here on.

CREATE TABLE IF NOT EXISTS fluentsched_runs (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id   TEXT NOT NULL,
    key      TEXT NOT NULL,
    handler  TEXT NOT NULL,
    zone     TEXT NOT NULL,
    due      INTEGER NOT NULL,
    attempt  INTEGER NOT NULL,
    started  INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    outcome  TEXT NOT NULL,
    worker   TEXT NOT NULL,
    error    TEXT,
    result   TEXT,
    missed   INTEGER NOT NULL DEFAULT 0
) STRICT;

-- It goes by stretches of 4,096 runs. By key alone, each run would write another page when it is
-- added, and again when it is pruned.
CREATE INDEX IF NOT EXISTS fluentsched_runs_key ON fluentsched_runs (id >> 12, key);
CREATE INDEX IF NOT EXISTS fluentsched_runs_troubled ON fluentsched_runs (outcome)
    WHERE outcome <> 'succeeded';

-- Counts that outlive history. Minute 0 holds all that is over a day old.
CREATE TABLE IF NOT EXISTS fluentsched_tallies (
    minute      INTEGER NOT NULL,
    handler     TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    late_digits INTEGER NOT NULL,  -- of the lateness in milliseconds, 7 at most
    time_digits INTEGER NOT NULL,  -- of the run time, likewise
    runs        INTEGER NOT NULL,
    late_sum    REAL NOT NULL,
    time_sum    REAL NOT NULL,
    events      INTEGER NOT NULL,
    last_finished INTEGER NOT NULL DEFAULT 0,  -- 0 if an upgrade could not tell
    PRIMARY KEY (minute, handler, outcome, late_digits, time_digits)
) STRICT, WITHOUT ROWID;

-- Events that are in no batch yet, once for each subscription.
CREATE TABLE IF NOT EXISTS fluentsched_deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    subscription TEXT NOT NULL,
    at           INTEGER NOT NULL,
    bytes        INTEGER NOT NULL,
    event        TEXT NOT NULL
) STRICT;

CREATE INDEX IF NOT EXISTS fluentsched_deliveries_waiting ON fluentsched_deliveries (subscription);

-- When a subscription may next have a batch to give.
CREATE TABLE IF NOT EXISTS fluentsched_nudges (
    subscription TEXT NOT NULL UNIQUE,
    handler      TEXT NOT NULL,
    at           INTEGER NOT NULL
) STRICT;

CREATE INDEX IF NOT EXISTS fluentsched_nudges_due ON fluentsched_nudges (handler, at);

CREATE TABLE IF NOT EXISTS fluentsched_dedupes (
    value TEXT PRIMARY KEY,
    at    INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS fluentsched_dedupes_at ON fluentsched_dedupes (at);

-- A declaration outlives its timer, so one that has run out is not started over.
CREATE TABLE IF NOT EXISTS fluentsched_declarations (
    key        TEXT PRIMARY KEY,
    handler    TEXT NOT NULL,
    expression TEXT NOT NULL,
    zone       TEXT NOT NULL,
    options    TEXT NOT NULL,
    lane       TEXT,
    anchor     INTEGER NOT NULL,
    superseded TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The `on_failure` hooks that workers have had of late.
CREATE TABLE IF NOT EXISTS fluentsched_hooks (
    name    TEXT NOT NULL,
    handler TEXT NOT NULL,  -- whose failures it hears of; empty for all
    seen    INTEGER NOT NULL,
    PRIMARY KEY (name, handler)
) STRICT;
