"""The worker processes of the chaos run."""

import multiprocessing

from tests import sql
from tests.promises.chaos import worker
from tests.servers import PASSWORD
from tests.waiting import until

WORKERS = 3

# Forked from a process that has done the imports, which are most of what a start costs.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([worker.__name__, "fluentsched.stores.postgres.store"])


def pid_of(worker_id):
    return int(worker_id.split(":")[-2])


class Fleet:
    def __init__(self, cluster, journal, log):
        self.by_pid = {}
        self._cluster = cluster
        self._journal = journal
        self._log = log
        self._starting = set()
        self._bytes_checked = 0
        log.touch()

    async def recover(self):
        """Replace those that were ended, and wait until every worker has started and holds a lease.

        Until it has started, a fault is for its program to handle: `start()` raises.
        """
        while len(self.by_pid) < WORKERS:
            arguments = self._cluster.url, self._journal.path, self._log
            process = _FORKS.Process(target=worker.main, args=arguments)
            process.start()
            self.by_pid[process.pid] = process
            self._starting.add(process.pid)
        await until(self._all_hold_leases)

    def audit(self):
        """Yields what is wrong with the lines that were logged since the last time."""
        with self._log.open("rb") as file:
            file.seek(self._bytes_checked)
            logged = file.read().decode(errors="replace")
            self._bytes_checked = file.tell()
        if "Traceback" in logged:
            yield f"a worker logged:\n{logged[logged.find('Traceback') :][:5_000]}"
        if PASSWORD in logged:
            yield "a worker logged the password"

    def close(self):
        for process in self.by_pid.values():
            process.kill()
            process.join()

    async def _all_hold_leases(self):
        for process in self.by_pid.values():
            assert process.is_alive(), f"a worker exited:\n{self._log.read_text()[-5_000:]}"
        self._starting -= {pid for _, _, pid in self._journal.entries("started")}
        if self._starting:
            return False
        leases = await self._cluster.ask(sql.live_workers)
        return self.by_pid.keys() <= {pid_of(worker_id) for worker_id in leases}
