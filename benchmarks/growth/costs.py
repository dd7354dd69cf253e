"""The targets for growth. Each part yields rows of a table."""

from argparse import Namespace
from datetime import UTC, datetime
from functools import partial
from statistics import median

from benchmarks import roles
from benchmarks.growth import probes
from benchmarks.growth.shelf import Shelf
from benchmarks.kinds import MONTHLY
from benchmarks.processes import in_process
from benchmarks.roles import Crew, Trial
from benchmarks.stores import TITLES, Stores, expect_stored
from benchmarks.systems import find_entrant
from benchmarks.tables import Rounds, Rows, growth_row, spread, verdict
from benchmarks.targets import MOST_MEGABYTES

MOST_GROWTH = 1.5
MOST_IDLE_PERCENT = 0.5

_COSTS = {
    "set": "setting, ms",
    "unschedule": "unscheduling, ms",
    "claim": "claiming and running, µs a timer",
    "first page": "the first page of `timers()`, ms",
    "later page": "a later page of `timers()`, ms",
    "start": "starting a worker, ms",
}


def stored(shelf: Shelf, store: str, options: Namespace) -> Rows:
    small: Rounds = []
    large: Rounds = []
    sides = [
        (shelf.trial(store, size), size, rounds)
        for size, rounds in ((options.base, small), (options.size, large))
    ]
    for _ in range(options.rounds):
        for trial, size, rounds in sides:
            rounds.append(in_process(partial(probes.manage, trial, size)) | _run_some(trial))
    for name, title in _COSTS.items():
        yield growth_row(title, name, small, large, MOST_GROWTH)
    peaks = [[each["memory"] for each in rounds] for rounds in (small, large)]
    target, holds = f"under {MOST_MEGABYTES} MB", verdict(max(peaks[1]) < MOST_MEGABYTES)
    yield ["a worker's peak memory, MB", *map(spread, peaks), "", target, holds]
    for trial, size, _ in sides:
        expect_stored(trial.url, size)


def idle(stores: Stores, store: str, options: Namespace) -> Rows:
    with stores.fresh(store) as url:
        trial = Trial(find_entrant(store), url)
        in_process(partial(probes.fill_ahead, trial, range(options.base)))
        job = partial(probes.idle, trial, options.idle)
        shares = [in_process(job) for _ in range(options.rounds)]
    holds = median(shares) < MOST_IDLE_PERCENT
    yield [TITLES[store], spread(shares), f"under {MOST_IDLE_PERCENT}", verdict(holds)]


def _run_some(trial: Trial) -> dict[str, float]:
    """Run a few due repeats among the many that are not, and remove them again."""
    timers = len(probes.DUE)
    in_process(partial(roles.fill, trial, MONTHLY, probes.DUE, datetime.now(UTC)))
    report = in_process(partial(roles.drain, trial, Crew(1, timers), 0, MONTHLY.handlers))
    once, kept = report.tally.runs.count(1), in_process(partial(probes.remove_the_run, trial))
    if not once == kept == timers:
        raise RuntimeError(f"of {timers:,} repeats, {once:,} ran once and {kept:,} will run again")
    return {"claim": (report.tally.ended - report.began) / timers * 1e6, "memory": report.megabytes}
