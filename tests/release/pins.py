"""The stores and exports in data/, and what the code that wrote each one made of it.

The SQL here is for those files, whose schemas never change.
"""

import json
import shutil
from hashlib import blake2b
from pathlib import Path

import psycopg

from tests.sql import execute

DATA = Path(__file__).with_name("data")

STORES = "schema1", "schema2", "schema1_migrated"
EXPORTS = "schema1", "schema2"

JOB_FILE = "/etc/shop/jobs.toml"
"""Where the pinned stores say that their job file is."""

_LONG_AGO = 10**15


def version_of(pin):
    return 1 if pin == "schema1" else 2


def load_store(pin, url, job_file=JOB_FILE):
    """Put a pinned store, unmigrated, in a place that has none."""
    if url.startswith("postgresql://"):
        with psycopg.connect(url) as connection:
            connection.execute((DATA / pin / "store.sql").read_text("utf-8"))
    else:
        shutil.copyfile(DATA / pin / "store.sqlite", url)
    # Leases go by the real clock, and the workers must be dead whatever that says.
    execute(url, f"UPDATE fluentsched_workers SET expires = {_LONG_AGO}")
    if pin == "schema2":
        execute(url, f"UPDATE fluentsched_workers SET expected = {_LONG_AGO}")
    move_job_file(url, job_file)


def move_job_file(url, path):
    """Edit a store as if its job file had always been at `path`."""
    of_the_file = "WHERE name NOT LIKE 'note:%'"
    [(body,)] = execute(url, f"SELECT body FROM fluentsched_notes {of_the_file}")
    body = json.dumps(json.loads(body) | {"file": str(path)}).replace("'", "''")
    name = blake2b(str(path).encode(), digest_size=8).hexdigest()
    execute(url, f"UPDATE fluentsched_notes SET name = '{name}', body = '{body}' {of_the_file}")


def export_lines(pin):
    return (DATA / pin / "export.jsonl").read_text("utf-8").splitlines()


def recording(pin, source):
    """What was `shown` and then `fired`. The source is `sqlite`, `postgres` or `export`."""
    return json.loads((DATA / pin / f"{source}.json").read_text("utf-8"))


def add_timers(url, count):
    """Fill an unmigrated store. One in ten is paused, one is in a lane, and one has a failure."""
    execute(
        url,
        f"""WITH RECURSIVE numbers (n) AS (
            SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}
        )
        INSERT INTO fluentsched_timers (
            id, key, generation, format, expression, zone, anchor, repeats, handler, options, due,
            run_at, context, paused, lane
        )
        SELECT 1000 + n, 'added-' || (n * CAST(7919 AS bigint) % 10000019), generation, format,
               expression, zone, anchor, repeats, handler, options, due + n, due + n,
               '"{"x" * 100}"', CAST(n % 10 = 0 AS integer),
               CASE WHEN n % 10 = 1 THEN 'lane-' || n / 100 END
        FROM numbers, fluentsched_timers WHERE key = 'calendar'""",
    )
    execute(
        url,
        """INSERT INTO fluentsched_failures (
            key, run_id, generation, handler, zone, due, attempt, started, finished, outcome,
            worker, error, context, is_restored
        )
        SELECT key, generation || '-' || anchor, generation, handler, zone, anchor, 1, anchor,
               anchor, 'failed', 'w', 'ValueError', context, 1
        FROM fluentsched_timers WHERE id > 1000 AND id % 10 = 2""",
    )
