"""Schedules from other schedulers. Only `chain_for` is public."""

from fluentsched.convert.chains import chain_for

__all__ = ["chain_for"]
