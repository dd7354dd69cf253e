"""How long it takes to import each scheduler, in a new interpreter and from cached bytecode."""

import subprocess
import sys
from statistics import median

from benchmarks.tables import Rows, number, spread, verdict

STATEMENTS = (
    "import fluentsched",
    "from fluentsched import Scheduler",
    "from apscheduler.schedulers.asyncio import AsyncIOScheduler",
    "from huey import SqliteHuey",
    "from pgqueuer import QueueManager",
    "from procrastinate import App",
    "from dbos import DBOS",
)


def imports(rounds: int) -> Rows:
    # An extra first round writes the bytecode and warms the disk's cache.
    _, *turns = [[_milliseconds(each) for each in STATEMENTS] for _ in range(rounds + 1)]
    bare, whole, *others = zip(*turns, strict=True)
    for statement, ours in zip(STATEMENTS, (bare, whole), strict=False):
        yield [f"`{statement}`", spread(ours), "", ""]
    for statement, theirs in zip(STATEMENTS[2:], others, strict=True):
        ratios = [median(ours) / median(theirs) for ours in (bare, whole)]
        verdicts = (verdict(ratio < 1) for ratio in ratios)
        yield [
            f"`{statement}`",
            spread(theirs),
            ", ".join(map(number, ratios)),
            ", ".join(verdicts),
        ]


def _milliseconds(statement: str) -> float:
    # huey loads psycopg if it finds it, which is here only for the sake of other peers.
    setup = "import sys; sys.modules['psycopg'] = None" if "huey" in statement else "pass"
    timed = f"began = now(); {statement}; print(now() - began)"
    program = f"from time import perf_counter as now; {setup}; {timed}"
    # -E: under PYTHONDONTWRITEBYTECODE a checkout would be compiled each time, and the peers not.
    return float(subprocess.check_output([sys.executable, "-E", "-c", program])) * 1e3
