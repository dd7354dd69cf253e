CREATE TYPE fluentsched_pick AS (timer_row tid, run_id text, due bigint, attempt integer);

-- Claims timers that the caller has locked. A unique index may still turn one away.
CREATE FUNCTION fluentsched_grant(
    picks fluentsched_pick[], turn_token text, turn_worker text, has_limit boolean, now bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    claims json;
BEGIN
    WITH picked AS MATERIALIZED (
        SELECT t.*, coalesce(p.run_id, next.run_id) AS run_id,
               coalesce(p.due, next.run_due) AS run_due, coalesce(p.attempt, next.attempt) AS attempt
        FROM unnest(picks) p,
             LATERAL (SELECT * FROM fluentsched_timers WHERE ctid = p.timer_row OFFSET 0) t,
             LATERAL (SELECT NEXT_RUN) next
    ), granted AS (
        INSERT INTO fluentsched_claims (
            key, token, worker, generation, handler, is_limited, lane, parent, size, zone, run_id,
            due, attempt, ready_at, claimed
        )
        SELECT key, turn_token, turn_worker, generation, handler, has_limit, lane, parent, size,
               zone, run_id, run_due, attempt, least(greatest(ready_at, RESUMED), now), now
        FROM picked t
        ON CONFLICT DO NOTHING
        RETURNING key
    )
    SELECT json_agg(json_build_array(key, turn_token, run_id, run_due, attempt, CLAIMED_FIELDS))
    INTO claims
    FROM picked t WHERE (key IN (SELECT key FROM granted)) IS TRUE;  -- Spelled so, it is hashed.
    RETURN coalesce(claims, '[]');
END $$;

-- `given` holds the fields of an Exchange, the row format, and for each handler where to resume.
-- Returns [[claims for each want], outlooks, deferred keys, has_more, resumes, cancelled keys].
CREATE FUNCTION fluentsched_exchange(given jsonb) RETURNS json LANGUAGE plpgsql BY_INDEX AS $$
DECLARE
    known_format integer := given->'format';
    takes_suspect boolean := given->'takes_suspect';
    allowance bigint := given->'allowance';
    ours bigint;
    used bigint;
    now bigint := coalesce((given->>'now')::bigint, fluentsched_now());
    handlers jsonb := given->'handlers';
    wants jsonb := given->'wants';
    want jsonb;
    name text;
    room integer;
    picks fluentsched_pick[];
    more fluentsched_pick[];
    resume bigint[];
    grants json[] := '{}';
    resumes jsonb := '{}';
    deferred text[];
    has_more boolean := false;
    outlooks json;
    cancelled text[] := '{}';
BEGIN
    -- One worker at a time counts a limited handler's runs. These come before all other locks.
    FOR name IN
        SELECT w->>0 FROM jsonb_array_elements(wants) w WHERE w->2 <> 'null' ORDER BY hashtext(w->>0)
    LOOP
        PERFORM pg_advisory_xact_lock(hashtext('fluentsched handler'), hashtext(name));
    END LOOP;
    IF given->'settlements' <> '[]' THEN
        deferred := fluentsched_settle(given->'settlements');
    END IF;
    IF (SELECT max(id) FROM fluentsched_stirred) IS NOT NULL THEN
        SELECT * INTO handlers, has_more
        FROM fluentsched_elect((given->'most_elected')::int, handlers);
    END IF;
    IF wants <> '[]' AND NOT EXISTS (
        SELECT FROM fluentsched_workers WHERE id = given->>'worker' AND expires > fluentsched_now()
    ) THEN
        wants := '[]';
    END IF;

    FOR want IN SELECT jsonb_array_elements(wants) LOOP
        name := want->>0;
        room := want->1;
        picks := '{}';
        IF want->2 <> 'null' THEN
            SELECT least(room, (want->2)::int - count(*)) INTO room
            FROM fluentsched_claims WHERE handler = name AND is_limited;
        END IF;
        CONTINUE WHEN room <= 0;

        IF (SELECT min(at) FROM fluentsched_nudges WHERE handler = name) <= now THEN
            has_more := fluentsched_gather(name, room, (given->'most_elected')::int, known_format, now)
                OR has_more;
        END IF;

        IF want->3 <> '[]' THEN
            picks := ARRAY(
                SELECT ROW(t.ctid, s->>1, (s->2)::bigint, (s->3)::int)::fluentsched_pick
                FROM jsonb_array_elements(want->3) s, LATERAL (
                    SELECT ctid FROM fluentsched_timers t
                    WHERE key = s->>0 AND (handler = name AND ready_at = ON_START) IS TRUE
                      AND IS_CLAIMABLE
                    FOR UPDATE SKIP LOCKED
                ) t
                LIMIT room
            );
        END IF;
        IF takes_suspect AND cardinality(picks) < room THEN
            more := ARRAY(
                SELECT ROW(ctid, NULL, NULL, NULL)::fluentsched_pick FROM fluentsched_timers t
                -- Spelled so that only the index of suspects fits.
                WHERE handler = name AND deaths >= 2 AND (ready_at <= now) IS TRUE AND IS_CLAIMABLE
                ORDER BY ready_at LIMIT 1 FOR UPDATE SKIP LOCKED
            );
            takes_suspect := cardinality(more) = 0;
            picks := picks || more;
        END IF;

        -- Until a vacuum, the index keeps an entry for every timer that has run. In a backlog,
        -- going on from where the last turn ended saves stepping over them all each time.
        room := room - cardinality(picks);
        resume := ARRAY[(given->'resumes'->name->>0)::bigint, (given->'resumes'->name->>1)::bigint];
        ours := CASE WHEN want->4 = 'true' THEN allowance ELSE 0 END;
        LOOP
            SELECT array_agg(ROW(ctid, NULL, NULL, NULL)::fluentsched_pick), sum(weight),
                   CASE WHEN count(*) = room THEN max(ARRAY[ready_at, id]) ELSE resume END
            INTO more, used, resume
            FROM (
                SELECT *, sum(weight) OVER (ROWS UNBOUNDED PRECEDING) AS so_far FROM (
                    SELECT ctid, ready_at, id, HEAVY_WEIGHT AS weight FROM fluentsched_timers t
                    WHERE handler = name AND ready_at <= now AND deaths < 2 AND IS_CLAIMABLE
                      AND (ready_at, id) > (coalesce(resume[1], -ON_START), coalesce(resume[2], 0))
                    ORDER BY ready_at, id LIMIT room FOR UPDATE SKIP LOCKED
                ) due
            ) weighed
            WHERE so_far = 0 OR so_far - weight < ours;
            EXIT WHEN cardinality(more) = room OR resume[1] IS NULL;
            resume := NULL;
        END LOOP;
        IF used > 0 THEN
            allowance := allowance - used;
            has_more := has_more OR allowance <= 0;
        END IF;
        IF resume[1] IS NOT NULL THEN
            resumes := resumes || jsonb_build_object(name, resume);
        END IF;
        IF cardinality(picks || more) > 0 THEN
            grants := grants || fluentsched_grant(
                picks || more, given->>'token', given->>'worker', want->2 <> 'null', now
            );
        END IF;
    END LOOP;

    SELECT coalesce(json_agg(json_build_array(
        served,
        (
            SELECT true FROM fluentsched_timers t
            WHERE handler = served AND ready_at <= now AND IS_CLAIMABLE
              AND (ready_at, id) > (
                  coalesce((resumes->served->>0)::bigint, -ON_START),
                  coalesce((resumes->served->>1)::bigint, 0)
              )
            ORDER BY ready_at, id LIMIT 1
        ) IS NOT NULL OR (
            (SELECT min(at) FROM fluentsched_nudges WHERE handler = served) <= now
        ) IS TRUE,
        least(
            (
                SELECT ready_at FROM fluentsched_timers
                WHERE handler = served AND ready_at > now ORDER BY ready_at, id LIMIT 1
            ),
            (SELECT min(at) FROM fluentsched_nudges WHERE handler = served AND at > now)
        ),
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
        grants, outlooks, coalesce(deferred, '{}'), has_more, resumes, cancelled
    );
END $$;
