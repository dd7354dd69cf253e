-- Unparks the head of each stirred lane and parks the rest. A head that a rate limit holds stays
-- parked. Adds the heads' handlers to `handlers`, drops their floors, since a head may have been
-- due for long, and says whether more lanes wait.
-- The newest go first, so that a lane that has just moved on is not behind a bulk load.
CREATE FUNCTION fluentsched_elect(
    most integer, INOUT handlers jsonb, INOUT floors jsonb, OUT has_more boolean
) LANGUAGE plpgsql AS $$
DECLARE
    taken integer;
    lanes text[];
    locked_out text[];
    heads tid[];
    others tid[];
    elsewhere json;
BEGIN
    WITH stirs AS (
        DELETE FROM fluentsched_stirred WHERE id = ANY (ARRAY(
            SELECT id FROM fluentsched_stirred ORDER BY id DESC LIMIT most FOR UPDATE SKIP LOCKED
        ))
        RETURNING lane
    )
    SELECT count(*), array_agg(DISTINCT lane) INTO taken, lanes FROM stirs;
    IF taken = 0 THEN
        has_more := false;
        RETURN;
    END IF;

    SELECT array_agg(locked.ctid) FILTER (WHERE wrong.parked = 1),
           array_agg(locked.ctid) FILTER (WHERE wrong.parked = 0),
           array_agg(stirred) FILTER (WHERE locked.ctid IS NULL AND wrong.parked = 1)
    INTO heads, others, locked_out
    FROM unnest(lanes) stirred
    LEFT JOIN LATERAL (
        SELECT key, parked, lined_up FROM fluentsched_timers
        WHERE lane = stirred AND turn IS NOT NULL ORDER BY turn, id LIMIT 1
    ) head ON true
    CROSS JOIN LATERAL (
        SELECT head.key, 1 AS parked WHERE head.parked = 1 AND head.lined_up IS NULL
        UNION ALL
        (
            SELECT key, 0 FROM fluentsched_timers
            WHERE lane = stirred AND parked = 0 AND key IS DISTINCT FROM head.key OFFSET 0
        )
    ) wrong
    LEFT JOIN LATERAL (
        SELECT ctid FROM fluentsched_timers
        WHERE key = wrong.key AND lane IS NOT DISTINCT FROM stirred FOR UPDATE SKIP LOCKED
    ) locked ON true;

    WITH unparked AS (
        UPDATE fluentsched_timers SET parked = 0 WHERE ctid = ANY (heads) RETURNING handler, ready_at
    )
    SELECT json_object_agg(handler, soonest) FILTER (WHERE NOT handlers ? handler),
           floors - coalesce(array_agg(handler), '{}')
    INTO elsewhere, floors
    FROM (
        SELECT handler, min(ready_at) AS soonest FROM unparked
        WHERE ready_at IS NOT NULL GROUP BY handler
    ) moved;
    PERFORM fluentsched_hint(elsewhere);
    handlers := handlers || to_jsonb(ARRAY(SELECT json_object_keys(elsewhere)));
    UPDATE fluentsched_timers SET parked = 1 WHERE ctid = ANY (others);
    INSERT INTO fluentsched_stirred (lane) SELECT unnest(locked_out);
    has_more := taken = most AND coalesce(cardinality(locked_out), 0) < taken;
END $$;
