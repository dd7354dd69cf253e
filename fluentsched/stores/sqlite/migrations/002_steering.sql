-- When its latest pause ended. What came due before that is not late.
ALTER TABLE fluentsched_timers ADD COLUMN resumed INTEGER;

-- By when it should have renewed its lease. Null for a worker that knows only schema 1.
ALTER TABLE fluentsched_workers ADD COLUMN expected INTEGER;

-- Its generation and the id of a run, if it was given a new course during that run.
ALTER TABLE fluentsched_timers ADD COLUMN carried TEXT;

CREATE INDEX fluentsched_timers_carrying ON fluentsched_timers (key) WHERE carried IS NOT NULL;

CREATE TRIGGER fluentsched_run_ended AFTER INSERT ON fluentsched_runs
WHEN EXISTS (SELECT 1 FROM fluentsched_timers INDEXED BY fluentsched_timers_carrying
             WHERE key = new.key AND carried IS NOT NULL)
BEGIN
    UPDATE fluentsched_timers SET carried = NULL WHERE key = new.key;
END;
