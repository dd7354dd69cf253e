-- No delivery of this subscription has a lower id, or ever will. Until a vacuum, the index keeps
-- an entry for each one that has gone into a batch, and the search for the next begins past them.
ALTER TABLE fluentsched_timers ADD COLUMN drained_to bigint NOT NULL DEFAULT 0;
