-- `given` is a list of NewEvent. Returns the dedupe values that had not been seen of late.
CREATE FUNCTION fluentsched_publish(given jsonb) RETURNS json LANGUAGE plpgsql BY_INDEX AS $$
DECLARE
    unseen text[];
    times json;
BEGIN
    WITH noted AS (
        INSERT INTO fluentsched_dedupes AS d (value, at)
        SELECT e->>4, (e->1)::bigint FROM jsonb_array_elements(given) e WHERE e->4 <> 'null'
        ORDER BY (e->>4) COLLATE "C"  -- Everyone locks in this order.
        ON CONFLICT (value) DO UPDATE SET at = excluded.at WHERE d.at <= excluded.at - DEDUPE_SPAN
        RETURNING value
    )
    SELECT coalesce(array_agg(value), '{}') INTO unseen FROM noted;

    WITH matched AS MATERIALIZED (
        SELECT t.key, t.handler, (e->1)::bigint AS at, e->>0 AS event
        FROM jsonb_array_elements(given) e, LATERAL (
            SELECT t.* FROM jsonb_array_elements_text(e->2) topic, LATERAL (
                SELECT key, handler, options FROM fluentsched_timers
                WHERE due = ON_EVENT AND hashtext(expression) = hashtext(topic)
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

-- Notes that a subscription, which the caller has locked, will never have a delivery below its first.
-- Whoever has drawn an id and not yet committed holds a lock on the table, and then it is too soon.
CREATE FUNCTION fluentsched_mark_drained(name text, first bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_locks
        WHERE relation = 'fluentsched_deliveries'::regclass AND mode = 'RowExclusiveLock'
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND pid IS DISTINCT FROM pg_backend_pid()
    ) THEN
        -- Read again, for one that has committed just now.
        UPDATE fluentsched_timers t SET drained_to = least(first, (
            SELECT min(id) FROM fluentsched_deliveries WHERE subscription = name AND id >= t.drained_to
        ))
        WHERE key = name;
    END IF;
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
    effort bigint;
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
        effort := fluentsched_effort('fluentsched_deliveries_pkey');
        -- By row, not by a range of ids: an earlier one may commit at any moment.
        SELECT count(*) AS size, sum(bytes) AS bytes, min(id) AS first, min(at) AS oldest,
               max(at) AS newest, array_agg(ctid) AS members
        INTO head
        FROM (
            SELECT *, sum(bytes) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - bytes AS before
            FROM (
                SELECT ctid, id, at, bytes FROM fluentsched_deliveries
                WHERE subscription = s.key AND id >= s.drained_to ORDER BY id LIMIT terms.size
            ) oldest
        ) measured
        WHERE before < BATCH_BYTES;
        EXIT WHEN head.size = 0;
        IF fluentsched_effort('fluentsched_deliveries_pkey') - effort > 2 * terms.size + 1000 THEN
            PERFORM fluentsched_mark_drained(s.key, head.first);
        END IF;
        ready := CASE
            WHEN head.size = terms.size OR head.bytes >= BATCH_BYTES THEN least(head.newest, now)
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
        SELECT BATCH_MARK || head.first, nextval('fluentsched_setting_order'),
               s.generation || '.' || head.first, s.format, s.expression, s.zone, ready, 0,
               s.handler, s.options, s.key, head.size, ready, ready, s.paused, s.context,
               '[' || string_agg(event, ',' ORDER BY id) || ']'
        FROM taken;
        -- A heavy batch counts as several, so that one exchange stays small.
        used := used + 1 + 16 * head.bytes / BATCH_BYTES;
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
              AND (due = ON_EVENT AND handler = name) IS TRUE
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
