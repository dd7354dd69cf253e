CREATE TYPE fluentsched_ending AS (
    claim_row tid, timer_row tid, ends_timer boolean,
    key text, worker text, handler text, zone text, run_id text, due bigint, attempt integer,
    ready_at bigint, started bigint, finished bigint, outcome text, error text, progress jsonb,
    generation text, sequel jsonb, parent text, size integer, result text
);

-- Tells those who wait, if there are any, under which keys a firing may have ended.
CREATE FUNCTION fluentsched_tell(keys text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    listeners integer := hashtext('fluentsched listener');
    payload text;
BEGIN
    IF (CASE WHEN pg_try_advisory_lock(listeners, 0) THEN pg_advisory_unlock(listeners, 0) END)
        OR current_setting('fluentsched.own_transaction', true) IS DISTINCT FROM 'on'
    THEN
        RETURN;
    END IF;
    payload := to_json(keys);
    PERFORM pg_notify('fluentsched_ended', CASE WHEN octet_length(payload) < 7000 THEN payload END);
END $$;

-- Moves runs from claims to history.
CREATE FUNCTION fluentsched_close(endings fluentsched_ending[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM fluentsched_claims WHERE ctid = ANY (ARRAY(SELECT claim_row FROM unnest(endings)));

    INSERT INTO fluentsched_runs
        (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker, error,
         result)
    SELECT run_id, coalesce(parent, key), handler, zone, due, attempt, started, finished, outcome,
           worker, error, result
    FROM unnest(endings) WHERE outcome IS NOT NULL;

    INSERT INTO fluentsched_tallies AS t
        (minute, handler, outcome, late_digits, time_digits, backend, runs, late_sum, time_sum,
         events)
    SELECT minute, handler, outcome, least(length((late / 1000)::text), 7),
           least(length((took / 1000)::text), 7), pg_backend_pid(), count(*), sum(late), sum(took),
           coalesce(sum(size) FILTER (WHERE outcome = 'succeeded'), 0)
    FROM (
        SELECT finished / 60000000 AS minute, handler, outcome, size,
               greatest(started - ready_at, 0) AS late, greatest(finished - started, 0) AS took
        FROM unnest(endings) WHERE outcome IS NOT NULL
    ) ended
    GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT ON CONSTRAINT fluentsched_tallies_pkey DO UPDATE SET
        runs = t.runs + excluded.runs, late_sum = t.late_sum + excluded.late_sum,
        time_sum = t.time_sum + excluded.time_sum, events = t.events + excluded.events;
END $$;

-- Returns the keys whose timer someone else has locked. Those must be offered again.
CREATE FUNCTION fluentsched_settle(settlements jsonb) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    endings fluentsched_ending[];
    deferred text[];
    ended bigint;
BEGIN
    SELECT array_agg(ending) FILTER (WHERE is_free), array_agg((ending).key) FILTER (WHERE NOT is_free)
    INTO endings, deferred
    FROM (
        SELECT
            ROW(
                s.ctid, CASE WHEN t.generation = s.generation THEN t.ctid END,
                e->6 = 'null' AND HAS_NOTHING_MORE,
                s.key, s.worker, s.handler, s.zone, s.run_id, s.due, s.attempt, s.ready_at,
                (e->2)::bigint, (e->3)::bigint, e->>4, e->>5, nullif(e->6, 'null'),
                s.generation, nullif(e->7, 'null'), s.parent, s.size, e->>8
            )::fluentsched_ending AS ending,
            t.ctid IS NOT NULL OR NOT EXISTS (
                SELECT FROM fluentsched_timers
                WHERE key = s.key AND (generation = s.generation OR e->7 <> 'null' OR carried > '')
                OFFSET 0
            ) AS is_free
        FROM jsonb_array_elements(settlements) e
        -- The fence: only a settlement whose claim still stands gets past this join.
        CROSS JOIN LATERAL (
            SELECT ctid, * FROM fluentsched_claims WHERE key = e->>0 AND token = e->>1
            ORDER BY lap DESC LIMIT 1 FOR UPDATE
        ) s
        LEFT JOIN LATERAL (
            -- A sequel, or the end of a carried run, may change the timer that has replaced it.
            SELECT ctid, generation, extra_id, run_at, failed_id FROM fluentsched_timers
            WHERE ctid = coalesce(
                (SELECT ctid FROM fluentsched_timers WHERE ctid = s.timer_row AND (key = s.key) IS TRUE),
                (SELECT ctid FROM fluentsched_timers WHERE key = s.key)
            ) AND (generation = s.generation OR e->7 <> 'null' OR carried > '')
            FOR UPDATE SKIP LOCKED
        ) t ON true
        OFFSET 0
    ) fenced;

    IF deferred IS NOT NULL THEN
        -- These runs are over. They keep their key and lane, but not their handler's room.
        UPDATE fluentsched_claims SET is_limited = false WHERE key = ANY (deferred) AND is_limited;
    END IF;

    IF EXISTS (SELECT FROM unnest(endings) WHERE sequel IS NOT NULL) THEN
        SEQUELS;
    END IF;

    DELETE FROM fluentsched_timers
    WHERE ctid = ANY (ARRAY(SELECT timer_row FROM unnest(endings) WHERE ends_timer));
    GET DIAGNOSTICS ended = ROW_COUNT;

    IF ended < cardinality(endings) THEN
        UPDATE fluentsched_timers t SET ADVANCE, lap = t.lap + (t.kind <> 'errand')::int
        FROM (SELECT *, PROGRESS_FIELDS FROM unnest(endings)) s
        WHERE t.ctid = s.timer_row AND NOT s.ends_timer;
    END IF;

    PERFORM fluentsched_close(endings);
    PERFORM fluentsched_tell(ARRAY(SELECT coalesce(parent, key) FROM unnest(endings)));
    RETURN deferred;
END $$;

-- `given` is {"now": the time for history}. Returns how many runs were lost.
-- Ended claims that no vacuum could clear make its plan look dear enough to compile.
CREATE FUNCTION fluentsched_reap(given jsonb) RETURNS json LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    real_now bigint := fluentsched_now();
    endings fluentsched_ending[];
BEGIN
    DELETE FROM fluentsched_workers WHERE id IN (
        SELECT id FROM fluentsched_workers WHERE expires <= real_now FOR UPDATE SKIP LOCKED
    );
    SELECT array_agg(ROW(
        c.ctid, t.ctid, false, c.key, c.worker, c.handler, c.zone, c.run_id, c.due, c.attempt,
        c.ready_at, c.claimed, (given->'now')::bigint, 'lost', LOST, NULL,
        c.generation, NULL, c.parent, c.size, NULL
    )::fluentsched_ending)
    INTO endings
    FROM (
        SELECT ctid, * FROM fluentsched_claims
        WHERE worker NOT IN (SELECT id FROM fluentsched_workers) FOR UPDATE SKIP LOCKED
    ) c
    LEFT JOIN LATERAL (
        SELECT ctid FROM fluentsched_timers
        WHERE key = c.key AND generation = c.generation FOR UPDATE SKIP LOCKED
    ) t ON true;

    IF endings IS NOT NULL THEN
        UPDATE fluentsched_timers SET deaths = deaths + 1
        WHERE ctid = ANY (ARRAY(SELECT timer_row FROM unnest(endings)));
        LOSSES;
        PERFORM fluentsched_close(endings);
        PERFORM pg_notify('fluentsched', '');
    END IF;
    RETURN to_json(coalesce(cardinality(endings), 0));
END $$;
