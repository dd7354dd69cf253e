--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: fluentsched_ending; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.fluentsched_ending AS (
	claim_row tid,
	timer_row tid,
	ends_timer boolean,
	key text,
	worker text,
	handler text,
	zone text,
	run_id text,
	due bigint,
	attempt integer,
	ready_at bigint,
	started bigint,
	finished bigint,
	outcome text,
	error text,
	progress jsonb,
	parent text,
	size integer
);


--
-- Name: fluentsched_pick; Type: TYPE; Schema: public; Owner: -
--

CREATE TYPE public.fluentsched_pick AS (
	timer_row tid,
	run_id text,
	due bigint,
	attempt integer
);


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: fluentsched_timers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_timers (
    key text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    generation text NOT NULL,
    format integer NOT NULL,
    expression text NOT NULL,
    zone text NOT NULL,
    anchor bigint NOT NULL,
    repeats integer NOT NULL,
    handler text NOT NULL COLLATE pg_catalog."C",
    options text NOT NULL,
    lane text COLLATE pg_catalog."C",
    parked integer DEFAULT 1 NOT NULL,
    parent text COLLATE pg_catalog."C",
    size integer,
    due bigint NOT NULL,
    run_at bigint,
    attempts integer DEFAULT 0 NOT NULL,
    deaths integer DEFAULT 0 NOT NULL,
    failed_id text,
    failed_due bigint,
    paused integer DEFAULT 0 NOT NULL,
    extra_id text,
    extra_due bigint,
    extra_at bigint,
    extra_attempts integer DEFAULT 0 NOT NULL,
    ready_at bigint GENERATED ALWAYS AS (
CASE
    WHEN (((lane IS NOT NULL) AND (parked = 1)) OR (due = '4611686018427387904'::bigint)) THEN NULL::bigint
    WHEN (paused = 1) THEN extra_at
    ELSE LEAST(run_at, extra_at)
END) STORED,
    turn bigint GENERATED ALWAYS AS (
CASE
    WHEN ((lane IS NULL) OR ((extra_at IS NULL) AND ((paused = 1) OR (run_at IS NULL)))) THEN NULL::bigint
    WHEN (((attempts + extra_attempts) + deaths) > 0) THEN '-4611686018427387904'::bigint
    WHEN (extra_at IS NULL) THEN run_at
    ELSE LEAST(run_at, extra_due)
END) STORED,
    error text,
    events text,
    context text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY public.fluentsched_timers ALTER COLUMN events SET STORAGE EXTERNAL;


--
-- Name: fluentsched_batch(public.fluentsched_timers, integer, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_batch(s public.fluentsched_timers, room integer, now bigint, OUT used integer, OUT again_at bigint, OUT is_halted boolean, OUT had_room boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    terms record := fluentsched_terms(s.options);
    allowed bigint;
    has_failed boolean;
    head record;
    ready bigint;
BEGIN
    used := 0;
    SELECT terms.ack_limit - coalesce(sum(size), 0), bool_or(run_at IS NULL AND extra_id IS NULL)
    INTO allowed, has_failed FROM fluentsched_timers WHERE parent = s.key;
    is_halted := has_failed IS TRUE OR s.paused = 1 AND (s.extra_id IS NULL OR s.extra_at IS NULL);
    had_room := allowed >= terms.size;
    WHILE allowed >= terms.size AND NOT is_halted LOOP
        IF used >= room THEN
            again_at := 0;
            RETURN;
        END IF;
        -- By row, not by a range of ids: an earlier one may commit at any moment.
        SELECT count(*) AS size, sum(bytes) AS bytes, min(id) AS first, min(at) AS oldest,
               max(at) AS newest, array_agg(ctid) AS members
        INTO head
        FROM (
            SELECT *, sum(bytes) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - bytes AS before
            FROM (
                SELECT ctid, id, at, bytes FROM fluentsched_deliveries
                WHERE subscription = s.key ORDER BY id LIMIT terms.size
            ) oldest
        ) measured
        WHERE before < 4194304;
        EXIT WHEN head.size = 0;
        ready := CASE
            WHEN head.size = terms.size OR head.bytes >= 4194304 THEN least(head.newest, now)
            ELSE head.oldest + terms.max_wait
        END;
        IF ready > now AND s.extra_id IS NULL THEN
            again_at := ready;
            RETURN;
        END IF;
        ready := least(ready, now);
        WITH taken AS (
            DELETE FROM fluentsched_deliveries WHERE ctid = ANY (head.members) RETURNING id, event
        )
        INSERT INTO fluentsched_timers (
            key, id, generation, format, expression, zone, anchor, repeats, handler, options,
            parent, size, due, run_at, paused, context, events
        )
        SELECT chr(31) || head.first, nextval('fluentsched_setting_order'),
               s.generation || '.' || head.first, s.format, s.expression, s.zone, ready, 0,
               s.handler, s.options, s.key, head.size, ready, ready, s.paused, s.context,
               '[' || string_agg(event, ',' ORDER BY id) || ']'
        FROM taken;
        -- A heavy batch counts as several, so that one exchange stays small.
        used := used + 1 + 16 * head.bytes / 4194304;
        allowed := allowed - head.size;
    END LOOP;
END $$;


--
-- Name: fluentsched_begin(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_begin(lock_wait text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    ignored text;
BEGIN
    ignored := set_config('lock_timeout', lock_wait, true);
    -- An answer is sent before its commit, so a client that stops reading would keep its locks.
    ignored := set_config('tcp_user_timeout', '5s', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
END $$;


--
-- Name: fluentsched_close(public.fluentsched_ending[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_close(endings public.fluentsched_ending[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM fluentsched_claims WHERE ctid = ANY (ARRAY(SELECT claim_row FROM unnest(endings)));

    INSERT INTO fluentsched_runs
        (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker, error)
    SELECT run_id, coalesce(parent, key), handler, zone, due, attempt, started, finished, outcome,
           worker, error
    FROM unnest(endings) WHERE outcome IS NOT NULL;

    INSERT INTO fluentsched_tallies AS t
        (minute, handler, outcome, late_digits, time_digits, backend, runs, late_sum, time_sum,
         events)
    SELECT minute, handler, outcome, least(length((late / 1000)::text), 7),
           least(length((took / 1000)::text), 7), pg_backend_pid(), count(*), sum(late), sum(took),
           coalesce(sum(size) FILTER (WHERE outcome = 'succeeded'), 0)
    FROM (
        SELECT finished / 60000000 AS minute, handler, outcome, size,
               greatest(started - ready_at, 0) AS late, greatest(finished - started, 0) AS took
        FROM unnest(endings) WHERE outcome IS NOT NULL
    ) ended
    GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT ON CONSTRAINT fluentsched_tallies_pkey DO UPDATE SET
        runs = t.runs + excluded.runs, late_sum = t.late_sum + excluded.late_sum,
        time_sum = t.time_sum + excluded.time_sum, events = t.events + excluded.events;
END $$;


--
-- Name: fluentsched_elect(integer, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_elect(most integer, handlers jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
        RETURN false;
    END IF;

    SELECT array_agg(locked.ctid) FILTER (WHERE wrong.parked = 1),
           array_agg(locked.ctid) FILTER (WHERE wrong.parked = 0),
           array_agg(stirred) FILTER (WHERE locked.ctid IS NULL AND wrong.parked = 1)
    INTO heads, others, locked_out
    FROM unnest(lanes) stirred
    LEFT JOIN LATERAL (
        SELECT key, parked FROM fluentsched_timers
        WHERE lane = stirred AND turn IS NOT NULL ORDER BY turn, id LIMIT 1
    ) head ON true
    CROSS JOIN LATERAL (
        SELECT head.key, 1 AS parked WHERE head.parked = 1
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
    SELECT json_object_agg(handler, soonest) INTO elsewhere
    FROM (
        SELECT handler, min(ready_at) AS soonest FROM unparked
        WHERE ready_at IS NOT NULL AND NOT handlers ? handler GROUP BY handler
    ) unserved;
    PERFORM fluentsched_hint(elsewhere);
    UPDATE fluentsched_timers SET parked = 1 WHERE ctid = ANY (others);
    INSERT INTO fluentsched_stirred (lane) SELECT unnest(locked_out);
    RETURN taken = most AND coalesce(cardinality(locked_out), 0) < taken;
END $$;


--
-- Name: fluentsched_exchange(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_exchange(given jsonb) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    known_format integer := given->'format';
    takes_suspect boolean := given->'takes_suspect';
    now bigint := coalesce((given->>'now')::bigint, fluentsched_now());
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
        has_more := fluentsched_elect((given->'most_elected')::int, given->'handlers');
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
                    WHERE key = s->>0 AND (handler = name AND ready_at = 4611686018427387905) IS TRUE
                      AND 
        t.format <= known_format
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE key = t.key OFFSET 0)
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE parent = t.key OFFSET 0)
        AND (t.lane IS NULL OR (
            NOT EXISTS (SELECT FROM fluentsched_claims WHERE lane = t.lane OFFSET 0)
            AND t.id = (
                SELECT id FROM fluentsched_timers
                WHERE lane = t.lane AND turn IS NOT NULL ORDER BY turn, id LIMIT 1
            )
        ))
                    FOR UPDATE SKIP LOCKED
                ) t
                LIMIT room
            );
        END IF;
        IF takes_suspect AND cardinality(picks) < room THEN
            more := ARRAY(
                SELECT ROW(ctid, NULL, NULL, NULL)::fluentsched_pick FROM fluentsched_timers t
                -- Spelled so that only the index of suspects fits.
                WHERE handler = name AND deaths >= 2 AND (ready_at <= now) IS TRUE AND 
        t.format <= known_format
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE key = t.key OFFSET 0)
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE parent = t.key OFFSET 0)
        AND (t.lane IS NULL OR (
            NOT EXISTS (SELECT FROM fluentsched_claims WHERE lane = t.lane OFFSET 0)
            AND t.id = (
                SELECT id FROM fluentsched_timers
                WHERE lane = t.lane AND turn IS NOT NULL ORDER BY turn, id LIMIT 1
            )
        ))
                ORDER BY ready_at LIMIT 1 FOR UPDATE SKIP LOCKED
            );
            takes_suspect := cardinality(more) = 0;
            picks := picks || more;
        END IF;

        -- Until a vacuum, the index keeps an entry for every timer that has run. In a backlog,
        -- going on from where the last turn ended saves stepping over them all each time.
        room := room - cardinality(picks);
        resume := ARRAY[(given->'resumes'->name->>0)::bigint, (given->'resumes'->name->>1)::bigint];
        LOOP
            SELECT array_agg(ROW(ctid, NULL, NULL, NULL)::fluentsched_pick),
                   CASE WHEN count(*) = room THEN max(ARRAY[ready_at, id]) ELSE resume END
            INTO more, resume
            FROM (
                SELECT ctid, ready_at, id FROM fluentsched_timers t
                WHERE handler = name AND ready_at <= now AND deaths < 2 AND 
        t.format <= known_format
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE key = t.key OFFSET 0)
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE parent = t.key OFFSET 0)
        AND (t.lane IS NULL OR (
            NOT EXISTS (SELECT FROM fluentsched_claims WHERE lane = t.lane OFFSET 0)
            AND t.id = (
                SELECT id FROM fluentsched_timers
                WHERE lane = t.lane AND turn IS NOT NULL ORDER BY turn, id LIMIT 1
            )
        ))
                  AND (ready_at, id) > (coalesce(resume[1], -4611686018427387905), coalesce(resume[2], 0))
                ORDER BY ready_at, id LIMIT room FOR UPDATE SKIP LOCKED
            ) due;
            EXIT WHEN cardinality(more) = room OR resume[1] IS NULL;
            resume := NULL;
        END LOOP;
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
            WHERE handler = served AND ready_at <= now AND 
        t.format <= known_format
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE key = t.key OFFSET 0)
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE parent = t.key OFFSET 0)
        AND (t.lane IS NULL OR (
            NOT EXISTS (SELECT FROM fluentsched_claims WHERE lane = t.lane OFFSET 0)
            AND t.id = (
                SELECT id FROM fluentsched_timers
                WHERE lane = t.lane AND turn IS NOT NULL ORDER BY turn, id LIMIT 1
            )
        ))
              AND (ready_at, id) > (
                  coalesce((resumes->served->>0)::bigint, -4611686018427387905),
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
        )
    )), '[]')
    INTO outlooks
    FROM jsonb_array_elements_text(given->'handlers') served;

    RETURN json_build_array(grants, outlooks, coalesce(deferred, '{}'), has_more, resumes);
END $$;


--
-- Name: fluentsched_follow(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_follow() RETURNS trigger
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
BEGIN
    IF NEW.due = 4611686018427387904 THEN
        UPDATE fluentsched_timers SET
            handler = NEW.handler, context = NEW.context, options = NEW.options, paused = NEW.paused,
            extra_id = coalesce(extra_id, CASE WHEN NEW.extra_at IS NOT NULL THEN failed_id END),
            extra_due = CASE WHEN extra_id IS NULL THEN failed_due ELSE extra_due END,
            extra_attempts = CASE WHEN extra_id IS NULL THEN 0 ELSE extra_attempts END,
            extra_at = CASE
                WHEN NEW.extra_at IS NOT NULL AND failed_id IS NOT NULL THEN NEW.extra_at
                WHEN NEW.paused = 0 AND extra_id IS NOT NULL THEN coalesce(extra_at, extra_due)
            END
        WHERE parent = NEW.key;
        PERFORM fluentsched_hint(json_build_object(NEW.handler, 0));
    END IF;
    IF NEW.due = 4611686018427387904 AND NEW.handler = OLD.handler THEN
        INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (NEW.key, NEW.handler, 0);
        RETURN NULL;
    END IF;
    PERFORM fluentsched_renudge(OLD.key);
    -- An old snapshot may hide some of its rows. A nudge for no handler has them mended.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (OLD.key, '', 0);
    END IF;
    RETURN NULL;
END $$;


--
-- Name: fluentsched_gather(text, integer, integer, integer, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_gather(name text, room integer, most integer, known_format integer, now bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    s fluentsched_timers;
    done record;
    -- Each commit leaves a nudge, so downtime leaves more than one exchange has time to clear.
    nudges_left integer := 20 * most;
BEGIN
    FOR looked IN 1 .. most LOOP
        SELECT t.* INTO s
        FROM (
            SELECT subscription FROM fluentsched_nudges WHERE handler = name AND at <= now
            ORDER BY at, id OFFSET 0
        ) n, LATERAL (
            SELECT * FROM fluentsched_timers t
            WHERE key = n.subscription AND format <= known_format
              AND (due = 4611686018427387904 AND handler = name) IS TRUE
              -- A run of whatever had its key before holds a subscription back.
              AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE key = t.key OFFSET 0)
              AND NOT EXISTS (
                  SELECT FROM fluentsched_claims c WHERE c.parent = t.key
                  AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = c.key OFFSET 0) OFFSET 0
              )
            FOR UPDATE SKIP LOCKED
        ) t
        LIMIT 1;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
        -- Before its events are read, so that one which commits later leaves its nudge behind.
        nudges_left := nudges_left - fluentsched_unnudge(s.key, nudges_left);
        done := fluentsched_batch(s, room, now);
        IF done.again_at IS NOT NULL THEN
            INSERT INTO fluentsched_nudges (subscription, handler, at)
            VALUES (s.key, name, done.again_at);
        END IF;
        -- A trigger is kept while running batches leave no room.
        IF (CASE
            WHEN s.extra_id IS NULL THEN s.extra_at IS NOT NULL
            WHEN done.is_halted OR fluentsched_hurry(s.key, now) THEN true
            ELSE done.had_room
        END) THEN
            UPDATE fluentsched_timers SET extra_id = NULL, extra_at = NULL WHERE key = s.key;
        END IF;
        room := room - done.used;
        EXIT WHEN room <= 0 OR nudges_left = 0;
    END LOOP;
    -- Or the overdue would stay behind a backlog, which is nudged at 0 again and again.
    UPDATE fluentsched_nudges SET at = 0 WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fluentsched_nudges WHERE handler = name AND at BETWEEN 1 AND now
        ORDER BY at, id FOR UPDATE SKIP LOCKED
    ));
    RETURN room > 0;
END $$;


--
-- Name: fluentsched_grant(public.fluentsched_pick[], text, text, boolean, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_grant(picks public.fluentsched_pick[], turn_token text, turn_worker text, has_limit boolean, now bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    claims json;
BEGIN
    WITH picked AS MATERIALIZED (
        SELECT t.*,
               coalesce(p.run_id, CASE WHEN t.is_extra THEN extra_id END, generation || '-' || t.due)
                   AS run_id,
               coalesce(p.due, CASE WHEN t.is_extra THEN extra_due END, t.due) AS run_due,
               coalesce(p.attempt, CASE WHEN t.is_extra THEN extra_attempts + 1 END, attempts + 1)
                   AS attempt,
               p.run_id IS NOT NULL AS is_summoned
        FROM unnest(picks) p, LATERAL (
            SELECT *, coalesce(extra_at <= now, false) AS is_extra
            FROM fluentsched_timers WHERE ctid = p.timer_row OFFSET 0
        ) t
    ), granted AS (
        INSERT INTO fluentsched_claims (
            key, token, worker, generation, handler, is_limited, lane, parent, size, zone, run_id,
            due, attempt, ready_at, claimed
        )
        SELECT key, turn_token, turn_worker, generation, handler, has_limit, lane, parent, size,
               zone, run_id, run_due, attempt, least(ready_at, now), now
        FROM picked
        ON CONFLICT DO NOTHING
        RETURNING key
    )
    SELECT json_agg(json_build_array(
        key, turn_token, run_id, run_due, attempt, is_extra OR is_summoned, generation, handler,
        context, expression, zone, anchor, repeats, options, due, run_at, attempts, deaths, id,
        parent, events
    ))
    INTO claims
    FROM picked WHERE (key IN (SELECT key FROM granted)) IS TRUE;  -- Spelled so, it is hashed.
    RETURN coalesce(claims, '[]');
END $$;


--
-- Name: fluentsched_heartbeat(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_heartbeat(given jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    real_now bigint := fluentsched_now();
BEGIN
    INSERT INTO fluentsched_workers (id, handlers, declarations, started, expires)
    VALUES (
        given->>'worker', given->>'handlers', given->>'declarations', real_now,
        real_now + (given->'lease')::bigint
    )
    ON CONFLICT (id) DO UPDATE SET
        handlers = excluded.handlers, declarations = excluded.declarations,
        expires = excluded.expires;
    UPDATE fluentsched_meta SET ever_served = 1 WHERE ever_served = 0;
    IF given->'void_tokens' <> '[]' THEN
        DELETE FROM fluentsched_claims WHERE given->'void_tokens' ? token;
    END IF;
    RETURN (
        SELECT coalesce(json_agg(json_build_array(key, token)), '[]')
        FROM fluentsched_claims WHERE worker = given->>'worker'
    );
END $$;


--
-- Name: fluentsched_hint(json); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_hint(times json) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF times IS NOT NULL THEN
        PERFORM pg_notify(
            'fluentsched', CASE WHEN octet_length(times::text) < 7000 THEN times::text ELSE '' END
        );
    END IF;
END $$;


--
-- Name: fluentsched_hurry(text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_hurry(name text, now bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE fluentsched_timers SET
        extra_id = coalesce(extra_id, generation || '-' || due), extra_due = due, extra_at = now,
        extra_attempts = CASE WHEN extra_id IS NULL THEN attempts ELSE extra_attempts END
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fluentsched_timers b WHERE parent = name
        AND NOT EXISTS (SELECT FROM fluentsched_claims WHERE key = b.key OFFSET 0)
        FOR UPDATE SKIP LOCKED
    ));
    RETURN FOUND;
END $$;


--
-- Name: fluentsched_make_room(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_make_room() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (OLD.parent, OLD.handler, 0);
    RETURN NULL;
END $$;


--
-- Name: fluentsched_mend_nudges(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_mend_nudges() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    name text := '';
    served text := '';
BEGIN
    LOOP
        SELECT subscription, handler INTO name, served FROM fluentsched_nudges
        WHERE (subscription, handler) > (name, served) ORDER BY 1, 2 LIMIT 1;
        EXIT WHEN NOT FOUND;
        IF NOT EXISTS (
            SELECT FROM fluentsched_timers
            WHERE key = name AND (due = 4611686018427387904 AND handler = served) IS TRUE
        ) THEN
            PERFORM fluentsched_renudge(name);
        END IF;
    END LOOP;
END $$;


--
-- Name: fluentsched_now(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_now() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;


--
-- Name: fluentsched_publish(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_publish(given jsonb) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    unseen text[];
    times json;
BEGIN
    WITH noted AS (
        INSERT INTO fluentsched_dedupes AS d (value, at)
        SELECT e->>4, (e->1)::bigint FROM jsonb_array_elements(given) e WHERE e->4 <> 'null'
        ORDER BY (e->>4) COLLATE "C"  -- Everyone locks in this order.
        ON CONFLICT (value) DO UPDATE SET at = excluded.at WHERE d.at <= excluded.at - 3600000000
        RETURNING value
    )
    SELECT coalesce(array_agg(value), '{}') INTO unseen FROM noted;

    WITH matched AS MATERIALIZED (
        SELECT t.key, t.handler, (e->1)::bigint AS at, e->>0 AS event
        FROM jsonb_array_elements(given) e, LATERAL (
            SELECT t.* FROM jsonb_array_elements_text(e->2) topic, LATERAL (
                SELECT key, handler, options FROM fluentsched_timers
                WHERE due = 4611686018427387904 AND hashtext(expression) = hashtext(topic)
                  AND expression = topic
                ORDER BY hashtext(expression) OFFSET 0
            ) t
            OFFSET 0
        ) t
        WHERE (e->4 = 'null' OR e->>4 = ANY (unseen))
          AND CASE WHEN e->3 ? t.key THEN t.options::jsonb->'events'->'exclude_own' = 'false'
              ELSE true END
    ), delivered AS (
        INSERT INTO fluentsched_deliveries (subscription, at, bytes, event)
        SELECT key, at, octet_length(event), event FROM matched
    ), nudged AS (
        INSERT INTO fluentsched_nudges (subscription, handler, at)
        SELECT DISTINCT key, handler, 0 FROM matched
        RETURNING handler
    )
    SELECT json_object_agg(handler, 0) INTO times FROM (SELECT DISTINCT handler FROM nudged) told;
    PERFORM fluentsched_hint(times);
    RETURN to_json(unseen);
END $$;


--
-- Name: fluentsched_put(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_put(given jsonb) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    policy text;
    timers jsonb;
    replaced bigint;
    kept jsonb := '[]';
BEGIN
    FOR place IN 0 .. jsonb_array_length(given->'groups') - 1 LOOP
        policy := given->'groups'->place->>0;
        timers := given->'groups'->place->1;
        INSERT INTO fluentsched_timers AS t (
            id, format, key, generation, expression, zone, anchor, repeats, handler, context,
            options, due, run_at, lane
        )
        SELECT id, (given->'format')::int, e->>0, e->>1, e->>2, e->>3, (e->4)::bigint, (e->5)::int,
               e->>6, e->>7, e->>8, (e->9)::bigint, (e->10)::bigint, e->>11
        FROM (
            SELECT e, nextval('fluentsched_setting_order') AS id
            FROM jsonb_array_elements(timers) e
        ) numbered
        ORDER BY (e->>0) COLLATE "C"  -- Everyone locks in this order.
        ON CONFLICT (key) DO UPDATE SET
            id = excluded.id, generation = excluded.generation, format = excluded.format,
            expression = excluded.expression, zone = excluded.zone, anchor = excluded.anchor,
            repeats = excluded.repeats, handler = excluded.handler, context = excluded.context,
            options = excluded.options, due = excluded.due, run_at = excluded.run_at,
            lane = excluded.lane, parked = 1,
            attempts = 0, deaths = 0, failed_id = NULL, failed_due = NULL, error = NULL, paused = 0,
            extra_id = NULL, extra_due = NULL, extra_at = NULL, extra_attempts = 0
        WHERE policy = 'restart' OR policy = 'update' AND NOT (
            t.expression = excluded.expression AND t.zone = excluded.zone AND t.run_at IS NOT NULL
        );
        GET DIAGNOSTICS replaced = ROW_COUNT;
        CONTINUE WHEN replaced = jsonb_array_length(timers);

        IF policy = 'update' THEN
            UPDATE fluentsched_timers t
            SET handler = e->>6, context = e->>7, options = e->>8, lane = e->>11, parked = 1
            FROM jsonb_array_elements(timers) e, LATERAL (
                SELECT ctid FROM fluentsched_timers WHERE key = e->>0 OFFSET 0
            ) found
            WHERE t.ctid = found.ctid AND t.generation <> e->>1;
        END IF;
        IF (given->'report')::boolean THEN
            SELECT kept || coalesce(jsonb_agg(to_jsonb(t)), '[]') INTO kept
            FROM jsonb_array_elements(timers) e, LATERAL (
                SELECT *, CASE
                    WHEN t.generation = (SELECT generation FROM fluentsched_claims WHERE key = t.key)
                        THEN 'running'
                    WHEN paused = 1 THEN 'paused'
                    WHEN run_at IS NULL AND extra_id IS NULL THEN 'failed'
                    ELSE 'scheduled'
                END AS state, CASE WHEN due = 4611686018427387904 THEN 0 END AS backlog
                FROM fluentsched_timers t WHERE key = e->>0 OFFSET 0
            ) t
            WHERE t.generation <> e->>1;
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


--
-- Name: fluentsched_reap(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_reap(given jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    real_now bigint := fluentsched_now();
    endings fluentsched_ending[];
BEGIN
    DELETE FROM fluentsched_workers WHERE id IN (
        SELECT id FROM fluentsched_workers WHERE expires <= real_now FOR UPDATE SKIP LOCKED
    );
    SELECT array_agg(ROW(
        c.ctid, t.ctid, false, c.key, c.worker, c.handler, c.zone, c.run_id, c.due, c.attempt,
        c.ready_at, c.claimed, (given->'now')::bigint, 'lost', 'its worker died or lost its lease',
        NULL, c.parent, c.size
    )::fluentsched_ending)
    INTO endings
    FROM (
        SELECT ctid, * FROM fluentsched_claims
        WHERE worker NOT IN (SELECT id FROM fluentsched_workers) FOR UPDATE SKIP LOCKED
    ) c
    LEFT JOIN LATERAL (
        SELECT ctid FROM fluentsched_timers
        WHERE key = c.key AND generation = c.generation FOR UPDATE SKIP LOCKED
    ) t ON true;

    IF endings IS NOT NULL THEN
        UPDATE fluentsched_timers SET deaths = deaths + 1
        WHERE ctid = ANY (ARRAY(SELECT timer_row FROM unnest(endings)));
        PERFORM fluentsched_close(endings);
        PERFORM pg_notify('fluentsched', '');
    END IF;
    RETURN to_json(coalesce(cardinality(endings), 0));
END $$;


--
-- Name: fluentsched_remove(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_remove(keys jsonb) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    were_there json;
BEGIN
    WITH removed AS (
        DELETE FROM fluentsched_timers
        WHERE key = ANY (ARRAY(SELECT jsonb_array_elements_text(keys))) RETURNING key
    )
    SELECT coalesce(json_agg(key), '[]') INTO were_there FROM removed;
    RETURN were_there;
END $$;


--
-- Name: fluentsched_renudge(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_renudge(name text) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
BEGIN
    DELETE FROM fluentsched_timers WHERE parent = name
    AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = name AND (due = 4611686018427387904) IS TRUE);
    PERFORM fluentsched_unnudge(name, NULL);
    DELETE FROM fluentsched_deliveries WHERE subscription = name
    AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = name AND (due = 4611686018427387904) IS TRUE);
    INSERT INTO fluentsched_nudges (subscription, handler, at)
    SELECT key, handler, 0 FROM fluentsched_timers WHERE key = name AND (due = 4611686018427387904) IS TRUE;
END $$;


--
-- Name: fluentsched_settle(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_settle(settlements jsonb) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    endings fluentsched_ending[];
    deferred text[];
    ended bigint;
BEGIN
    SELECT array_agg(ending) FILTER (WHERE is_free), array_agg((ending).key) FILTER (WHERE NOT is_free)
    INTO endings, deferred
    FROM (
        SELECT
            ROW(
                c.ctid, t.ctid,
                -- A trigger during the run keeps the timer.
                s->6 = 'null' AND coalesce(t.extra_id, c.run_id) = c.run_id,
                c.key, c.worker, c.handler, c.zone, c.run_id, c.due, c.attempt, c.ready_at,
                (s->2)::bigint, (s->3)::bigint, s->>4, s->>5, nullif(s->6, 'null'), c.parent, c.size
            )::fluentsched_ending AS ending,
            t.ctid IS NOT NULL OR NOT EXISTS (
                SELECT FROM fluentsched_timers WHERE key = c.key AND generation = c.generation
                OFFSET 0
            ) AS is_free
        FROM jsonb_array_elements(settlements) s
        -- The fence: only a settlement whose claim still stands gets past this join.
        CROSS JOIN LATERAL (
            SELECT ctid, * FROM fluentsched_claims WHERE key = s->>0 AND token = s->>1 FOR UPDATE
        ) c
        LEFT JOIN LATERAL (
            SELECT ctid, extra_id FROM fluentsched_timers
            WHERE key = c.key AND generation = c.generation FOR UPDATE SKIP LOCKED
        ) t ON true
        OFFSET 0
    ) fenced;

    IF deferred IS NOT NULL THEN
        -- These runs are over. They keep their key and lane, but not their handler's room.
        UPDATE fluentsched_claims SET is_limited = false WHERE key = ANY (deferred) AND is_limited;
    END IF;

    DELETE FROM fluentsched_timers
    WHERE ctid = ANY (ARRAY(SELECT timer_row FROM unnest(endings) WHERE ends_timer));
    GET DIAGNOSTICS ended = ROW_COUNT;

    IF ended < cardinality(endings) THEN
        UPDATE fluentsched_timers t SET
            due = coalesce((s.progress->>0)::bigint, t.due),
            run_at = (s.progress->>1)::bigint,
            attempts = coalesce((s.progress->>2)::int, 0),
            deaths = coalesce((s.progress->>3)::int, 0),
            error = CASE s.outcome
                WHEN 'succeeded' THEN NULL WHEN 'lost' THEN t.error ELSE coalesce(s.error, t.error)
            END,
            failed_id = CASE
                WHEN s.progress->4 = 'true' THEN s.run_id
                WHEN s.outcome = 'succeeded' THEN nullif(t.failed_id, s.run_id)
                ELSE t.failed_id
            END,
            failed_due = CASE WHEN s.progress->4 = 'true' THEN s.due ELSE t.failed_due END,
            extra_id = CASE
                WHEN t.extra_id = s.run_id AND s.progress->>5 IS NULL THEN NULL ELSE t.extra_id
            END,
            extra_at = CASE
                WHEN t.extra_id IS DISTINCT FROM s.run_id THEN t.extra_at
                WHEN t.paused = 0 THEN (s.progress->>5)::bigint
            END,
            extra_attempts = CASE
                WHEN t.extra_id = s.run_id THEN coalesce((s.progress->>6)::int, 0)
                ELSE t.extra_attempts
            END
        FROM unnest(endings) s
        WHERE t.ctid = s.timer_row AND NOT s.ends_timer;
    END IF;

    PERFORM fluentsched_close(endings);
    RETURN deferred;
END $$;


--
-- Name: fluentsched_stir(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_stir() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO fluentsched_stirred (lane)
    SELECT DISTINCT lane FROM (VALUES (OLD.lane), (NEW.lane)) lanes (lane) WHERE lane IS NOT NULL;
    RETURN NULL;
END $$;


--
-- Name: fluentsched_sweep(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_sweep(given jsonb) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    pruned bigint;
    forgotten bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('fluentsched sweep'), 0) THEN
        RETURN 'false';
    END IF;
    WITH old AS (
        DELETE FROM fluentsched_tallies WHERE minute BETWEEN 1 AND (given->'last_minute')::bigint
        RETURNING *
    )
    INSERT INTO fluentsched_tallies AS t
        (minute, handler, outcome, late_digits, time_digits, backend, runs, late_sum, time_sum,
         events)
    SELECT 0, handler, outcome, late_digits, time_digits, 0, sum(runs), sum(late_sum), sum(time_sum),
           sum(events)
    FROM old GROUP BY 2, 3, 4, 5
    ON CONFLICT ON CONSTRAINT fluentsched_tallies_pkey DO UPDATE SET
        runs = t.runs + excluded.runs, late_sum = t.late_sum + excluded.late_sum,
        time_sum = t.time_sum + excluded.time_sum, events = t.events + excluded.events;

    DELETE FROM fluentsched_runs WHERE id = ANY (ARRAY(
        SELECT id
        FROM (SELECT id, finished FROM fluentsched_runs ORDER BY id LIMIT (given->'step')::int) oldest
        WHERE finished < (given->'before')::bigint
           OR id <= (SELECT max(id) FROM fluentsched_runs) - (given->'max_rows')::bigint
    ));
    GET DIAGNOSTICS pruned = ROW_COUNT;

    DELETE FROM fluentsched_dedupes WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fluentsched_dedupes WHERE at <= (given->'now')::bigint - 3600000000
        LIMIT (given->'step')::int FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS forgotten = ROW_COUNT;
    PERFORM fluentsched_mend_nudges();
    RETURN to_json((given->'step')::int IN (pruned, forgotten));
END $$;


--
-- Name: fluentsched_terms(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_terms(options text, OUT size integer, OUT max_wait bigint, OUT ack_limit integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    terms jsonb;
BEGIN
    terms := options::jsonb->'events';
    ack_limit := greatest(coalesce(terms->>'ack_limit', terms->>'batch')::int, 1);
    size := least(greatest((terms->>'batch')::int, 1), ack_limit);
    max_wait := greatest((terms->>'within')::bigint, 0);
EXCEPTION WHEN data_exception THEN
    SELECT 1, 0, 1 INTO size, max_wait, ack_limit;
END $$;


--
-- Name: fluentsched_unnudge(text, integer); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fluentsched_unnudge(name text, most integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    removed integer;
BEGIN
    DELETE FROM fluentsched_nudges WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM fluentsched_nudges WHERE subscription = name
        ORDER BY handler LIMIT most FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS removed = ROW_COUNT;
    RETURN removed;
END $$;


--
-- Name: fluentsched_claims; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_claims (
    key text NOT NULL COLLATE pg_catalog."C",
    token text NOT NULL,
    worker text NOT NULL,
    generation text NOT NULL,
    handler text NOT NULL COLLATE pg_catalog."C",
    is_limited boolean NOT NULL,
    lane text COLLATE pg_catalog."C",
    parent text COLLATE pg_catalog."C",
    size integer,
    zone text NOT NULL,
    run_id text NOT NULL,
    due bigint NOT NULL,
    attempt integer NOT NULL,
    ready_at bigint NOT NULL,
    claimed bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');


--
-- Name: fluentsched_declarations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_declarations (
    key text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL,
    expression text NOT NULL,
    zone text NOT NULL,
    options text NOT NULL,
    lane text,
    anchor bigint NOT NULL,
    superseded text NOT NULL
);


--
-- Name: fluentsched_dedupes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_dedupes (
    value text NOT NULL COLLATE pg_catalog."C",
    at bigint NOT NULL
);


--
-- Name: fluentsched_deliveries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_deliveries (
    id bigint NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    at bigint NOT NULL,
    bytes integer NOT NULL,
    event text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');


--
-- Name: fluentsched_deliveries_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.fluentsched_deliveries ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.fluentsched_deliveries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: fluentsched_meta; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_meta (
    store_id text NOT NULL,
    version integer NOT NULL,
    min_reader integer NOT NULL,
    ever_served integer NOT NULL
);


--
-- Name: fluentsched_notes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_notes (
    name text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);


--
-- Name: fluentsched_nudges; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_nudges (
    id bigint NOT NULL,
    subscription text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    at bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');


--
-- Name: fluentsched_nudges_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.fluentsched_nudges ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.fluentsched_nudges_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: fluentsched_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_runs (
    id bigint NOT NULL,
    run_id text NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    zone text NOT NULL,
    due bigint NOT NULL,
    attempt integer NOT NULL,
    started bigint NOT NULL,
    finished bigint NOT NULL,
    outcome text NOT NULL,
    worker text NOT NULL,
    error text
)
WITH (autovacuum_vacuum_scale_factor='0.05');


--
-- Name: fluentsched_runs_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.fluentsched_runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.fluentsched_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: fluentsched_setting_order; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.fluentsched_setting_order
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: fluentsched_stirred; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_stirred (
    id bigint NOT NULL,
    lane text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');


--
-- Name: fluentsched_stirred_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.fluentsched_stirred ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.fluentsched_stirred_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: fluentsched_tallies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_tallies (
    minute bigint NOT NULL,
    handler text NOT NULL COLLATE pg_catalog."C",
    outcome text NOT NULL COLLATE pg_catalog."C",
    late_digits integer NOT NULL,
    time_digits integer NOT NULL,
    backend integer NOT NULL,
    runs bigint NOT NULL,
    late_sum double precision NOT NULL,
    time_sum double precision NOT NULL,
    events bigint NOT NULL
);


--
-- Name: fluentsched_workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fluentsched_workers (
    id text NOT NULL COLLATE pg_catalog."C",
    handlers text NOT NULL,
    declarations text NOT NULL,
    started bigint NOT NULL,
    expires bigint NOT NULL
);


--
-- Data for Name: fluentsched_claims; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_claims VALUES ('claimed', '26f66ce290a0ad62', 'shop:7493:b02686', '74fd7bfa2eed062f', 'hang', false, NULL, NULL, NULL, 'Europe/Paris', '74fd7bfa2eed062f-1805673600000000', 1805673600000000, 1, 1805673600000000, 1805673600000000);
INSERT INTO public.fluentsched_claims VALUES ('claimed-repeat', '26f66ce290a0ad62', 'shop:7493:b02686', '6d67dc79f653f227', 'hang', false, NULL, NULL, NULL, 'Europe/Paris', '6d67dc79f653f227-1805673600000000', 1805673600000000, 1, 1805673600000000, 1805673600000000);
INSERT INTO public.fluentsched_claims VALUES ('14', 'ff93b359688722b6', 'shop:7493:b02686', 'e5ddeafbfacb2d0d.14', 'hang', false, NULL, 'batch-out', 2, 'Europe/Paris', 'e5ddeafbfacb2d0d.14-1805673600000000', 1805673600000000, 1, 1805673600000000, 1805673600000000);


--
-- Data for Name: fluentsched_declarations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_declarations VALUES ('declared', 'declared', 'at 09:00 every monday', 'Europe/Paris', '{"declared":true}', NULL, 1805500800000000, '[]');
INSERT INTO public.fluentsched_declarations VALUES ('declared#2', 'declared', 'cron @start+15', 'Europe/Paris', '{"declared":true}', NULL, 1805500800000000, '[]');
INSERT INTO public.fluentsched_declarations VALUES ('declared_and_finished', 'declared_and_finished', 'every 1h times 2', 'Europe/Paris', '{"declared":true}', NULL, 1805500800000000, '[]');
INSERT INTO public.fluentsched_declarations VALUES ('declared_listener', 'declared_listener', 'subscribe "price"', 'Europe/Paris', '{"declared":true,"events":{"type":"price","entity":null,"ancestor":null,"exclude_own":true,"batch":1,"within":1000000,"ack_limit":null}}', NULL, 1805500800000000, '[]');


--
-- Data for Name: fluentsched_dedupes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_dedupes VALUES ('einmalig-ü', 1805673600000000);


--
-- Data for Name: fluentsched_deliveries; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (1, 'backlog', 1805500800000000, 199, '["66a17e9d360001f63018b0e5507eb",1805500800000000,"order.paid","é1",["店"],"NEW","till",[0,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (4, 'note:37f9bb717ff4e62bf4c5', 1805500800000000, 199, '["66a17e9d360001f63018b0e5507eb",1805500800000000,"order.paid","é1",["店"],"NEW","till",[0,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (5, 'backlog', 1805500800000000, 199, '["66a17e9d36000a3d658e6440f84d4",1805500800000000,"order.paid","é1",["店"],"NEW","till",[1,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (8, 'note:37f9bb717ff4e62bf4c5', 1805500800000000, 199, '["66a17e9d36000a3d658e6440f84d4",1805500800000000,"order.paid","é1",["店"],"NEW","till",[1,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (9, 'backlog', 1805500800000000, 199, '["66a17e9d36000d9caf0a081196130",1805500800000000,"order.paid","é1",["店"],"NEW","till",[2,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (10, 'batch-failed', 1805500800000000, 199, '["66a17e9d36000d9caf0a081196130",1805500800000000,"order.paid","é1",["店"],"NEW","till",[2,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (11, 'batch-retry', 1805500800000000, 199, '["66a17e9d36000d9caf0a081196130",1805500800000000,"order.paid","é1",["店"],"NEW","till",[2,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (12, 'note:37f9bb717ff4e62bf4c5', 1805500800000000, 199, '["66a17e9d36000d9caf0a081196130",1805500800000000,"order.paid","é1",["店"],"NEW","till",[2,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]');
INSERT INTO public.fluentsched_deliveries OVERRIDING SYSTEM VALUE VALUES (16, 'batch-out', 1805673600000000, 79, '["66a40258220003458c658e4c367e6",1805673600000000,"parcel",null,[],null,null,2]');


--
-- Data for Name: fluentsched_meta; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_meta VALUES ('bd90814b2f9d663b0a3b30d6a3993167', 1, 1, 1);


--
-- Data for Name: fluentsched_notes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_notes VALUES ('cf348195cf47111f', '{"file": "/etc/shop/jobs.toml", "jobs": {"job-done": {"handler": "note", "schedule": "after 1h", "settings": "93f0f3de549f8cf3", "enabled": true}, "job-weekly": {"handler": "note", "schedule": "every 1week", "settings": "ca877261ade5a60e", "enabled": true}, "job-off": {"handler": "note", "schedule": "every 1week", "settings": "93f0f3de549f8cf3", "enabled": false}}}');


--
-- Data for Name: fluentsched_nudges; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_nudges OVERRIDING SYSTEM VALUE VALUES (15, 'note:37f9bb717ff4e62bf4c5', 'note', 1805846400000000);


--
-- Data for Name: fluentsched_runs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (1, 'ea7bb11e84cbeca2-1805500800000000', 'cron-at-once', 'note', 'Europe/Paris', 1805500800000000, 1, 1805500800000000, 1805500800000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (2, '1a51320b81b0b1250e68', 'at-start', 'note', 'Europe/Paris', 1805500800000000, 1, 1805500800000000, 1805500800000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (3, 'a9dfd8490f35883c.2-1805500800000000', 'batch-failed', 'fail', 'Europe/Paris', 1805500800000000, 1, 1805500800000000, 1805500800000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 55, in fail
    raise ValueError("残高 €5")
ValueError: 残高 €5');
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (4, 'bfd74c5a42b95b66.3-1805500800000000', 'batch-retry', 'flaky', 'Europe/Paris', 1805500800000000, 1, 1805500800000000, 1805500800000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down');
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (5, '47417fefe6806ba3.13-1805500800000000', 'declared_listener', 'declared_listener', 'Europe/Paris', 1805500800000000, 1, 1805500800000000, 1805500800000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (6, 'eb6c3f87de2d068280db', 'declared#2', 'declared', 'Europe/Paris', 1805500815000000, 1, 1805500815000000, 1805500815000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (7, 'aaa0eef649895f99-1805501100000000', 'once-done', 'note', 'Europe/Paris', 1805501100000000, 1, 1805501100000000, 1805501100000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (8, '635b8bbfbee6c13a-1805504400000000', 'job-done', 'note', 'Europe/Paris', 1805504400000000, 1, 1805504400000000, 1805504400000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (9, '0a02220a38ba276b-1805504400000000', 'declared_and_finished', 'declared_and_finished', 'Europe/Paris', 1805504400000000, 1, 1805504400000000, 1805504400000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (10, '2db6d56f158b27ca-1805504400000000', 'failed', 'fail', 'Europe/Paris', 1805504400000000, 1, 1805504400000000, 1805504400000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 55, in fail
    raise ValueError("残高 €5")
ValueError: 残高 €5');
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (11, 'db77e754e747083a-1805504400000000', 'failed-firing', 'fail', 'Europe/Paris', 1805504400000000, 1, 1805504400000000, 1805504400000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 55, in fail
    raise ValueError("残高 €5")
ValueError: 残高 €5');
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (12, 'c2a2aba32b6233b0-1805504400000000', 'retrying-repeat', 'flaky', 'Europe/Paris', 1805504400000000, 1, 1805504400000000, 1805504400000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down');
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (13, '2a00e3c50e632373-1805504400000000', 'lane-c', 'flaky', 'Europe/Paris', 1805504400000000, 1, 1805504400000000, 1805504400000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down');
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (14, 'c607ac0e652d533b-1805506200000000', 'times-calendar', 'note', 'Europe/Paris', 1805506200000000, 1, 1805506200000000, 1805506200000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (15, '0a02220a38ba276b-1805508000000000', 'declared_and_finished', 'declared_and_finished', 'Europe/Paris', 1805508000000000, 1, 1805508000000000, 1805508000000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (16, '0f5f8034ef432bf9-1805528700000000', 'weekend-moved', 'note', 'Europe/Paris', 1805528700000000, 1, 1805528700000000, 1805528700000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (17, 'f02be5a9d64dccbc-1805529600000000', 'times-cron', 'note', 'Europe/Paris', 1805529600000000, 1, 1805529600000000, 1805529600000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (18, 'e7ca26716b3a4361-1805529600000000', 'until', 'note', 'Europe/Paris', 1805529600000000, 1, 1805529600000000, 1805529600000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (19, 'd07a72283ad1d15d-1805565600000000', 'excluding-elapsed', 'note', 'Europe/Paris', 1805565600000000, 1, 1805565600000000, 1805565600000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (20, '4730e3d5fb6f10b7-1805572800000000', 'times', 'note', 'Europe/Paris', 1805572800000000, 1, 1805572800000000, 1805572800000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (21, 'c859d3fb7e2a7879-1805587200000000', '鍵:ü 🎉', 'note', 'Asia/Tokyo', 1805587200000000, 1, 1805587200000000, 1805587200000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (22, 'dd328b27d6a594e1-1805592600000000', 'cron', 'note', 'Europe/Paris', 1805592600000000, 1, 1805592600000000, 1805592600000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (23, 'c607ac0e652d533b-1805592600000000', 'times-calendar', 'note', 'Europe/Paris', 1805592600000000, 1, 1805592600000000, 1805592600000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (24, '0f5f8034ef432bf9-1805615100000000', 'weekend-moved', 'note', 'Europe/Paris', 1805615100000000, 1, 1805615100000000, 1805615100000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (25, 'f02be5a9d64dccbc-1805616000000000', 'times-cron', 'note', 'Europe/Paris', 1805616000000000, 1, 1805616000000000, 1805616000000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (26, 'e7ca26716b3a4361-1805616000000000', 'until', 'note', 'Europe/Paris', 1805616000000000, 1, 1805616000000000, 1805616000000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (27, '4730e3d5fb6f10b7-1805644800000000', 'times', 'note', 'Europe/Paris', 1805644800000000, 1, 1805644800000000, 1805644800000000, 'succeeded', 'shop:7493:b02686', NULL);
INSERT INTO public.fluentsched_runs OVERRIDING SYSTEM VALUE VALUES (28, 'e703b770165002bc-1805670000000000', 'retrying', 'flaky', 'Europe/Paris', 1805670000000000, 1, 1805670000000000, 1805670000000000, 'failed', 'shop:7493:b02686', 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down');


--
-- Data for Name: fluentsched_stirred; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: fluentsched_tallies; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_tallies VALUES (30093210, 'note', 'succeeded', 1, 1, 7723, 2, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (30093585, 'note', 'succeeded', 1, 1, 7723, 1, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (30093600, 'note', 'succeeded', 1, 1, 7723, 2, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (30094080, 'note', 'succeeded', 1, 1, 7723, 1, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (30094500, 'flaky', 'failed', 1, 1, 7723, 1, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (0, 'declared_and_finished', 'succeeded', 1, 1, 0, 2, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (0, 'flaky', 'failed', 1, 1, 0, 3, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (0, 'fail', 'failed', 1, 1, 0, 3, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (0, 'declared_listener', 'succeeded', 1, 1, 0, 1, 0, 0, 1);
INSERT INTO public.fluentsched_tallies VALUES (0, 'declared', 'succeeded', 1, 1, 0, 1, 0, 0, 0);
INSERT INTO public.fluentsched_tallies VALUES (0, 'note', 'succeeded', 1, 1, 0, 11, 0, 0, 0);


--
-- Data for Name: fluentsched_timers; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_timers VALUES ('job-weekly', 2, 'aa7b69778c584aa0', 1, 'every 1week', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806105600000000, 1806105600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '{"shelf":"größe"}');
INSERT INTO public.fluentsched_timers VALUES ('job-off', 3, '35b0e1eef559f482', 1, 'every 1week', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806105600000000, 1806105600000000, 0, 0, NULL, NULL, 1, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('declared', 5, '35974f91d834221a', 1, 'at 09:00 every monday', 'Europe/Paris', 1805500800000000, 1, 'declared', '{"declared":true}', NULL, 1, NULL, NULL, 1805702400000000, 1805702400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('declared_listener', 8, '47417fefe6806ba3', 1, 'subscribe "price"', 'Europe/Paris', 1805500800000000, 1, 'declared_listener', '{"declared":true,"events":{"type":"price","entity":null,"ancestor":null,"exclude_own":true,"batch":1,"within":1000000,"ack_limit":null}}', NULL, 1, NULL, NULL, 4611686018427387904, 4611686018427387904, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('once-after', 9, 'ca50f0cda465c42c', 1, 'after 10days', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', NULL, 1, NULL, NULL, 1806361200000000, 1806361200000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('once-at', 10, 'b9f8d96512934962', 1, 'on 2027-03-28 at 02:30', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', NULL, 1, NULL, NULL, 1806197400000000, 1806197400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('once-moved', 11, 'cf1cafcea1937a9e', 1, 'on 2027-04-01 at 15:00 minus 10min', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', NULL, 1, NULL, NULL, 1806583800000000, 1806583800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('once-far', 12, 'd22290f048c2ebd3', 1, 'on 2099-06-01 at 09:00', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', NULL, 1, NULL, NULL, 4083980400000000, 4083980400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('elapsed', 14, '2f7e8e443c367649', 1, 'every 100h', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805860800000000, 1805860800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('elapsed-fine', 15, 'd0dd85c9f89266bc', 1, 'on 2027-03-25 every 1s500ms times 3', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805929200000000, 1805929200000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('calendar', 16, '314945253b1c898a', 1, 'every 4days', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805846400000000, 1805846400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('mixed', 17, '19e5673cfd3dea51', 1, 'every 5days2h', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805940000000000, 1805940000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('weeks', 18, 'b627bee8caf3f065', 1, 'on tuesday at 09:00 every 2weeks', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805788800000000, 1805788800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('month-end', 19, '89e048bcb3cf77d5', 1, 'at 18:00 every 1month minus 1day', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806508800000000, 1806508800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('month-tenth', 20, '617a1e43bed825be', 1, 'every 1month plus 9days', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1807308000000000, 1807308000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('month-31st', 21, '1b9642abd7f8e3b6', 1, 'on 2027-01-31 every 1month', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806444000000000, 1806444000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('quarter', 22, '4e37bfaf971d0713', 1, 'every 3months minus 1day', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806444000000000, 1806444000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('year', 23, 'bd4581224819767e', 1, 'on 2020-04-08 every 1year minus 1week', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806530400000000, 1806530400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('weekdays', 24, '039e2b89e046277f', 1, 'at 09:00 every mon,fri', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805702400000000, 1805702400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('day-of-month', 26, 'c3ea4ff8f33d8e17', 1, 'every 31st', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806444000000000, 1806444000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('nth-weekday', 27, '3d53a884b683d990', 1, 'at 12:00 every last friday', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806058800000000, 1806058800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('working-day', 28, 'b8c5ecdae90107fa', 1, 'every 3rd weekday', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806876000000000, 1806876000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron-seconds', 30, '0909ba14c071c0eb', 1, 'cron 15 0 9 LW * * 2027', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806476415000000, 1806476415000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron-quartz', 31, '4d2ad069ee61d07f', 1, 'cron 0 9 * * FRIL', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806048000000000, 1806048000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron-name', 32, 'bd5b27d12cc27ec0', 1, 'cron 0 0 1 * *', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806530400000000, 1806530400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron-started', 33, '93d4599fe89a85c7', 1, 'on 2027-04-01 cron 0 9 * * MON', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806908400000000, 1806908400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron-moved', 34, '3c416f4c651fc9b5', 1, 'cron 0 9 1 * * minus 2days', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806390000000000, 1806390000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron-at-once', 35, 'ea7bb11e84cbeca2', 1, 'now cron 0 9 1 * *', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806562800000000, 1806562800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('at-start', 36, 'e8c84bd6db636b02', 1, 'cron @start', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 4611686018427387905, 4611686018427387905, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('missed-all', 48, '5c7dfd5b6842aa17', 1, 'every 13h times 5', 'Europe/Paris', 1805500800000000, 1, 'elsewhere', '{"grace":90000000,"if_missed":"all"}', NULL, 1, NULL, NULL, 1805547600000000, 1805547600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('cron', 29, 'dd328b27d6a594e1', 1, 'cron 30 2 * * SUN', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806195600000000, 1806195600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('times-calendar', 38, 'c607ac0e652d533b', 1, 'at 02:30 every 1day times 4', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805679000000000, 1805679000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('weekend-moved', 25, '0f5f8034ef432bf9', 1, 'at 09:00 every weekend minus 15min', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806133500000000, 1806133500000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('times-cron', 39, 'f02be5a9d64dccbc', 1, 'cron 0 9 * * * times 4', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805702400000000, 1805702400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('until', 40, 'e7ca26716b3a4361', 1, 'at 09:00 every 1day until 2027-03-24', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805702400000000, 1805702400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('times', 37, '4730e3d5fb6f10b7', 1, 'every 20h times 5', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805716800000000, 1805716800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('excluding', 41, 'eb77e0b7b55a4a7c', 1, 'at 09:00 every 1day times 4 excluding 2027-03-25, march 23, weekend', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805702400000000, 1805702400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('note:6a62d7a56ecaaf33d74e', 43, '9bbd71c59713f437', 1, 'every 1week', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806105600000000, 1806105600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '"with a derived key"');
INSERT INTO public.fluentsched_timers VALUES ('66396ddf0647886ffda0a83109712', 44, '86ffda0a83109712', 1, 'after 9days', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', NULL, 1, NULL, NULL, 1806274800000000, 1806274800000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '"with a generated key"');
INSERT INTO public.fluentsched_timers VALUES ('jitter', 46, 'd4d7f924e779d3dc', 1, 'every 1week', 'Europe/Paris', 1805500800000000, 1, 'note', '{"jitter":600000000}', NULL, 1, NULL, NULL, 1806105600000000, 1806106142718909, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('missed-once', 47, '161bcc31a559379d', 1, 'every 13h times 5', 'Europe/Paris', 1805500800000000, 1, 'elsewhere', '{"grace":90000000}', NULL, 1, NULL, NULL, 1805547600000000, 1805547600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('declared#2', 6, '711ba9777ffcedc2', 1, 'cron @start+15', 'Europe/Paris', 1805500800000000, 1, 'declared', '{"declared":true}', NULL, 1, NULL, NULL, 4611686018427387905, 4611686018427387905, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('retrying-repeat', 55, 'c2a2aba32b6233b0', 1, 'after 1h every 10days', 'Europe/Paris', 1805500800000000, 1, 'flaky', '{}', NULL, 1, NULL, NULL, 1805504400000000, 1805791675115469, 1, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down', NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('lane-c', 58, '2a00e3c50e632373', 1, 'after 1h', 'Europe/Paris', 1805500800000000, 0, 'flaky', '{}', 'Spur ü', 0, NULL, NULL, 1805504400000000, 1805800950329159, 1, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down', NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('excluding-elapsed', 42, 'd07a72283ad1d15d', 1, 'every 18h times 4 excluding sunday', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1805695200000000, 1805695200000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('鍵:ü 🎉', 45, 'c859d3fb7e2a7879', 1, 'at 09:00 every 1week in Asia/Tokyo', 'Asia/Tokyo', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806192000000000, 1806192000000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}');
INSERT INTO public.fluentsched_timers VALUES ('claimed', 69, '74fd7bfa2eed062f', 1, 'now', 'Europe/Paris', 1805673600000000, 0, 'hang', '{}', NULL, 1, NULL, NULL, 1805673600000000, 1805673600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('claimed-repeat', 70, '6d67dc79f653f227', 1, 'now every 1week', 'Europe/Paris', 1805673600000000, 1, 'hang', '{}', NULL, 1, NULL, NULL, 1805673600000000, 1805673600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('14', 71, 'e5ddeafbfacb2d0d.14', 1, 'subscribe "parcel"', 'Europe/Paris', 1805673600000000, 0, 'hang', '{"events":{"type":"parcel","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, 'batch-out', 2, 1805673600000000, 1805673600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, '[["66a40258220008fa0ce8e63aa2cda",1805673600000000,"parcel",null,[],null,null,0],["66a402582200045d65688e6b03884",1805673600000000,"parcel",null,[],null,null,1]]', 'null');
INSERT INTO public.fluentsched_timers VALUES ('missed-skip', 49, '2b849532f0824266', 1, 'every 13h times 5', 'Europe/Paris', 1805500800000000, 1, 'elsewhere', '{"grace":90000000,"if_missed":"skip"}', NULL, 1, NULL, NULL, 1805547600000000, 1805547600000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('paused', 50, 'b1eba14b4ccb1669', 1, 'every 1week', 'Europe/Paris', 1805500800000000, 1, 'note', '{}', NULL, 1, NULL, NULL, 1806105600000000, 1806105600000000, 0, 0, NULL, NULL, 1, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('paused-once', 51, 'c3c36f926d3bcdbd', 1, 'after 1h', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', NULL, 1, NULL, NULL, 1805504400000000, 1805504400000000, 0, 0, NULL, NULL, 1, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('lane-a', 59, 'a53cfbaac9b61d97', 1, 'after 1h', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', 'Spur ü', 1, NULL, NULL, 1805504400000000, 1805504400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('lane-b', 60, '0dbdb71a3227962c', 1, 'after 1h', 'Europe/Paris', 1805500800000000, 0, 'note', '{}', 'Spur ü', 1, NULL, NULL, 1805504400000000, 1805504400000000, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('batch-failed', 62, 'a9dfd8490f35883c', 1, 'subscribe "order"', 'Europe/Paris', 1805500800000000, 1, 'fail', '{"events":{"type":"order","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, NULL, NULL, 4611686018427387904, 4611686018427387904, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '{"for":"batch-failed"}');
INSERT INTO public.fluentsched_timers VALUES ('batch-retry', 63, 'bfd74c5a42b95b66', 1, 'subscribe "order"', 'Europe/Paris', 1805500800000000, 1, 'flaky', '{"events":{"type":"order","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, NULL, NULL, 4611686018427387904, 4611686018427387904, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '{"for":"batch-retry"}');
INSERT INTO public.fluentsched_timers VALUES ('backlog', 61, '51ad6e633870f5ce', 1, 'subscribe "order"', 'Europe/Paris', 1805500800000000, 1, 'note', '{"events":{"type":"order","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, NULL, NULL, 4611686018427387904, 4611686018427387904, 0, 0, NULL, NULL, 1, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, '{"for":"backlog"}');
INSERT INTO public.fluentsched_timers VALUES ('note:37f9bb717ff4e62bf4c5', 64, '9740f7dda5f32db1', 1, 'subscribe "order.paid" entity "é1" ancestor "店"', 'Europe/Paris', 1805500800000000, 1, 'note', '{"events":{"type":"order.paid","entity":"\u00e91","ancestor":"\u5e97","exclude_own":true,"batch":10,"within":345600000000,"ack_limit":30}}', NULL, 1, NULL, NULL, 4611686018427387904, 4611686018427387904, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('batch-out', 65, 'e5ddeafbfacb2d0d', 1, 'subscribe "parcel"', 'Europe/Paris', 1805500800000000, 1, 'hang', '{"events":{"type":"parcel","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, NULL, NULL, 4611686018427387904, 4611686018427387904, 0, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('2', 66, 'a9dfd8490f35883c.2', 1, 'subscribe "order"', 'Europe/Paris', 1805500800000000, 0, 'fail', '{"events":{"type":"order","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, 'batch-failed', 2, 1805500800000000, NULL, 0, 0, 'a9dfd8490f35883c.2-1805500800000000', 1805500800000000, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 55, in fail
    raise ValueError("残高 €5")
ValueError: 残高 €5', '[["66a17e9d360001f63018b0e5507eb",1805500800000000,"order.paid","é1",["店"],"NEW","till",[0,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]],["66a17e9d36000a3d658e6440f84d4",1805500800000000,"order.paid","é1",["店"],"NEW","till",[1,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]]', '{"for":"batch-failed"}');
INSERT INTO public.fluentsched_timers VALUES ('failed', 52, '2db6d56f158b27ca', 1, 'after 1h', 'Europe/Paris', 1805500800000000, 0, 'fail', '{}', NULL, 1, NULL, NULL, 1805504400000000, NULL, 0, 0, '2db6d56f158b27ca-1805504400000000', 1805504400000000, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 55, in fail
    raise ValueError("残高 €5")
ValueError: 残高 €5', NULL, '{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}');
INSERT INTO public.fluentsched_timers VALUES ('failed-firing', 53, 'db77e754e747083a', 1, 'after 1h every 10days', 'Europe/Paris', 1805500800000000, 1, 'fail', '{}', NULL, 1, NULL, NULL, 1806364800000000, 1806364800000000, 0, 0, 'db77e754e747083a-1805504400000000', 1805504400000000, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 55, in fail
    raise ValueError("残高 €5")
ValueError: 残高 €5', NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('retrying', 54, 'e703b770165002bc', 1, 'after 47h', 'Europe/Paris', 1805500800000000, 0, 'flaky', '{}', NULL, 1, NULL, NULL, 1805670000000000, 1805991268370669, 1, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down', NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('triggered', 56, 'e1884b1209b4ec35', 1, 'every 1week', 'Europe/Paris', 1805500800000000, 1, 'elsewhere', '{}', NULL, 1, NULL, NULL, 1806105600000000, 1806105600000000, 0, 0, NULL, NULL, 0, '7dab3b50c72fe477', 1805673600000000, 1805673600000000, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('triggered-once', 57, 'df3cd4bb821e5c47', 1, 'after 1week', 'Europe/Paris', 1805500800000000, 0, 'elsewhere', '{}', NULL, 1, NULL, NULL, 1806105600000000, 1806105600000000, 0, 0, NULL, NULL, 0, '7f9448f6c8dfb180', 1805673600000000, 1805673600000000, 0, DEFAULT, DEFAULT, NULL, NULL, 'null');
INSERT INTO public.fluentsched_timers VALUES ('3', 67, 'bfd74c5a42b95b66.3', 1, 'subscribe "order"', 'Europe/Paris', 1805500800000000, 0, 'flaky', '{"events":{"type":"order","entity":null,"ancestor":null,"exclude_own":false,"batch":2,"within":1000000,"ack_limit":null}}', NULL, 1, 'batch-retry', 2, 1805500800000000, 1805775865417135, 1, 0, NULL, NULL, 0, NULL, NULL, NULL, 0, DEFAULT, DEFAULT, 'Traceback (most recent call last):
  File "/opt/shop/runner.py", line 120, in _run_async
    await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
  File "/opt/shop/record_store.py", line 59, in flaky
    raise ConnectionError("the bank is down")
ConnectionError: the bank is down', '[["66a17e9d360001f63018b0e5507eb",1805500800000000,"order.paid","é1",["店"],"NEW","till",[0,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]],["66a17e9d36000a3d658e6440f84d4",1805500800000000,"order.paid","é1",["店"],"NEW","till",[1,{"名前":"残高 €5 🎉","quotes":"''\"\\\n\u0000","nested":[1,2.5,null,{"big":4611686018427387904}]}]]]', '{"for":"batch-retry"}');


--
-- Data for Name: fluentsched_workers; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.fluentsched_workers VALUES ('shop:7493:b02686', '["note", "fail", "flaky", "hang", "declared", "declared_and_finished", "declared_listener"]', '{"declared": "65d86db26f2b788d0f3e", "declared#2": "24b75f017895484c5550", "declared_and_finished": "333acdb5ae48495417b5", "declared_listener": "3b3c747fcdc6b41204d1"}', 1798349479701370, 1798349481355344);


--
-- Name: fluentsched_deliveries_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fluentsched_deliveries_id_seq', 16, true);


--
-- Name: fluentsched_nudges_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fluentsched_nudges_id_seq', 17, true);


--
-- Name: fluentsched_runs_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fluentsched_runs_id_seq', 28, true);


--
-- Name: fluentsched_setting_order; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fluentsched_setting_order', 71, true);


--
-- Name: fluentsched_stirred_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fluentsched_stirred_id_seq', 4, true);


--
-- Name: fluentsched_claims fluentsched_claims_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_claims
    ADD CONSTRAINT fluentsched_claims_pkey PRIMARY KEY (key);


--
-- Name: fluentsched_declarations fluentsched_declarations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_declarations
    ADD CONSTRAINT fluentsched_declarations_pkey PRIMARY KEY (key);


--
-- Name: fluentsched_dedupes fluentsched_dedupes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_dedupes
    ADD CONSTRAINT fluentsched_dedupes_pkey PRIMARY KEY (value);


--
-- Name: fluentsched_deliveries fluentsched_deliveries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_deliveries
    ADD CONSTRAINT fluentsched_deliveries_pkey PRIMARY KEY (subscription, id);


--
-- Name: fluentsched_notes fluentsched_notes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_notes
    ADD CONSTRAINT fluentsched_notes_pkey PRIMARY KEY (name);


--
-- Name: fluentsched_nudges fluentsched_nudges_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_nudges
    ADD CONSTRAINT fluentsched_nudges_pkey PRIMARY KEY (handler, at, id);


--
-- Name: fluentsched_runs fluentsched_runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_runs
    ADD CONSTRAINT fluentsched_runs_pkey PRIMARY KEY (id);


--
-- Name: fluentsched_stirred fluentsched_stirred_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_stirred
    ADD CONSTRAINT fluentsched_stirred_pkey PRIMARY KEY (id);


--
-- Name: fluentsched_tallies fluentsched_tallies_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_tallies
    ADD CONSTRAINT fluentsched_tallies_pkey PRIMARY KEY (minute, handler, outcome, late_digits, time_digits, backend);


--
-- Name: fluentsched_timers fluentsched_timers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_timers
    ADD CONSTRAINT fluentsched_timers_pkey PRIMARY KEY (key);


--
-- Name: fluentsched_workers fluentsched_workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fluentsched_workers
    ADD CONSTRAINT fluentsched_workers_pkey PRIMARY KEY (id);


--
-- Name: fluentsched_claims_lane; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX fluentsched_claims_lane ON public.fluentsched_claims USING btree (lane) WHERE (lane IS NOT NULL);


--
-- Name: fluentsched_claims_limited; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_claims_limited ON public.fluentsched_claims USING btree (handler) WHERE is_limited;


--
-- Name: fluentsched_claims_parent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_claims_parent ON public.fluentsched_claims USING btree (parent) WHERE (parent IS NOT NULL);


--
-- Name: fluentsched_dedupes_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_dedupes_at ON public.fluentsched_dedupes USING btree (at);


--
-- Name: fluentsched_nudges_of; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_nudges_of ON public.fluentsched_nudges USING btree (subscription, handler);


--
-- Name: fluentsched_runs_key; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_runs_key ON public.fluentsched_runs USING btree (key, id);


--
-- Name: fluentsched_runs_troubled; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_runs_troubled ON public.fluentsched_runs USING btree (outcome, id) WHERE (outcome <> 'succeeded'::text);


--
-- Name: fluentsched_timers_halted; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_halted ON public.fluentsched_timers USING btree (due, key) WHERE ((paused = 1) OR (run_at IS NULL) OR (due = '4611686018427387904'::bigint));


--
-- Name: fluentsched_timers_lane; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_lane ON public.fluentsched_timers USING btree (lane, turn, id) WHERE (turn IS NOT NULL);


--
-- Name: fluentsched_timers_listed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_listed ON public.fluentsched_timers USING btree (due, key);


--
-- Name: fluentsched_timers_parent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_parent ON public.fluentsched_timers USING btree (parent) WHERE (parent IS NOT NULL);


--
-- Name: fluentsched_timers_ready; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_ready ON public.fluentsched_timers USING btree (handler, ready_at, id) WHERE (ready_at IS NOT NULL);


--
-- Name: fluentsched_timers_suspect; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_suspect ON public.fluentsched_timers USING btree (handler, ready_at) WHERE (deaths >= 2);


--
-- Name: fluentsched_timers_topic; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_topic ON public.fluentsched_timers USING btree (hashtext(expression)) WHERE (due = '4611686018427387904'::bigint);


--
-- Name: fluentsched_timers_unparked; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fluentsched_timers_unparked ON public.fluentsched_timers USING btree (lane) WHERE ((lane IS NOT NULL) AND (parked = 0));


--
-- Name: fluentsched_timers fluentsched_batch_removed; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER fluentsched_batch_removed AFTER DELETE ON public.fluentsched_timers FOR EACH ROW WHEN ((old.parent IS NOT NULL)) EXECUTE FUNCTION public.fluentsched_make_room();


--
-- Name: fluentsched_timers fluentsched_stir_on_change; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER fluentsched_stir_on_change AFTER UPDATE ON public.fluentsched_timers FOR EACH ROW WHEN (((COALESCE(old.lane, new.lane) IS NOT NULL) AND ((((old.lane IS DISTINCT FROM new.lane) OR (old.turn IS DISTINCT FROM new.turn)) OR (old.id IS DISTINCT FROM new.id)) OR (new.parked > old.parked)))) EXECUTE FUNCTION public.fluentsched_stir();


--
-- Name: fluentsched_timers fluentsched_stir_on_removal; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER fluentsched_stir_on_removal AFTER DELETE ON public.fluentsched_timers FOR EACH ROW WHEN (((old.turn IS NOT NULL) AND (old.parked = 0))) EXECUTE FUNCTION public.fluentsched_stir();


--
-- Name: fluentsched_timers fluentsched_subscription_changed; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER fluentsched_subscription_changed AFTER UPDATE ON public.fluentsched_timers FOR EACH ROW WHEN (((old.due = '4611686018427387904'::bigint) AND ((new.extra_at IS NOT NULL) OR ((old.due <> new.due) OR (old.handler <> new.handler) OR (old.context <> new.context) OR (old.options <> new.options) OR (old.paused <> new.paused))))) EXECUTE FUNCTION public.fluentsched_follow();


--
-- Name: fluentsched_timers fluentsched_subscription_removed; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER fluentsched_subscription_removed AFTER DELETE ON public.fluentsched_timers FOR EACH ROW WHEN ((old.due = '4611686018427387904'::bigint)) EXECUTE FUNCTION public.fluentsched_follow();


--
-- PostgreSQL database dump complete
--


