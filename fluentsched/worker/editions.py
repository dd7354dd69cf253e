"""Whose zone and holiday data governs, where workers differ.

Nothing says which of two editions is newer, so the one that arrives second is taken to be. The
first comes back only with a worker that started later, once the second has no worker left.
"""

from collections import defaultdict
from collections.abc import Mapping

from fluentsched.stores.rows.schedules import Edition
from fluentsched.stores.store import Store


def governed(store: Store, worker: str, started: int, mine: Mapping[str, str]) -> set[str]:
    """Tell the store which edition this worker has of each subject, and say where that governs."""
    known: dict[str, dict[str, Edition]] = defaultdict(dict)
    for each in store.editions() if mine else ():
        known[each.subject][each.data] = each
    subjects, upheld = set(), []
    for subject, data in mine.items():
        ours = stored = known[subject].pop(data, None)
        rival = max(known[subject].values(), key=_rank, default=None)
        if ours is None or (rival and not rival.is_upheld and ours.since < rival.since < started):
            ours = Edition(subject, data, started, True)
        if ours != stored or not ours.is_upheld:
            upheld.append(ours)
        if rival is None or _rank(ours) > _rank(rival):
            subjects.add(subject)
    if upheld:
        store.uphold(worker, upheld)
    return subjects


def _rank(edition: Edition) -> tuple[int, str]:
    return edition.since, edition.data
