-- Calendars, and what lets a waiting firing follow a change in them or in zone data.

-- Which rules worked out `due`: null if none can move it, and empty if they are not known.
ALTER TABLE fluentsched_timers ADD COLUMN rules TEXT DEFAULT '';
-- Which firing `due` stands for, and which came before it.
ALTER TABLE fluentsched_timers ADD COLUMN place TEXT;

-- It names no column that a firing changes, so SQLite does not write it for each.
CREATE INDEX fluentsched_timers_ruled ON fluentsched_timers (rules, id)
    WHERE rules IS NOT NULL AND parent IS NULL;

-- A writer that knows only schema 1 has replaced or advanced it.
CREATE TRIGGER fluentsched_rules_unknown AFTER UPDATE OF due ON fluentsched_timers
FOR EACH ROW WHEN (NEW.place = OLD.place AND NEW.due <> OLD.due)
BEGIN
    UPDATE fluentsched_timers
    SET rules = '', place = CASE WHEN NEW.generation = OLD.generation THEN NEW.place END
    WHERE key = NEW.key;
END;
