"""A throwaway PostgreSQL and PgBouncer, on loopback. The benchmarks use them too."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

BROWSER = "chromium-headless-shell"
"""Chromium without its own windows, which would cost more than the pages in them."""

USER, PASSWORD = "tester", "s3cret-word"

_PATIENCE_SECONDS = 60

# Neither server will run as root.
_RUN_AS = {"user": "nobody", "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


def find_program(name):
    """Debian keeps these off the PATH."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = os.pathsep.join([os.environ["PATH"], *map(str, folders), "/usr/sbin"])
    return shutil.which(name, path=path)


def free_port():
    """A port that refuses connections until a server takes it, and that no other test is given.

    It stays bound, or it could go to another while its server is starting or has crashed. Only
    Linux lets a server listen on a port that is held in this way.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port


class _Server:
    def __init__(self, port=None):
        self.port = port or free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="fluentsched-"))
        if _RUN_AS:
            shutil.chown(self.folder, _RUN_AS["user"])

    def url(self, database):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"


class Postgres(_Server):
    """`settings` go to postgresql.conf."""

    def __init__(self, port=None, **settings):
        super().__init__(port)
        self._names = count()
        self.certificate = self.folder / "data/server.crt"
        self._make_files()
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
        } | settings
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        self.start()

    def start(self):
        # Not by pg_ctl, which looks only every 100 ms to see whether it is done.
        with (self.folder / "log").open("a") as log:
            command = [find_program("postgres"), "-D", "data"]
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, process_group=0, **_RUN_AS
            )
        self._wait_until(self._is_ready)

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)  # An immediate shutdown.
        self.wait()

    def wait(self):
        """Until it has exited."""
        self._process.wait(_PATIENCE_SECONDS)

    def certify(self):
        """Restart with TLS, and a self-signed certificate for 127.0.0.1."""
        request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=tests"
        request += " -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
        command = [find_program("openssl"), *request.split()]
        subprocess.run(command, cwd=self.folder / "data", check=True, **_RUN_AS)
        self.execute("ALTER SYSTEM SET ssl = on")
        self._process.send_signal(signal.SIGINT)  # A clean shutdown.
        self.wait()
        self.start()

    def close(self):
        if sys.exception():  # The log is about to go, and may say why.
            print(self._last_logged(), file=sys.stderr)
        self.crash()
        shutil.rmtree(self.folder)

    def execute(self, sql):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql)

    def create_database(self):
        name = f"timers_{next(self._names)}"
        self.execute(f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _make_files(self):
        (self.folder / "password").write_text(PASSWORD)
        # md5, because proving a password by SCRAM would slow down every test.
        self._run("initdb", "-U", USER, "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-sync")

    def _is_ready(self):
        with suppress(FileNotFoundError):
            lines = (self.folder / "data/postmaster.pid").read_text().split("\n")
            return lines[0] == str(self._process.pid) and "ready" in map(str.strip, lines)

    def _wait_until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert self._process.poll() is None, self._last_logged()
            assert time.monotonic() < deadline, self._last_logged()
            time.sleep(0.005)

    def _run(self, program, *arguments):
        command = [find_program(program), "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **_RUN_AS)
        assert done.returncode == 0, done.stdout + done.stderr + self._last_logged()

    def _last_logged(self):
        log = self.folder / "log"
        return log.read_text(errors="replace")[-4_000:] if log.exists() else ""


class Standby(Postgres):
    """A streaming replica."""

    def __init__(self, primary, port=None):
        self._primary = primary
        super().__init__(port)

    def promote(self):
        self.execute("SELECT pg_promote()")

    def _make_files(self):
        source = self._primary.url("postgres")
        hastily = "--checkpoint=fast", "--no-sync", "--no-manifest", "--wal-method=fetch"
        self._run("pg_basebackup", "-d", source, "-R", *hastily)


class PgBouncer(_Server):
    """In transaction mode, before all of a server's databases."""

    def __init__(self, postgres, **settings):
        super().__init__()
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={postgres.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = md5",
            "auth_file = users",
            "pool_mode = transaction",
            "server_round_robin = 1",
            "server_login_retry = 1",
            "logfile = log",
            *(f"{name} = {value}" for name, value in settings.items()),
        ]
        (self.folder / "settings.ini").write_text("\n".join(lines))
        command = [find_program("pgbouncer"), "--quiet", "settings.ini"]
        self._process = subprocess.Popen(command, cwd=self.folder, **_RUN_AS)
        while not self._is_listening():
            assert self._process.poll() is None, "PgBouncer did not start"
            time.sleep(0.01)

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
