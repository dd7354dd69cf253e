-- While any transaction is open, every ended claim stays in the indexes. So claims are unique by
-- key and lap, and the next claim of a timer never has to step over those of its earlier runs.

-- Rises only as the key's one claim is deleted, so a claim that stands has this lap or a higher.
ALTER TABLE fluentsched_timers ADD COLUMN lap bigint NOT NULL DEFAULT 0;

ALTER TABLE fluentsched_claims
    ADD COLUMN lap bigint NOT NULL DEFAULT 0,
    ADD COLUMN timer_row tid,  -- where its timer was when it was claimed
    DROP CONSTRAINT fluentsched_claims_pkey,
    ADD PRIMARY KEY (key, lap);
ALTER TABLE fluentsched_claims ALTER lap DROP DEFAULT;

-- An errand that retries a key's firing takes the lap of that key's timer, so the two cannot be
-- claimed together, even in one instant.
CREATE UNIQUE INDEX fluentsched_claims_name ON fluentsched_claims (
    (CASE WHEN lane = chr(31) || parent THEN parent ELSE key END),
    (-lap)  -- Negated, so that no plan takes this index for a search by lap.
);

-- For writers that know only schema 1.
CREATE FUNCTION fluentsched_find_lap() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    NEW.lap := coalesce((SELECT lap FROM fluentsched_timers WHERE key = NEW.key), 0);
    RETURN NEW;
END $$;

CREATE TRIGGER fluentsched_find_lap BEFORE INSERT ON fluentsched_claims
FOR EACH ROW WHEN (NEW.lap IS NULL) EXECUTE FUNCTION fluentsched_find_lap();
