-- Everyone else queues behind a wait for a table, so this gives way soon, and tries again.
DO $$
DECLARE
    deadline timestamptz := clock_timestamp() + interval '30s';
    home regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = 'fluentsched_meta'::regclass);
    tables text;
    live text;
BEGIN
    -- New tables are made in the first schema of the path, and must be beside those that stay.
    PERFORM set_config('search_path', concat(home, ', ', current_setting('search_path')), true);
    SELECT string_agg(oid::regclass::text, ', ') INTO tables FROM pg_class
    WHERE relnamespace = home AND relkind = 'r' AND starts_with(relname, 'fluentsched_');

    -- Autovacuum gives way only to a longer wait. It needs this lock, and writers do not.
    SET LOCAL lock_timeout = '10s';
    EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', tables);

    SET LOCAL lock_timeout = '200ms';
    LOOP
        BEGIN
            LOCK fluentsched_workers;
            SELECT string_agg(quote_literal(id), ', ' ORDER BY id) INTO live FROM fluentsched_workers
            WHERE expires > extract(epoch FROM clock_timestamp()) * 1000000;
            IF live IS NOT NULL THEN
                RAISE 'the store cannot be upgraded while workers of an older fluentsched use it: %',
                    live USING HINT = 'Stop them, or use their release.';
            END IF;
            LOCK fluentsched_meta, fluentsched_dedupes, fluentsched_timers;  -- in writers' order
            EXECUTE format('LOCK %s', tables);
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() > deadline THEN
                RAISE;
            END IF;
        END;
        PERFORM pg_sleep(0.3);
    END LOOP;
    SET LOCAL lock_timeout = '10s';
END $$;
