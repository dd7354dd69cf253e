"""A process group that ends with this process, even if this one is killed with SIGKILL."""

import signal
import subprocess

from fluentsched.runtime import forks

_WAIT_AND_KILL = 'read -r leader && { read -r _ || kill -s KILL -- "$leader" "-$leader"; }'


class Watchdog:
    """A shell that kills a group when its own input closes, as it does when this process ends.

    A thread in the group could not act while another held the GIL, and Linux's signal on a
    parent's death reaches no grandchild. Make it first, so that it is ready when the group begins.
    """

    def __init__(self) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT_AND_KILL],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._shell.stdin is not None
        self._input = self._shell.stdin
        forks.in_each_child(self._close_input)

    def watch(self, leader: int) -> None:
        self._input.write(b"%d\n" % leader)

    def dismiss(self) -> None:
        """End the shell, and leave the group alone."""
        self._shell.kill()
        self._shell.wait()
        self._close_input()

    def _close_input(self) -> None:
        self._input.close()


def exit_in_words(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
