-- How much this session has read through an index, in entries. A page takes as long as twenty.
CREATE FUNCTION fluentsched_effort(index regclass) RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_stat_get_xact_tuples_returned(index) + 20 * pg_stat_get_xact_blocks_fetched(index)
$$;

-- For each want that does not resume: [ready_at, id, effort] of the search for its first timer.
-- A floor stays a little in the past, where timers that are being set for now will appear.
CREATE FUNCTION fluentsched_find_floors(wants fluentsched_want[], known jsonb, now bigint)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    at_first bigint := fluentsched_effort('fluentsched_timers_ready');
BEGIN
    RETURN (
        SELECT coalesce(jsonb_object_agg(served, place || effort), '{}') FROM (
            SELECT served, place, so_far - lag(so_far, 1, at_first) OVER () AS effort FROM (
                SELECT served, least(ARRAY[now - 250000, 0], first.place) AS place,
                       fluentsched_effort('fluentsched_timers_ready') AS so_far
                FROM unnest(wants) w (served) LEFT JOIN LATERAL (
                    SELECT ARRAY[ready_at, id] AS place FROM fluentsched_timers
                    WHERE handler = served AND ready_at <= now AND (ready_at, id) >= (
                        coalesce((known->served->>0)::bigint, -ON_START),
                        coalesce((known->served->>1)::bigint, 0)
                    )
                    ORDER BY ready_at, id LIMIT 1
                ) first ON true
                WHERE w.resume[1] IS NULL
            ) searched
        ) measured
    );
END $$;

-- `given` holds the fields of an Exchange, the row format, and what `bookmarks.py` keeps.
-- Returns the fields of an Exchanged, then resumes and floors.
CREATE FUNCTION fluentsched_exchange(given jsonb) RETURNS json LANGUAGE plpgsql BY_INDEX AS $$
DECLARE
    known_format integer := given->'format';
    takes_suspect boolean := given->'takes_suspect';
    now bigint := coalesce((given->>'now')::bigint, fluentsched_now());
    handlers jsonb := given->'handlers';
    asked jsonb := given->'wants';
    floors jsonb := coalesce(given->'floors', '{}');
    resumes jsonb := given->'resumes';
    want record;
    wants fluentsched_want[];
    name text;
    room integer;
    found_due record;
    more fluentsched_pick[];
    picks fluentsched_pick[];
    claims json := '[]';
    deferred text[];
    has_more boolean := false;
    outlooks json;
    cancelled text[] := '{}';
BEGIN
    -- One worker at a time counts a limited handler's runs. These come before all other locks.
    FOR name IN
        SELECT w->>0 FROM jsonb_array_elements(asked) w WHERE w->2 <> 'null' ORDER BY hashtext(w->>0)
    LOOP
        PERFORM pg_advisory_xact_lock(hashtext('fluentsched handler'), hashtext(name));
    END LOOP;
    IF given->'settlements' <> '[]' THEN
        deferred := fluentsched_settle(given->'settlements');
    END IF;
    IF (SELECT max(id) FROM fluentsched_stirred) IS NOT NULL THEN
        SELECT * INTO handlers, floors, has_more
        FROM fluentsched_elect((given->'most_elected')::int, handlers, floors);
    END IF;

    FOR want IN
        SELECT w->>0 AS name, (w->1)::int AS room, (w->>2)::int AS most, w->3 AS summonses,
               w->4 = 'true' AS takes_heavy,
               (SELECT min(at) FROM fluentsched_nudges WHERE handler = w->>0) <= now AS is_nudged,
               (SELECT true FROM fluentsched_timers WHERE handler = w->>0 AND deaths >= 2 LIMIT 1)
                   AS has_suspect
        FROM jsonb_array_elements(asked) w
        WHERE EXISTS (
            SELECT FROM fluentsched_workers WHERE id = given->>'worker' AND expires > fluentsched_now()
        )
    LOOP
        name := want.name;
        room := want.room;
        IF want.most IS NOT NULL THEN
            SELECT least(room, want.most - count(*)) INTO room
            FROM fluentsched_claims WHERE handler = name AND is_limited;
        END IF;
        CONTINUE WHEN room <= 0;

        IF want.is_nudged THEN
            has_more := fluentsched_gather(name, room, (given->'most_elected')::int, known_format, now)
                OR has_more;
            floors := floors - name;  -- A new batch is as old as its events.
        END IF;
        IF want.summonses <> '[]' THEN
            more := ARRAY(
                SELECT ROW(
                    t.ctid, want.most IS NOT NULL, s->>1, (s->2)::bigint, (s->3)::int
                )::fluentsched_pick
                FROM jsonb_array_elements(want.summonses) s, LATERAL (
                    SELECT ctid FROM fluentsched_timers t
                    WHERE key = s->>0 AND (handler = name AND ready_at = ON_START) IS TRUE
                      AND IS_CLAIMABLE
                    FOR UPDATE SKIP LOCKED
                ) t
                LIMIT room
            );
            picks := picks || more;
            room := room - cardinality(more);
        END IF;
        IF takes_suspect AND want.has_suspect AND room > 0 THEN
            more := ARRAY(
                SELECT ROW(ctid, want.most IS NOT NULL, NULL, NULL, NULL)::fluentsched_pick
                FROM fluentsched_timers t
                -- Spelled so that only the index of suspects fits.
                WHERE handler = name AND deaths >= 2 AND (ready_at <= now) IS TRUE AND IS_CLAIMABLE
                ORDER BY ready_at LIMIT 1 FOR UPDATE SKIP LOCKED
            );
            takes_suspect := cardinality(more) = 0;
            picks := picks || more;
            room := room - cardinality(more);
        END IF;
        CONTINUE WHEN room = 0;
        wants := wants || ROW(
            name, room, want.most IS NOT NULL, want.takes_heavy,
            ARRAY[(resumes->name->>0)::bigint, (resumes->name->>1)::bigint]
        )::fluentsched_want;
    END LOOP;

    IF wants IS NOT NULL THEN
        floors := floors || fluentsched_find_floors(wants, floors, now);
    END IF;
    found_due := fluentsched_pick_due(wants, floors, (given->'allowance')::bigint, known_format, now);
    picks := picks || found_due.picks;
    SELECT coalesce(jsonb_object_agg(w.name, w.resume), '{}') INTO resumes
    FROM unnest(found_due.filled) w;
    has_more := has_more OR found_due.is_laden;
    IF cardinality(picks) > 0 THEN
        claims := fluentsched_grant(picks, given->>'token', given->>'worker', now);
    END IF;

    -- A handler whose want was filled is taken to have more. The next turn finds out.
    SELECT coalesce(json_agg(json_build_array(
        served,
        resumes ? served OR (
            SELECT true FROM fluentsched_timers t
            WHERE handler = served AND ready_at <= now AND IS_CLAIMABLE AND (ready_at, id) >= (
                coalesce((floors->served->>0)::bigint, -ON_START),
                coalesce((floors->served->>1)::bigint, 0)
            )
            ORDER BY ready_at, id LIMIT 1
        ) IS NOT NULL OR (
            (SELECT min(at) FROM fluentsched_nudges WHERE handler = served) <= now
        ) IS TRUE,
        CASE WHEN NOT resumes ? served THEN least(
            (
                SELECT ready_at FROM fluentsched_timers
                WHERE handler = served AND ready_at > now ORDER BY ready_at, id LIMIT 1
            ),
            (SELECT min(at) FROM fluentsched_nudges WHERE handler = served AND at > now)
        ) END,
        (SELECT min(call_at) FROM fluentsched_limiters WHERE handler = served)
    )), '[]')
    INTO outlooks
    FROM jsonb_array_elements_text(handlers) served;

    IF (SELECT min(key) FROM fluentsched_cancels) IS NOT NULL THEN
        DELETE FROM fluentsched_cancels WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM fluentsched_cancels x WHERE IS_SPENT_CANCEL FOR UPDATE SKIP LOCKED
        ));
        cancelled := ARRAY(CANCELLED_KEYS);
    END IF;

    RETURN json_build_array(
        claims, outlooks, coalesce(deferred, '{}'), has_more, cancelled, resumes, floors
    );
END $$;
