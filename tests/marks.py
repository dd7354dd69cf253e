import pytest

also_pooled = pytest.mark.parametrize("url", ["sqlite", "postgres", "pgbouncer"], indirect=True)
"""Runs a test through PgBouncer too. Each verb of the store needs one such test."""

from_nothing = pytest.mark.parametrize(
    "url", ["empty_sqlite", "empty_postgres", "empty_pgbouncer"], indirect=True
)
"""Makes `url`, and so every fixture that stands on it, a place where no store has been made."""
