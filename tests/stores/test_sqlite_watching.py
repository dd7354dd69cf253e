"""How a worker on SQLite learns of other processes' writes."""

from contextlib import closing
from types import SimpleNamespace

from fluentsched.stores.sqlite.store import SqliteStore
from tests import sql


def test_it_looks_less_often_while_the_file_is_quiet(sqlite_url):
    pauses, heard_after = [], []

    def wait(seconds):
        pauses.append(seconds)
        if len(pauses) == 40:
            sql.commit_something(sqlite_url)
        return len(pauses) > 40

    with closing(SqliteStore(sqlite_url)) as store:
        store.watch(lambda _: heard_after.append(len(pauses)), SimpleNamespace(wait=wait))
    assert heard_after == [1, 40]
    assert (pauses[0], pauses[39], pauses[40]) == (0.05, 0.15, 0.05)
