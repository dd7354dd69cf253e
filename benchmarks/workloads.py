"""The workloads, by name, with the real kind of timer first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from benchmarks import kinds, roles
from benchmarks.events import Published
from benchmarks.footprint import LONE_FIRINGS, lone_log
from benchmarks.measures import Backlog, Result, lateness, running, setting
from benchmarks.pulse import beside_a_pulse, flat_out
from benchmarks.roles import Trial
from benchmarks.stores import TITLES
from benchmarks.systems import OURS, Entrant
from benchmarks.views import InService, page_in_use

DUE_TIMERS = 20_000
MILLION = 1_000_000
REGISTERED = 500

Admits = Callable[[Entrant], bool]


class Stock(Protocol):
    """What a store holds before it is measured."""

    def fill(self, trial: Trial) -> None: ...


def _is_ours(entrant: Entrant) -> bool:
    return entrant.name == OURS


@dataclass(frozen=True)
class Workload:
    title: str
    measure: Callable[[Trial], Result]
    stock: Stock | None = None
    admits: Admits = _is_ours
    stores: tuple[str, ...] = tuple(TITLES)
    is_long: bool = False  # It takes one round, and shares a store with others of the same stock.


def _running(
    title: str,
    kind: kinds.Kind,
    timers: int = DUE_TIMERS,
    *,
    workers: int = 1,
    handlers: int = 0,
    **rest: Any,
) -> Workload:
    backlog = Backlog(kind, timers)
    measure = partial(running, backlog=backlog, workers=workers, handlers=handlers)
    return Workload(title, measure, backlog, **rest)


def _taking(kind: kinds.Kind, also: Admits = lambda _: True) -> Admits:
    return lambda entrant: entrant.takes(kind) and also(entrant)


def _is_ours_or(*peers: str) -> Admits:
    return lambda entrant: entrant.name in (OURS, *peers)


_ANY = _taking(kinds.PLAIN)
_SCALED_OUT = {"admits": _is_ours_or("pgqueuer"), "stores": ("postgres",)}
_FAST = Backlog(kinds.FAST, 1_000)
_MONTH_END = InService(kinds.MONTH_END, MILLION)
_FEW_EVENTS, _MANY_EVENTS = Published(DUE_TIMERS), Published(MILLION)
_LONG_ON_POSTGRES = {"stores": ("postgres",), "is_long": True}

WORKLOADS = {
    "monthly": _running("running monthly repeats", kinds.MONTHLY, admits=_taking(kinds.MONTHLY)),
    "cron": _running("running cron repeats", kinds.CRON, admits=_taking(kinds.CRON)),
    "business": _running("running business-day repeats", kinds.BUSINESS),
    "rrule": _running("running rrule repeats", kinds.RRULE),
    "run": _running("running plain one-shots", kinds.PLAIN, admits=_ANY),
    "often": _running("running five-minute crons, set 30 days ago", kinds.OFTEN, 300),
    "times": _running("running five-minute crons with `times(10000)`", kinds.COUNTED, 300),
    "handlers": _running(
        f"running one-shots, {REGISTERED} handlers registered", kinds.PLAIN, handlers=REGISTERED
    ),
    "lane": _running("running one lane", kinds.IN_LANE, 500),
    "lane-handlers": _running(
        f"running one lane, {REGISTERED} handlers registered",
        kinds.IN_LANE,
        500,
        handlers=REGISTERED,
    ),
    "run-2": _running("running one-shots on 2 workers", kinds.PLAIN, workers=2, **_SCALED_OUT),
    "run-3": _running("running one-shots on 3 workers", kinds.PLAIN, workers=3, **_SCALED_OUT),
    "call-blocking": Workload(
        "`call()` from one blocking caller",
        partial(setting, call=roles.set_blocking),
        admits=lambda entrant: entrant.can_block,
        stores=("sqlite",),
    ),
    "call": Workload("`call()` from one awaiting caller", setting, admits=_ANY),
    "call-100": Workload("`call()` from 100 callers", partial(setting, callers=100), admits=_ANY),
    "call-many": Workload(
        "`call_many`, one chain for a batch",
        partial(setting, call=roles.set_many),
        admits=lambda entrant: entrant.has_batches,
    ),
    "call-each": Workload(
        "`call_many`, a chain for each timer",
        partial(setting, call=roles.set_each),
        admits=_is_ours_or("pgqueuer", "floor"),
    ),
    "late": Workload("lateness, set in the same process", lateness, None, _ANY, ("sqlite",)),
    "late-apart": Workload(
        "lateness, set by another process",
        partial(lateness, apart=True),
        admits=lambda entrant: entrant.sees_other_processes,
    ),
    "events": Workload("delivering events", _FEW_EVENTS.deliver, _FEW_EVENTS),
    "lone": Workload("one firing at a time", lone_log, LONE_FIRINGS, stores=("sqlite",)),
    "fast": Workload(
        "running 10 ms repeats",
        partial(flat_out, backlog=_FAST, seconds=1),
        _FAST,
        stores=("postgres",),
    ),
    "month-end": Workload(
        "`every('1s')` beside a million monthly repeats due",
        partial(beside_a_pulse, backlog=_MONTH_END),
        _MONTH_END,
        is_long=True,
    ),
    "page": Workload(
        "lateness while the admin page is in use", page_in_use, _MONTH_END, is_long=True
    ),
    "fast-held": Workload(
        "running 10 ms repeats, a transaction open for a minute",
        partial(flat_out, backlog=_FAST, seconds=60, held=True),
        _FAST,
        **_LONG_ON_POSTGRES,
    ),
    "events-million": Workload(
        "delivering a million events", _MANY_EVENTS.deliver, _MANY_EVENTS, **_LONG_ON_POSTGRES
    ),
    "million": _running("running a million, keys in order", kinds.PLAIN, MILLION, is_long=True),
    "million-random": _running(
        "running a million, random keys",
        kinds.RANDOM_KEY,
        MILLION,
        stores=("sqlite",),
        is_long=True,
    ),
}
