-- `given` is what `writes.request` makes.
-- Returns, if asked, the subscriptions, and the timers that were there and stay.
CREATE FUNCTION fluentsched_put(given jsonb) RETURNS json LANGUAGE plpgsql BY_INDEX AS $$
DECLARE
    policy text;
    timers jsonb;
    replaced bigint;
    kept jsonb := '[]';
BEGIN
    FOR nth IN 0 .. jsonb_array_length(given->'groups') - 1 LOOP
        policy := given->'groups'->nth->>0;
        timers := given->'groups'->nth->1;
        INSERT INTO fluentsched_timers AS t (
            id, format, key, generation, expression, zone, anchor, repeats, handler, context,
            options, due, run_at, lane, rules, place
        )
        SELECT id, (e->12)::int, e->>0, e->>1, e->>2, e->>3, (e->4)::bigint, (e->5)::int,
               e->>6, e->>7, e->>8, (e->9)::bigint, (e->10)::bigint, e->>11, e->>13, e->>14
        FROM (
            SELECT e, nextval('fluentsched_setting_order') AS id
            FROM jsonb_array_elements(timers) e
        ) numbered
        ORDER BY (e->>0) COLLATE "C"  -- Everyone locks in this order.
        ON CONFLICT (key) DO UPDATE SET START_OVER
        WHERE policy = 'restart' OR policy = 'update' AND NOT IS_SAME_SERIES;
        GET DIAGNOSTICS replaced = ROW_COUNT;
        CONTINUE WHEN replaced = jsonb_array_length(timers) AND given->'subscribes' = 'false';

        IF policy = 'update' THEN
            UPDATE fluentsched_timers t SET KEEP_PLACE
            FROM jsonb_array_elements(timers) e, LATERAL (
                SELECT ctid, e->>6 AS handler, e->>7 AS context, e->>8 AS options, e->>11 AS lane,
                       (e->12)::int AS format
                FROM fluentsched_timers WHERE key = e->>0 OFFSET 0
            ) excluded
            WHERE t.ctid = excluded.ctid AND t.generation <> e->>1;
        END IF;
        IF (given->'report')::boolean THEN
            SELECT kept || coalesce(jsonb_agg(jsonb_build_array(TIMER_COLUMNS)), '[]') INTO kept
            FROM jsonb_array_elements(timers) e, LATERAL (
                SELECT *, e->>1 AS given_generation FROM fluentsched_timers
                WHERE key = e->>0 OFFSET 0
            ) t
            WHERE IS_WORTH_REPORTING;
        END IF;
    END LOOP;

    IF given->'lanes' <> '[]' THEN
        INSERT INTO fluentsched_stirred (lane) SELECT jsonb_array_elements_text(given->'lanes');
    END IF;
    IF given->'soon' <> '{}' THEN
        PERFORM fluentsched_hint((given->'soon')::json);
    END IF;
    RETURN kept;
END $$;

CREATE FUNCTION fluentsched_remove(keys jsonb) RETURNS json LANGUAGE plpgsql BY_INDEX AS $$
DECLARE
    were_there json;
BEGIN
    WITH removed AS (
        DELETE FROM fluentsched_timers
        WHERE key = ANY (ARRAY(SELECT jsonb_array_elements_text(keys))) RETURNING key
    )
    SELECT coalesce(json_agg(key), '[]') INTO were_there FROM removed;
    CLOSE_FAILURES;
    PERFORM fluentsched_tell(ARRAY(SELECT json_array_elements_text(were_there)));
    RETURN were_there;
END $$;
