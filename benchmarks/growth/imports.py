"""How long it takes to import each scheduler, in a new interpreter and from cached bytecode."""

import subprocess
import sys
from statistics import median

from benchmarks.tables import Rows, number, spread, verdict

OURS = "from fluentsched import Scheduler"
TO_BEAT = "from apscheduler.schedulers.asyncio import AsyncIOScheduler"
STATEMENTS = (
    OURS,
    # This shows whether the wait has only moved to the first use.
    f"{OURS}; Scheduler(':memory:', timezone='UTC').sync.after('1h').call('note')",
    TO_BEAT,
    "from huey import SqliteHuey",
    "from pgqueuer import QueueManager",
    "from awa import AsyncClient",
    "from procrastinate import App",
    "from dbos import DBOS",
)


def imports(rounds: int) -> Rows:
    # An extra first round writes the bytecode and warms the disk's cache.
    _, *turns = [{each: _milliseconds(each) for each in STATEMENTS} for _ in range(rounds + 1)]
    for statement in STATEMENTS:
        times = [turn[statement] for turn in turns]
        ratio = median(turn[OURS] / turn[statement] for turn in turns)
        holds = verdict(ratio <= 1) if statement == TO_BEAT else ""
        yield [f"`{statement}`", spread(times), "" if OURS in statement else number(ratio), holds]


def _milliseconds(statement: str) -> float:
    # huey loads psycopg if it finds it, which is here only for the sake of other peers.
    setup = "import sys; sys.modules['psycopg'] = None" if "huey" in statement else "pass"
    timed = f"began = now(); {statement}; print(now() - began)"
    program = f"from time import perf_counter as now; {setup}; {timed}"
    # -E: under PYTHONDONTWRITEBYTECODE a checkout would be compiled each time, and the peers not.
    command = [sys.executable, "-E", "-c", program]
    # The first timer warns that its store has never had a worker.
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL)) * 1e3
