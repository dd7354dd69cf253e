"""Filled stores that stay in a folder, since filling takes far longer than measuring."""

import os
import shutil
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property, partial
from itertools import product
from pathlib import Path

from benchmarks.growth.probes import fill_ahead
from benchmarks.processes import in_processes
from benchmarks.roles import Trial
from benchmarks.stores import TITLES, ask, expect_stored, settle
from benchmarks.systems import find_entrant
from tests.servers import Postgres

STEP = 1_000_000
FRESH_SECONDS = 3 * 86_400  # The first of the timers is due in four days.

# Only while filling. The stores are measured with PostgreSQL's own defaults.
_HASTY = {
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "shared_buffers": "2GB",
    "maintenance_work_mem": "512MB",
}


class _KeptPostgres(Postgres):
    def __init__(self, data: Path, **settings: str) -> None:
        self._data = data
        super().__init__(**settings)

    def close(self) -> None:
        self._run("pg_ctl", "-w", "-t", "600", "-m", "fast", "stop")
        shutil.rmtree(self.folder)

    def _make_files(self) -> None:
        (self.folder / "data").symlink_to(self._data)
        settings, defaults = self._data / "postgresql.conf", self._data / "defaults.conf"
        if not defaults.exists():
            self._data.mkdir(exist_ok=True)
            shutil.chown(self._data, self.folder.owner())
            super()._make_files()
            shutil.copy(settings, defaults)
        shutil.copyfile(defaults, settings)


class Shelf(ExitStack):
    def __init__(self, folder: Path, **settings: str) -> None:
        super().__init__()
        self._folder, self._settings = folder.resolve(), settings

    @cached_property
    def _server(self) -> Postgres:
        server = _KeptPostgres(self._folder / "postgres", **self._settings)
        return self.enter_context(closing(server))

    def trial(self, store: str, size: int) -> Trial:
        name = f"timers_{size}"
        if store == "sqlite":
            return Trial(find_entrant(store), f"{self._folder / name}.db")
        found = f"SELECT count(*) FROM pg_database WHERE datname = '{name}'"
        if not ask(self._server.url("postgres"), found):
            self._server.execute(f"CREATE DATABASE {name}")
        return Trial(find_entrant(store), self._server.url(name))


def fill_shelf(folder: Path, stores: Iterable[str], sizes: Iterable[int]) -> None:
    """Fill what is missing, side by side. A fill that was cut short goes on from its last step."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(folder.stat().st_mode | 0o001)  # Under root, the server runs as another user.
    with Shelf(folder, **_HASTY) as shelf, ThreadPoolExecutor() as pool:
        fills = [
            pool.submit(_fill, shelf.trial(store, size), size, folder / f"{store}-{size}.filled")
            for store, size in product(stores, set(sizes))
        ]
        for fill in fills:
            fill.result()
    os.sync()


def _fill(trial: Trial, size: int, mark: Path) -> None:
    filled, began = int(mark.read_text()) if mark.exists() else 0, time.time()
    if filled and mark.stat().st_mtime < began - FRESH_SECONDS:
        raise SystemExit(f"the timers in {mark.parent} are coming due: remove that folder")
    # SQLite has one writer at a time.
    writers = os.cpu_count() if trial.entrant.store == "postgres" else 1
    for first in range(filled, size, STEP):
        numbers = range(first, min(first + STEP, size))
        in_processes(*(partial(fill_ahead, trial, numbers[n::writers]) for n in range(writers)))
        if numbers.stop == size:
            expect_stored(trial.url, size)
            settle(trial.url)
        mark.write_text(str(numbers.stop))
        where, seconds = TITLES[trial.entrant.store], time.time() - began
        print(f"{where}: filled {numbers.stop:,} of {size:,} in {seconds:.0f} s", flush=True)
