"""The order of a run: rounds of the short workloads, and then each long one once."""

import os
import signal
import time
import traceback
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby

from benchmarks.report import Results, name_of, summary
from benchmarks.roles import Trial
from benchmarks.stores import Stores
from benchmarks.systems import OURS, find_entrant
from benchmarks.targets import Entry, each_target
from benchmarks.workloads import WORKLOADS

SHORT_LIMIT_SECONDS = 120
LONG_LIMIT_SECONDS = 900


class Rounds:
    def __init__(self, entries: list[Entry], stores: Stores, options: Namespace) -> None:
        self.results: Results = {entry: {} for entry in entries}
        self._stores, self._options = stores, options
        self._began = time.monotonic()

    def run(self) -> None:
        long = [entry for entry in self.results if WORKLOADS[entry.workload].is_long]
        short = [entry for entry in self.results if entry not in long]
        for turn in range(self._options.rounds):
            self._run_short(short, turn)
            # Only what a target depends on is measured again.
            needed = {side for _, sides in each_target() for side in sides}
            short = [entry for entry in short if entry in needed]
        if long:
            self._run_long(long)

    def _run_short(self, entries: list[Entry], turn: int) -> None:
        """Systems take turns, and a different one goes first in each round."""
        for (store, name), group in groupby(entries, lambda entry: entry[:2]):
            rivals, workload = list(group), WORKLOADS[name]
            first = turn % len(rivals)
            for entry in rivals[first:] + rivals[:first]:
                with (
                    self._attempt(entry, turn, SHORT_LIMIT_SECONDS),
                    self._stores.fresh(store) as url,
                ):
                    trial = self._trial(store, entry.system, url)
                    if workload.stock:
                        workload.stock.fill(trial)
                    self.results[entry][turn] = workload.measure(trial)

    def _run_long(self, entries: list[Entry]) -> None:
        """Their stores are filled side by side, before any of them is measured."""
        stocks = dict.fromkeys((each.store, WORKLOADS[each.workload].stock) for each in entries)
        print(f"{self._clock()}  filling {len(stocks)} stores for the long workloads", flush=True)
        with ExitStack() as held:
            trials = {
                (store, stock): self._trial(
                    store, OURS, held.enter_context(self._stores.fresh(store))
                )
                for store, stock in stocks
            }
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                fills = {key: pool.submit(key[1].fill, trial) for key, trial in trials.items()}
            for entry in entries:
                workload = WORKLOADS[entry.workload]
                key = entry.store, workload.stock
                os.sync()  # Or it would share the disk with what the last one wrote.
                with self._attempt(entry, 0, LONG_LIMIT_SECONDS):
                    fills[key].result()
                    self.results[entry][0] = workload.measure(trials[key])

    @contextmanager
    def _attempt(self, entry: Entry, turn: int, limit: int) -> Iterator[None]:
        """Prints the figures. A measurement that fails or hangs is noted, and the run goes on."""
        where = f"{entry.store:9}{entry.workload:18}{name_of(entry.system):15}"
        print(f"{self._clock()}  round {turn + 1}  {where}", end="", flush=True)
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(round(limit * max(1, self._options.scale)))
        try:
            yield
        except Exception:
            self.results[entry][turn] = None
            print(f"FAILED\n{traceback.format_exc(limit=-1)}", flush=True)
        else:
            print(summary(self.results[entry][turn]), flush=True)
        finally:
            signal.alarm(0)

    def _trial(self, store: str, system: str, url: str) -> Trial:
        return Trial(find_entrant(store, system), url, self._options.poll, self._options.scale)

    def _clock(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        return f"{minutes:2}:{seconds:02}"


def _give_up(*_: object) -> None:
    raise RuntimeError("the measurement took too long")
