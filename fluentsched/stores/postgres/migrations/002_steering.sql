-- When its latest pause ended. What came due before that is not late.
ALTER TABLE fluentsched_timers ADD COLUMN resumed bigint;

-- By when it should have renewed its lease. Null for a worker that knows only schema 1.
ALTER TABLE fluentsched_workers ADD COLUMN expected bigint;

-- Its generation and the id of a run, if it was given a new course during that run.
ALTER TABLE fluentsched_timers ADD COLUMN carried text;

CREATE INDEX fluentsched_timers_carrying ON fluentsched_timers (key) WHERE carried IS NOT NULL;

-- Once for each statement, and by that small index, so that other runs pay next to nothing.
CREATE FUNCTION fluentsched_run_ended() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF (SELECT min(key) FROM fluentsched_timers WHERE carried IS NOT NULL) IS NOT NULL THEN
        UPDATE fluentsched_timers SET carried = NULL
        WHERE carried IS NOT NULL AND key = ANY (ARRAY(SELECT key FROM ended));
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER fluentsched_run_ended AFTER INSERT ON fluentsched_runs
REFERENCING NEW TABLE AS ended FOR EACH STATEMENT EXECUTE FUNCTION fluentsched_run_ended();
