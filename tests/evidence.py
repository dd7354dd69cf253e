"""A pytest plugin that makes one failure enough to find its cause from the output alone."""

import os
import time

import pytest

_TAIL_BYTES = 4_000
_WRITTEN_BY_PROCESSES = ("*.log", "log", "journal", "output")


def _tail(path):
    return path.read_bytes()[-_TAIL_BYTES:].decode(errors="replace")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        when = time.strftime("%F %T UTC", time.gmtime(report.stop))
        load = f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
        report.sections.append(("Machine", f"{when}, after {report.duration:.1f} s, {load}"))
        report.sections += [(str(path), _tail(path)) for path in _logs(item) if path.is_file()]
    return report


def _logs(item):
    fixtures = getattr(item, "funcargs", None) or {}
    for server in filter(None, map(fixtures.get, ("postgres", "pgbouncer"))):
        yield server.folder / "log"
    if folder := fixtures.get("tmp_path"):
        for pattern in _WRITTEN_BY_PROCESSES:
            yield from sorted(folder.glob(pattern))


class _AtOnce:
    """pytest keeps failures for its summary, which a run that is cut off never prints."""

    def __init__(self, terminal):
        self._terminal = terminal

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        if report.failed:
            self._terminal.write_line("")
            self._terminal.write_sep("_", f"{report.nodeid} failed in {report.when}", red=True)
            self._terminal.write_line(report.longreprtext)
            for title, text in report.sections:
                self._terminal.write_sep("-", title)
                self._terminal.write_line(text)
            self._terminal.flush()


def pytest_sessionstart(session):
    plugins = session.config.pluginmanager
    if os.environ.get("CI") and not hasattr(session.config, "workerinput"):
        plugins.register(_AtOnce(plugins.get_plugin("terminalreporter")))
