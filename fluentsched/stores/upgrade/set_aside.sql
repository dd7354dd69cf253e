-- These tables are made anew under their old names. No worker is live, so none is kept.
CREATE TABLE fluentsched_old_notes AS SELECT * FROM fluentsched_notes;
CREATE TABLE fluentsched_old_permits AS SELECT * FROM fluentsched_permits;
CREATE TABLE fluentsched_old_calendars AS SELECT * FROM fluentsched_calendars;
DROP TABLE fluentsched_calendars;
DROP TABLE fluentsched_notes;
DROP TABLE fluentsched_permits;
DROP TABLE fluentsched_workers;
DROP TABLE IF EXISTS fluentsched_limiters;

-- Dedupe values come back as digests.
CREATE TABLE fluentsched_old_dedupes AS SELECT * FROM fluentsched_dedupes;
DELETE FROM fluentsched_dedupes;
