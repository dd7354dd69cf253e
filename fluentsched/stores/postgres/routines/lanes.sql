-- A lane has one firing in its handler's queue, besides those that wait for another attempt. It joins
-- at the back, so lanes take turns. Whoever claims it may take those behind it with room to spare.

-- Whether a turn is that of a firing which has begun, and so holds a place in its lane.
CREATE FUNCTION fluentsched_holds_lane(turn bigint) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT turn <= -1::bigint << 61
$$;

-- Stirs those that may let another firing through, and returns whether there were any. One that seems
-- empty counts too: another worker may have used up a newcomer's stir before it could see this claim.
CREATE FUNCTION fluentsched_stir_wide(lanes text[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- As one statement, it would draw its ids from a Citus node's sequence.
    lanes := ARRAY(SELECT name FROM unnest(lanes) name WHERE coalesce((
        SELECT width FROM fluentsched_firings WHERE state = 'in_lane' AND lane = name
        ORDER BY turn, id LIMIT 1
    ), (
        SELECT width FROM fluentsched_firings WHERE lane = name AND state <> 'in_lane'
        ORDER BY lane LIMIT 1
    )) > 1);
    IF lanes <> '{}' THEN
        INSERT INTO fluentsched_stirs (lane) SELECT unnest(lanes);
    END IF;
    RETURN lanes <> '{}';
END $$;

-- Lets the first firing of each stirred lane through, if there is a place for it. It adds their
-- handlers to `handlers`. The newest stirs go first, so that a lane that has just moved on is not
-- behind a bulk load.
CREATE FUNCTION fluentsched_move_lanes(
    most integer, now bigint, INOUT handlers jsonb, OUT has_more boolean
) LANGUAGE plpgsql AS $$
DECLARE
    lane_lock constant integer := fluentsched_lock('lane');  -- A Citus node cannot work it out.
    taken integer;
    lanes text[];
    busy text[];
    locked_out text[];
    step record;
    firsts tid[];
    others tid[];
    holding text[];
    elsewhere json;
BEGIN
    WITH stirs AS (
        DELETE FROM fluentsched_stirs WHERE id = ANY (ARRAY(
            SELECT id FROM fluentsched_stirs ORDER BY id DESC LIMIT most FOR UPDATE SKIP LOCKED
        ))
        RETURNING lane
    )
    -- One worker at a time moves a lane. Lanes share 1,024 locks, since the server has few.
    SELECT sum(count), array_agg(lane) FILTER (WHERE is_ours),
           array_agg(lane) FILTER (WHERE NOT is_ours)
    INTO taken, lanes, busy
    FROM (
        SELECT lane, count(*),
               pg_try_advisory_xact_lock(lane_lock, hashtext(lane) & 1023)
        FROM stirs GROUP BY lane
    ) stirred (lane, count, is_ours);

    FOR step IN
        SELECT name, first.turn, first.begun, recalled, is_free, first_row.ctid AS first_row,
               CASE WHEN recalled = '{}' THEN '{}' ELSE ARRAY(
                   SELECT ctid FROM fluentsched_firings WHERE id = ANY (recalled)
                     AND (lane = name AND state = 'waiting' AND limiter IS NULL) IS TRUE
                   FOR UPDATE SKIP LOCKED
               ) END AS other_rows
        FROM unnest(lanes) name
        CROSS JOIN LATERAL (
            SELECT id, turn, width, begun FROM fluentsched_firings
            WHERE state = 'in_lane' AND lane = name ORDER BY turn, id LIMIT 1
        ) first
        CROSS JOIN LATERAL (
            SELECT count(*) AS places,
                   coalesce(array_agg(id) FILTER (WHERE is_later AND NOT holds), '{}') AS later,
                   array_agg(id) FILTER (WHERE is_later AND holds) AS later_holders,
                   bool_or(state <> 'running' AND NOT holds AND begun = 0 AND NOT is_later) AS is_blocked
            FROM fluentsched_firings, LATERAL (
                SELECT state = 'waiting' AND limiter IS NULL AND (turn, id) > (first.turn, first.id),
                       fluentsched_holds_lane(turn)
            ) each_row (is_later, holds)
            WHERE lane = name AND state <> 'in_lane'
        ) through
        -- One that waits for another attempt keeps its place, unless the lane is full.
        CROSS JOIN LATERAL (
            SELECT later || CASE WHEN places >= first.width THEN later_holders END
        ) back (recalled)
        CROSS JOIN LATERAL (
            SELECT places - cardinality(recalled) < first.width AND is_blocked IS NOT TRUE
        ) lane (is_free)
        LEFT JOIN LATERAL (
            SELECT ctid FROM fluentsched_firings
            WHERE is_free AND id = first.id AND (lane = name AND state = 'in_lane') IS TRUE
            FOR UPDATE SKIP LOCKED
        ) first_row ON true
    LOOP
        IF cardinality(step.other_rows) < cardinality(step.recalled)
            OR step.is_free AND step.first_row IS NULL
        THEN
            locked_out := locked_out || step.name;
            CONTINUE;
        END IF;
        others := others || step.other_rows;
        CONTINUE WHEN NOT step.is_free;
        firsts := firsts || step.first_row;
        -- One that has begun is in nobody's way, so the next may come too.
        IF step.begun <> 0 OR fluentsched_holds_lane(step.turn) THEN
            holding := holding || step.name;
        END IF;
    END LOOP;

    IF cardinality(others) > 0 THEN
        UPDATE fluentsched_firings SET state = 'in_lane' WHERE ctid = ANY (others);
    END IF;
    WITH moved AS (
        UPDATE fluentsched_firings SET state = 'waiting', joined = now WHERE ctid = ANY (firsts)
        RETURNING handler, queued_at
    )
    SELECT json_object_agg(handler, soonest) FILTER (WHERE NOT handlers ? handler) INTO elsewhere
    FROM (SELECT handler, min(queued_at) AS soonest FROM moved GROUP BY handler) each_handler;
    IF elsewhere IS NOT NULL THEN
        PERFORM fluentsched_hint(elsewhere);
        handlers := handlers || to_jsonb(ARRAY(SELECT json_object_keys(elsewhere)));
    END IF;
    locked_out := locked_out || busy;
    IF locked_out IS NOT NULL THEN
        INSERT INTO fluentsched_stirs (lane) SELECT unnest(locked_out);
    END IF;
    has_more := busy IS NOT NULL OR taken = most AND coalesce(cardinality(locked_out), 0) < taken;
    has_more := has_more IS TRUE;
    IF holding IS NOT NULL THEN
        has_more := fluentsched_stir_wide(holding) OR has_more;
    END IF;
END $$;

-- Shares spare room among the lanes that have more due, and locks the firings that get it. The caller
-- has locked the one that each lane has in the queue, so nobody else can move these lanes.
CREATE FUNCTION fluentsched_followers(
    lanes text[], served text, level integer, room integer, now bigint
) RETURNS tid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT line.ctid FROM (
            SELECT name, count(*) OVER () AS sharers FROM unnest(lanes) name WHERE (
                SELECT ready_at FROM fluentsched_firings WHERE state = 'in_lane' AND lane = name
                ORDER BY turn, id LIMIT 1
            ) <= now
        ) sharing
        CROSS JOIN LATERAL (
            SELECT count(*) FROM fluentsched_firings WHERE lane = name AND state <> 'in_lane'
        ) through (places)
        CROSS JOIN LATERAL (
            SELECT own.ctid, bool_and(own.ctid IS NOT NULL) OVER (ROWS UNBOUNDED PRECEDING) AS is_unbroken
            FROM (
                SELECT ctid, width, row_number() OVER (ORDER BY turn, id ROWS UNBOUNDED PRECEDING) AS nth
                FROM fluentsched_firings WHERE state = 'in_lane' AND lane = name ORDER BY turn, id
                LIMIT (room + sharers - 1) / sharers
            ) held
            LEFT JOIN LATERAL (
                SELECT ctid FROM fluentsched_firings
                WHERE ctid = held.ctid AND places + held.nth <= held.width AND (
                    state = 'in_lane' AND alone = 1 AND handler = served AND ready_at <= now
                    AND priority >= level AND weight = 0 AND deaths < 2
                ) IS TRUE
                FOR UPDATE SKIP LOCKED
            ) own ON true
        ) line
        WHERE is_unbroken
        LIMIT room
    );
END $$;
