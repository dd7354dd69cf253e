"""The limits that reading and writing share, so that whatever is written can be read."""

from fluentsched.timemath.duration import DAY, Duration

MAX_TEXT_LENGTH = 1_000
MAX_YEARS = 10_000
MAX_TIMES = 1_000_000_000
# This is about 40 years. They are counted a month at a time.
MAX_BUSINESS_DAYS = 10_000
# This is more days than the text of a chain has room for.
MAX_EXCLUDED = 5_000
# Each move of a day pattern or cron rule can multiply the cost of finding a firing.
MAX_MATCH_SHIFTS = 4

# Each cache of text or expressions has this many entries.
CACHE_SIZE = 1_024


def is_too_long(duration: Duration) -> bool:
    months, days, micros, _ = duration
    return abs(months) > MAX_YEARS * 12 or max(abs(days), abs(micros) // DAY) > MAX_YEARS * 366
