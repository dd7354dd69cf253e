"""The command, and the month-end example, each in a process of its own."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.usage.running import ROOT, output_of

EXAMPLE = ROOT / "examples/month_end_run.py"
SUMMARY = "200 suspended, 133 restored, 200 in order"

APP = """
from fluentsched import Shards

shards = Shards({"a": "a.db", "b": "b.db", "c": "c.db"}, timezone="UTC")
first = shards["a"]

@shards.cron("@start")
def greet(run):
    print(run.shard + "\\n", end="", flush=True)
"""


@contextmanager
def running(*arguments, cwd):
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, *lines):
    missing = set(lines)
    while missing:
        line = process.stdout.readline()
        assert line, f"it ended without {missing}"
        missing.discard(line.strip())


def test_migrate_and_run_once_take_shards(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    created = output_of("-m", "fluentsched", "migrate", "app.py", cwd=tmp_path).splitlines()
    assert [line[:17] for line in created] == [f"Created shard {name!r}" for name in "abc"]
    with running("-m", "fluentsched", "run", "app.py", "--once", cwd=tmp_path) as process:
        read_until(process, *"abc")
        assert process.wait(60) == 0


@pytest.mark.parametrize("arguments", [("-m", "fluentsched", "run", "app.py"), ("serve.py",)])
def test_a_worker_goes_on_without_a_shard_until_a_signal(tmp_path, arguments):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "serve.py").write_text("import app; app.shards.sync.serve()")
    (tmp_path / "b.db").mkdir()
    with running(*arguments, cwd=tmp_path) as process:
        read_until(process, "a", "c")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def test_month_end_on_sqlite_with_a_file_out_of_reach(tmp_path):
    (tmp_path / "db3.db").mkdir()
    with running(EXAMPLE, cwd=tmp_path) as process:
        read_until(process, "db3 is down", "db1 is done", "db2 is done", "db4 is done")
        (tmp_path / "db3.db").rmdir()
        read_until(process, "db3 is done", SUMMARY)


@pytest.mark.slow
def test_month_end_on_postgres_with_a_database_going_down(postgres, databases, tmp_path):
    names = databases(4)
    with running(EXAMPLE, *map(postgres.url, names), cwd=tmp_path) as process:
        read_until(process, "db3 has 133 orders")
        postgres.execute(f"ALTER DATABASE {names[2]} ALLOW_CONNECTIONS false")
        postgres.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{names[2]}'"
        )
        read_until(process, "db3 is down", "db1 is done", "db2 is done", "db4 is done")
        postgres.execute(f"ALTER DATABASE {names[2]} ALLOW_CONNECTIONS true")
        read_until(process, "db3 is done", SUMMARY)
