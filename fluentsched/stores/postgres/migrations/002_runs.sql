-- First, since a publication refuses any update of a table that has no primary key. So its
-- owner may have added one.
ALTER TABLE fluentsched_meta DROP CONSTRAINT IF EXISTS fluentsched_meta_pkey, ADD PRIMARY KEY (store_id);

ALTER TABLE fluentsched_timers
    ALTER id SET DEFAULT nextval('fluentsched_setting_order'),
    ADD COLUMN kind text NOT NULL DEFAULT 'timer',
    ADD COLUMN checkpoint text;  -- how far `times` has been counted

-- Schema 1 told the kinds apart by these due times, and its writers go on doing so.
-- A generated column would have to rewrite the table.
CREATE FUNCTION fluentsched_classify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.kind := CASE
        WHEN NEW.parent IS NOT NULL AND NEW.size IS NULL THEN 'errand'
        WHEN NEW.parent IS NOT NULL THEN 'batch'
        WHEN NEW.due = 4611686018427387904 THEN 'subscription'
        WHEN NEW.due = 4611686018427387905 THEN 'start'
        ELSE 'timer'
    END;
    RETURN NEW;
END $$;

CREATE TRIGGER fluentsched_classify BEFORE INSERT OR UPDATE OF generation ON fluentsched_timers
FOR EACH ROW WHEN (NEW.due >= 4611686018427387904 OR NEW.parent IS NOT NULL OR NEW.kind <> 'timer')
EXECUTE FUNCTION fluentsched_classify();

UPDATE fluentsched_timers SET generation = generation
WHERE due >= 4611686018427387904 OR parent IS NOT NULL;

-- An errand has no subscription to nudge.
DROP TRIGGER fluentsched_batch_removed ON fluentsched_timers;
CREATE TRIGGER fluentsched_batch_removed AFTER DELETE ON fluentsched_timers FOR EACH ROW
WHEN (OLD.size IS NOT NULL) EXECUTE FUNCTION fluentsched_make_room();

-- When its last extra firing ended. The next is not late before then.
ALTER TABLE fluentsched_timers ADD COLUMN extra_ended bigint;

-- Runs outside the series, in order. The first also stands in its timer's `extra_` columns.
CREATE TABLE fluentsched_requests (
    id       bigint GENERATED ALWAYS AS IDENTITY,
    key      text COLLATE "C" NOT NULL,
    run_id   text NOT NULL,
    due      bigint NOT NULL,
    at       bigint NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    purpose  integer NOT NULL DEFAULT 1,  -- lower ones go first: see `stores/rows/kinds.py`
    handler  text COLLATE "C",  -- these three are null for the timer's
    zone     text,
    context  text,
    PRIMARY KEY (key, run_id)
);

-- The last run of each firing that gave up. It outlives history, and a series that ends.
CREATE TABLE fluentsched_failures (
    id       bigint GENERATED ALWAYS AS IDENTITY,
    key      text COLLATE "C" NOT NULL,
    run_id   text NOT NULL,
    handler  text COLLATE "C" NOT NULL,
    zone     text NOT NULL,
    due      bigint NOT NULL,
    attempt  integer NOT NULL,
    started  bigint NOT NULL,
    finished bigint NOT NULL,
    outcome  text NOT NULL,
    worker   text NOT NULL,
    error    text,
    generation  text,  -- of the timer whose firing it was, if that is known
    is_restored integer NOT NULL DEFAULT 0,  -- hooks have heard of it already
    context  text NOT NULL,
    PRIMARY KEY (key, run_id)
);

-- The limiter that holds it, or has called it.
ALTER TABLE fluentsched_timers ADD COLUMN limiter text;
-- Its place in that limiter's line, until it is called.
ALTER TABLE fluentsched_timers ADD COLUMN lined_up bigint;
-- When it was last held or called. Time before this is not lateness.
ALTER TABLE fluentsched_timers ADD COLUMN paced bigint;

-- Rate limits that have firings waiting, and when the first of those may be called.
CREATE TABLE fluentsched_limiters (
    id      text PRIMARY KEY,
    handler text NOT NULL,
    call_at bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The starts that one exchange was allowed under a rate limit.
CREATE TABLE fluentsched_permits (
    limiter text NOT NULL,
    token   text NOT NULL,
    starts  integer NOT NULL,
    expires bigint NOT NULL,
    PRIMARY KEY (limiter, token)
);

-- What a handler returned, as JSON.
ALTER TABLE fluentsched_runs ADD COLUMN result text;

-- Firings that have been cancelled, until they are over.
CREATE TABLE fluentsched_cancels (
    key    text COLLATE "C" NOT NULL,
    run_id text NOT NULL,
    PRIMARY KEY (key, run_id)
);

-- How many failures a key has lost to the limit on them, for as long as it has any open.
CREATE TABLE fluentsched_dropped (key text COLLATE "C" PRIMARY KEY, failures bigint NOT NULL);

-- The `on_failure` hooks that workers have had of late.
CREATE TABLE fluentsched_hooks (
    name    text COLLATE "C" NOT NULL,
    handler text COLLATE "C" NOT NULL,  -- whose failures it hears of; empty for all
    seen    bigint NOT NULL,
    PRIMARY KEY (name, handler)
);

CREATE TABLE fluentsched_calendars (key text COLLATE "C" PRIMARY KEY, definition text NOT NULL);

-- The zone and holiday data that workers have come with. The latest to arrive governs.
CREATE TABLE fluentsched_editions (
    subject text NOT NULL,
    data    text NOT NULL,
    since   bigint NOT NULL,
    worker  text COLLATE "C" NOT NULL,  -- one that has it
    PRIMARY KEY (subject, data)
);

-- Whoever may change timers may change what follows from them, or the triggers would fail for a
-- restricted role that works today.
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN
        SELECT DISTINCT grantee, privilege_type = 'SELECT' AS only_reads
        FROM pg_class, aclexplode(relacl || acldefault('r', relowner))
        WHERE oid = 'fluentsched_timers'::regclass
          AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
    LOOP
        EXECUTE format(
            'GRANT %s ON fluentsched_requests, fluentsched_failures, fluentsched_calendars, '
            'fluentsched_limiters, fluentsched_permits, '
            'fluentsched_dropped, fluentsched_hooks, '
            'fluentsched_cancels, fluentsched_editions TO %s',
            CASE WHEN held.only_reads THEN 'SELECT' ELSE 'SELECT, INSERT, UPDATE, DELETE' END,
            CASE WHEN held.grantee = 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END
        );
    END LOOP;
END $$;

-- Opens every transaction of our own. A pooler would not keep settings made for the session.
CREATE OR REPLACE FUNCTION fluentsched_begin(lock_wait text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    ignored := set_config('fluentsched.own_transaction', 'on', true);
    ignored := set_config('lock_timeout', lock_wait, true);
    -- An answer is sent before its commit, so a client that stops reading would keep its locks.
    ignored := set_config('tcp_user_timeout', '5s', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- Tells workers when each handler has new work. An empty hint says to look at everything.
-- In the application's transaction, NOTIFY would serialise its commits and forbid PREPARE.
CREATE OR REPLACE FUNCTION fluentsched_hint(times json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF times IS NOT NULL AND current_setting('fluentsched.own_transaction', true) = 'on' THEN
        PERFORM pg_notify(
            'fluentsched', CASE WHEN octet_length(times::text) < 7000 THEN times::text ELSE '' END
        );
    END IF;
END $$;

-- For the search for a wrong clock. Writers would queue for the mark that SQLite keeps, so here it
-- stays null. A block range index does its work, and has no entry for each row.
ALTER TABLE fluentsched_meta ADD COLUMN all_set_by bigint;
CREATE INDEX fluentsched_timers_set ON fluentsched_timers USING brin (anchor)
    WITH (autosummarize = on);
