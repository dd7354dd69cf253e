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
CREATE FUNCTION fluentsched_renudge(name text) RETURNS void LANGUAGE plpgsql BY_INDEX AS $$
BEGIN
    DELETE FROM fluentsched_timers WHERE parent = name
    AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = name AND (due = ON_EVENT) IS TRUE);
    PERFORM fluentsched_unnudge(name, NULL);
    DELETE FROM fluentsched_deliveries WHERE subscription = name
    AND NOT EXISTS (SELECT FROM fluentsched_timers WHERE key = name AND (due = ON_EVENT) IS TRUE);
    INSERT INTO fluentsched_nudges (subscription, handler, at)
    SELECT key, handler, 0 FROM fluentsched_timers WHERE key = name AND (due = ON_EVENT) IS TRUE;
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
            WHERE key = name AND (due = ON_EVENT AND handler = served) IS TRUE
        ) THEN
            PERFORM fluentsched_renudge(name);
        END IF;
    END LOOP;
END $$;
