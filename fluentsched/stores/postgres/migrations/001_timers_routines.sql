CREATE FUNCTION fluentsched_now() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

-- Opens every transaction of our own. A pooler would not keep settings made for the session.
CREATE FUNCTION fluentsched_begin(lock_wait text) RETURNS void LANGUAGE plpgsql AS $$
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

-- Tells workers when each handler has new work. An empty hint says to look at everything.
CREATE FUNCTION fluentsched_hint(times json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF times IS NOT NULL THEN
        PERFORM pg_notify(
            'fluentsched', CASE WHEN octet_length(times::text) < 7000 THEN times::text ELSE '' END
        );
    END IF;
END $$;

-- `given` is what `writes.request` makes.
-- Returns, if asked, the timers that were there already and were not replaced.
CREATE FUNCTION fluentsched_put(given jsonb) RETURNS json LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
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

CREATE FUNCTION fluentsched_remove(keys jsonb) RETURNS json LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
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

CREATE FUNCTION fluentsched_stir() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fluentsched_stirred (lane)
    SELECT DISTINCT lane FROM (VALUES (OLD.lane), (NEW.lane)) lanes (lane) WHERE lane IS NOT NULL;
    RETURN NULL;
END $$;

-- Parking stirs too: it may have been decided on a view that another commit has since outdated.
CREATE TRIGGER fluentsched_stir_on_change AFTER UPDATE ON fluentsched_timers FOR EACH ROW
WHEN (
    coalesce(OLD.lane, NEW.lane) IS NOT NULL AND (
        (OLD.lane, OLD.turn, OLD.id) IS DISTINCT FROM (NEW.lane, NEW.turn, NEW.id)
        OR NEW.parked > OLD.parked
    )
)
EXECUTE FUNCTION fluentsched_stir();

-- A parked timer is either not the head, or in a lane that is stirred already.
CREATE TRIGGER fluentsched_stir_on_removal AFTER DELETE ON fluentsched_timers FOR EACH ROW
WHEN (OLD.turn IS NOT NULL AND OLD.parked = 0) EXECUTE FUNCTION fluentsched_stir();

-- Unparks the head of each stirred lane and parks the rest. Says whether more lanes wait.
-- The newest go first, so that a lane that has just moved on is not behind a bulk load.
CREATE FUNCTION fluentsched_elect(most integer, handlers jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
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

-- Returns how many it removed: up to `most`, or all if that is null.
CREATE FUNCTION fluentsched_unnudge(name text, most integer) RETURNS integer LANGUAGE plpgsql AS $$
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

-- Leaves a subscription one nudge, under its handler. If it is gone, frees its events.
CREATE FUNCTION fluentsched_renudge(name text) RETURNS void LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
BEGIN
    DELETE FROM fluentsched_timers WHERE parent = name
    AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = name AND (due = 4611686018427387904) IS TRUE);
    PERFORM fluentsched_unnudge(name, NULL);
    DELETE FROM fluentsched_deliveries WHERE subscription = name
    AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = name AND (due = 4611686018427387904) IS TRUE);
    INSERT INTO fluentsched_nudges (subscription, handler, at)
    SELECT key, handler, 0 FROM fluentsched_timers WHERE key = name AND (due = 4611686018427387904) IS TRUE;
END $$;

-- Publishers take no lock, so one may commit after its subscription has changed or gone.
CREATE FUNCTION fluentsched_mend_nudges() RETURNS void LANGUAGE plpgsql AS $$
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

-- Its batches follow it, and those that failed go again when it is retried or triggered.
CREATE FUNCTION fluentsched_follow() RETURNS trigger LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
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

CREATE TRIGGER fluentsched_subscription_changed AFTER UPDATE ON fluentsched_timers FOR EACH ROW
WHEN (OLD.due = 4611686018427387904 AND (
    NEW.extra_at IS NOT NULL OR (OLD.due, OLD.handler, OLD.context, OLD.options, OLD.paused)
        <> (NEW.due, NEW.handler, NEW.context, NEW.options, NEW.paused)
))
EXECUTE FUNCTION fluentsched_follow();

CREATE TRIGGER fluentsched_subscription_removed AFTER DELETE ON fluentsched_timers FOR EACH ROW
WHEN (OLD.due = 4611686018427387904) EXECUTE FUNCTION fluentsched_follow();

CREATE FUNCTION fluentsched_make_room() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (OLD.parent, OLD.handler, 0);
    RETURN NULL;
END $$;

CREATE TRIGGER fluentsched_batch_removed AFTER DELETE ON fluentsched_timers FOR EACH ROW
WHEN (OLD.parent IS NOT NULL) EXECUTE FUNCTION fluentsched_make_room();

-- `given` is a list of NewEvent. Returns the dedupe values that had not been seen of late.
CREATE FUNCTION fluentsched_publish(given jsonb) RETURNS json LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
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

-- Damaged options give batches of one, whose run reports them.
CREATE FUNCTION fluentsched_terms(
    options text, OUT size integer, OUT max_wait bigint, OUT ack_limit integer
) LANGUAGE plpgsql AS $$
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

-- Makes up to `room` batches for a subscription that the caller has locked.
CREATE FUNCTION fluentsched_batch(
    s fluentsched_timers, room integer, now bigint,
    OUT used integer, OUT again_at bigint, OUT is_halted boolean, OUT had_room boolean
) LANGUAGE plpgsql AS $$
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

-- A subscription's trigger passes to its batches, each of which stays the same run.
-- Says whether any took it.
CREATE FUNCTION fluentsched_hurry(name text, now bigint) RETURNS boolean LANGUAGE plpgsql AS $$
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

-- Makes up to `room` batches for a handler. Says whether more subscriptions wait for a look.
CREATE FUNCTION fluentsched_gather(
    name text, room integer, most integer, known_format integer, now bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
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

CREATE TYPE fluentsched_ending AS (
    claim_row tid, timer_row tid, ends_timer boolean,
    key text, worker text, handler text, zone text, run_id text, due bigint, attempt integer,
    ready_at bigint, started bigint, finished bigint, outcome text, error text, progress jsonb,
    parent text, size integer
);

-- Moves runs from claims to history.
CREATE FUNCTION fluentsched_close(endings fluentsched_ending[]) RETURNS void LANGUAGE plpgsql AS $$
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

-- Returns the keys whose timer someone else has locked. Those must be offered again.
CREATE FUNCTION fluentsched_settle(settlements jsonb) RETURNS text[] LANGUAGE plpgsql AS $$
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

-- `given` is {"now": the time for history}. Returns how many runs were lost.
CREATE FUNCTION fluentsched_reap(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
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

CREATE TYPE fluentsched_pick AS (timer_row tid, run_id text, due bigint, attempt integer);

-- Claims timers that the caller has locked. A unique index may still turn one away.
CREATE FUNCTION fluentsched_grant(
    picks fluentsched_pick[], turn_token text, turn_worker text, has_limit boolean, now bigint
) RETURNS json LANGUAGE plpgsql AS $$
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

-- `given` holds the fields of an Exchange, the row format, and for each handler where to resume.
-- Returns [[claims for each want], outlooks, deferred keys, has_more, resumes].
CREATE FUNCTION fluentsched_exchange(given jsonb) RETURNS json LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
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

-- `given` holds the fields of a Heartbeat. Returns the key and token of each claim that it holds.
CREATE FUNCTION fluentsched_heartbeat(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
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

-- Prunes one step of history, and says whether there may be more.
CREATE FUNCTION fluentsched_sweep(given jsonb) RETURNS json LANGUAGE plpgsql 
        SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
        SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
        SET enable_mergejoin = off AS $$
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
