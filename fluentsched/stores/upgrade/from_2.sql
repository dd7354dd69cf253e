-- Moves the rows of schema 2 to `fluentsched_keys` and `fluentsched_firings`.
--
-- There, a row of `fluentsched_timers` is one of these:
--   a timer         `due` and `run_at` are its series' firing; `run_at` is null once it has stopped
--   a subscription  `due` is 4611686018427387904
--   an @start timer `due` is 4611686018427387905
--   a batch         it has a `parent` and a `size`
--   an errand       it has only a `parent`, and makes a hook's call or a retry that has no timer
-- Its `extra_` columns are the first of the runs that were requested outside the series.
--
-- One firing may be in several old tables, so each step adds to the row that an earlier one made.

CREATE UNIQUE INDEX fluentsched_firings_merging ON fluentsched_firings (key, run_id) WHERE alone = 0;

-- A series' firing is not alone under these keys. Later steps pass over all that are.
CREATE TABLE fluentsched_steered AS
SELECT coalesce(parent, key) AS key FROM fluentsched_timers
WHERE parent IS NOT NULL OR extra_id IS NOT NULL OR error IS NOT NULL OR run_at IS NULL
   OR paused + attempts + deaths > 0 OR postponed = generation || '-' || due
UNION SELECT coalesce(parent, key) FROM fluentsched_claims
UNION SELECT key FROM fluentsched_failures
UNION SELECT key FROM fluentsched_requests
UNION SELECT key FROM fluentsched_cancels;

CREATE UNIQUE INDEX fluentsched_steered_key ON fluentsched_steered (key);

-- Series and batches. Each keeps its id, which is its place in the order of setting.
INSERT INTO fluentsched_firings (
    id, state, purpose, alone, key, handler, due, ready_at, run_id, generation, weight, attempts,
    deaths, begun, late_from, lane, turn, limiter, was_limited, place, checkpoint, size, error, events
)
SELECT t.id,
       CASE
           WHEN t.run_at IS NULL THEN 'failed'
           -- The empty lane marked a wait for a rate limit. One in a true lane is held anew.
           WHEN t.lane = '' AND t.extra_id IS NULL THEN 'limited'
           WHEN t.lane <> '' THEN 'in_lane'
           ELSE 'waiting'
       END,
       CASE WHEN t.parent IS NULL THEN 'series' ELSE 'batch' END,
       CASE WHEN steered.key IS NULL THEN 1 ELSE 0 END,
       coalesce(t.parent, t.key), t.handler, t.due, coalesce(t.run_at, t.due),
       t.generation || '-' || t.due,
       CASE WHEN t.generation LIKE owner.generation || '.%' THEN owner.generation ELSE t.generation END,
       CASE WHEN length(t.context) + coalesce(length(t.events), 0) > 16384
           THEN length(t.context) + coalesce(length(t.events), 0) ELSE 0 END,
       t.attempts,
       -- Deaths were counted for the timer, and so belong to the run that comes first.
       CASE WHEN t.extra_id IS NULL THEN t.deaths ELSE 0 END,
       CASE WHEN t.run_at IS NOT NULL AND (
           t.attempts > 0 OR t.deaths > 0 AND t.extra_id IS NULL
           OR t.postponed = t.generation || '-' || t.due
       ) THEN 1 ELSE 0 END,
       CASE WHEN t.paced > coalesce(t.resumed, owner.resumed, 0) THEN t.paced
           ELSE coalesce(t.resumed, owner.resumed) END,
       nullif(t.lane, ''), CASE WHEN t.lane <> '' THEN t.due END,
       CASE WHEN t.lane = '' AND t.extra_id IS NULL THEN t.limiter END,
       CASE WHEN t.paced >= t.run_at THEN 1 ELSE 0 END,
       t.place, CASE WHEN t.checkpoint LIKE t.generation || ' %' THEN t.checkpoint END,
       t.size, CASE WHEN t.run_at IS NOT NULL THEN t.error END, t.events
FROM fluentsched_timers t
LEFT JOIN fluentsched_timers owner ON owner.key = t.parent
LEFT JOIN fluentsched_steered steered ON steered.key = coalesce(t.parent, t.key)
WHERE CASE
    WHEN t.parent IS NOT NULL THEN t.size IS NOT NULL
    WHEN t.due >= 4611686018427387904 THEN FALSE
    -- Only the errors that halt a series begin so. Any other that has stopped has ended.
    WHEN t.run_at IS NULL THEN t.repeats = 1 AND substr(t.error, 1, 4) = 'its '
    WHEN t.repeats = 1 OR t.extra_id IS NULL THEN TRUE
    -- A trigger uses up a one-shot, unless that is running.
    ELSE EXISTS (
        SELECT 1 FROM fluentsched_claims WHERE key = t.key AND run_id = t.generation || '-' || t.due
    ) OR EXISTS (
        SELECT 1 FROM fluentsched_requests WHERE key = t.key AND run_id = t.extra_id AND purpose > 0
    ) AND NOT EXISTS (SELECT 1 FROM fluentsched_requests WHERE key = t.key AND purpose = 0)
END;

-- Failures. A firing whose timer is not known gets its own id for a generation, which none has.
INSERT INTO fluentsched_firings AS f (
    id, state, purpose, key, handler, due, ready_at, run_id, generation, failed_at, failed_run, zone,
    failure, context
)
SELECT (SELECT coalesce(max(id), 0) FROM fluentsched_firings) + failure.id, 'failed',
       CASE WHEN substr(failure.handler, 1, 11) = 'on_failure:' THEN 'hook' ELSE 'retry' END,
       failure.key, failure.handler, failure.due, failure.due, failure.run_id,
       coalesce(failure.generation, stopped.generation, failure.run_id),
       failure.finished, failure.summary, failure.zone, failure.error, failure.context
FROM fluentsched_old_failures failure
LEFT JOIN fluentsched_timers stopped
    ON stopped.key = failure.key AND stopped.failed_id = failure.run_id AND stopped.run_at IS NULL
WHERE TRUE
ON CONFLICT (key, run_id) WHERE alone = 0 DO UPDATE SET
    failed_at = excluded.failed_at, failed_run = excluded.failed_run, failure = excluded.failure;

-- Requests. A retry has all that it needs to run without its timer, and has begun unless it failed.
INSERT INTO fluentsched_firings AS f (
    id, state, purpose, key, handler, due, ready_at, run_id, generation, attempts, begun, forced,
    late_from, zone, context
)
SELECT (SELECT coalesce(max(id), 0) FROM fluentsched_firings) + r.id, 'waiting',
       CASE r.purpose WHEN 0 THEN 'trigger' WHEN 1 THEN 'retry' ELSE 'backfill' END,
       r.key, coalesce(r.handler, t.handler), r.due, r.at, r.run_id,
       CASE WHEN r.handler IS NULL THEN t.generation ELSE r.run_id END,
       r.attempts, CASE WHEN r.attempts > 0 OR r.purpose = 1 THEN 1 ELSE 0 END,
       CASE WHEN r.purpose = 0 THEN 1 ELSE 0 END, t.resumed,
       CASE WHEN r.purpose = 1 THEN coalesce(r.zone, t.zone) END,
       CASE WHEN r.purpose = 1 THEN coalesce(r.context, t.context) END
FROM fluentsched_requests r JOIN fluentsched_timers t ON t.key = r.key
WHERE t.parent IS NULL
ON CONFLICT (key, run_id) WHERE alone = 0 DO UPDATE SET
    state = 'waiting', handler = excluded.handler, ready_at = excluded.ready_at,
    attempts = excluded.attempts, begun = CASE WHEN excluded.attempts > 0 THEN 1 ELSE 0 END,
    late_from = excluded.late_from,
    context = CASE WHEN f.context IS NOT NULL THEN excluded.context END;

-- The `extra_` columns, which are newer than the request that they stand for, if there is one.
INSERT INTO fluentsched_firings AS f (
    id, state, purpose, key, handler, due, ready_at, run_id, generation, attempts, deaths, begun,
    forced, late_from, was_limited, zone, error, context
)
SELECT (SELECT coalesce(max(id), 0) FROM fluentsched_firings) + t.id, 'waiting', purpose,
       coalesce(t.parent, t.key), t.handler, extra_due, coalesce(extra_at, asked_at), extra_id,
       t.generation, extra_attempts, t.deaths,
       -- One that was postponed is set for after the end of its last run.
       CASE WHEN extra_attempts + t.deaths > 0 OR extra_at > extra_ended AND extra_ended >= asked_at
           THEN 1 ELSE 0 END,
       CASE WHEN extra_at IS NULL THEN 0 ELSE 1 END, t.resumed,
       CASE WHEN t.paced >= extra_at THEN 1 ELSE 0 END,
       CASE WHEN purpose <> 'trigger' THEN t.zone END,
       CASE WHEN extra_attempts > 0 THEN t.error END,
       CASE WHEN purpose <> 'trigger' THEN own_context END
FROM (
    SELECT t.*, coalesce(r.at, t.extra_due) AS asked_at, coalesce(r.context, t.context) AS own_context,
           CASE
               WHEN substr(t.handler, 1, 11) = 'on_failure:' THEN 'hook'
               WHEN t.parent IS NULL AND t.extra_id LIKE '%+%' AND r.context IS NULL THEN 'trigger'
               ELSE 'retry'
           END AS purpose
    FROM fluentsched_timers t
    LEFT JOIN fluentsched_requests r ON r.key = t.key AND r.run_id = t.extra_id
    WHERE t.extra_id IS NOT NULL AND t.due <> 4611686018427387904
      -- A change of handler could leave one run both in its timer and in an errand.
      AND NOT EXISTS (SELECT 1 FROM fluentsched_timers WHERE key = t.parent AND extra_id = t.extra_id)
) AS t
WHERE TRUE
ON CONFLICT (key, run_id) WHERE alone = 0 DO UPDATE SET
    state = 'waiting', handler = excluded.handler, ready_at = excluded.ready_at,
    attempts = excluded.attempts, deaths = excluded.deaths,
    begun = CASE WHEN f.begun = 1 THEN 1 ELSE excluded.begun END, forced = excluded.forced,
    was_limited = excluded.was_limited, error = coalesce(excluded.error, f.error),
    context = CASE WHEN f.context IS NOT NULL THEN coalesce(excluded.context, f.context) END;

-- A subscription's trigger passes to its batches.
UPDATE fluentsched_firings AS f SET ready_at = t.extra_at, forced = 1
FROM fluentsched_timers t
WHERE t.due = 4611686018427387904 AND t.extra_id IS NOT NULL AND t.extra_at IS NOT NULL
  AND f.key = t.key AND f.alone = 0 AND f.purpose = 'batch' AND f.state <> 'failed';

-- Claims. Their workers are gone, so the first new one takes them back. One that has no firing yet
-- has outlived its timer, and `replaced` may hold that timer's generation and then its context.
INSERT INTO fluentsched_firings (
    id, state, purpose, key, handler, due, ready_at, run_id, generation, attempts, worker, token,
    claimed, detached, lane, turn, zone, context
)
SELECT (SELECT coalesce(max(id), 0) FROM fluentsched_firings) + row_number() OVER (ORDER BY c.key),
       'running', CASE WHEN substr(c.handler, 1, 11) = 'on_failure:' THEN 'hook' ELSE 'retry' END,
       coalesce(c.parent, c.key), c.handler, c.due, c.ready_at, c.run_id, c.generation, c.attempt - 1,
       c.worker, c.token, c.claimed, CASE WHEN t.key IS NULL THEN 'unscheduled' ELSE 'replaced' END,
       CASE WHEN c.parent IS NULL THEN nullif(c.lane, '') END,
       CASE WHEN c.parent IS NULL AND c.lane <> '' THEN c.due END,
       c.zone, coalesce(substr(t.replaced, length(c.generation) + 1), 'null')
FROM fluentsched_claims c
LEFT JOIN fluentsched_timers t ON t.key = c.key AND t.replaced LIKE c.generation || '%'
WHERE TRUE
ON CONFLICT (key, run_id) WHERE alone = 0 DO UPDATE SET
    state = 'running', worker = excluded.worker, token = excluded.token, claimed = excluded.claimed,
    lane = excluded.lane, turn = excluded.turn, limiter = NULL;

UPDATE fluentsched_firings SET cancel_requested = 1
WHERE alone = 0 AND state <> 'failed' AND (key, run_id) IN (
    SELECT coalesce(t.parent, x.key), x.run_id
    FROM fluentsched_cancels x LEFT JOIN fluentsched_timers t ON t.key = x.key
);

-- One that gives up with no further attempt is known by its last.
UPDATE fluentsched_firings AS f SET last_run = run.summary
FROM fluentsched_old_runs run
WHERE f.alone = 0 AND f.begun = 1 AND f.key = run.key AND f.run_id = run.run_id AND run.id IN (
    SELECT max(id) FROM fluentsched_runs WHERE outcome <> 'succeeded' GROUP BY key, run_id
);

-- Keys. A timer with no series stays only for its own failures and requests.
INSERT INTO fluentsched_keys (
    key, kind, generation, handler, firing, due, paused, resumed, triggered, expression, zone, anchor,
    repeats, options, lane, rules, context
)
SELECT t.key,
       CASE t.due
           WHEN 4611686018427387904 THEN 'subscription' WHEN 4611686018427387905 THEN 'start'
           ELSE 'timer'
       END,
       t.generation, t.handler, s.id, CASE WHEN s.id IS NULL THEN t.due END,
       CASE WHEN s.state = 'failed' AND s.failed_at IS NULL THEN 1 ELSE t.paused END, t.resumed,
       CASE WHEN t.due = 4611686018427387904 AND t.extra_id IS NOT NULL AND t.extra_at IS NOT NULL
           THEN 1 ELSE 0 END,
       t.expression, t.zone, t.anchor, t.repeats, t.options, nullif(t.lane, ''),
       CASE WHEN s.id IS NULL THEN nullif(t.rules, '') ELSE t.rules END, t.context
FROM fluentsched_timers t LEFT JOIN fluentsched_firings s ON s.id = t.id AND s.purpose = 'series'
WHERE t.parent IS NULL AND (s.id IS NOT NULL OR t.due >= 4611686018427387904 OR EXISTS (
    SELECT 1 FROM fluentsched_firings WHERE key = t.key AND alone = 0 AND generation = t.generation
));

-- A series was halted with no failure of its own, so it has just been paused instead. If that
-- failure was dismissed, its firing is not to run.
UPDATE fluentsched_firings AS f
SET state = 'paused', cancel_requested = CASE WHEN t.failed_id IS NULL THEN 1 ELSE 0 END
FROM fluentsched_timers t
WHERE f.state <> 'waiting' AND f.state = 'failed' AND f.failed_at IS NULL AND t.key = f.key;

INSERT INTO fluentsched_keys
    (key, kind, generation, handler, expression, zone, anchor, repeats, options, context)
SELECT key, 'ended', '', min(handler), '', coalesce(min(zone), 'UTC'), 0, 0, '{}', 'null'
FROM fluentsched_firings f
WHERE alone = 0 AND purpose <> 'hook'
  AND NOT EXISTS (SELECT 1 FROM fluentsched_keys WHERE key = f.key)
GROUP BY key;

-- A BYWEEKNO that named no days had all seven. `upgraded` does the same to an export's lines.
UPDATE fluentsched_keys
SET expression = replace(expression, ';BYWEEKNO=', ';BYDAY=MO,TU,WE,TH,FR,SA,SU;BYWEEKNO=')
WHERE kind = 'timer' AND expression LIKE '%;BYWEEKNO=%' AND expression NOT LIKE '%DAY=%' AND (
    expression LIKE '%FREQ=YEARLY%' OR expression LIKE '%FREQ=MONTHLY%' OR expression LIKE '%FREQ=WEEKLY%'
);

-- Who may run next, as `Key.arrange` would have it.

CREATE TABLE fluentsched_queues AS
SELECT id, key, begun = 0 AND state <> 'running' AS is_fresh, row_number() OVER (
    PARTITION BY key
    ORDER BY purpose <> 'trigger' OR begun = 1 OR state = 'running', begun = 0 AND state <> 'running',
             purpose = 'backfill', purpose = 'retry', id
) AS nth
FROM fluentsched_firings
WHERE alone = 0 AND purpose IN ('trigger', 'retry', 'backfill') AND state <> 'failed';

-- A series lets a fresh trigger or retry of its own timer go first.
UPDATE fluentsched_firings SET state = 'queued'
WHERE begun = 0 AND failed_at IS NULL AND state <> 'running' AND id IN (
    SELECT t.firing FROM fluentsched_queues q
    JOIN fluentsched_firings f ON f.id = q.id JOIN fluentsched_keys t ON t.key = q.key
    WHERE q.nth = 1 AND q.is_fresh AND f.purpose <> 'backfill' AND f.handler = t.handler
      AND (t.paused = 0 OR f.forced = 1)
);

UPDATE fluentsched_firings SET state = 'queued'
WHERE id IN (SELECT id FROM fluentsched_queues WHERE nth > 1 AND is_fresh);

-- A timer's pause and lane apply to the firings that call its handler.
UPDATE fluentsched_firings AS f SET
    state = CASE
        WHEN t.paused = 1 AND f.forced = 0 THEN 'paused'
        WHEN t.lane IS NOT NULL THEN 'in_lane'
        ELSE f.state
    END,
    lane = t.lane,
    turn = CASE
        WHEN t.lane IS NULL THEN NULL
        WHEN EXISTS (SELECT 1 FROM fluentsched_firings WHERE key = f.key AND alone = 0 AND begun = 1)
            THEN -4611686018427387904 + (
                SELECT count(*) FROM fluentsched_firings o
                WHERE o.key = f.key AND o.alone = 0 AND o.state NOT IN ('queued', 'running', 'failed')
                  AND (o.ready_at, o.id) < (f.ready_at, f.id)
            )
        WHEN f.purpose = 'backfill' THEN f.ready_at
        ELSE f.due
    END
FROM fluentsched_keys t
WHERE f.alone = 0 AND f.state NOT IN ('queued', 'running', 'failed') AND t.key = f.key
  AND (t.paused = 1 OR t.lane IS NOT NULL) AND (f.context IS NULL OR f.handler = t.handler);

UPDATE fluentsched_firings SET lane = NULL, turn = NULL, limiter = NULL, was_limited = 0
WHERE state <> 'waiting' AND state IN ('queued', 'paused', 'failed')
  AND (lane IS NOT NULL OR limiter IS NOT NULL OR was_limited = 1);

-- Only a pause that stands now may be ignored, and a later one would not find the queued.
UPDATE fluentsched_firings AS f SET forced = 0
WHERE alone = 0 AND forced = 1
  AND NOT EXISTS (SELECT 1 FROM fluentsched_keys WHERE key = f.key AND paused = 1);

UPDATE fluentsched_firings AS f SET weight = length(coalesce(
    context, (SELECT context FROM fluentsched_keys WHERE key = f.key)
))
WHERE alone = 0 AND purpose NOT IN ('series', 'batch') AND length(coalesce(
    context, (SELECT context FROM fluentsched_keys WHERE key = f.key)
)) > 16384;

UPDATE fluentsched_firings SET generation = '', alone = CASE WHEN failed_at IS NULL THEN 1 ELSE 0 END
WHERE alone = 0 AND purpose = 'hook';

-- The first worker looks at every lane, rate limit and subscription, and it knows the rates.
INSERT INTO fluentsched_stirs (lane)
SELECT DISTINCT lane FROM fluentsched_firings WHERE lane IS NOT NULL;

INSERT INTO fluentsched_limiters (id, handler, most, period, call_at)
SELECT limiter, min(handler), 0, 0, min(ready_at) FROM fluentsched_firings
WHERE limiter IS NOT NULL GROUP BY limiter;

DELETE FROM fluentsched_nudges;
INSERT INTO fluentsched_nudges (subscription, handler, at)
SELECT key, handler, 0 FROM fluentsched_keys WHERE kind = 'subscription';

INSERT INTO fluentsched_permits (limiter, token, starts, expires)
SELECT limiter, token, starts, expires FROM fluentsched_old_permits;

INSERT INTO fluentsched_calendars (key, days) SELECT key, definition FROM fluentsched_old_calendars;

INSERT INTO fluentsched_data_versions (subject, data, since, worker)
SELECT subject, data, since, worker FROM fluentsched_editions;

-- Any note but a job file's was named `note:...`, and wrapped as that of a file with no jobs.
INSERT INTO fluentsched_notes (name, value)
SELECT 'fluentsched:file:' || name, body FROM fluentsched_old_notes WHERE substr(name, 1, 5) <> 'note:'
UNION ALL
SELECT substr(name, 6), substr(body, length(wrapper) + 1, length(body) - length(wrapper) - 1)
FROM fluentsched_old_notes, (SELECT '{"file": "", "jobs": {}, "value": ' AS wrapper) AS given
WHERE substr(name, 1, 5) = 'note:';

-- History tells each handler's last success. If that is pruned, a tally may still tell the minute.
UPDATE fluentsched_tallies SET last_finished = minute * 60000000;
UPDATE fluentsched_tallies SET last_finished = latest.finished
FROM (
    SELECT handler, max(finished) AS finished FROM fluentsched_runs
    WHERE outcome = 'succeeded' GROUP BY handler
) AS latest
WHERE fluentsched_tallies.handler = latest.handler AND outcome = 'succeeded'
  AND minute <= latest.finished / 60000000;

UPDATE fluentsched_meta SET version = 3, min_reader = 3;
