
-- Has Citus place the store's schema on a node. The routines stay on the coordinator, with the
-- sequences and the notifications, and each of their statements goes to that node.
CREATE FUNCTION fluentsched_distribute() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    home regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = 'fluentsched_meta'::regclass);
    routine regprocedure;
    shards bigint[];
BEGIN
    SET LOCAL citus.multi_shard_modify_mode = sequential;  -- Or it could not alter routines too.
    PERFORM citus_schema_distribute(home);

    -- Citus cannot route a statement without its parameters.
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = home AND starts_with(proname, 'fluentsched_')
          AND 'plan_cache_mode=force_generic_plan' = ANY (proconfig)
    LOOP
        EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', routine);
    END LOOP;

    -- Statements call these on the node, where they read a table that is on the same node.
    FOREACH routine IN ARRAY '{fluentsched_is_free, fluentsched_priorities}'::regproc[] LOOP
        EXECUTE format(
            'ALTER FUNCTION %s SET search_path = %s '
            'SET citus.allow_nested_distributed_execution = on', routine, home
        );
    END LOOP;

    -- A move waits only for those who have written. One who has just locked rows would go on at the
    -- new node without those locks, and with ctids that are other rows' there.
    shards := ARRAY(
        SELECT shardid FROM pg_dist_shard JOIN pg_class ON oid = logicalrelid
        WHERE relnamespace = home ORDER BY shardid
    );
    EXECUTE format($pin$
        CREATE OR REPLACE FUNCTION fluentsched_pin() RETURNS boolean LANGUAGE plpgsql
        SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
        DECLARE
            share_lock constant integer := 5;
        BEGIN
            IF NOT citus_is_coordinator() THEN  -- A node has sequences and locks of its own.
                RAISE object_not_in_prerequisite_state
                    USING MESSAGE = 'this is a Citus node; connect to the coordinator';
            END IF;
            PERFORM lock_shard_metadata(share_lock, %L);
            IF current_setting('fluentsched.own_transaction', true) = 'on' THEN
                -- The node hears of a setting only by SET LOCAL, and only from inside a block.
                DO $settings$
                DECLARE
                    name text;
                BEGIN
                    SET LOCAL citus.propagate_set_commands = 'local';
                    FOREACH name IN ARRAY ARRAY['lock_timeout', 'synchronous_commit', 'jit'] LOOP
                        EXECUTE format('SET LOCAL %%I = %%L', name, current_setting(name));
                    END LOOP;
                    -- Or Citus would send it the whole of any script that has a SET.
                    SET LOCAL citus.propagate_set_commands = 'none';
                END $settings$;
            END IF;
            RETURN true;
        END $body$
    $pin$, shards);
END $$;
