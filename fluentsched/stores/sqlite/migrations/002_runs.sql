-- Schema 1 told the kinds apart by these due times, and its writers go on doing so.
ALTER TABLE fluentsched_timers ADD COLUMN kind TEXT AS (
    CASE
        WHEN parent IS NOT NULL THEN 'batch'
        WHEN due = 4611686018427387904 THEN 'subscription'
        WHEN due = 4611686018427387905 THEN 'start'
        ELSE 'timer'
    END
);

-- How far `times` has been counted.
ALTER TABLE fluentsched_timers ADD COLUMN checkpoint TEXT;

-- The few rows that a claim has to weigh.
CREATE INDEX fluentsched_timers_heavy ON fluentsched_timers (handler, ready_at)
    WHERE length(context) + coalesce(length(events), 0) > 16384;

-- Runs outside the series, in order. The first also stands in its timer's `extra_` columns.
CREATE TABLE fluentsched_requests (
    id       INTEGER PRIMARY KEY,
    key      TEXT NOT NULL,
    run_id   TEXT NOT NULL,
    due      INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    context  TEXT,  -- null for the timer's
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

-- Firings that have been cancelled, until they are over.
CREATE TABLE fluentsched_cancels (
    key    TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (key, run_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE fluentsched_calendars (key TEXT PRIMARY KEY, definition TEXT NOT NULL) STRICT;

-- The zone and holiday data that workers have come with. The latest to arrive governs.
CREATE TABLE fluentsched_editions (
    subject TEXT NOT NULL,
    data    TEXT NOT NULL,
    since   INTEGER NOT NULL,
    worker  TEXT NOT NULL,  -- one that has it
    PRIMARY KEY (subject, data)
) STRICT, WITHOUT ROWID;
