SET LOCAL client_min_messages = warning;  -- Each table that is kept would give a notice.
SET LOCAL jit = off;  -- On most stores, compiling would take longer than the work.

-- Each older release left a set of routines. Nothing cascades, so no object of the user's is lost.
DO $$
DECLARE
    home oid := (SELECT relnamespace FROM pg_class WHERE oid = 'fluentsched_meta'::regclass);
    routines oid[] := ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = home AND starts_with(proname, 'fluentsched_')
    );
    command text;
BEGIN
    FOREACH command IN ARRAY ARRAY(
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgfoid = ANY (routines)
    ) || ARRAY(
        SELECT format('DROP FUNCTION %s', oid::regprocedure) FROM unnest(routines) oid
    ) || ARRAY(
        SELECT format('DROP TYPE %s', reltype::regtype) FROM pg_class
        WHERE relnamespace = home AND relkind = 'c' AND starts_with(relname, 'fluentsched_')
    ) LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Schema 1 had no primary key here. A publication needs one, so its owner may have added it.
ALTER TABLE fluentsched_meta
    DROP CONSTRAINT IF EXISTS fluentsched_meta_pkey,
    ADD PRIMARY KEY (store_id),
    ADD COLUMN IF NOT EXISTS all_set_by bigint;
ALTER TABLE fluentsched_runs ADD COLUMN missed bigint NOT NULL DEFAULT 0;
ALTER TABLE fluentsched_tallies
    ALTER backend SET DEFAULT pg_backend_pid(),
    ADD COLUMN last_finished bigint NOT NULL DEFAULT 0;

-- A firing keeps a summary of a run as JSON, which each database spells in its own way.
CREATE VIEW fluentsched_old_runs AS
SELECT *, json_build_array(zone, attempt, started, finished, outcome, worker)::text AS summary
FROM fluentsched_runs;
CREATE VIEW fluentsched_old_failures AS
SELECT *, json_build_array(zone, attempt, started, finished, outcome, worker)::text AS summary
FROM fluentsched_failures;
