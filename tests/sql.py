"""All that tests and benchmarks know of the store's tables, so that a new schema changes one file.

Each function is one fact or one kind of damage that the public API cannot give. Only the tests of
a schema's own upgrades and plans, in tests/stores, have SQL of their own.
"""

import json
import sqlite3
from contextlib import closing, contextmanager

# For tests that lock or measure a table, or put a trigger on it.
META = "fluentsched_meta"
TIMERS = "fluentsched_keys"
FIRINGS = "fluentsched_firings"
HISTORY = "fluentsched_runs"
WORKERS = "fluentsched_workers"
NOTES = "fluentsched_notes"
EVENTS = "fluentsched_deliveries"
DEDUPES = "fluentsched_dedupes"
WRITTEN_BY_A_WORKER = TIMERS, FIRINGS, WORKERS, HISTORY
MAIN_TABLES = META, *WRITTEN_BY_A_WORKER, "fluentsched_declarations", "fluentsched_tallies"

NEXT_DUE_SECONDS = "due / 1e6"
"""In `FIRINGS`, a firing in seconds since 1970."""

# One of each kind of object on PostgreSQL, for tests that alter any.
AN_INDEX = "fluentsched_runs_key"
A_SEQUENCE = "fluentsched_setting_order"
A_FUNCTION = "fluentsched_now"


def for_libpq(url):
    """Other clients take a schema only among their options."""
    return url.replace("?search_path=", "?options=-csearch_path%3D")


def execute(url, sql):
    """Commit one statement of standard SQL, and return its rows."""
    if url.startswith("postgresql://"):
        import psycopg  # Not before, or it would count in the memory that benchmarks measure.

        with psycopg.connect(for_libpq(url), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(url, timeout=30, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def _value(url, sql):
    [(value,)] = execute(url, sql)
    return value


def _column(url, sql):
    return [value for (value,) in execute(url, sql)]


def _count(url, source):
    return _value(url, f"SELECT count(*) FROM {source}")


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


def _set(url, table, key, assignments):
    execute(url, f"UPDATE {table} SET {assignments} WHERE key = {_quoted(key)}")


# The store as a whole.


def schema_version(url):
    """It fails unless the store has been made exactly once."""
    return _value(url, f"SELECT version FROM {META}")


def make_schema_newer(url, version, *, oldest_reader=None):
    """With `oldest_reader`, code that knows only earlier versions must keep out."""
    shutting_out = f", min_reader = {oldest_reader}" if oldest_reader else ""
    execute(url, f"UPDATE {META} SET version = {version}{shutting_out}")


def add_unknown_columns(url):
    for table in MAIN_TABLES:
        execute(url, f"ALTER TABLE {table} ADD COLUMN tide integer")


def main_rows(url):
    """To be compared, and not to be read."""
    return [execute(url, f"SELECT * FROM {table}") for table in MAIN_TABLES]


def commit_something(url):
    execute(url, f"UPDATE {META} SET ever_served = 1")


@contextmanager
def out_of_reach(url, table):
    """Every statement that needs the table fails meanwhile."""
    execute(url, f"ALTER TABLE {table} RENAME TO away")
    yield
    execute(url, f"ALTER TABLE away RENAME TO {table}")


# Timers.


def timer_count(url):
    """It includes the keys that have ended, and stay for their firings."""
    return _count(url, TIMERS)


def timer_keys(url):
    """Of the timers and subscriptions that a user sees, in order."""
    return sorted(_column(url, f"SELECT key FROM {TIMERS} WHERE kind <> 'ended'"))


def timer_rows(url, key):
    """All that is stored of a timer, to be compared and not to be read."""
    query = f"SELECT * FROM {{}} WHERE key = {_quoted(key)}"
    return execute(url, query.format(TIMERS)) + execute(url, query.format(FIRINGS))


def timers_due_after(url, microseconds):
    return _count(url, f"{FIRINGS} WHERE due > {microseconds}")


def corrupt(url, key, **texts):
    """Store any text as a timer's `expression`, `zone`, `options` or `context`."""
    _set(url, TIMERS, key, ", ".join(f"{name} = {_quoted(text)}" for name, text in texts.items()))


def corrupt_due(url, key, microseconds):
    _set(url, FIRINGS, key, f"due = {microseconds}")


def make_suspect(url, key):
    """As if two workers had died under it."""
    _set(url, FIRINGS, key, "deaths = 2, begun = 1, alone = 0")


@contextmanager
def one_timer_per_handler(url):
    """Meanwhile the database refuses a second, as a unique index does."""
    execute(url, f"CREATE UNIQUE INDEX one_only ON {TIMERS} (handler)")
    yield
    execute(url, "DROP INDEX one_only")


def unfinished_keys(url, *, idle_handler):
    """Ten at most that have a run to come or under way. `idle_handler`'s series do not count."""
    sql = f"""
        SELECT key FROM {FIRINGS} WHERE state = 'running'
        OR state <> 'failed' AND (purpose <> 'series' OR handler <> {_quoted(idle_handler)})
        LIMIT 10"""
    return _column(url, sql)


# Workers and their claims.


def known_workers(url):
    """The ids of those that have not been written off, whether or not their leases hold."""
    return _column(url, f"SELECT id FROM {WORKERS}")


def live_workers(url):
    """The ids of those whose leases hold, by PostgreSQL's clock."""
    return _column(url, f"SELECT id FROM {WORKERS} WHERE expires > fluentsched_now()")


def lease_end(url):
    """Of the only worker, in microseconds."""
    return _value(url, f"SELECT expires FROM {WORKERS}")


def drop_leases(url):
    execute(url, f"DELETE FROM {WORKERS}")


def running_count(url):
    return _count(url, f"{FIRINGS} WHERE state = 'running'")


def stopping_count(url):
    return _count(url, f"{FIRINGS} WHERE stopping = 1")


def claiming_turns(url):
    """In how many turns the runs under way were claimed."""
    return _value(url, f"SELECT count(DISTINCT token) FROM {FIRINGS}")


def add_dead_worker(url):
    """One whose lease has run out, and that has not been written off yet."""
    columns = "id, handlers, declarations, started, expected, expires"
    execute(url, f"INSERT INTO {WORKERS} ({columns}) VALUES ('gone', '[]', '{{}}', 0, 0, 0)")


def give_claims_to_a_dead_worker(url):
    execute(url, f"UPDATE {FIRINGS} SET worker = 'gone' WHERE state = 'running'")


def prepare_to_claim(url, handler, count):
    """Give a made-up worker a lease on PostgreSQL, and return the statement by which it claims."""
    beat = {"worker": "w", "handlers": "[]", "declarations": "{}", "lease": 10**8}
    turn = {"worker": "w", "token": "t", "allowance": 2**30, "handlers": [], "settlements": []}
    turn |= {"wants": [[handler, count, count, True]], "most_lines": 500, "takes_suspect": True}
    execute(url, f"SELECT fluentsched_renew('{json.dumps(beat)}')")
    return f"SELECT fluentsched_turn('{json.dumps(turn)}') FROM fluentsched_start('5s')"


# History.


def history_count(url):
    return _count(url, HISTORY)


def history_keys(url):
    return _column(url, f"SELECT key FROM {HISTORY} ORDER BY id")


def outcome_counts(url):
    return dict(execute(url, f"SELECT outcome, count(*) FROM {HISTORY} GROUP BY outcome"))


def ended_runs(url):
    """Each one's handler, key, due, id, outcome, worker, start, end and error, in microseconds."""
    columns = "handler, key, due, run_id, outcome, worker, started, finished, error"
    return execute(url, f"SELECT {columns} FROM {HISTORY}")


def delete_history(url):
    execute(url, f"DELETE FROM {HISTORY}")


# Hooks, lanes and rate limits.


def waiting_hook_calls(url):
    return _count(url, f"{FIRINGS} WHERE purpose = 'hook'")


def age_hooks(url, days):
    """As if no worker had had them for so long."""
    execute(url, f"UPDATE fluentsched_hooks SET seen = seen - {days * 86_400_000_000}")


def lanes_to_look_at(url):
    """With a lane as often as it has been noted."""
    return _column(url, "SELECT lane FROM fluentsched_stirs")


def rate_permits(url):
    return _count(url, "fluentsched_permits")


def rate_lines(url):
    return _count(url, "fluentsched_limiters")


def has_firings_outside_their_line(url, handler):
    """Whether the handler has any that its rate limit has yet to hold."""
    waiting = f"handler = {_quoted(handler)} AND state = 'waiting'"
    return bool(execute(url, f"SELECT 1 FROM {FIRINGS} WHERE {waiting} LIMIT 1"))


# Events.


def unbatched_events(url):
    """The data of each event that is in no batch yet, in order."""
    events = _column(url, f"SELECT event FROM {EVENTS} ORDER BY id")
    return [json.loads(event)[-1] for event in events]


def every_row(url):
    listed = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if url.startswith("postgresql://"):
        listed = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    tables = sorted(_column(url, listed))
    return [row for table in tables for row in execute(url, f"SELECT * FROM {table} ORDER BY 1")]


def dedupe_count(url):
    return _count(url, DEDUPES)


def nudge_count(url):
    """How many notes wait that say that a subscription may have a batch to give."""
    return _count(url, "fluentsched_nudges")


def copy_nudges(url, times):
    """On PostgreSQL, as if so many more commits had each left theirs."""
    columns = "subscription, handler, at"
    copies = f"SELECT {columns} FROM fluentsched_nudges, generate_series(1, {times})"
    execute(url, f"INSERT INTO fluentsched_nudges ({columns}) {copies}")


def gather_batches_once(url, handler):
    """On PostgreSQL, what one turn of a worker does about nudges."""
    execute(url, f"SELECT fluentsched_gather({_quoted(handler)}, 1, 500, 0)")
