-- When its latest pause ended. What came due before that is not late.
ALTER TABLE fluentsched_timers ADD COLUMN resumed INTEGER;

-- By when it should have renewed its lease. Null for a worker that knows only schema 1.
ALTER TABLE fluentsched_workers ADD COLUMN expected INTEGER;
