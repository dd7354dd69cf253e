-- Schema 1 told the kinds apart by these due times, and its writers go on doing so.
ALTER TABLE fluentsched_timers ADD COLUMN kind TEXT AS (
    CASE
        WHEN parent IS NOT NULL THEN iif(size IS NULL, 'errand', 'batch')
        WHEN due = 4611686018427387904 THEN 'subscription'
        WHEN due = 4611686018427387905 THEN 'start'
        ELSE 'timer'
    END
);

-- An errand has no subscription to nudge.
DROP TRIGGER fluentsched_batch_removed;
CREATE TRIGGER fluentsched_batch_removed AFTER DELETE ON fluentsched_timers
WHEN old.size IS NOT NULL
BEGIN
    INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (old.parent, old.handler, 0)
    ON CONFLICT DO UPDATE SET at = 0;
END;

-- How far `times` has been counted.
ALTER TABLE fluentsched_timers ADD COLUMN checkpoint TEXT;

-- The few rows that a claim has to weigh.
CREATE INDEX fluentsched_timers_heavy ON fluentsched_timers (handler, ready_at)
    WHERE length(context) + coalesce(length(events), 0) > 16384;

-- When its last extra firing ended. The next is not late before then.
ALTER TABLE fluentsched_timers ADD COLUMN extra_ended INTEGER;

-- Runs outside the series, in order. The first also stands in its timer's `extra_` columns.
CREATE TABLE fluentsched_requests (
    id       INTEGER PRIMARY KEY,
    key      TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    due      INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    purpose  INTEGER NOT NULL DEFAULT 1,  -- lower ones go first: see `stores/rows/kinds.py`
    handler  TEXT,  -- these three are null for the timer's
    zone     TEXT,
    context  TEXT,
    UNIQUE (key, run_id)
) STRICT;

-- The last run of each firing that gave up. It outlives history, and a series that ends.
CREATE TABLE fluentsched_failures (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    key      TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    handler  TEXT NOT NULL,
    zone     TEXT NOT NULL,
    due      INTEGER NOT NULL,
    attempt  INTEGER NOT NULL,
    started  INTEGER NOT NULL,
    finished INTEGER NOT NULL,
    outcome  TEXT NOT NULL,
    worker   TEXT NOT NULL,
    error    TEXT,
    generation  TEXT,  -- of the timer whose firing it was, if that is known
    is_restored INTEGER NOT NULL DEFAULT 0,  -- hooks have heard of it already
    context  TEXT NOT NULL,
    UNIQUE (key, run_id)
) STRICT;

-- The limiter that holds it, or has called it.
ALTER TABLE fluentsched_timers ADD COLUMN limiter TEXT;
-- Its place in that limiter's line, until it is called.
ALTER TABLE fluentsched_timers ADD COLUMN lined_up INTEGER;
-- When it was last held or called. Time before this is not lateness.
ALTER TABLE fluentsched_timers ADD COLUMN paced INTEGER;

-- Rate limits that have firings waiting, and when the first of those may be called.
CREATE TABLE fluentsched_limiters (
    id      TEXT PRIMARY KEY,
    handler TEXT NOT NULL,
    call_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The starts that one exchange was allowed under a rate limit.
CREATE TABLE fluentsched_permits (
    limiter TEXT NOT NULL,
    token   TEXT NOT NULL,
    starts  INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (limiter, token)
) STRICT, WITHOUT ROWID;

-- What a handler returned, as JSON.
ALTER TABLE fluentsched_runs ADD COLUMN result TEXT;

-- By stretches of 4,096 runs. By key alone, each run would write another page when it is added, and
-- again when it is pruned.
DROP INDEX fluentsched_runs_key;
CREATE INDEX fluentsched_runs_key ON fluentsched_runs (id >> 12, key);

-- Firings that have been cancelled, until they are over.
CREATE TABLE fluentsched_cancels (
    key    TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (key, run_id)
) STRICT, WITHOUT ROWID;

-- How many failures a key has lost to the limit on them, for as long as it has any open.
CREATE TABLE fluentsched_dropped (key TEXT PRIMARY KEY, failures INTEGER NOT NULL) STRICT;

-- The `on_failure` hooks that workers have had of late.
CREATE TABLE fluentsched_hooks (
    name    TEXT NOT NULL,
    handler TEXT NOT NULL,  -- whose failures it hears of; empty for all
    seen    INTEGER NOT NULL,
    PRIMARY KEY (name, handler)
) STRICT;

CREATE TABLE fluentsched_calendars (key TEXT PRIMARY KEY, definition TEXT NOT NULL) STRICT;

-- The zone and holiday data that workers have come with. The latest to arrive governs.
CREATE TABLE fluentsched_editions (
    subject TEXT NOT NULL,
    data    TEXT NOT NULL,
    since   INTEGER NOT NULL,
    worker  TEXT NOT NULL,  -- one that has it
    PRIMARY KEY (subject, data)
) STRICT, WITHOUT ROWID;

-- No timer was set after this, so the search for a wrong clock need not read them all.
-- It runs an hour ahead, and so is seldom written.
ALTER TABLE fluentsched_meta ADD COLUMN all_set_by INTEGER;
UPDATE fluentsched_meta SET all_set_by = (SELECT coalesce(max(anchor), 0) FROM fluentsched_timers);

CREATE TRIGGER fluentsched_set_later AFTER INSERT ON fluentsched_timers
WHEN new.parent IS NULL AND new.anchor > (SELECT all_set_by FROM fluentsched_meta)
BEGIN
    UPDATE fluentsched_meta SET all_set_by = new.anchor + 3600000000;
END;

CREATE TRIGGER fluentsched_replaced_later AFTER UPDATE OF anchor ON fluentsched_timers
WHEN new.anchor > (SELECT all_set_by FROM fluentsched_meta)
BEGIN
    UPDATE fluentsched_meta SET all_set_by = new.anchor + 3600000000;
END;

-- An errand that retries a key's firing cannot be claimed with that key's timer, even in one instant.
CREATE UNIQUE INDEX fluentsched_claims_name ON fluentsched_claims (
    (CASE WHEN lane = char(31) || parent THEN parent ELSE key END)
);
