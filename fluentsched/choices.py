"""The fixed sets of words that users, the engine and the stores share."""

from typing import Literal

State = Literal["scheduled", "running", "paused", "failed"]
Outcome = Literal["succeeded", "failed", "timed_out", "lost", "skipped", "cancelled", "postponed"]
IfExists = Literal["update", "restart", "keep"]
IfMissed = Literal["once", "all", "skip"]
Kind = Literal["timer", "subscription"]
CronDialect = Literal["aws", "spring", "systemd", "quartz", "unix"]
