-- Failures and requested runs follow a timer's row by triggers, so that they are also kept for
-- writers that know only schema 1. Each dialect has a migration of this number, which runs first.

CREATE INDEX fluentsched_failures_newest ON fluentsched_failures (finished, id);
CREATE INDEX fluentsched_requests_queued ON fluentsched_requests (key, id);

CREATE TRIGGER fluentsched_firing_ended AFTER UPDATE OF failed_id, extra_id ON fluentsched_timers
FOR EACH ROW WHEN (
    coalesce(OLD.failed_id, NEW.failed_id) IS NOT NULL
    OR OLD.extra_id IS NOT NULL AND NEW.extra_id IS NULL
)
BEGIN
    -- It gave up. These details are those that history has so far, and a settlement adds its own.
    INSERT INTO fluentsched_failures (
        key, run_id, handler, zone, due, attempt, started, finished, outcome, worker, error, context
    )
    SELECT coalesce(NEW.parent, NEW.key), NEW.failed_id, NEW.handler, NEW.zone, NEW.failed_due,
           coalesce(run.attempt, 1), coalesce(run.started, NEW.failed_due),
           coalesce(run.finished, NEW.failed_due), coalesce(run.outcome, 'failed'),
           coalesce(run.worker, ''), coalesce(NEW.error, run.error),
           coalesce(request.context, NEW.context)
    FROM (SELECT 1) AS once
    LEFT JOIN fluentsched_requests request
        ON request.key = NEW.key AND request.run_id = NEW.failed_id
    LEFT JOIN fluentsched_runs run ON run.id = (
        SELECT max(id) FROM (
            SELECT id, run_id FROM fluentsched_runs WHERE key = coalesce(NEW.parent, NEW.key)
            ORDER BY id DESC LIMIT 50
        ) AS recent
        WHERE run_id = NEW.failed_id
    )
    WHERE NEW.failed_id IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM fluentsched_failures
        WHERE key = coalesce(NEW.parent, NEW.key) AND run_id = NEW.failed_id
    );

    -- A retry succeeded: only that clears the error.
    DELETE FROM fluentsched_failures
    WHERE key = coalesce(NEW.parent, NEW.key) AND run_id = OLD.extra_id
      AND NEW.extra_id IS NULL AND NEW.error IS NULL AND NEW.generation = OLD.generation;

    -- Its extra firing is over. A replacement keeps only the requests with a context of their own.
    DELETE FROM fluentsched_requests
    WHERE key = NEW.key AND NEW.extra_id IS NULL
      AND CASE WHEN NEW.generation = OLD.generation THEN run_id = OLD.extra_id ELSE context IS NULL END;

    UPDATE fluentsched_timers SET
        extra_id = request.run_id, extra_due = request.due, extra_attempts = request.attempts,
        extra_at = CASE WHEN NEW.paused = 0 THEN request.at END
    FROM (SELECT * FROM fluentsched_requests WHERE key = NEW.key ORDER BY id LIMIT 1) AS request
    WHERE fluentsched_timers.key = NEW.key AND NEW.extra_id IS NULL;
END;

-- It was unscheduled, or its last run succeeded.
CREATE TRIGGER fluentsched_timer_ended AFTER DELETE ON fluentsched_timers
FOR EACH ROW WHEN (OLD.extra_id IS NOT NULL OR OLD.run_at IS NULL)
BEGIN
    DELETE FROM fluentsched_failures
    WHERE key = coalesce(OLD.parent, OLD.key)
      AND run_id IN (OLD.extra_id, CASE WHEN OLD.run_at IS NULL THEN OLD.failed_id END);
    DELETE FROM fluentsched_requests WHERE key = OLD.key;
END;

-- Takes in the failures that schema 1 knows of: the latest of each timer.
UPDATE fluentsched_timers SET failed_id = failed_id WHERE failed_id IS NOT NULL;
