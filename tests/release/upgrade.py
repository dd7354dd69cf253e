"""Upgrades the store at a URL, and prints how many bytes that added to this process's peak memory.

With `--die`, it is killed when the rows have moved and the old tables are about to be dropped.
"""

import os
import resource
import signal
import sys
from pathlib import Path

from fluentsched.stores import schema
from fluentsched.stores.url import make_store


class FatalSteps(list):
    def __iter__(self):
        yield from self[:-1]
        os.kill(os.getpid(), signal.SIGKILL)


def peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, that figure would start from the peak of the process that ran this one.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


if __name__ == "__main__":
    if "--die" in sys.argv:
        scripts = schema.scripts
        schema.scripts = lambda *given: FatalSteps(scripts(*given))
    store = make_store(sys.argv[1], create=False)
    before = peak_bytes()
    store.open()
    print(peak_bytes() - before)
    store.close()
