"""The store in a process whose threads are greenlets."""

import subprocess
import sys

from tests import sql

PROGRAM = f"""
from gevent import monkey

monkey.patch_all()

import sys

import gevent
import psycopg

from fluentsched import Scheduler

scheduler, ran = Scheduler(sys.argv[1], timezone="UTC").sync, []
scheduler.handler(name="note")(lambda run: ran.append(run.key))


def request(key):
    scheduler.now().with_key(key).call("note")
    assert scheduler.get(key).key == key


keys = [f"k{{number}}" for number in range(20)]
gevent.joinall([gevent.spawn(request, key) for key in keys], raise_error=True)

# A read that waits for the server must let the greenlet run that will end its wait.
with psycopg.connect(sys.argv[1]) as connection:
    connection.execute("LOCK {sql.TIMERS}")
    reading = gevent.spawn(scheduler.timers)
    while not connection.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone():
        gevent.sleep(0.01)
assert len(reading.get()) == 20

scheduler.start()
with psycopg.connect(sys.argv[1]) as connection:
    scheduler.now().with_key("guest").call("note", connection=connection)
while len(ran) < 21:
    gevent.sleep(0.01)
scheduler.stop()
assert sorted(ran) == sorted([*keys, "guest"])
print(len(scheduler.history()))
"""

WITH_REAL_THREADS = """
from gevent import monkey

monkey.patch_all(thread=False, queue=False)

import sys

import gevent

from fluentsched import Scheduler

scheduler = Scheduler(sys.argv[1], timezone="UTC").sync
scheduler.handler(name="note")(lambda: None)
callers = [gevent.spawn(scheduler.after("1h").call, "note") for _ in range(5)]
gevent.joinall(callers, raise_error=True)
print(len(scheduler.timers()))
"""


def output_of(program, url):
    command = [sys.executable, "-c", program, url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=40)
    assert "Traceback" not in done.stderr
    assert done.returncode == 0
    return done.stdout


def test_setting_reading_and_working(postgres_url):
    assert output_of(PROGRAM, postgres_url) == "21\n"


def test_greenlets_that_share_a_real_thread_can_set_timers_at_once(postgres_url):
    assert output_of(WITH_REAL_THREADS, postgres_url) == "5\n"
