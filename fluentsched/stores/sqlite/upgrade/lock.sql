-- The transaction has the file's lock already. An error cannot name the workers, so this does.
SELECT 'a worker of an older fluentsched is live: ' || id FROM fluentsched_workers
WHERE expires > (julianday('now') - julianday('1970-01-01')) * 86400e6;

CREATE TABLE fluentsched_live (id TEXT CONSTRAINT "stop the older workers first" CHECK (id IS NULL));
INSERT INTO fluentsched_live SELECT id FROM fluentsched_workers
WHERE expires > (julianday('now') - julianday('1970-01-01')) * 86400e6;
DROP TABLE fluentsched_live;
