"""What setting, claiming and settling do to a timer's row, said once for every dialect.

They are pieces of standard SQL, so that each verb stays one round trip. A timer is `t`.
"""

from fluentsched.stores.rows.kinds import BACKFILL_MARK, HEAVY, NO_INSTANT, TRIGGER

# It must imply the condition of its partial index.
HAS_RULES = f"rules IS NOT NULL AND run_at IS NOT NULL AND parent IS NULL AND due < {NO_INSTANT}"

# Setting a key that is taken. The new timer is `excluded`.

START_OVER = """
    id = excluded.id, generation = excluded.generation, format = excluded.format,
    expression = excluded.expression, zone = excluded.zone, anchor = excluded.anchor,
    repeats = excluded.repeats, handler = excluded.handler, context = excluded.context,
    options = excluded.options, due = excluded.due, run_at = excluded.run_at,
    lane = excluded.lane, parked = 1, checkpoint = NULL,
    rules = excluded.rules, place = excluded.place,
    replaced = (
        SELECT CASE WHEN c.generation = t.generation THEN t.generation || t.context
            ELSE t.replaced END
        FROM fluentsched_claims c WHERE c.key = t.key
    ),
    attempts = 0, deaths = 0, failed_id = NULL, failed_due = NULL, error = NULL, paused = 0,
    extra_id = NULL, extra_due = NULL, extra_at = NULL, extra_attempts = 0"""

IS_SAME_SERIES = """
    (t.expression = excluded.expression AND t.zone = excluded.zone AND t.run_at IS NOT NULL)"""

KEEP_PLACE = """
    handler = excluded.handler, context = excluded.context, options = excluded.options,
    lane = excluded.lane, parked = 1,
    format = CASE WHEN t.extra_id IS NULL OR excluded.format > t.format
        THEN excluded.format ELSE t.format END"""

# One that is replaced by another subscription keeps its backlog.
IS_WORTH_REPORTING = "(t.generation <> given_generation OR t.kind = 'subscription')"

# Claiming.

RESUMED = """coalesce(t.resumed, CASE WHEN t.parent IS NOT NULL THEN (
    SELECT p.resumed FROM fluentsched_timers p WHERE p.key = t.parent
) END, t.ready_at)"""
"""When its pause, or its subscription's, ended. It is not late before then."""

IS_POSTPONED = "(t.postponed IS NOT NULL AND t.postponed = t.generation || '-' || t.due)"
"""Whether the firing at `due` has begun, though it has used no attempt."""

LANE_HEAD = """(
    SELECT id FROM fluentsched_timers WHERE lane = {lane} AND turn IS NOT NULL
    ORDER BY turn, id LIMIT 1
)"""


def is_claimable(known_format: str, fence: str = "", narrowing: str = "") -> str:
    """A `fence` ends each subquery, for a planner that would make a join of it. `narrowing` is
    what else a dialect knows of a claim, `c`, on the timer's own key.
    """
    return f"""
        t.format <= {known_format}
        AND NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.key = t.key {narrowing} {fence})
        AND NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.parent = t.key {fence})
        AND (t.parent IS NULL
            OR NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.key = t.parent {fence}))
        AND (t.lane IS NULL OR (
            NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.lane = t.lane {fence})
            AND t.id = {LANE_HEAD.format(lane="t.lane")}
        ))"""


def is_carried(run_id: str) -> str:
    """Whether the timer was given a new course during this run, and so is still its timer."""
    return f"t.carried = t.generation || {run_id}"


def is_its_claim(claim: str) -> str:
    """Rather than that of a timer which it has replaced."""
    return f"({claim}.generation = t.generation OR {is_carried(f'{claim}.run_id')})"


def next_run(now: str) -> str:
    """The run that a claim is for: an extra firing goes before the series, except that a
    backfill takes turns with it.
    """
    is_extra = f"""t.extra_at <= {now} AND (
        t.paused = 0 AND t.run_at <= t.extra_at
        AND substr(t.extra_id, 1, {len(BACKFILL_MARK)}) = '{BACKFILL_MARK}'
    ) IS NOT TRUE"""
    return f"""
        CASE WHEN {is_extra} THEN t.extra_id ELSE t.generation || '-' || t.due END AS run_id,
        CASE WHEN {is_extra} THEN t.extra_due ELSE t.due END AS run_due,
        CASE WHEN {is_extra} THEN t.extra_attempts ELSE t.attempts END + 1 AS attempt"""


def claimed(run_id: str) -> str:
    """The fields of a `Claim` that come after its attempt."""
    return f"""
        coalesce({run_id} = t.extra_id, FALSE) OR t.kind = 'start', t.generation, t.handler,
        coalesce(CASE WHEN {run_id} = t.extra_id THEN (
            SELECT r.context FROM fluentsched_requests r
            WHERE r.key = t.key AND r.run_id = t.extra_id
        ) END, t.context),
        t.expression, t.zone, t.anchor, t.repeats, t.options, t.due, t.run_at, t.attempts, t.deaths,
        t.id, t.parent, nullif(t.events, '[]'), t.kind, t.checkpoint, t.rules, t.place,
        coalesce(t.paced >= t.ready_at, FALSE), t.run_at IS NULL AND t.failed_id IS NOT NULL,
        CASE WHEN {run_id} = t.extra_id THEN (
            SELECT r.purpose FROM fluentsched_requests r
            WHERE r.key = t.key AND r.run_id = t.extra_id
        ) END,
        {IS_POSTPONED}"""


def weight(length: str) -> str:
    return f"{length}(context) + coalesce({length}(events), 0)"


def is_heavy(length: str) -> str:
    return f"{weight(length)} > {HEAVY}"


# Settling. The claim is `s`, with its settlement's outcome and error, and the fields of `Progress`.

# A trigger during the run, or a request that waits behind it, keeps a timer that would have ended.
# So does a failure that stopped it, unless this run was a trigger or a retry of that.
HAS_NOTHING_MORE = f"""(t.extra_id IS NULL OR t.extra_id = s.run_id AND NOT EXISTS (
    SELECT 1 FROM fluentsched_requests r WHERE r.key = s.key AND (
        r.run_id <> s.run_id
        OR r.purpose > {TRIGGER} AND t.run_at IS NULL AND t.failed_id <> s.run_id
    )
))"""

ADVANCE = """
    due = coalesce(s.next_due, t.due),
    run_at = s.run_at,
    attempts = coalesce(s.attempts, 0),
    -- Only these two counts keep a firing at the head of its lane, and postponing adds no attempt.
    deaths = CASE
        WHEN s.outcome = 'postponed' AND t.lane IS NOT NULL THEN 1 ELSE coalesce(s.deaths, 0)
    END,
    postponed = CASE
        WHEN s.outcome = 'postponed' AND s.run_id = t.generation || '-' || t.due THEN s.run_id
        ELSE t.postponed
    END,
    checkpoint = coalesce(s.checkpoint, t.checkpoint),
    place = coalesce(s.place, t.place),
    error = CASE s.outcome
        WHEN 'succeeded' THEN NULL WHEN 'lost' THEN t.error ELSE coalesce(s.error, t.error)
    END,
    failed_id = CASE
        WHEN s.gave_up THEN s.run_id
        WHEN s.outcome = 'succeeded' THEN nullif(t.failed_id, s.run_id)
        ELSE t.failed_id
    END,
    failed_due = CASE WHEN s.gave_up THEN s.due ELSE t.failed_due END,
    extra_id = CASE WHEN t.extra_id = s.run_id AND s.extra_at IS NULL THEN NULL ELSE t.extra_id END,
    extra_at = CASE
        WHEN t.extra_id = s.run_id THEN CASE WHEN t.paused = 0 THEN s.extra_at END ELSE t.extra_at
    END,
    extra_due = CASE
        WHEN t.extra_id = s.run_id AND s.outcome = 'cancelled' THEN NULL ELSE t.extra_due
    END,
    extra_ended = CASE WHEN t.extra_id = s.run_id THEN s.finished ELSE t.extra_ended END,
    extra_attempts = CASE
        WHEN t.extra_id = s.run_id THEN coalesce(s.extra_attempts, 0) ELSE t.extra_attempts
    END"""

RESTAMP = "rules = coalesce(s.rules, t.rules)"
"""The rest of `ADVANCE`. It seldom changes a row, yet SQLite writes an index for naming it."""

PROGRESS = {
    "next_due": "bigint",
    "run_at": "bigint",
    "attempts": "integer",
    "deaths": "integer",
    "gave_up": "boolean",
    "extra_at": "bigint",
    "extra_attempts": "integer",
    "checkpoint": "text",
    "rules": "text",
    "place": "text",
}
"""What `ADVANCE` calls the fields of a `Progress`, in their order."""

LOST = "its worker died or lost its lease"


# Unscheduling.


def after_removal(conditions: str) -> list[str]:
    """What ends with the timers that have been unscheduled: their errands and their failures.

    The conditions say which, by the key and handler of `t`.
    """
    is_gone = f"NOT EXISTS (SELECT 1 FROM fluentsched_timers WHERE key = t.key){conditions}"
    errands = """
        SELECT key AS own_key, parent AS key, handler FROM fluentsched_timers
        WHERE parent IS NOT NULL AND size IS NULL"""
    return [
        f"""DELETE FROM fluentsched_timers
        WHERE key IN (SELECT own_key FROM ({errands}) AS t WHERE {is_gone})""",
        f"DELETE FROM fluentsched_failures AS t WHERE {is_gone}",
    ]
