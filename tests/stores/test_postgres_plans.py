import psycopg
import pytest
from fluentsched.stores.queries import TIMER_COLUMNS

FIRST_PAGE = f"SELECT {TIMER_COLUMNS} FROM fluentsched_timers t ORDER BY t.due, t.key LIMIT 100"
ROWS_READ = """
SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
WHERE relname = 'fluentsched_timers'
"""


async def test_a_page_of_timers_does_not_read_them_all(open_scheduler, postgres_url):
    scheduler = open_scheduler(postgres_url)
    scheduler.expect_handler("note")
    chain = scheduler.after("1day")
    await scheduler.call_many((chain, "note", None) for _ in range(2_000))
    with psycopg.connect(postgres_url) as connection:
        connection.execute("ANALYZE fluentsched_timers")
        assert len(connection.execute(FIRST_PAGE).fetchall()) == 100
        [(read,)] = connection.execute(ROWS_READ)
    assert 100 <= read < 200


@pytest.mark.parametrize(
    ("setting", "given", "ours"),
    [("jit", "on", "off"), ("max_parallel_workers_per_gather", "2", "0")],
)
async def test_our_own_queries_are_neither_compiled_nor_run_on_many_cores(
    open_scheduler, postgres_url, setting, given, ours
):
    scheduler = open_scheduler(f"{postgres_url}?options=-c{setting}%3D{given}")
    await scheduler.get("any key")
    assert list(scheduler._client.store.fetch(f"SHOW {setting}", {})) == [(ours,)]
