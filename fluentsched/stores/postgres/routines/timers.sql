
-- Many timers come by column, in `own`, and a value that they all have comes once, in `shared`.
CREATE FUNCTION fluentsched_new_timers(shared jsonb, own jsonb) RETURNS TABLE (
    key text, kind text, generation text, handler text, expression text, zone text, anchor bigint,
    repeats integer, options text, lane text, rules text, context text, due bigint, ready_at bigint,
    place text, checkpoint text
) LANGUAGE sql STABLE AS $$
    SELECT key,
           coalesce(kind, (SELECT shared->>'kind')),
           coalesce(generation, (SELECT shared->>'generation')),
           coalesce(handler, (SELECT shared->>'handler')),
           coalesce(expression, (SELECT shared->>'expression')),
           coalesce(zone, (SELECT shared->>'zone')),
           coalesce(anchor::bigint, (SELECT (shared->>'anchor')::bigint)),
           coalesce(repeats::int, (SELECT (shared->>'repeats')::int)),
           coalesce(options, (SELECT shared->>'options')),
           coalesce(lane, (SELECT shared->>'lane')),
           coalesce(rules, (SELECT shared->>'rules')),
           coalesce(context, (SELECT shared->>'context')),
           coalesce(due::bigint, (SELECT (shared->>'due')::bigint)),
           coalesce(ready_at::bigint, (SELECT (shared->>'ready_at')::bigint)),
           coalesce(place, (SELECT shared->>'place')),
           coalesce(checkpoint, (SELECT shared->>'checkpoint'))
    FROM (
        SELECT jsonb_array_elements_text(own->'key') AS key,
               jsonb_array_elements_text(own->'kind') AS kind,
               jsonb_array_elements_text(own->'generation') AS generation,
               jsonb_array_elements_text(own->'handler') AS handler,
               jsonb_array_elements_text(own->'expression') AS expression,
               jsonb_array_elements_text(own->'zone') AS zone,
               jsonb_array_elements_text(own->'anchor') AS anchor,
               jsonb_array_elements_text(own->'repeats') AS repeats,
               jsonb_array_elements_text(own->'options') AS options,
               jsonb_array_elements_text(own->'lane') AS lane,
               jsonb_array_elements_text(own->'rules') AS rules,
               jsonb_array_elements_text(own->'context') AS context,
               jsonb_array_elements_text(own->'due') AS due,
               jsonb_array_elements_text(own->'ready_at') AS ready_at,
               jsonb_array_elements_text(own->'place') AS place,
               jsonb_array_elements_text(own->'checkpoint') AS checkpoint
    ) listed
$$;

-- Stores the timers whose key is free, each with its first firing, and returns the other keys
-- with the ids drawn for them. It locks those, so that all callers take their locks in one order.
CREATE FUNCTION fluentsched_add_many(shared jsonb, own jsonb) RETURNS jsonb LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$
DECLARE
    taken jsonb;
    wanted integer := jsonb_array_length(own->'key');  -- Once, since `->` copies the whole list.
BEGIN
    WITH given AS MATERIALIZED (
        SELECT *, CASE WHEN kind = 'timer' THEN nextval('fluentsched_setting_order') END AS id
        FROM fluentsched_new_timers(shared, own)
    ), added AS (
        INSERT INTO fluentsched_keys (
            key, kind, generation, handler, expression, zone, anchor, repeats, options, lane, rules,
            context, firing, due
        )
        SELECT key, kind, generation, handler, expression, zone, anchor, repeats, options, lane,
               rules, context, id, CASE WHEN id IS NULL THEN due END
        FROM given ORDER BY key COLLATE "C"
        ON CONFLICT (key) DO UPDATE SET kind = excluded.kind WHERE false
        RETURNING key
    ), first_firings AS (
        INSERT INTO fluentsched_firings (
            id, state, purpose, alone, key, handler, due, ready_at, run_id, generation, weight, lane,
            turn, place, checkpoint, priority, width
        )
        SELECT id, CASE WHEN lane IS NULL THEN 'waiting' ELSE 'in_lane' END, 'series', 1, key,
               handler, due, ready_at, generation || '-' || due, generation,
               CASE WHEN octet_length(context) > 16384 THEN octet_length(context) ELSE 0 END, lane,
               CASE WHEN lane IS NOT NULL THEN due END, place, checkpoint,
               coalesce((nullif(options, '{}')::json->>'priority')::int, 0),
               coalesce((nullif(options, '{}')::json->>'width')::int, 1)
        FROM given
        -- Spelled so, the test is hashed, and is not made at all if every key was free.
        WHERE id IS NOT NULL
          AND ((SELECT count(*) FROM added) = wanted OR key IN (SELECT key FROM added))
    )
    SELECT CASE WHEN (SELECT count(*) FROM added) < wanted THEN (
        SELECT jsonb_object_agg(key, id) FROM given WHERE key NOT IN (SELECT key FROM added)
    ) END
    INTO taken;
    RETURN coalesce(taken, '{}');
END $$;

-- Does in one trip what `timers.remove` does, if no timer has more than one untouched firing.
-- Otherwise it changes nothing, and returns null.
CREATE FUNCTION fluentsched_remove(given jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off AS $$
DECLARE
    timer record;
    its_lane text;
    removed text[] := '{}';
BEGIN
    FOR timer IN
        SELECT ctid, key, firing FROM fluentsched_keys
        WHERE key = ANY (ARRAY(SELECT jsonb_array_elements_text(given))) ORDER BY key FOR UPDATE
    LOOP
        DELETE FROM fluentsched_firings WHERE id = timer.firing AND (alone = 1 AND token IS NULL) IS TRUE
        RETURNING lane INTO its_lane;
        IF NOT FOUND THEN
            RAISE SQLSTATE 'FS001';
        END IF;
        DELETE FROM fluentsched_keys WHERE ctid = timer.ctid;
        removed := removed || timer.key;
        IF its_lane IS NOT NULL THEN
            INSERT INTO fluentsched_stirs (lane) VALUES (its_lane);
        END IF;
    END LOOP;
    PERFORM fluentsched_tell(removed);
    RETURN to_json(removed);
EXCEPTION WHEN SQLSTATE 'FS001' THEN
    RETURN 'null';
END $$;

-- `given` is what `PostgresSql.request` makes. Returns the keys that were taken. With `is_whole`,
-- it stores nothing if there are any, so that it can be a transaction by itself.
CREATE FUNCTION fluentsched_add(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    shared jsonb := given->'shared';
    taken jsonb := '{}';
BEGIN
    IF given->'own' = 'null' THEN  -- One plain timer, for which this is far cheaper to start.
        WITH added AS (
            INSERT INTO fluentsched_keys (
                key, kind, generation, handler, expression, zone, anchor, repeats, options, rules,
                context, firing
            )
            VALUES (
                shared->>'key', 'timer', shared->>'generation', shared->>'handler',
                shared->>'expression', shared->>'zone', (shared->'anchor')::bigint,
                (shared->'repeats')::int, shared->>'options', shared->>'rules', shared->>'context',
                nextval('fluentsched_setting_order')
            )
            ON CONFLICT (key) DO NOTHING
            RETURNING key, generation, handler, firing
        )
        INSERT INTO fluentsched_firings (
            id, state, purpose, alone, key, handler, due, ready_at, run_id, generation, place,
            checkpoint
        )
        SELECT firing, 'waiting', 'series', 1, key, handler, (shared->'due')::bigint,
               (shared->'ready_at')::bigint, generation || '-' || (shared->>'due'), generation,
               shared->>'place', shared->>'checkpoint'
        FROM added;
        IF NOT FOUND THEN
            -- A debounce replaces an untouched timer, of which nothing need be kept.
            IF shared->>'if_exists' = 'restart'
                AND json_typeof(fluentsched_remove(jsonb_build_array(shared->'key'))) = 'array'
            THEN
                RETURN fluentsched_add(given);
            END IF;
            RETURN json_build_object(shared->>'key', NULL);
        END IF;
    ELSIF given->'is_whole' = 'false' THEN
        taken := fluentsched_add_many(shared, given->'own');
    ELSE
        BEGIN
            taken := fluentsched_add_many(shared, given->'own');
            IF taken <> '{}' THEN
                RAISE SQLSTATE 'FS001';
            END IF;
        EXCEPTION WHEN SQLSTATE 'FS001' THEN
            RETURN to_json(taken);
        END;
    END IF;

    IF given->'lanes' <> '[]' THEN
        INSERT INTO fluentsched_stirs (lane) SELECT jsonb_array_elements_text(given->'lanes');
    END IF;
    IF given->'soon' <> '{}' THEN
        PERFORM fluentsched_hint((given->'soon')::json);
    END IF;
    RETURN to_json(taken);
END $$;
