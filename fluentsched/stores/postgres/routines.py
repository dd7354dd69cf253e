"""The routines that the verbs on the hot path are, and the names that they go by.

A routine takes one round trip, and keeps its plans even behind a pooler. Each release has a set
of its own, whose names end in a digest of its text. So an edit reaches every store, and older
workers go on calling the set that they know.
"""

import re
from functools import cache
from hashlib import blake2b
from importlib.resources import files

from fluentsched.stores import cancels, rules, settling
from fluentsched.stores.postgres import writes
from fluentsched.stores.protocol import DEDUPE_SPAN
from fluentsched.stores.queries import TIMER_COLUMNS
from fluentsched.stores.rows.kinds import BATCH_BYTES, BATCH_MARK, ON_EVENT, ON_START

# These tables swing between empty and huge, and a plan that is kept must suit both.
BY_INDEX = """
    SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
    SET enable_bitmapscan = off SET enable_sort = off SET enable_hashjoin = off
    SET enable_mergejoin = off"""


def respell(shared: str) -> str:
    """SQL that all dialects share calls these functions by SQLite's names."""
    return shared.replace("char(31)", "chr(31)").replace("json_array(", "json_build_array(")


def _fields(of: str, kinds: dict[str, str]) -> str:
    return ", ".join(
        f"({of}->>{place})::{kind} AS {name}" for place, (name, kind) in enumerate(kinds.items())
    )


_WITH_SEQUELS = f"""(
    SELECT *, {_fields("sequel", settling.SEQUEL)} FROM unnest(endings) WHERE sequel IS NOT NULL
)"""

_MACROS = {
    "BY_INDEX": BY_INDEX,
    "NEW_COLUMNS": writes.NEW_COLUMNS,
    "NEW_TIMERS": writes.NEW_TIMERS,
    "SHARED_VALUES": writes.SHARED_VALUES,
    "START_OVER": rules.START_OVER,
    "IS_SAME_SERIES": rules.IS_SAME_SERIES,
    "KEEP_PLACE": rules.KEEP_PLACE,
    "IS_WORTH_REPORTING": rules.IS_WORTH_REPORTING,
    "CLOSE_FAILURES": ";".join(
        rules.after_removal(" AND t.key = ANY (ARRAY(SELECT jsonb_array_elements_text(keys)))")
    ),
    "TIMER_COLUMNS": TIMER_COLUMNS,
    "IS_CLAIMABLE": rules.is_claimable("known_format", "OFFSET 0", "AND c.lap >= t.lap"),
    "NEXT_RUN": rules.next_run("now"),
    "CLAIMED_FIELDS": rules.claimed("t.run_id"),
    "HEAVY_WEIGHT": f"CASE WHEN {rules.is_heavy('octet_length')} "
    f"THEN {rules.weight('octet_length')} ELSE 0 END",
    "HAS_NOTHING_MORE": rules.HAS_NOTHING_MORE,
    "ADVANCE": f"{rules.ADVANCE}, {rules.RESTAMP}",
    "SEQUELS": respell(";".join(settling.sequels(_WITH_SEQUELS))),
    "LOSSES": settling.losses("unnest(endings)"),
    "PROGRESS_FIELDS": _fields("progress", rules.PROGRESS),
    "IS_SPENT_CANCEL": cancels.IS_SPENT,
    "CANCELLED_KEYS": cancels.of_worker("given->>'worker'"),
    "RESUMED": rules.RESUMED,
    "LOST": f"'{rules.LOST}'",
    "ON_START": str(ON_START),
    "ON_EVENT": str(ON_EVENT),
    "BATCH_BYTES": str(BATCH_BYTES),
    "BATCH_MARK": f"chr({ord(BATCH_MARK)})",
    "DEDUPE_SPAN": str(DEDUPE_SPAN),
}


@cache
def _source() -> str:
    parts = sorted((files(__package__) / "sql").iterdir(), key=lambda file: file.name)
    text = "\n".join(file.read_text("utf-8") for file in parts)
    return re.sub(r"\b[A-Z_]{4,}\b", lambda word: _MACROS.get(word[0], word[0]), text)


@cache
def name_of(routine: str) -> str:
    return f"fluentsched_{routine}_{blake2b(_source().encode(), digest_size=4).hexdigest()}"


def script() -> str:
    own = "|".join(re.findall(r"CREATE (?:FUNCTION|TYPE) fluentsched_(\w+)", _source()))
    return re.sub(rf"\bfluentsched_({own})\b", lambda match: name_of(match[1]), _source())
