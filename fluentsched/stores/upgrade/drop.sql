-- An older process that writes from now on gets an error, since its table of timers is gone.
DROP INDEX fluentsched_firings_merging;
DROP VIEW fluentsched_old_runs;
DROP VIEW fluentsched_old_failures;
DROP TABLE fluentsched_old_calendars;
DROP TABLE fluentsched_old_dedupes;
DROP TABLE fluentsched_editions;
DROP TABLE fluentsched_old_notes;
DROP TABLE fluentsched_old_permits;
DROP TABLE fluentsched_steered;
DROP TABLE fluentsched_queues;
DROP TABLE fluentsched_timers;
DROP TABLE fluentsched_claims;
DROP TABLE fluentsched_stirred;
DROP TABLE fluentsched_requests;
DROP TABLE fluentsched_failures;
DROP TABLE fluentsched_cancels;
DROP TABLE IF EXISTS fluentsched_dropped;
