-- A run has ended whose timer was given a new course under it, so its settlement has not advanced
-- the row. `stores/amending.py` says more. The run is the latest in history.
CREATE TRIGGER fluentsched_carried_run_ended AFTER UPDATE OF carried ON fluentsched_timers
FOR EACH ROW WHEN (
    NEW.carried IS NULL AND substr(OLD.carried, 1, length(NEW.generation)) = NEW.generation
)
BEGIN
    -- If it is over, it is withdrawn. Only a success closes its failure, as in `ADVANCE`.
    UPDATE fluentsched_timers SET
        extra_id = nullif(extra_id, run.run_id),
        extra_at = CASE WHEN extra_id <> run.run_id THEN extra_at END,
        extra_due = CASE WHEN extra_id <> run.run_id OR run.outcome = 'succeeded' THEN extra_due END,
        failed_id = CASE WHEN run.outcome = 'succeeded' THEN nullif(failed_id, run.run_id) ELSE failed_id END,
        error = CASE WHEN run.outcome <> 'succeeded' THEN error END
    FROM (
        SELECT run_id, outcome FROM fluentsched_runs WHERE key = NEW.key ORDER BY id DESC LIMIT 1
    ) AS run
    WHERE key = NEW.key AND run.outcome IN ('succeeded', 'cancelled', 'skipped');

    DELETE FROM fluentsched_requests WHERE key = NEW.key AND run_id = (
        SELECT CASE WHEN outcome IN ('succeeded', 'cancelled', 'skipped') THEN run_id END
        FROM fluentsched_runs WHERE key = NEW.key ORDER BY id DESC LIMIT 1
    );

    -- If it gave up, it is the timer's last failed firing.
    UPDATE fluentsched_timers
    SET failed_id = failure.run_id, failed_due = failure.due, error = failure.error
    FROM fluentsched_failures failure
    WHERE fluentsched_timers.key = NEW.key AND failure.key = NEW.key
      AND failure.run_id = substr(OLD.carried, length(NEW.generation) + 1);
END;
