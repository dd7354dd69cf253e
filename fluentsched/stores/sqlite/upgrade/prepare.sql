-- The other triggers go with their tables.
DROP TRIGGER IF EXISTS fluentsched_run_ended;

-- Schema 1 had other forms of this index and this table, so both are made anew.
DROP INDEX fluentsched_runs_key;
CREATE TABLE fluentsched_old_meta AS SELECT * FROM fluentsched_meta;
DROP TABLE fluentsched_meta;

ALTER TABLE fluentsched_runs ADD COLUMN missed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fluentsched_tallies ADD COLUMN last_finished INTEGER NOT NULL DEFAULT 0;

-- A firing keeps a summary of a run as JSON, which each database spells in its own way.
CREATE VIEW fluentsched_old_runs AS
SELECT *, json_array(zone, attempt, started, finished, outcome, worker) AS summary
FROM fluentsched_runs;
CREATE VIEW fluentsched_old_failures AS
SELECT *, json_array(zone, attempt, started, finished, outcome, worker) AS summary
FROM fluentsched_failures;
