-- A routine takes one round trip, and keeps its plans even behind a pooler. The tables swing between
-- empty and huge, and a plan that is kept must suit both, so those that we call have settings that
-- leave the planner only indexes and nested loops.

CREATE FUNCTION fluentsched_now() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

-- Keeps the store where it is until the transaction ends. `fluentsched_distribute` replaces it,
-- since only Citus moves a store.
CREATE FUNCTION fluentsched_pin() RETURNS boolean LANGUAGE sql AS 'SELECT true';

-- What tells this store from all others, its copies in other schemas and databases included.
-- Every write in the application's transaction begins by asking.
CREATE FUNCTION fluentsched_identity() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ignored boolean := fluentsched_pin();
    id text := (SELECT store_id FROM fluentsched_meta);
    home oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    RETURN concat_ws('/', id, home, 'fluentsched_meta'::regclass::oid);
END $$;

-- Channels and advisory locks are the whole database's, so each of its stores names its own.
CREATE FUNCTION fluentsched_channel(purpose text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'fluentsched_' || purpose || '_' || 'fluentsched_meta'::regclass::oid::text
$$;

CREATE FUNCTION fluentsched_lock(purpose text) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT hashtext(fluentsched_channel(purpose))
$$;

-- Opens every transaction of our own. A pooler would not keep settings made for the session.
CREATE FUNCTION fluentsched_start(lock_wait text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    ignored := set_config('fluentsched.own_transaction', 'on', true);
    ignored := set_config('lock_timeout', lock_wait, true);
    -- An answer is sent before its commit, so a client that stops reading would keep its locks.
    ignored := set_config('tcp_user_timeout', '5s', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    ignored := fluentsched_pin();
END $$;

-- Tells workers when each handler has new work. An empty hint says to look at everything.
-- In the application's transaction, NOTIFY would serialise its commits and forbid PREPARE.
CREATE FUNCTION fluentsched_hint(times json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF times IS NOT NULL AND current_setting('fluentsched.own_transaction', true) = 'on' THEN
        PERFORM pg_notify(
            fluentsched_channel('work'),
            CASE WHEN octet_length(times::text) < 7000 THEN times::text ELSE '' END
        );
    END IF;
END $$;

-- Tells those who wait, if there are any, under which keys a firing may have ended.
CREATE FUNCTION fluentsched_tell(keys text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    listeners integer := fluentsched_lock('listener');
    payload text;
BEGIN
    IF (CASE WHEN pg_try_advisory_lock(listeners, 0) THEN pg_advisory_unlock(listeners, 0) END)
        OR current_setting('fluentsched.own_transaction', true) IS DISTINCT FROM 'on'
    THEN
        RETURN;
    END IF;
    payload := to_json(keys);
    PERFORM pg_notify(
        fluentsched_channel('ended'), CASE WHEN octet_length(payload) < 7000 THEN payload END
    );
END $$;

-- How much this session has read through an index, in entries. A page takes as long as twenty.
CREATE FUNCTION fluentsched_effort(index regclass) RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_stat_get_xact_tuples_returned(index) + 20 * pg_stat_get_xact_blocks_fetched(index)
$$;

-- Logical replication copies rows but not sequences, so after a cut-over they would begin again.
CREATE FUNCTION fluentsched_mend_sequences() RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- They are apart, since Citus would look for the sequences where the tables are.
    names regclass[] := ARRAY[
        'fluentsched_setting_order',
        pg_get_serial_sequence('fluentsched_runs', 'id'),
        pg_get_serial_sequence('fluentsched_stirs', 'id'),
        pg_get_serial_sequence('fluentsched_deliveries', 'id'),
        pg_get_serial_sequence('fluentsched_nudges', 'id')
    ];
    ids bigint[] := ARRAY[
        (SELECT max(id) FROM fluentsched_firings),
        (SELECT max(id) FROM fluentsched_runs),
        (SELECT max(id) FROM fluentsched_stirs),
        greatest(
            (SELECT max(id + 0) FROM fluentsched_deliveries),
            (SELECT max(drained_to) FROM fluentsched_keys WHERE drained_to > 0)
        ),
        (SELECT max(id + 0) FROM fluentsched_nudges)
    ];
    name regclass;
    highest bigint;
BEGIN
    FOR name, highest IN SELECT * FROM unnest(names, ids) LOOP
        CONTINUE WHEN highest IS NULL OR NOT has_sequence_privilege(name, 'USAGE')
            OR highest <= coalesce(pg_sequence_last_value(name), 0);
        PERFORM pg_advisory_xact_lock(fluentsched_lock('sequences'), 0);
        PERFORM setval(name, highest) WHERE highest > coalesce(pg_sequence_last_value(name), 0);
    END LOOP;
END $$;
