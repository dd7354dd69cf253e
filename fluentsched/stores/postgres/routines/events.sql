
-- `given` is a list of NewEvent. Returns the dedupe values that were not seen in the last hour.
CREATE FUNCTION fluentsched_deliver(given jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off SET enable_mergejoin = off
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
                SELECT key, handler, options FROM fluentsched_keys
                WHERE kind || '' = 'subscription' AND hashtext(expression) = hashtext(topic)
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
        UPDATE fluentsched_keys t SET drained_to = least(first, (
            SELECT min(id) FROM fluentsched_deliveries WHERE subscription = name AND id >= t.drained_to
        ))
        WHERE key = name;
    END IF;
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

-- Makes up to `room` batches for a subscription that the caller has locked.
CREATE FUNCTION fluentsched_batch(
    s fluentsched_keys, room integer, now bigint, OUT used integer, OUT again_at bigint
) LANGUAGE plpgsql AS $$
DECLARE
    terms record := fluentsched_terms(s.options);
    full_at constant integer := 4 << 20;  -- bytes
    allowed bigint;
    is_halted boolean;
    is_hurried boolean;
    head record;
    ready bigint;
    effort bigint;
BEGIN
    used := 0;
    -- A failed batch halts a subscription, and so does a run of whatever had its key before.
    SELECT terms.ack_limit - coalesce(sum(size), 0), bool_or(state = 'waiting'), bool_or(
        state = 'failed' AND purpose = 'batch'
        OR state = 'running' AND (purpose <> 'batch' OR detached IS NOT NULL)
    )
    INTO allowed, is_hurried, is_halted FROM fluentsched_firings WHERE key = s.key AND alone = 0;
    is_halted := is_halted IS TRUE OR s.paused = 1 AND s.triggered = 0;
    -- A trigger is kept while running batches leave no room.
    IF s.triggered = 1 AND (is_halted OR is_hurried OR allowed >= terms.size) THEN
        UPDATE fluentsched_keys SET triggered = 0 WHERE key = s.key;
    END IF;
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
        WHERE before < full_at;
        EXIT WHEN head.size = 0;
        IF fluentsched_effort('fluentsched_deliveries_pkey') - effort > 2 * terms.size + 1000 THEN
            PERFORM fluentsched_mark_drained(s.key, head.first);
        END IF;
        ready := CASE
            WHEN head.size = terms.size OR head.bytes >= full_at THEN least(head.newest, now)
            ELSE head.oldest + terms.max_wait
        END;
        IF ready > now AND s.triggered = 0 THEN
            again_at := ready;
            RETURN;
        END IF;
        ready := least(ready, now);
        WITH taken AS (
            DELETE FROM fluentsched_deliveries WHERE ctid = ANY (head.members) RETURNING id, event
        )
        INSERT INTO fluentsched_firings (
            state, purpose, key, handler, due, ready_at, run_id, generation, weight, forced,
            late_from, size, events
        )
        SELECT 'waiting', 'batch', s.key, s.handler, ready, ready,
               s.generation || '.' || head.first || '-' || ready, s.generation,
               CASE WHEN octet_length(s.context) + head.bytes > 16384
                   THEN octet_length(s.context) + head.bytes ELSE 0 END,
               s.paused, s.resumed, head.size, '[' || string_agg(event, ',' ORDER BY id) || ']'
        FROM taken;
        -- A heavy batch counts as several, so that one exchange stays small.
        used := used + 1 + 16 * head.bytes / full_at;
        allowed := allowed - head.size;
    END LOOP;
END $$;

-- Makes up to `room` batches for a handler. Says whether more subscriptions wait for a look.
CREATE FUNCTION fluentsched_gather(name text, room integer, most integer, now bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s fluentsched_keys;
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
            SELECT * FROM fluentsched_keys
            WHERE key = n.subscription AND (kind = 'subscription' AND handler = name) IS TRUE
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

-- Publishers take no lock, so one may commit after its subscription has changed or gone.
-- And an application that ends a subscription from an old snapshot may leave batches behind.
-- It looks at so many subscriptions from `name` on, and returns where to go on next time.
CREATE FUNCTION fluentsched_mend_nudges(name text, most integer) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    nudged text := '';
    served text;
BEGIN
    FOR looked IN 1 .. most LOOP
        SELECT subscription, handler INTO name, nudged FROM fluentsched_nudges
        WHERE (subscription, handler) > (name, nudged) ORDER BY 1, 2 LIMIT 1;
        EXIT WHEN NOT FOUND;
        SELECT handler INTO served FROM fluentsched_keys
        WHERE key = name AND (kind = 'subscription') IS TRUE;
        CONTINUE WHEN served = nudged;
        PERFORM fluentsched_unnudge(name, NULL);
        DELETE FROM fluentsched_deliveries WHERE subscription = name AND NOT EXISTS (
            SELECT FROM fluentsched_keys WHERE key = name AND (kind = 'subscription') IS TRUE
        );
        DELETE FROM fluentsched_firings
        WHERE key = name AND alone = 0 AND (purpose = 'batch' AND detached IS NULL) IS TRUE
          AND NOT EXISTS (
              SELECT FROM fluentsched_keys WHERE key = name AND (kind = 'subscription') IS TRUE
          );
        INSERT INTO fluentsched_nudges (subscription, handler, at)
        SELECT key, handler, 0 FROM fluentsched_keys
        WHERE key = name AND (kind = 'subscription') IS TRUE;
    END LOOP;
    RETURN coalesce(name, '');
END $$;
