"""What callers were told, what handlers wrote and what the store remembers must all agree."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests import sql
from tests.promises.chaos.fleet import pid_of

_HANDED_BACK = "cut off because its worker was stopped"


class Recorded(NamedTuple):
    """A run in history. Its due time is in microseconds, and its span in seconds."""

    handler: str
    key: str
    due: int
    run_id: str
    outcome: str
    worker: str
    claimed: float
    closed: float
    is_handed_back: bool


def read_history(url):
    return [
        Recorded(*run, started / 1e6, finished / 1e6, error == _HANDED_BACK)
        for *run, started, finished, error in sql.ended_runs(url)
    ]


class Audit:
    """Of the handler `work`, firing by firing. A firing is a key and a due time."""

    def __init__(self, calls, entries, history, faults, counts):
        self._calls = calls
        self._faults = {fault.number: fault for fault in faults}
        self._counts = counts
        self._ended = {(key, int(due)) for key, due, _ in entries("ended")}
        self._begun = defaultdict(lambda: defaultdict(list))
        for key, detail, pid in entries("began"):
            due, run_id = detail.split("/", 1)
            self._begun[key][int(due)].append((run_id, pid))
        self._steps = defaultdict(list)
        for key, step, _ in entries("stepped"):
            self._steps[key].append(int(step))
        counts["runs that went on from their progress"] += len(entries("resumed"))
        self._recorded = defaultdict(list)
        for run in history:
            if run.handler == "work":
                self._recorded[run.key, run.due].append(run)

    def broken_promises(self):
        for key in self._begun.keys() - self._calls.keys():
            yield f"{key} ran, and no call of this round had set it"
        for key, call in self._calls.items():
            self._counts[f"calls {call.told}"] += 1
            for problem in self._check_timer(key, call):
                yield f"{key}, set around {self._faults[call.fault]} and {call.told}: {problem}"
        for (key, due), runs in self._recorded.items():
            if due not in self._begun.get(key, ()):
                yield f"{key}: the firing at {_moment(due)} never began; {self._story(runs)}"

    def _check_timer(self, key, call):
        begun = self._begun.get(key, {})
        is_stored = call.told == "stored" or (call.told == "in doubt" and begun)
        expected = list(call.dues) if is_stored else []
        if list(begun) != expected:
            yield f"due at {[*map(_moment, expected)]}, it began as {[*map(_moment, begun)]}"
        # Progress that was lost, or that a run stored without its claim, has a step done twice.
        if twice := [step for step, times in Counter(self._steps[key]).items() if times > 1]:
            yield f"its progress was acknowledged twice at steps {twice}"
        if call.told == "stored":
            kind = "repeating timers" if len(call.dues) > 1 else "one-shots"
            self._counts[f"acknowledged firings of {kind}"] += len(begun)
        for due, starts in begun.items():
            runs = self._recorded.get((key, due), [])
            self._counts["runs begun again"] += len(starts) - 1
            for problem in self._check_firing(starts, runs, (key, due) in self._ended):
                yield f"the firing at {_moment(due)} {problem}; begun {starts}; {self._story(runs)}"

    def _check_firing(self, starts, runs, has_ended):
        if not has_ended:
            yield "never ran to its end"
        if len({run_id for run_id, _ in starts}) > 1:
            yield "changed its run's id"
        if [run.outcome for run in runs if run.outcome != "lost"] != ["succeeded"]:
            yield "is not recorded as done exactly once"
        if Counter(pid for _, pid in starts) - Counter(pid_of(run.worker) for run in runs):
            yield "was repeated without having been lost"
        for run in runs:
            if run.outcome != "lost":
                continue
            if struck := [f for f in self._faults_during(run) if pid_of(run.worker) in f.pids]:
                # A fault of one worker is a surer cause than one that all of them shared.
                cause = min(struck, key=lambda fault: len(fault.pids))
                self._counts[f"runs taken over after a {cause.kind}"] += 1
            else:
                yield "was lost by a worker that no fault had struck"

    def _faults_during(self, run):
        return [
            f for f in self._faults.values() if f.began <= run.closed and run.claimed <= f.ended
        ]

    def _story(self, runs):
        return "recorded as " + (", then ".join(map(self._describe, runs)) or "nothing")

    def _describe(self, run):
        faults = " and ".join(map(str, self._faults_during(run))) or "no fault"
        span = f"{run.claimed:.3f} to {run.closed:.3f}"
        return f"{run.outcome} on {pid_of(run.worker)} from {span}, during {faults}"


def _moment(microseconds):
    return f"{microseconds / 1e6:.6f}"
