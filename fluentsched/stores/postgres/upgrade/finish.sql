INSERT INTO fluentsched_dedupes (value, at)
SELECT encode(sha256(convert_to(value, 'UTF8')), 'hex'), at FROM fluentsched_old_dedupes;

DO $$BEGIN PERFORM fluentsched_mend_sequences(); END$$;
ANALYZE fluentsched_keys, fluentsched_firings;

-- Whoever could read or change timers can do the same with all that is new.
DO $$
DECLARE
    home oid := (SELECT relnamespace FROM pg_class WHERE oid = 'fluentsched_meta'::regclass);
    tables constant text := 'fluentsched_keys, fluentsched_firings, fluentsched_stirs, '
        'fluentsched_limiters, fluentsched_permits, fluentsched_workers, fluentsched_notes, '
        'fluentsched_hooks, fluentsched_calendars, fluentsched_data_versions, '
        'fluentsched_expectations';
    sequences text;
    routines text;
    held record;
BEGIN
    SELECT string_agg(oid::regclass::text, ', ') INTO sequences FROM pg_class
    WHERE relnamespace = home AND relkind = 'S' AND starts_with(relname, 'fluentsched_');
    SELECT string_agg(oid::regprocedure::text, ', ') INTO routines FROM pg_proc
    WHERE pronamespace = home AND starts_with(proname, 'fluentsched_');
    FOR held IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
               string_agg(DISTINCT privilege_type, ', ') AS privileges
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'fluentsched_timers'::regclass AND grantee <> quote_ident(current_user)::regrole
          AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
        GROUP BY grantee
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s', held.privileges, tables, held.role);
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', routines, held.role);
        IF held.privileges <> 'SELECT' THEN
            EXECUTE format('GRANT USAGE, UPDATE ON SEQUENCE %s TO %s', sequences, held.role);
        END IF;
    END LOOP;
END $$;
