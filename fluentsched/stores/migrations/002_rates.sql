-- Firings that wait for a rate limit. `stores/rates.py` says how.

CREATE INDEX fluentsched_timers_limited ON fluentsched_timers (limiter, lined_up, id)
    WHERE limiter IS NOT NULL;
CREATE INDEX fluentsched_limiters_due ON fluentsched_limiters (handler, call_at);
CREATE INDEX fluentsched_permits_expiring ON fluentsched_permits (expires);
CREATE INDEX fluentsched_permits_standing ON fluentsched_permits (limiter, expires);

-- It may now belong in another line, or in none. Its next claim finds out.
CREATE TRIGGER fluentsched_left_line AFTER UPDATE OF generation, handler, context, paused
ON fluentsched_timers FOR EACH ROW WHEN (NEW.paced IS NOT NULL)
BEGIN
    UPDATE fluentsched_timers SET
        limiter = NULL, lined_up = NULL, lane = nullif(lane, ''),
        paced = CASE WHEN NEW.generation = OLD.generation AND NEW.paused = 0 THEN paced END
    WHERE key = NEW.key;
    INSERT INTO fluentsched_stirred (lane) SELECT NEW.lane WHERE NEW.lane <> '';
END;
