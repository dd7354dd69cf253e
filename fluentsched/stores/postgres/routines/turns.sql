
CREATE TYPE fluentsched_success AS (
    firing_row tid, timer_row tid, id bigint, key text, handler text, run_id text, generation text,
    due bigint, attempt integer, late bigint, size integer, lane text, started bigint,
    finished bigint, zone text, result text, following jsonb, missed jsonb
);

-- Stores plain successes, and returns the ids of those whose firing has been steered or is locked.
-- They come by column, from `store.py`. Rows are found where their claim left them, so no search
-- steps over the dead versions of a series that a long transaction keeps.
CREATE FUNCTION fluentsched_succeed(settlements jsonb, worker_id text) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    ended fluentsched_success[];
    refused bigint[];
    has_ends boolean;
    has_moves boolean;
    has_extras boolean;
BEGIN
    SELECT array_agg(ROW(
               f.ctid, t.ctid, f.id, f.key, f.handler, f.run_id, f.generation, f.due, f.attempts + 1,
               greatest(e.started - greatest(f.ready_at, f.late_from), 0), f.size, f.lane,
               e.started, e.finished, e.zone, e.rest->>0, e.following, nullif(e.rest->2, 'null')
           )::fluentsched_success) FILTER (WHERE is_plain),
           array_agg(e.id) FILTER (WHERE NOT is_plain),
           bool_or(e.following IS NULL), bool_or(e.following IS NOT NULL),
           bool_or(f.lane IS NOT NULL OR f.size IS NOT NULL)
    INTO ended, refused, has_ends, has_moves, has_extras
    FROM (
        SELECT *, nullif(rest->1, 'null') AS following FROM ROWS FROM (
            unnest((settlements->>0)::bigint[]), unnest((settlements->>1)::text[]),
            unnest((settlements->>2)::tid[]), unnest((settlements->>3)::tid[]),
            unnest((settlements->>4)::bigint[]), unnest((settlements->>5)::bigint[]),
            jsonb_array_elements_text(settlements->6), jsonb_array_elements(settlements->7)
        ) listed (id, token, firing_row, timer_row, started, finished, zone, rest) OFFSET 0
    ) e
    -- This is the fence: only a settlement whose claim still stands gets past it.
    LEFT JOIN LATERAL (
        SELECT ctid, * FROM fluentsched_firings
        WHERE ctid = e.firing_row AND (
            id = e.id AND token = e.token AND (alone = 1 OR purpose = 'batch' AND detached IS NULL)
        ) IS TRUE
        FOR UPDATE SKIP LOCKED
    ) f ON true
    LEFT JOIN LATERAL (
        SELECT ctid FROM fluentsched_keys
        WHERE e.following IS NULL AND f.alone = 1 AND ctid = e.timer_row AND (key = f.key) IS TRUE
        FOR UPDATE SKIP LOCKED
    ) t ON true
    CROSS JOIN LATERAL (
        SELECT f.ctid IS NOT NULL AND (t.ctid IS NOT NULL OR f.alone = 0 OR e.following IS NOT NULL)
    ) fence (is_plain);

    IF has_ends THEN
        DELETE FROM fluentsched_firings
        WHERE ctid = ANY (ARRAY(SELECT firing_row FROM unnest(ended) WHERE following IS NULL));
        DELETE FROM fluentsched_keys
        WHERE ctid = ANY (ARRAY(SELECT timer_row FROM unnest(ended) WHERE timer_row IS NOT NULL));
    END IF;
    IF has_moves THEN
        UPDATE fluentsched_firings f SET
            state = CASE WHEN f.lane IS NULL THEN 'waiting' ELSE 'in_lane' END,
            turn = CASE WHEN f.lane IS NOT NULL THEN (following->0)::bigint END,
            due = (following->0)::bigint, ready_at = (following->1)::bigint,
            place = following->>2, checkpoint = following->>3,
            run_id = f.generation || '-' || (following->>0),
            worker = NULL, token = NULL, claimed = NULL, limiter = NULL, was_limited = 0
        FROM unnest(ended) s WHERE f.ctid = s.firing_row AND following IS NOT NULL;
    END IF;
    IF has_extras THEN
        INSERT INTO fluentsched_stirs (lane)
        SELECT DISTINCT lane FROM unnest(ended) WHERE lane IS NOT NULL;
        INSERT INTO fluentsched_nudges (subscription, handler, at)
        SELECT DISTINCT key, handler, 0 FROM unnest(ended) WHERE size IS NOT NULL;
    END IF;

    -- `missed` is how many firings were merged into a run, the first of them, and a note.
    WITH entries AS MATERIALIZED (
        SELECT generation || '-' || (missed->>1) AS run_id, key, handler, zone,
               (missed->1)::bigint AS due, 0 AS attempt, started, started AS finished,
               'skipped' AS outcome, missed->>2 AS error, NULL AS result,
               (missed->0)::bigint AS missed, 0 AS late, 0 AS size
        FROM unnest(ended) WHERE missed IS NOT NULL
        UNION ALL
        SELECT run_id, key, handler, zone, due, attempt, started, finished, 'succeeded', NULL,
               result, coalesce((missed->0)::bigint, 0), late, size
        FROM unnest(ended)
    ), recorded AS (
        INSERT INTO fluentsched_runs (
            run_id, key, handler, zone, due, attempt, started, finished, outcome, worker, error,
            result, missed
        )
        SELECT run_id, key, handler, zone, due, attempt, started, finished, outcome, worker_id,
               error, result, missed
        FROM entries
    )
    INSERT INTO fluentsched_tallies AS t
        (minute, handler, outcome, late_digits, time_digits, runs, late_sum, time_sum, events,
         last_finished)
    SELECT finished / 60000000, handler, outcome, least(length((late / 1000)::text), 7),
           least(length((took / 1000)::text), 7), count(*), sum(late), sum(took),
           coalesce(sum(size), 0), max(finished)
    FROM entries, greatest(finished - started, 0) took
    GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT ON CONSTRAINT fluentsched_tallies_pkey DO UPDATE SET
        runs = t.runs + excluded.runs, late_sum = t.late_sum + excluded.late_sum,
        time_sum = t.time_sum + excluded.time_sum, events = t.events + excluded.events,
        last_finished = greatest(t.last_finished, excluded.last_finished);

    PERFORM fluentsched_tell(ARRAY(SELECT key FROM unnest(ended)));
    RETURN refused;
END $$;

-- Whether no run under its key keeps a firing that is not alone from being claimed.
CREATE FUNCTION fluentsched_is_free(name text, why text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN why IN ('batch', 'hook') OR NOT EXISTS (
        SELECT FROM fluentsched_firings f
        WHERE key = name AND alone = 0 AND state = 'running'
    );
END $$;

-- `priorities` are those that are left to search, or null at first.
-- `resume` is a place in the queue of priority 0, as {queued_at, id}, or null.
CREATE TYPE fluentsched_room AS (
    name text, room integer, takes_heavy boolean, takes_followers boolean, priorities integer[],
    resume bigint[]
);

-- 0 and the priorities of a handler's due firings, highest first, in its caller's snapshot.
CREATE FUNCTION fluentsched_priorities(name text, now bigint) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    levels integer[] := '{0}';
    level integer := -1 << 30;
    is_due boolean;
BEGIN
    LOOP
        SELECT priority, queued_at <= now INTO level, is_due FROM fluentsched_firings
        WHERE state = 'waiting' AND priority + 0 <> 0 AND handler = name AND priority > level
        ORDER BY priority, queued_at LIMIT 1;
        EXIT WHEN NOT FOUND;
        IF is_due THEN
            levels := levels || level;
        END IF;
    END LOOP;
    RETURN ARRAY(SELECT unnest(levels) ORDER BY 1 DESC);
END $$;

-- For each want that does not resume: [queued_at, id, effort] of the search for its first firing.
-- A floor stays a little in the past, where timers that are being set for now will appear.
CREATE FUNCTION fluentsched_floors(wants fluentsched_room[], known jsonb, now bigint)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    at_first bigint := fluentsched_effort('fluentsched_firings_queue');
BEGIN
    RETURN (
        SELECT coalesce(jsonb_object_agg(served, spot || effort), '{}') FROM (
            SELECT served, spot, so_far - lag(so_far, 1, at_first) OVER () AS effort FROM (
                SELECT served, least(ARRAY[now - 250000, 0], first.spot) AS spot,
                       fluentsched_effort('fluentsched_firings_queue') AS so_far
                FROM unnest(wants) w (served) LEFT JOIN LATERAL (
                    SELECT ARRAY[queued_at, id] AS spot FROM fluentsched_firings
                    WHERE state = 'waiting' AND priority = 0 AND handler = served AND queued_at <= now
                      AND (queued_at, id) >= (
                          coalesce((known->served->>0)::bigint, -1::bigint << 62),
                          coalesce((known->served->>1)::bigint, 0)
                      )
                    ORDER BY queued_at, id LIMIT 1
                ) first ON true
                WHERE w.resume[1] IS NULL
            ) searched
        ) measured
    );
END $$;

-- Locks due firings for all the wants at once, since starting a statement costs more than a few rows.
-- A want that the queue fills gets a place to resume from. Any other looks again from its floor, and
-- then takes from the lanes that it has met, and from the next priority down.
CREATE FUNCTION fluentsched_pick(
    wants fluentsched_room[], floors jsonb, allowance bigint, worker_id text, now bigint,
    OUT picks tid[], OUT filled fluentsched_room[], OUT is_laden boolean, OUT has_shared boolean,
    OUT lanes text[]
) LANGUAGE plpgsql AS $$
DECLARE
    catch record;
    want fluentsched_room;
    used bigint;
    is_cut boolean;
    unfilled fluentsched_room[];
BEGIN
    is_laden := false;
    has_shared := false;
    WHILE wants IS NOT NULL LOOP
        unfilled := NULL;
        FOR catch IN
            -- The first search finds the priorities in its own snapshot, so it takes the highest.
            -- Later ones only go down: a higher firing that commits meanwhile waits for a turn.
            SELECT w, levels, locked.* FROM unnest(wants) w, LATERAL (
                SELECT coalesce(priorities, CASE WHEN (
                    SELECT true FROM fluentsched_firings
                    WHERE state = 'waiting' AND priority <> 0 AND handler = name AND queued_at <= now
                    ORDER BY queued_at, id LIMIT 1
                ) THEN fluentsched_priorities(name, now) ELSE '{0}' END) OFFSET 0
            ) searched (levels), LATERAL (
                SELECT coalesce(array_agg(ctid), '{}') AS found, array_agg(weight) AS weights,
                       max(ARRAY[queued_at, id + 1]) AS ending,
                       bool_or(alone = 0 AND purpose NOT IN ('batch', 'hook')) AS has_shared,
                       array_agg(lane) FILTER (WHERE lane IS NOT NULL) AS lanes,
                       array_agg(lane) FILTER (WHERE width > 1 AND alone = 1) AS wide_lanes
                FROM (
                    SELECT * FROM (
                        SELECT ctid, queued_at, id, weight, alone, purpose, lane, width
                        FROM fluentsched_firings
                        WHERE levels[1] = 0 AND state = 'waiting' AND priority = 0 AND handler = name
                          AND queued_at <= now AND (queued_at, id) >= (
                              coalesce(resume[1], (floors->name->>0)::bigint, -1::bigint << 62),
                              coalesce(resume[2], (floors->name->>1)::bigint, 0)
                          )
                          AND deaths < 2 AND coalesce(worker, worker_id) = worker_id
                          AND (alone = 1 OR fluentsched_is_free(key, purpose))
                        ORDER BY queued_at, id LIMIT room FOR UPDATE SKIP LOCKED
                    ) plain
                    UNION ALL
                    SELECT * FROM (
                        SELECT ctid, queued_at, id, weight, alone, purpose, lane, width
                        FROM fluentsched_firings
                        WHERE levels[1] <> 0 AND state = 'waiting' AND priority + 0 <> 0
                          AND handler = name AND priority = levels[1] AND queued_at <= now
                          AND deaths < 2 AND coalesce(worker, worker_id) = worker_id
                          AND (alone = 1 OR fluentsched_is_free(key, purpose))
                        ORDER BY queued_at, id LIMIT room FOR UPDATE SKIP LOCKED
                    ) ranked
                ) due
            ) locked
        LOOP
            want := catch.w;
            used := 0;
            is_cut := false;
            IF 0 < ANY (catch.weights) THEN
                SELECT coalesce(array_agg(catch.found[nth]), '{}'), coalesce(sum(weight), 0)
                INTO catch.found, used
                FROM (
                    SELECT *, sum(weight) OVER (ROWS UNBOUNDED PRECEDING) AS so_far
                    FROM unnest(catch.weights) WITH ORDINALITY each_row (weight, nth)
                ) weighed
                WHERE so_far = 0 OR want.takes_heavy AND so_far - weight < allowance;
                is_cut := cardinality(catch.found) < cardinality(catch.weights);
            END IF;
            IF catch.levels[1] = 0 AND cardinality(catch.found) = want.room THEN
                want.resume := catch.ending;
            ELSIF catch.levels[1] = 0 AND want.resume[1] IS NOT NULL THEN
                want.resume := NULL;
                unfilled := unfilled || want;
                CONTINUE;
            END IF;
            has_shared := has_shared OR catch.has_shared IS TRUE;
            lanes := lanes || catch.lanes;
            allowance := allowance - used;
            is_laden := is_laden OR used > 0 AND allowance <= 0;
            IF catch.wide_lanes IS NOT NULL AND want.takes_followers AND NOT is_cut
                AND cardinality(catch.found) < want.room
            THEN
                catch.found := catch.found || fluentsched_followers(
                    ARRAY(SELECT DISTINCT unnest(catch.wide_lanes)), want.name, catch.levels[1],
                    want.room - cardinality(catch.found), now
                );
            END IF;
            picks := picks || catch.found;
            want.room := want.room - cardinality(catch.found);
            want.priorities := catch.levels[2:];
            IF want.room = 0 THEN
                filled := filled || want;
            ELSIF want.priorities <> '{}' AND NOT is_cut THEN
                unfilled := unfilled || want;
            END IF;
        END LOOP;
        wants := unfilled;
    END LOOP;
END $$;

-- Keeps one pick for each key, if no other worker can be claiming or running under that key.
CREATE FUNCTION fluentsched_one_a_key(picks tid[]) RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    pick record;
    seen text[] := '{}';
BEGIN
    FOR pick IN
        SELECT ctid, key, purpose FROM fluentsched_firings
        WHERE ctid = ANY (picks) AND (alone = 0 AND purpose NOT IN ('batch', 'hook')) IS TRUE
        ORDER BY ready_at + 0, id
    LOOP
        PERFORM FROM fluentsched_keys WHERE key = pick.key FOR UPDATE SKIP LOCKED;
        IF FOUND AND pick.key <> ALL (seen) AND fluentsched_is_free(pick.key, pick.purpose) THEN
            seen := seen || pick.key;
        ELSE
            picks := array_remove(picks, pick.ctid);
        END IF;
    END LOOP;
    RETURN picks;
END $$;

-- Claims firings that the caller has locked, and returns a list for each field of `Claim`.
CREATE FUNCTION fluentsched_claim(picks tid[], turn_token text, worker_id text, now bigint)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    claims json;
BEGIN
    WITH granted AS (
        UPDATE fluentsched_firings
        SET state = 'running', worker = worker_id, token = turn_token, claimed = now
        WHERE ctid = ANY (picks)
        RETURNING ctid AS firing_row, *
    )
    -- An aggregate looks up its type once, and json_build_array for every value.
    SELECT json_build_array(
        json_agg(f.id), json_agg(f.token), json_agg(f.key), json_agg(f.run_id), json_agg(f.purpose),
        json_agg(f.handler), json_agg(f.due), json_agg(f.ready_at), json_agg(f.attempts + 1),
        json_agg(f.deaths), json_agg(f.begun), json_agg(f.alone), json_agg(f.failed_at IS NOT NULL),
        json_agg(f.cancel_requested), json_agg(f.limiter), json_agg(f.was_limited),
        json_agg(f.late_from), json_agg(f.weight), json_agg(f.size), json_agg(f.merged),
        json_agg(f.lane), json_agg(f.place), json_agg(f.checkpoint), json_agg(t.generation),
        json_agg(t.expression), json_agg(coalesce(f.zone, t.zone)), json_agg(t.anchor),
        json_agg(t.repeats), json_agg(coalesce(t.options, '{}')), json_agg(t.rules),
        json_agg(coalesce(f.context, t.context)), json_agg(f.events), json_agg(f.progress),
        json_agg(f.firing_row), json_agg(t.ctid)
    )
    INTO claims
    FROM granted f
    LEFT JOIN LATERAL (SELECT ctid, * FROM fluentsched_keys WHERE key = f.key OFFSET 0) t ON true;
    RETURN claims;
END $$;

-- `given` holds the fields of an Exchange, and what `bookmarks.py` keeps.
-- Returns the fields of an Exchanged, then resumes and floors.
CREATE FUNCTION fluentsched_turn(given jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off SET enable_mergejoin = off
AS $$
DECLARE
    worker_id text := given->>'worker';
    most_lines integer := given->'most_lines';
    takes_suspect boolean := given->'takes_suspect';
    now bigint := coalesce((given->>'now')::bigint, fluentsched_now());
    handlers jsonb := given->'handlers';
    asked jsonb := given->'wants';
    floors jsonb := coalesce(given->'floors', '{}');
    resumes jsonb := given->'resumes';
    ended jsonb := given->'ended';
    want record;
    wants fluentsched_room[];
    name text;
    room integer;
    found_due record;
    suspect tid[];
    picks tid[];
    claims json := '[]';
    deferred bigint[];
    has_more boolean := false;
    outlooks json;
    cancelled bigint[];
BEGIN
    -- One worker at a time counts a limited handler's runs. These come before all other locks.
    FOR name IN
        SELECT w->>0 FROM jsonb_array_elements(asked) w WHERE w->2 <> 'null' ORDER BY hashtext(w->>0)
    LOOP
        PERFORM pg_advisory_xact_lock(fluentsched_lock('handler'), hashtext(name));
    END LOOP;
    IF given->'settlements' <> '[]' THEN
        deferred := fluentsched_succeed(given->'settlements', worker_id);
    END IF;
    IF (SELECT max(id) FROM fluentsched_stirs) IS NOT NULL THEN
        SELECT * INTO handlers, has_more FROM fluentsched_move_lanes(most_lines, now, handlers);
    END IF;

    FOR want IN
        SELECT w->>0 AS name, (w->1)::int AS room, (w->>2)::int AS most, w->3 = 'true' AS takes_heavy,
               w->4 = 'true' AS takes_followers,
               (SELECT min(at) FROM fluentsched_nudges WHERE handler = w->>0) <= now AS is_nudged,
               (SELECT true FROM fluentsched_firings WHERE handler = w->>0 AND deaths >= 2 LIMIT 1)
                   AS has_suspect
        FROM jsonb_array_elements(asked) w
        WHERE EXISTS (
            SELECT FROM fluentsched_workers WHERE id = worker_id AND expires > fluentsched_now()
        )
    LOOP
        name := want.name;
        room := want.room;
        IF want.most IS NOT NULL THEN
            SELECT least(room, want.most - count(*)) INTO room
            FROM fluentsched_firings
            WHERE (state <> 'waiting') IS TRUE AND state = 'running' AND handler = name
              AND ended->>(id::text) IS DISTINCT FROM token;
        END IF;
        CONTINUE WHEN room <= 0;

        IF want.is_nudged THEN
            has_more := fluentsched_gather(name, room, most_lines, now) OR has_more;
            floors := floors - name;  -- A new batch is as old as its events.
        END IF;
        IF takes_suspect AND want.has_suspect THEN
            suspect := ARRAY(
                SELECT ctid FROM fluentsched_firings
                -- Spelled so that only the index of suspects fits.
                WHERE handler = name AND deaths >= 2 AND (
                    state = 'waiting' AND ready_at <= now AND coalesce(worker, worker_id) = worker_id
                    AND fluentsched_is_free(key, purpose)
                ) IS TRUE
                ORDER BY ready_at LIMIT 1 FOR UPDATE SKIP LOCKED
            );
            takes_suspect := cardinality(suspect) = 0;
            picks := picks || suspect;
            room := room - cardinality(suspect);
        END IF;
        CONTINUE WHEN room = 0;
        wants := wants || ROW(
            name, room, want.takes_heavy, want.takes_followers, NULL,
            ARRAY[(resumes->name->>0)::bigint, (resumes->name->>1)::bigint]
        )::fluentsched_room;
    END LOOP;

    IF wants IS NOT NULL THEN
        floors := floors || fluentsched_floors(wants, floors, now);
    END IF;
    found_due := fluentsched_pick(wants, floors, (given->'allowance')::bigint, worker_id, now);
    IF cardinality(picks) > 0 OR found_due.has_shared THEN
        picks := fluentsched_one_a_key(picks || found_due.picks);
    ELSE
        picks := found_due.picks;
    END IF;
    IF cardinality(picks) > 0 THEN
        claims := fluentsched_claim(picks, given->>'token', worker_id, now);
    END IF;
    IF found_due.lanes IS NOT NULL THEN
        has_more := fluentsched_stir_wide(found_due.lanes) OR has_more;
    END IF;
    SELECT coalesce(jsonb_object_agg(w.name, w.resume), '{}') INTO resumes
    FROM unnest(found_due.filled) w;

    -- A handler whose want was filled is taken to have more. The next turn finds out.
    SELECT coalesce(json_agg(json_build_array(
        served,
        resumes ? served OR (
            SELECT true FROM fluentsched_firings
            WHERE state = 'waiting' AND priority = 0 AND handler = served AND queued_at <= now
              AND (queued_at, id) >= (
                  coalesce((floors->served->>0)::bigint, -1::bigint << 62),
                  coalesce((floors->served->>1)::bigint, 0)
              )
              AND coalesce(worker, worker_id) = worker_id
              AND (alone = 1 OR fluentsched_is_free(key, purpose))
            ORDER BY queued_at, id LIMIT 1
        ) IS NOT NULL OR (
            SELECT true FROM fluentsched_firings
            WHERE state = 'waiting' AND priority <> 0 AND handler = served AND queued_at <= now
              AND coalesce(worker, worker_id) = worker_id
              AND (alone = 1 OR fluentsched_is_free(key, purpose))
            ORDER BY queued_at, id LIMIT 1
        ) IS NOT NULL OR (
            (SELECT min(at) FROM fluentsched_nudges WHERE handler = served) <= now
        ) IS TRUE,
        CASE WHEN NOT resumes ? served THEN least(
            (
                SELECT queued_at FROM fluentsched_firings
                WHERE state = 'waiting' AND priority = 0 AND handler = served AND queued_at > now
                ORDER BY queued_at, id LIMIT 1
            ),
            (
                SELECT queued_at FROM fluentsched_firings
                WHERE state = 'waiting' AND priority <> 0 AND handler = served AND queued_at > now
                ORDER BY queued_at, id LIMIT 1
            ),
            (SELECT min(at) FROM fluentsched_nudges WHERE handler = served AND at > now)
        ) END,
        (SELECT min(call_at) FROM fluentsched_limiters WHERE handler = served)
    )), '[]'), ARRAY(
        SELECT id FROM fluentsched_firings
        WHERE cancel_requested = 1 AND worker = worker_id AND token IS NOT NULL
    )
    INTO outlooks, cancelled
    FROM jsonb_array_elements_text(handlers) served;

    RETURN json_build_array(
        claims, outlooks, coalesce(deferred, '{}'), has_more OR found_due.is_laden, cancelled,
        (SELECT min(paused_until) FROM fluentsched_keys), resumes, floors
    );
END $$;
