"""The kinds of row, and the marks and thresholds that tell them apart."""

from typing import Literal

FORMAT = 2
"""The newest format of a row that this code can run. Each row has the lowest that can hold it."""

RowKind = Literal["timer", "subscription", "batch", "start", "errand"]
"""A batch is a one-shot that takes events to their handler, and that users never see. A start is
an `@start` timer: each worker asks for its own firing of it, with a `Summons`. An errand is as
hidden as a batch, and makes one requested run that has no timer to make it."""

TRIGGER, RETRY, BACKFILL = range(3)
"""The purposes of requests, in the order in which they run. A hook's has the first."""

BACKFILL_MARK = "backfill-"
"""What the id of a backfilled run starts with."""

HOOK_MARK = "on_failure:"
"""What the name of a hook's handler starts with. Migration 2 spells it too."""

HEAVY = 16_384
"""A row whose context and events are longer than this counts against a worker's memory."""

SUSPECT_DEATHS = 2
"""A timer whose worker died under it this often is a suspect: a worker runs one at a time."""

NO_INSTANT = 2**62
"""Rows that no instant makes due are due at this or later, which no clock reaches."""

ON_EVENT = NO_INSTANT
ON_START = NO_INSTANT + 1

STANDING_DUES: dict[RowKind, int] = {"subscription": ON_EVENT, "start": ON_START}
"""What the other kinds are due at. Schema 1 has no other mark of them, so they cannot change."""

BATCH_MARK = "\x1f"
"""What a batch's key starts with, and a user's cannot."""

BATCH_BYTES = 4 << 20
"""A batch is full once its events take up this much."""


def owner_of(key: str) -> str:
    """The key that an errand runs under, which ends its own. A timer's key is its own."""
    return key.partition(" ")[2] if key.startswith(BATCH_MARK) else key
