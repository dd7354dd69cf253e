CREATE TYPE fluentsched_pick AS (
    timer_row tid, is_limited boolean, run_id text, due bigint, attempt integer
);

-- `resume` is a place in the index of ready timers, as {ready_at, id}, or null.
CREATE TYPE fluentsched_want AS (
    name text, room integer, is_limited boolean, takes_heavy boolean, resume bigint[]
);

-- Takes back the claim of each errand that retries a key's firing, unless the indexes are sure to
-- keep it apart from that key's timer: the timer may have moved on since its lap was read.
CREATE FUNCTION fluentsched_keep_apart(claims json, errands text[]) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    WITH withdrawn AS (
        DELETE FROM fluentsched_claims c WHERE key = ANY (errands) AND (
            EXISTS (SELECT FROM fluentsched_claims WHERE key = c.parent OFFSET 0)
            OR lap IS DISTINCT FROM coalesce(
                (SELECT lap FROM fluentsched_timers WHERE key = c.parent FOR SHARE SKIP LOCKED),
                (SELECT 0 WHERE NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = c.parent))
            )
        )
        RETURNING key
    )
    SELECT json_agg(claim) INTO claims
    FROM json_array_elements(claims) claim WHERE claim->>0 NOT IN (SELECT key FROM withdrawn);
    RETURN claims;
END $$;

-- Claims timers that the caller has locked. A unique index may still turn one away.
CREATE FUNCTION fluentsched_grant(
    picks fluentsched_pick[], turn_token text, turn_worker text, now bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    claims json;
    errands text[];
BEGIN
    WITH picked AS MATERIALIZED (
        SELECT t.*, p.timer_row, p.is_limited, coalesce(p.run_id, next.run_id) AS run_id,
               coalesce(p.due, next.run_due) AS run_due, coalesce(p.attempt, next.attempt) AS attempt,
               t.lane = chr(31) || t.parent AS is_retry
        FROM unnest(picks) p,
             LATERAL (SELECT * FROM fluentsched_timers WHERE ctid = p.timer_row OFFSET 0) t,
             LATERAL (SELECT NEXT_RUN) next
    ), granted AS (
        INSERT INTO fluentsched_claims (
            key, token, worker, generation, handler, is_limited, lane, parent, size, zone, run_id,
            due, attempt, ready_at, claimed, timer_row, lap
        )
        SELECT key, turn_token, turn_worker, generation, handler, is_limited, lane, parent, size,
               zone, run_id, run_due, attempt, least(greatest(ready_at, RESUMED), now), now, timer_row,
               coalesce((SELECT lap FROM fluentsched_timers WHERE key = t.parent AND is_retry), lap)
        FROM picked t
        ON CONFLICT DO NOTHING
        RETURNING key
    )
    SELECT json_agg(json_build_array(key, turn_token, run_id, run_due, attempt, CLAIMED_FIELDS)),
           array_agg(key) FILTER (WHERE is_retry)
    INTO claims, errands
    FROM picked t WHERE (key IN (SELECT key FROM granted)) IS TRUE;  -- Spelled so, it is hashed.
    IF errands IS NOT NULL THEN
        claims := fluentsched_keep_apart(claims, errands);
    END IF;
    RETURN coalesce(claims, '[]');
END $$;

-- Locks due timers for all the wants at once, since starting a statement costs more than a few rows.
-- A want that is filled gets a place to resume from. One that is not looks again from its floor.
CREATE FUNCTION fluentsched_pick_due(
    wants fluentsched_want[], floors jsonb, allowance bigint, known_format integer, now bigint,
    OUT picks fluentsched_pick[], OUT filled fluentsched_want[], OUT is_laden boolean
) LANGUAGE plpgsql AS $$
DECLARE
    catch record;
    used bigint;
    unfilled fluentsched_want[];
BEGIN
    is_laden := false;
    WHILE wants IS NOT NULL LOOP
        unfilled := NULL;
        FOR catch IN
            SELECT * FROM unnest(wants) w, LATERAL (
                SELECT array_agg(ROW(ctid, is_limited, NULL, NULL, NULL)::fluentsched_pick) AS found,
                       array_agg(weight) AS weights, max(ARRAY[ready_at, id + 1]) AS ending
                FROM (
                    SELECT ctid, ready_at, id, HEAVY_WEIGHT AS weight FROM fluentsched_timers t
                    WHERE handler = name AND ready_at <= now AND deaths < 2 AND IS_CLAIMABLE
                      AND (ready_at, id) >= (
                          coalesce(resume[1], (floors->name->>0)::bigint, -ON_START),
                          coalesce(resume[2], (floors->name->>1)::bigint, 0)
                      )
                    ORDER BY ready_at, id LIMIT room FOR UPDATE SKIP LOCKED
                ) due
            ) locked
        LOOP
            used := 0;
            IF 0 < ANY (catch.weights) THEN
                SELECT coalesce(array_agg(catch.found[nth]), '{}'), coalesce(sum(weight), 0)
                INTO catch.found, used
                FROM (
                    SELECT *, sum(weight) OVER (ROWS UNBOUNDED PRECEDING) AS so_far
                    FROM unnest(catch.weights) WITH ORDINALITY each_row (weight, nth)
                ) weighed
                WHERE so_far = 0 OR catch.takes_heavy AND so_far - weight < allowance;
            END IF;
            IF cardinality(catch.found) = catch.room THEN
                filled := filled || ROW(
                    catch.name, catch.room, catch.is_limited, catch.takes_heavy, catch.ending
                )::fluentsched_want;
            ELSIF catch.resume[1] IS NOT NULL THEN
                unfilled := unfilled || ROW(
                    catch.name, catch.room, catch.is_limited, catch.takes_heavy, NULL
                )::fluentsched_want;
                CONTINUE;
            END IF;
            picks := picks || catch.found;
            allowance := allowance - used;
            is_laden := is_laden OR used > 0 AND allowance <= 0;
        END LOOP;
        wants := unfilled;
    END LOOP;
END $$;
