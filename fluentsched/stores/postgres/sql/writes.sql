CREATE FUNCTION fluentsched_put_groups(given jsonb) RETURNS jsonb LANGUAGE plpgsql BY_INDEX AS $$
DECLARE
    policy text;
    shared jsonb;
    own jsonb;
    replaced bigint;
    kept jsonb := '[]';
BEGIN
    FOR nth IN 0 .. jsonb_array_length(given->'groups') - 1 LOOP
        policy := given#>>ARRAY['groups', nth::text, 'policy'];
        shared := given#>ARRAY['groups', nth::text, 'shared'];
        own := given#>ARRAY['groups', nth::text, 'own'];
        IF policy = 'fresh' THEN
            INSERT INTO fluentsched_timers (NEW_COLUMNS) SELECT * FROM NEW_TIMERS e;
            CONTINUE;
        END IF;

        INSERT INTO fluentsched_timers AS t (NEW_COLUMNS, id)
        SELECT * FROM (SELECT *, nextval('fluentsched_setting_order') FROM NEW_TIMERS e) numbered
        ORDER BY key COLLATE "C"  -- Everyone locks in this order.
        ON CONFLICT (key) DO UPDATE SET START_OVER
        WHERE policy = 'restart' OR policy = 'update' AND NOT IS_SAME_SERIES;
        GET DIAGNOSTICS replaced = ROW_COUNT;
        CONTINUE WHEN replaced = jsonb_array_length(own->'key') AND given->'subscribes' = 'false';

        IF policy = 'update' THEN
            UPDATE fluentsched_timers t SET KEEP_PLACE
            FROM NEW_TIMERS excluded, LATERAL (
                SELECT ctid FROM fluentsched_timers WHERE key = excluded.key OFFSET 0
            ) stored
            WHERE t.ctid = stored.ctid AND t.generation <> excluded.generation;
        END IF;
        IF (given->'report')::boolean THEN
            SELECT kept || coalesce(jsonb_agg(jsonb_build_array(TIMER_COLUMNS)), '[]') INTO kept
            FROM (SELECT key AS given_key, generation AS given_generation FROM NEW_TIMERS e) e,
                LATERAL (SELECT * FROM fluentsched_timers WHERE key = given_key OFFSET 0) t
            WHERE IS_WORTH_REPORTING;
        END IF;
    END LOOP;
    RETURN kept;
END $$;

-- `given` is what `writes.request` makes.
-- Returns, if asked, the subscriptions, and the timers that were there and stay.
CREATE FUNCTION fluentsched_put(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    shared jsonb;
    kept jsonb := '[]';
BEGIN
    -- Most keys are free, and this statement is far cheaper to start than one that can replace.
    IF given->'is_lone' = 'true' THEN
        shared := given#>'{groups,0,shared}';
        INSERT INTO fluentsched_timers (NEW_COLUMNS) VALUES (SHARED_VALUES)
        ON CONFLICT (key) DO NOTHING;
    END IF;
    IF NOT FOUND THEN
        kept := fluentsched_put_groups(given);
    END IF;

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
