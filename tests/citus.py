"""A store in a distributed schema, on a Citus cluster that the environment names."""

import os
from uuid import uuid4

import psycopg

from tests.reuse import migrate
from tests.sql import META, for_libpq

CITUS_URL = os.environ.get("FLUENTSCHED_TEST_CITUS_URL")
"""A superuser's URL for a coordinator that has two nodes or more, with no options."""

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename <> %s"

_MOVE = """
SELECT citus_move_shard_placement(shardid, s.nodename, s.nodeport, n.nodename, n.nodeport, %s)
FROM citus_shards s, pg_dist_node n
WHERE table_name = %s::regclass AND n.groupid <> 0 AND n.noderole = 'primary'
  AND (n.nodename, n.nodeport) <> (s.nodename, s.nodeport)
LIMIT 1
"""

_DRAWN_ON_NODES = """
SELECT result FROM run_command_on_workers($$
    SELECT string_agg(sequencename, ' ') FROM pg_sequences
    WHERE schemaname = '{}' AND last_value IS NOT NULL
$$) WHERE result <> ''
"""


class DistributedStore:
    def __init__(self, cluster):
        self._schema = f"timers_{uuid4().hex}"
        self.url = f"{cluster}?search_path={self._schema}"
        self._connection = psycopg.connect(for_libpq(self.url), autocommit=True)
        self._connection.execute(f"CREATE SCHEMA {self._schema}")
        migrate(self.url)
        self._connection.execute("SELECT fluentsched_distribute()")

    @property
    def node(self):
        where = "SELECT nodename, nodeport FROM citus_shards WHERE table_name = %s::regclass"
        return self._connection.execute(where, [META]).fetchone()

    def move(self, mode, patience="0"):
        """To another node, as the rebalancer does it."""
        with psycopg.connect(for_libpq(self.url), autocommit=True) as connection:
            connection.execute(f"SET lock_timeout = '{patience}'")
            connection.execute(_MOVE, [mode, META])

    def reset(self):
        tables = self._connection.execute(_TABLES, [META]).fetchall()
        emptying = "".join(f"DELETE FROM {table};" for (table,) in tables)
        self._connection.execute(f"{emptying} UPDATE {META} SET ever_served = 0")

    def close(self):
        drawn = self._connection.execute(_DRAWN_ON_NODES.format(self._schema)).fetchall()
        self._connection.execute(f"DROP SCHEMA {self._schema} CASCADE")
        self._connection.close()
        assert not drawn, f"ids from a node are out of order, and can collide: {drawn}"
