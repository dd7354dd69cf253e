
-- `given` holds the fields of a Heartbeat. Returns the claims that the worker holds.
CREATE FUNCTION fluentsched_renew(given jsonb) RETURNS json LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    real_now bigint := fluentsched_now();
BEGIN
    INSERT INTO fluentsched_workers (id, handlers, declarations, started, expected, expires)
    VALUES (
        given->>'worker', given->>'handlers', given->>'declarations', real_now,
        real_now + (given->'lease')::bigint / 2, real_now + (given->'lease')::bigint
    )
    ON CONFLICT (id) DO UPDATE SET
        handlers = excluded.handlers, declarations = excluded.declarations,
        expected = excluded.expected, expires = excluded.expires;
    UPDATE fluentsched_meta SET ever_served = 1 WHERE ever_served = 0;
    RETURN (
        SELECT coalesce(json_agg(json_build_array(id, token, key)), '[]') FROM fluentsched_firings
        WHERE (state <> 'waiting') IS TRUE AND state = 'running' AND worker = given->>'worker'
    );
END $$;

-- Prunes one step of history, and says whether there may be more and how far it has mended.
CREATE FUNCTION fluentsched_prune(given jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$
DECLARE
    pruned bigint;
    forgotten bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(fluentsched_lock('sweep'), 0) THEN
        RETURN json_build_array(false, given->'mended_to');
    END IF;
    WITH old AS (
        DELETE FROM fluentsched_tallies WHERE minute BETWEEN 1 AND (given->'last_minute')::bigint
        RETURNING *
    )
    INSERT INTO fluentsched_tallies AS t
        (minute, handler, outcome, late_digits, time_digits, backend, runs, late_sum, time_sum,
         events, last_finished)
    SELECT 0, handler, outcome, late_digits, time_digits, 0, sum(runs), sum(late_sum), sum(time_sum),
           sum(events), max(last_finished)
    FROM old GROUP BY 2, 3, 4, 5
    ON CONFLICT ON CONSTRAINT fluentsched_tallies_pkey DO UPDATE SET
        runs = t.runs + excluded.runs, late_sum = t.late_sum + excluded.late_sum,
        time_sum = t.time_sum + excluded.time_sum, events = t.events + excluded.events,
        last_finished = greatest(t.last_finished, excluded.last_finished);

    DELETE FROM fluentsched_runs WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (
            SELECT ctid, id, finished FROM fluentsched_runs ORDER BY id LIMIT (given->'step')::int
        ) oldest
        WHERE finished < (given->'before')::bigint
           OR id <= (SELECT max(id) FROM fluentsched_runs) - (given->'max_rows')::bigint
    ));
    GET DIAGNOSTICS pruned = ROW_COUNT;

    DELETE FROM fluentsched_dedupes WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fluentsched_dedupes WHERE at <= (given->'seen_by')::bigint
        LIMIT (given->'step')::int FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS forgotten = ROW_COUNT;
    RETURN json_build_array(
        (given->'step')::int IN (pruned, forgotten),
        fluentsched_mend_nudges(given->>'mended_to', (given->'most_mended')::int)
    );
END $$;
