"""Three workers on a replicated PostgreSQL, and one fault after another. `rounds.py` leads."""
