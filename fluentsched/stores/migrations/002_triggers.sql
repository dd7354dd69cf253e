-- Failures, requested runs and hooks follow a timer's row by triggers, so that they are also kept
-- for writers that know only schema 1. Each dialect has a migration of this number, which runs first.

-- If only its requests have raised its format, the expression and zone that had format 1.
ALTER TABLE fluentsched_timers ADD COLUMN raised TEXT;
-- The id of the last firing of its series to be postponed, which no count of attempts shows.
ALTER TABLE fluentsched_timers ADD COLUMN postponed TEXT;
-- The generation and the context of the timer that it replaced, if that was running at the time.
ALTER TABLE fluentsched_timers ADD COLUMN replaced TEXT;

CREATE INDEX fluentsched_failures_newest ON fluentsched_failures (finished, id);
CREATE INDEX fluentsched_failures_of ON fluentsched_failures (key, id);
CREATE INDEX fluentsched_requests_queued ON fluentsched_requests (key, purpose, id);

-- Requests.

CREATE TRIGGER fluentsched_request_made AFTER INSERT ON fluentsched_requests
FOR EACH ROW
BEGIN
    -- All but the first of a backfill's thousands only have to wait.
    UPDATE fluentsched_requests SET at = at
    WHERE key = NEW.key AND run_id = NEW.run_id AND (NEW.purpose < 2 OR EXISTS (
        SELECT 1 FROM fluentsched_timers WHERE key = NEW.key AND (extra_id IS NULL OR repeats = 0)
    ));
END;

-- Writing a request's `at` finds it a place.
CREATE TRIGGER fluentsched_request_placed AFTER UPDATE OF at ON fluentsched_requests
FOR EACH ROW
BEGIN
    -- With no timer that calls its handler, it becomes an errand. Those of one key share a lane,
    -- but a hook's do not wait for each other. Schema 1's export needs a list in `events`.
    INSERT INTO fluentsched_timers (
        key, generation, format, expression, zone, anchor, repeats, handler, options, lane, parent,
        due, extra_id, extra_due, extra_at, extra_attempts, rules, context, events
    )
    SELECT char(31) || NEW.run_id || ' ' || NEW.key, NEW.run_id, 2, '', NEW.zone, NEW.due, 0,
           NEW.handler, '{}', CASE WHEN NEW.purpose > 0 THEN char(31) || NEW.key END, NEW.key,
           NEW.due, NEW.run_id, NEW.due, NEW.at, NEW.attempts, NULL, NEW.context, '[]'
    WHERE NEW.handler IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM fluentsched_timers
        WHERE key = NEW.key AND handler = NEW.handler AND kind <> 'subscription'
    )
    ON CONFLICT (key) DO NOTHING;

    INSERT INTO fluentsched_stirred (lane)
    SELECT lane FROM fluentsched_timers
    WHERE key = char(31) || NEW.run_id || ' ' || NEW.key AND lane IS NOT NULL;

    DELETE FROM fluentsched_requests WHERE key = NEW.key AND run_id = NEW.run_id AND EXISTS (
        SELECT 1 FROM fluentsched_timers WHERE key = char(31) || NEW.run_id || ' ' || NEW.key
    );

    -- A worker of format 1 would give it the timer's context, or let it use up a one-shot.
    UPDATE fluentsched_timers SET format = 2, raised = expression || zone
    WHERE key = NEW.key AND format = 1
      AND (context <> NEW.context OR NEW.purpose > 0 AND repeats = 0 AND run_at IS NOT NULL);

    UPDATE fluentsched_timers SET
        extra_id = request.run_id, extra_due = request.due, extra_attempts = request.attempts,
        extra_at = CASE
            WHEN paused = 1 AND request.purpose > 0 THEN NULL
            WHEN extra_ended > request.at THEN extra_ended
            ELSE request.at
        END
    FROM (
        SELECT * FROM fluentsched_requests WHERE key = NEW.key ORDER BY purpose, id LIMIT 1
    ) AS request
    WHERE fluentsched_timers.key = NEW.key AND extra_id IS NULL
      AND (request.run_id = NEW.run_id OR coalesce(request.handler, fluentsched_timers.handler)
           = fluentsched_timers.handler);
END;

-- Timers.

CREATE TRIGGER fluentsched_firing_ended AFTER UPDATE OF failed_id, extra_id ON fluentsched_timers
FOR EACH ROW WHEN (
    coalesce(OLD.failed_id, NEW.failed_id) IS NOT NULL
    OR OLD.extra_id IS NOT NULL AND NEW.extra_id IS NULL
)
BEGIN
    -- It gave up, and no settlement has said how. These details are those that history has so far.
    INSERT INTO fluentsched_failures (
        key, run_id, generation, handler, zone, due, attempt, started, finished, outcome, worker,
        error, context
    )
    SELECT coalesce(NEW.parent, NEW.key), NEW.failed_id, NEW.generation, NEW.handler, NEW.zone,
           NEW.failed_due, coalesce(run.attempt, 1), coalesce(run.started, NEW.failed_due),
           coalesce(run.finished, NEW.failed_due),
           CASE WHEN run.outcome = 'timed_out' THEN run.outcome ELSE 'failed' END,
           coalesce(run.worker, ''), coalesce(NEW.error, run.error),
           coalesce(request.context, NEW.context)
    FROM (SELECT 1) AS once
    LEFT JOIN fluentsched_requests request
        ON request.key = NEW.key AND request.run_id = NEW.failed_id
    LEFT JOIN fluentsched_runs run ON run.id = (
        SELECT max(id) FROM (
            -- Each stretch of history is named, as SQLite's index needs.
            SELECT id, run_id FROM fluentsched_runs
            WHERE key = coalesce(NEW.parent, NEW.key) AND id >> 12 IN (
                WITH RECURSIVE stretches (nth) AS (
                    SELECT max(id) >> 12 FROM fluentsched_runs
                    UNION ALL
                    SELECT nth - 1 FROM stretches
                    WHERE nth > (SELECT min(id) >> 12 FROM fluentsched_runs)
                )
                SELECT nth FROM stretches
            )
            ORDER BY id DESC LIMIT 50
        ) AS recent
        WHERE run_id = NEW.failed_id
    )
    WHERE NEW.failed_id IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM fluentsched_failures
        WHERE key = coalesce(NEW.parent, NEW.key) AND run_id = NEW.failed_id
    );

    -- A retry succeeded: only that clears the error. One that is withdrawn loses its `extra_due`.
    DELETE FROM fluentsched_failures
    WHERE key = coalesce(NEW.parent, NEW.key) AND run_id = OLD.extra_id AND NEW.extra_id IS NULL
      AND NEW.error IS NULL AND NEW.extra_due IS NOT NULL;

    -- Its extra firing is over. A replacement keeps only the requests with a handler of their own.
    DELETE FROM fluentsched_requests
    WHERE key = NEW.key AND NEW.extra_id IS NULL AND NEW.generation = OLD.generation
      AND run_id = OLD.extra_id;
    DELETE FROM fluentsched_requests
    WHERE key = NEW.key AND NEW.generation <> OLD.generation AND handler IS NULL;

    UPDATE fluentsched_requests SET at = at
    WHERE key = NEW.key AND NEW.generation <> OLD.generation;
    UPDATE fluentsched_requests SET at = at
    WHERE key = NEW.key AND NEW.extra_id IS NULL AND run_id = (
        SELECT run_id FROM fluentsched_requests WHERE key = NEW.key ORDER BY purpose, id LIMIT 1
    );

    UPDATE fluentsched_timers
    SET format = CASE WHEN raised = expression || zone THEN 1 ELSE format END, raised = NULL
    WHERE key = NEW.key AND raised IS NOT NULL AND extra_id IS NULL;

    -- An errand that gave up leaves only its failure. Nor does a one-shot or a batch stay for a
    -- failure that was dismissed during its retry.
    DELETE FROM fluentsched_timers WHERE key = NEW.key AND extra_id IS NULL AND (
        kind = 'errand'
        OR OLD.extra_id IS NOT NULL AND repeats = 0 AND run_at IS NULL AND failed_id IS NULL
    );
END;

-- It was unscheduled, or its last run succeeded.
CREATE TRIGGER fluentsched_timer_ended AFTER DELETE ON fluentsched_timers
FOR EACH ROW WHEN (OLD.extra_id IS NOT NULL OR OLD.run_at IS NULL)
BEGIN
    DELETE FROM fluentsched_failures
    WHERE key = coalesce(OLD.parent, OLD.key) AND run_id IN (
        OLD.extra_id, CASE WHEN OLD.run_at IS NULL AND OLD.kind <> 'errand' THEN OLD.failed_id END
    );
    DELETE FROM fluentsched_requests WHERE key = OLD.key;
END;

-- Failures.

CREATE TRIGGER fluentsched_failure_opened AFTER INSERT ON fluentsched_failures
FOR EACH ROW
BEGIN
    INSERT INTO fluentsched_dropped (key, failures)
    SELECT NEW.key, 1 WHERE EXISTS (
        SELECT 1 FROM fluentsched_failures WHERE key = NEW.key LIMIT 1 OFFSET 1000
    )
    ON CONFLICT (key) DO UPDATE SET failures = fluentsched_dropped.failures + 1;

    DELETE FROM fluentsched_failures WHERE key = NEW.key AND id = (
        SELECT id FROM fluentsched_failures WHERE key = NEW.key ORDER BY id DESC LIMIT 1 OFFSET 1000
    );

    UPDATE fluentsched_failures SET finished = finished
    WHERE key = NEW.key AND run_id = NEW.run_id AND NEW.is_restored = 0;
END;

CREATE TRIGGER fluentsched_failure_closed AFTER DELETE ON fluentsched_failures
FOR EACH ROW
BEGIN
    DELETE FROM fluentsched_dropped
    WHERE key = OLD.key AND NOT EXISTS (SELECT 1 FROM fluentsched_failures WHERE key = OLD.key);
END;

-- Hooks. Each is sent an errand, whose context is what `codec/notices.py` reads.

-- Writing a failure's `finished` says that it has just happened, or happened again.
CREATE TRIGGER fluentsched_failure_told AFTER UPDATE OF finished ON fluentsched_failures
FOR EACH ROW WHEN (substr(NEW.handler, 1, 11) <> 'on_failure:')
BEGIN
    INSERT INTO fluentsched_requests (key, run_id, purpose, due, at, handler, zone, context)
    SELECT name, 'failure-' || NEW.id || '-' || NEW.finished, 0, NEW.finished, NEW.finished, name,
           NEW.zone,
           '[' || CAST(json_array(
               NEW.run_id, NEW.key, NEW.handler, NEW.zone, NEW.due, NEW.attempt, NEW.started,
               NEW.finished, NEW.outcome, NEW.error, NEW.worker
           ) AS text) || ',' || NEW.context || ']'
    FROM fluentsched_hooks WHERE handler IN ('', NEW.handler) GROUP BY name;
END;

-- Its claims are about to be reaped.
CREATE TRIGGER fluentsched_loss_told AFTER DELETE ON fluentsched_workers
FOR EACH ROW
BEGIN
    INSERT INTO fluentsched_requests (key, run_id, purpose, due, at, handler, zone, context)
    SELECT DISTINCT hook.name, 'loss-' || c.token || '-' || c.run_id, 0, c.claimed, c.claimed,
           hook.name, c.zone,
           '[' || CAST(json_array(
               c.run_id, coalesce(c.parent, c.key), c.handler, c.zone, c.due, c.attempt, c.claimed,
               OLD.expires, 'lost', 'its worker died or lost its lease', c.worker
           ) AS text) || ',' || coalesce(request.context, CASE
               WHEN t.generation = c.generation OR t.carried = t.generation || c.run_id
                   THEN t.context
               WHEN substr(t.replaced, 1, length(c.generation)) = c.generation
                   THEN substr(t.replaced, length(c.generation) + 1)
           END, 'null') || ']'
    FROM fluentsched_claims c
    JOIN fluentsched_hooks hook ON hook.handler IN ('', c.handler)
    LEFT JOIN fluentsched_timers t ON t.key = c.key
    LEFT JOIN fluentsched_requests request ON request.key = c.key AND request.run_id = c.run_id
    WHERE c.worker = OLD.id AND substr(c.handler, 1, 11) <> 'on_failure:';
END;

-- Takes in the failures that schema 1 knows of: the latest of each timer.
UPDATE fluentsched_timers SET failed_id = failed_id WHERE failed_id IS NOT NULL;
