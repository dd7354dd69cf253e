"""The store on PostgreSQL, through psycopg."""

from fluentsched.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
