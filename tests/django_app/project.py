"""A copy of examples/django_shop. Django's settings are global, so it runs in other processes."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

from psycopg.conninfo import conninfo_to_dict

from tests.usage.running import ROOT

_VARIABLES = {"dbname": "PGDATABASE", "host": "PGHOST", "port": "PGPORT", "user": "PGUSER"}


class Project:
    def __init__(self, folder, postgres_url=None):
        ignore = shutil.ignore_patterns("shop.db*", "__pycache__")
        self.folder = shutil.copytree(ROOT / "examples" / "django_shop", folder, ignore=ignore)
        self.url = postgres_url or str(folder / "shop.db")
        self.environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("PG", "PYTEST"))
        }
        self.environment |= {"PYTHONPATH": str(ROOT), "DJANGO_SETTINGS_MODULE": "config.settings"}
        for name, value in conninfo_to_dict(postgres_url or "").items():
            self.environment[_VARIABLES.get(name, f"PG{name.upper()}")] = value

    def append(self, file, text):
        """Add to a file, such as `config/settings.py`, or make it."""
        with (self.folder / file).open("a") as opened:
            opened.write(f"\n{text}\n")

    def python(self, *arguments, status=0):
        """All that it printed."""
        ended = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=100,
        )
        assert ended.returncode == status, ended.stdout
        return ended.stdout

    def manage(self, *arguments, status=0):
        return self.python("manage.py", *arguments, status=status)


@contextmanager
def running(*command, log, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def under_gunicorn(*command, **options):
    """Gives the address of a socket that listens already, so that early requests wait."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = "--no-control-socket", "--bind", f"fd://{listener.fileno()}"
        with running(*command, *flags, pass_fds=[listener.fileno()], **options):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
