"""Days and months in order, by the names of their rules, which are also their full spellings.

The `calendar` module has these too, but in the language of the locale.
"""

RELATIVE_DAYS = ("today", "tomorrow")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
PERIODS = {1: "month", 3: "quarter", 12: "year"}
"""By their lengths in months."""
