import gc
import os
import shutil
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from fluentsched import Scheduler
from fluentsched.testing import FakeClock
from tests.citus import CITUS_URL, DistributedStore
from tests.reuse import ReusedDatabase, migrate
from tests.servers import PgBouncer, Postgres, find_program

pytest_plugins = ["tests.evidence"]

NEW_YEAR = "2027-01-01T00:00:00Z"

_KINDS = ["sqlite", pytest.param("postgres", marks=pytest.mark.twin)]
if CITUS_URL:
    _KINDS.append("citus")
else:
    collect_ignore = ["stores/test_citus.py"]

_STORE_FIXTURES = {"url", "citus_url", "empty_url", "database", "empty_database"}

_MEMORY = Path("/dev/shm")
_ROOM_NEEDED = 4 << 30


@pytest.fixture
def sqlite_url(tmp_path):
    return str(tmp_path / "timers.db")


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "timers.db"
    migrate(str(path))
    return path


def require(program):
    if not find_program(program):
        pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="session")
def postgres():
    """Shared by many tests. One that crashes a server starts its own."""
    require("initdb")
    hasty = {"fsync": "off", "full_page_writes": "off", "autovacuum": "off"}
    with closing(Postgres(**hasty, max_prepared_transactions=2)) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    require("pgbouncer")
    with closing(PgBouncer(postgres)) as server:
        yield server


@pytest.fixture(scope="session")
def reused_database(postgres):
    with closing(ReusedDatabase(postgres)) as reused:
        yield reused


@pytest.fixture
def database(reused_database):
    """The name of a database that is migrated and holds nothing. A test may do anything to it."""
    yield reused_database.name
    reused_database.reset()


@pytest.fixture
def empty_database(postgres):
    """The name of a database without a table."""
    name = postgres.create_database()
    yield name
    postgres.drop_database(name)


@pytest.fixture
def postgres_url(postgres, database):
    return postgres.url(database)


@pytest.fixture
def pgbouncer_url(pgbouncer, database):
    return pgbouncer.url(database)


@pytest.fixture(scope="session")
def distributed_store():
    with closing(DistributedStore(CITUS_URL)) as store:
        yield store


@pytest.fixture
def citus_url(distributed_store):
    yield distributed_store.url
    distributed_store.reset()


@pytest.fixture(params=_KINDS)
def url(request):
    """A store of each kind with nothing in it. A test that takes it must not care which."""
    url = request.getfixturevalue(f"{request.param}_url")
    if request.param == "sqlite":  # Migrating would cost more than most tests do.
        shutil.copy(request.getfixturevalue("migrated_file"), url)
    return url


@pytest.fixture
def empty_sqlite_url(sqlite_url):
    return sqlite_url


@pytest.fixture
def empty_postgres_url(postgres, empty_database):
    return postgres.url(empty_database)


@pytest.fixture
def empty_pgbouncer_url(pgbouncer, empty_database):
    return pgbouncer.url(empty_database)


@pytest.fixture(params=["sqlite", "postgres"])
def empty_url(request):
    """A place of each kind where no store has been made yet, for first use and migration."""
    return request.getfixturevalue(f"empty_{request.param}_url")


@pytest.fixture
def _store_first(request):
    """What is made before the schedulers is cleared away after they have stopped."""
    for name in sorted(_STORE_FIXTURES.intersection(request.fixturenames)):
        request.getfixturevalue(name)


@pytest.fixture
async def open_scheduler(_store_first):
    """Makes schedulers, in UTC unless told otherwise, and stops them after the test."""
    made = []

    def open_scheduler(url, **options):
        made.append(Scheduler(url, **{"timezone": "UTC"} | options))
        return made[-1]

    yield open_scheduler
    for scheduler in made:
        await scheduler.stop(grace="0s")


@pytest.fixture
def clock():
    return FakeClock(NEW_YEAR)


@pytest.fixture
async def scheduler(open_scheduler, url, clock):
    """Started, on the fake clock."""
    scheduler = open_scheduler(url, clock=clock, history="20years")
    await scheduler.start()
    return scheduler


@pytest.fixture
def runs(scheduler):
    """The runs of the handler `note`, which does nothing else."""
    runs = []
    scheduler.handler(name="note")(lambda run: runs.append(run))
    return runs


@pytest.fixture
def no_signal_handlers():
    """The test runner has some of its own."""
    handled = [each for each in signal.Signals if callable(signal.getsignal(each))]
    handlers = {each: signal.signal(each, signal.SIG_IGN) for each in handled}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(autouse=True)
def _no_ambient_store(monkeypatch):
    monkeypatch.delenv("FLUENTSCHED_URL", raising=False)


def pytest_configure():
    gc.set_threshold(20_000)  # Parsing makes many objects, and few of them in cycles.
    if "TMPDIR" not in os.environ and _is_memory_usable():
        # No test cuts the power, so none needs to wait for a disk.
        tempfile.tempdir = os.environ["TMPDIR"] = str(_MEMORY)


def _is_memory_usable():
    """A container's is often small, or forbids the programs that the tests install."""
    if not os.access(_MEMORY, os.W_OK) or os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC:
        return False
    return shutil.disk_usage(_MEMORY).free > _ROOM_NEEDED


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests wait about as long as they compute. Each worker starts a server of its own."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(2 * cores, 12)


def pytest_collection_modifyitems(items):
    """Slow tests first and pure ones last, so that no core waits for a straggler at the end."""
    pure = {"cases", "syntax", "timemath"}
    items.sort(key=lambda item: -1 if "slow" in item.keywords else item.path.parent.name in pure)


def pytest_collection_finish():
    """A full collection of all that the tests import stops every thread, leases included."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"in CI no test may be skipped: {report.longrepr}"
    return report
