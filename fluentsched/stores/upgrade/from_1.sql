-- Gives a store of schema 1 as much of schema 2 as the rest of the upgrade reads.

ALTER TABLE fluentsched_runs ADD COLUMN result text;

-- An empty stamp says that the rules which placed a firing are not known.
ALTER TABLE fluentsched_timers ADD COLUMN rules text DEFAULT '';
ALTER TABLE fluentsched_timers ADD COLUMN place text;
ALTER TABLE fluentsched_timers ADD COLUMN checkpoint text;
ALTER TABLE fluentsched_timers ADD COLUMN postponed text;
ALTER TABLE fluentsched_timers ADD COLUMN replaced text;
ALTER TABLE fluentsched_timers ADD COLUMN limiter text;
ALTER TABLE fluentsched_timers ADD COLUMN paced integer;
ALTER TABLE fluentsched_timers ADD COLUMN resumed integer;
ALTER TABLE fluentsched_timers ADD COLUMN extra_ended integer;

CREATE TABLE fluentsched_requests (
    id bigint, key text, run_id text, due bigint, at bigint, attempts integer, purpose integer,
    handler text, zone text, context text, PRIMARY KEY (key, run_id)
);
CREATE TABLE fluentsched_cancels (key text, run_id text);
CREATE TABLE fluentsched_calendars (key text, definition text);
CREATE TABLE fluentsched_editions (subject text, data text, since bigint, worker text);
CREATE TABLE fluentsched_permits (limiter text, token text, starts integer, expires bigint);

-- Schema 1 knows the latest failure of each timer. History may still have its details.
CREATE TABLE fluentsched_failures AS
SELECT t.id, coalesce(t.parent, t.key) AS key, t.failed_id AS run_id, t.generation, t.handler,
       t.zone, t.failed_due AS due, coalesce(run.attempt, 1) AS attempt,
       coalesce(run.started, t.failed_due) AS started,
       coalesce(run.finished, t.failed_due) AS finished,
       CASE WHEN run.outcome = 'timed_out' THEN run.outcome ELSE 'failed' END AS outcome,
       coalesce(run.worker, '') AS worker, coalesce(run.error, t.error) AS error, t.context
FROM fluentsched_timers t
LEFT JOIN (
    SELECT key, run_id, max(id) AS id FROM fluentsched_runs
    WHERE outcome IN ('failed', 'timed_out') GROUP BY key, run_id
) AS latest ON latest.key = coalesce(t.parent, t.key) AND latest.run_id = t.failed_id
LEFT JOIN fluentsched_runs run ON run.id = latest.id
WHERE t.failed_id IS NOT NULL;
