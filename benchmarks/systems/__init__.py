"""Who takes part. A system is imported only by the process that measures it."""

from dataclasses import dataclass, replace
from importlib import import_module

from benchmarks.kinds import CRON, MONTHLY, PLAIN, Kind
from benchmarks.systems.base import Note, System
from tests import sql

OURS, FLOOR = "fluentsched", "floor"


@dataclass(frozen=True)
class Entrant:
    name: str
    store: str
    module: str
    waiting: str  # What to count, after FROM, to find the timers that are stored.
    due: str | None = None  # After SELECT, each repeat's next firing as `due`, in Unix time.
    kinds: tuple[Kind, ...] = (PLAIN,)  # Those that a peer takes part with.
    has_batches: bool = True
    can_block: bool = False
    sees_other_processes: bool = True
    most_due: int | None = None  # A slow system runs fewer, so that a round stays short.

    def takes(self, kind: Kind) -> bool:
        return self.name == OURS or kind in self.kinds

    def make(self, url: str, poll: float, note: Note | None = None, handlers: int = 1) -> System:
        return import_module(f"{__name__}.{self.module}").Adapter(url, poll, note, handlers)


_OURS = Entrant(
    OURS,
    "sqlite",
    "fluentsched",
    sql.TIMERS,
    f"{sql.NEXT_DUE_SECONDS} AS due FROM {sql.FIRINGS} WHERE state = 'waiting'",
    can_block=True,
)
_APSCHEDULER = Entrant(
    "apscheduler",
    "sqlite",
    "apscheduler",
    "apscheduler_jobs",
    "next_run_time AS due FROM apscheduler_jobs",
    (PLAIN, MONTHLY, CRON),
    has_batches=False,
    can_block=True,
    sees_other_processes=False,
    most_due=2_000,
)

ENTRANTS = (
    _OURS,
    _APSCHEDULER,
    Entrant(
        "huey",
        "sqlite",
        "huey",
        "(SELECT id FROM task UNION ALL SELECT id FROM schedule)",
        has_batches=False,
        can_block=True,
    ),
    Entrant(FLOOR, "sqlite", "bare_sqlite", "timers"),
    replace(_OURS, store="postgres"),
    replace(_APSCHEDULER, store="postgres", kinds=(MONTHLY, CRON), most_due=1_000),
    Entrant("pgqueuer", "postgres", "pgqueuer", "pgqueuer"),
    Entrant("awa-pg", "postgres", "awa", "awa.jobs WHERE state <> 'completed'"),
    Entrant(
        "procrastinate",
        "postgres",
        "procrastinate",
        "procrastinate_jobs WHERE status <> 'succeeded'",
        most_due=500,
    ),
    Entrant(
        "dbos",
        "postgres",
        "dbos",
        "dbos.workflow_status WHERE status <> 'SUCCESS'",
        has_batches=False,
        most_due=500,
    ),
    Entrant(FLOOR, "postgres", "bare_asyncpg", "timers"),
)


def find_entrant(store: str, name: str = OURS) -> Entrant:
    return next(each for each in ENTRANTS if (each.store, each.name) == (store, name))
