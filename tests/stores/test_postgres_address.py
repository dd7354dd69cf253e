"""URLs as people write them, and what a wrong one is told. Every host here is this test's own."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import traceback
from contextlib import closing
from urllib.parse import quote

import pytest

from fluentsched import Scheduler, StoreError
from tests.conftest import require
from tests.servers import PASSWORD, USER, Postgres
from tests.sql import TIMERS, execute
from tests.waiting import until

LOGIN = f"{USER}:{PASSWORD}"
HOSTED_ROLE = f"""CREATE ROLE "postgres.project" SUPERUSER LOGIN PASSWORD '{PASSWORD}'"""


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("PG", "SSL_CERT"))]:
        monkeypatch.delenv(name)
    caplog.set_level(logging.DEBUG)
    yield
    assert not any(PASSWORD in record.getMessage() for record in caplog.get_records("call"))


@pytest.fixture
def closed_port():
    """Bound, so that nobody else can come to listen on it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="module")
def with_tls():
    """A server with a certificate for 127.0.0.1."""
    require("initdb")
    require("openssl")
    with closing(Postgres(fsync="off")) as server:
        server.certify()
        server.execute("SET password_encryption = 'scram-sha-256'; " + HOSTED_ROLE)
        yield server


def shown(error):
    return "".join(traceback.format_exception(error)) + repr(error)


async def assert_refused(scheduler, cause):
    for attempt in lambda: scheduler.after("1h").call("note"), scheduler.timers, scheduler.start:
        with pytest.raises(StoreError, match=cause) as caught:
            await asyncio.wait_for(attempt(), 20)
        assert not caught.value.maybe_stored
        assert PASSWORD not in shown(caught.value) + repr(scheduler) + scheduler.location


@pytest.mark.parametrize(
    "spelling",
    [
        "postgres://{login}@{host}/{name}",
        "PostgreSQL://{login}@{host}/{name}",
        "postgresql+asyncpg://{login}@{host}/{name}",
        "postgresql+psycopg2://{login}@{host}/{name}",
        "  postgresql://{login}@{host}/{name}\r\n",
        "\ufeffpostgresql://{login}@{host}/{name}",
        "postgresql://{login}@127.0.0.1:{closed},{host}/{name}",
        "postgresql://{host}/{name}?user={user}&password={password}",
        "postgresql:///{name}?host=127.0.0.1&port={port}&user={user}&password={password}",
        "postgresql://{login}@/{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}",
        "postgresql://{login}@127.0.0.1/{name}?port={port}",
        "postgresql://{login}@127.0.0.1:{closed}/{name}?host=127.0.0.1&port={port}",
        "postgresql://{login}@:{port}/{name}?hostaddr=127.0.0.1",
        "postgresql://{login}@{host}?dbname={name}",
        "postgresql://{login}@{host}/{name}?",
        "postgresql://{login}@{host}/{name}?sslmode=disable&",
        "postgresql://{login}@{host}/{name}?sslMode=Prefer",
        "postgresql://{login}@{host}/{name}?ssl=false",
        "postgresql://{login}@{host}/{name}?connect_timeout=0&application_name=my%20app",
        "postgresql://{login}@{host}/{name}?connect_timeout=-1",
        "postgresql://{login}@{host}/{name}?keepalives=1&pgbouncer=true&channel_binding=prefer",
        "postgresql://{login}@{host}/{name}?options=-c%20search_path%3Dpublic",
    ],
)
async def test_spellings(open_scheduler, postgres, closed_port, spelling):
    url = spelling.format(
        login=LOGIN,
        user=USER,
        password=PASSWORD,
        host=f"127.0.0.1:{postgres.port}",
        port=postgres.port,
        closed=closed_port,
        name="postgres",
    )
    scheduler = open_scheduler(url, create=False)
    await assert_refused(scheduler, "there is no store at")  # Only the server can tell it so.


async def test_a_password_of_awkward_characters(open_scheduler, postgres, database):
    execute(postgres.url(database), f"CREATE ROLE {database} SUPERUSER LOGIN")
    host = f"127.0.0.1:{postgres.port}/{database}"
    for password, url in [
        (every := "a/b?c#d[e]%41 é+&=", f"postgresql://{database}:{quote(every, safe='')}@{host}"),
        ("p@ss:w+rd=", f"postgresql://{database}:p@ss:w+rd=@{host}"),
        ("12?a#[b] 5%", f"postgresql://{database}:12?a#[b] 5%@{host}"),
        ("a@b", f"postgresql://{host}?user={database}&password=a@b"),
        ("a+b=", f"postgresql://{host}?user={database}&password=a+b="),
    ]:
        execute(postgres.url(database), f"ALTER ROLE {database} PASSWORD '{password}'")
        assert await open_scheduler(url).timers() == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:{password}/x@{host}/db", "percent-encoded"),
        ("postgresql://me:12/{password}@{host}/db", "percent-encoded"),
        ("postgresql://me:12?a={password}@{host}/db", "percent-encoded"),
        ("postgresql://me:{password}", "user:password@host:port/database"),
        ("postgresql://me:{password}@127.0.0.1:99999/db", "host:port"),
        ("postgresql://me:{password}@127.0.0.1:abc/db", "port must be a number up to 65535"),
        ("postgresql://{host}/db&password={password}", r"\?name=value"),
        ("postgresql://me:{password}@{host}/db?sslmode:require", r"\?name=value"),
        ("postgresql://me:{password}@{host}/db?connect_timeout=soon", "number of seconds"),
        ("postgresql://me:{password}@{host}/db?connect_timeout=inf", "number of seconds"),
        ("postgresql://me:{password}@{host}/db?sslidentity=me.p12", "cannot honour sslidentity"),
        ("postgresql://me:{password}@{host}/db?replication=database", "cannot honour replication"),
        ("postgresql://me:{password}@{host}/db?sslaccept=maybe", "sslaccept"),
        ("postgresql://me:{password}/db?port=5432", "port must be a number"),
        ("postgresql://me%3A{password}@{host}/db", "a plain colon"),
        ("postgresql://me;{password}@{host}/db", "a plain colon"),
        ("postgresql://{host}/db?sslmode=require?password={password}", r"\?name=value"),
        ("postgresql://{host}/db?ssl=true password={password}", r"\?name=value"),
        ("postgresql://{host}/db?user=me;password={password}", r"\?name=value"),
        ("sqlite:///postgresql://me:{password}@{host}/db", "a SQLite URL is"),
        ("postgresql+psycopg:/me:{password}@{host}/db", "neither a path nor a URL"),
        ("my-shop:{password}/x@{host}/db", "neither a path nor a URL"),
        ("//me:{password}@{host}/db", "neither a path nor a URL"),
        ("Server=127.0.0.1;Pwd={password}", "neither a path nor a URL"),
        ("postgresql:/me:{password}@{host}/db", "neither a path nor a URL"),
        ("postgresql//me:{password}@{host}/db", "neither a path nor a URL"),
        ("me:{password}@{host}/db", "neither a path nor a URL"),
        ("'postgresql://me:{password}@{host}/db'", "neither a path nor a URL"),
        ("jdbc:postgresql://{host}/db?password={password}", "neither a path nor a URL"),
        ("host=127.0.0.1 password={password}", "neither a path nor a URL"),
        ("Server=127.0.0.1;Password={password}", "neither a path nor a URL"),
        ("postgress://me:{password}@{host}/db", "unknown kind of store 'postgress'"),
    ],
)
def test_a_url_that_cannot_be_read(closed_port, url, cause):
    with pytest.raises(StoreError, match=cause) as caught:
        Scheduler(url.format(password=PASSWORD, host=f"127.0.0.1:{closed_port}"))
    assert PASSWORD not in shown(caught.value)


@pytest.mark.parametrize("path", ["me@home/timers.db", "./a:b@c.db", "postgres/timers.db"])
def test_a_path_that_only_looks_like_a_server(tmp_path, path):
    assert Scheduler(path).location == str(tmp_path / path)


async def test_a_closed_port(open_scheduler, closed_port):
    scheduler = open_scheduler(f"postgresql://{LOGIN}@127.0.0.1:{closed_port}/db")
    await assert_refused(
        scheduler, f"{USER}@127.0.0.1:{closed_port}/db: the connection was refused"
    )


async def test_a_host_that_never_answers(open_scheduler, monkeypatch):
    monkeypatch.setattr("fluentsched.stores.postgres.connecting.PATIENCE", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://{LOGIN}@127.0.0.1:{silent.getsockname()[1]}/db"
        await assert_refused(open_scheduler(url), r"no answer in 0\.2 s; check the host")
        scheduler = open_scheduler(f"{url}?connect_timeout=0.3")
        calls = [scheduler.after("1h").call("note") for _ in range(200)]
        errors = await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 20)
        assert all("no answer in 0.3 s" in str(error) for error in errors)


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
async def test_a_port_of_another_service(open_scheduler, answer):
    async def serve(reader, writer):
        await reader.read(1_000)
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"postgresql://{LOGIN}@127.0.0.1:{server.sockets[0].getsockname()[1]}/db"
        await assert_refused(open_scheduler(url), "is a PostgreSQL server")


@pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
async def test_a_wrong_password_or_database(open_scheduler, request, server):
    url = request.getfixturevalue(server).url
    wrong = url("postgres").replace(PASSWORD, f"{PASSWORD}2")
    await assert_refused(open_scheduler(wrong), "password authentication failed")
    await assert_refused(open_scheduler(url("missing")), 'database "missing" does not exist')


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("sslmode=require", "does not support SSL"),
        ("ssl=true", "does not support SSL"),
        ("SSLMODE=REQUIRE", "does not support SSL"),
        ("sslmode=always", "sslmode.* must be one of"),
        ("channel_binding=require", "channel binding required"),
        ("gssencmode=require", "GSSAPI|gssencmode"),
        ("service=missing", 'service "missing" not found'),
        ("colour=blue", 'unrecognized configuration parameter "colour"'),
    ],
)
async def test_options_that_cannot_be_met(open_scheduler, postgres, change, cause):
    await assert_refused(open_scheduler(f"{postgres.url('postgres')}?{change}"), cause)


async def test_no_password(open_scheduler, postgres):
    url = postgres.url("postgres").replace(LOGIN, USER)
    await assert_refused(open_scheduler(url), "password")


@pytest.mark.parametrize("mode", ["disable", "prefer", "require", "verify-ca", "verify-full"])
async def test_tls(open_scheduler, with_tls, mode):
    options = f"sslmode={mode}&sslrootcert={with_tls.certificate}&application_name={mode}"
    scheduler = open_scheduler(f"{with_tls.url('postgres')}?{options}")
    await scheduler.after("1h").call("note")
    sql = f"""
        SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = '{mode}'"""
    assert execute(with_tls.url("postgres"), sql) == [(mode != "disable",)]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param("sslmode=require&channel_binding=require", id="Neon"),
        pytest.param("sslmode=require&supa=base-pooler.x&pgbouncer=true", id="Supabase"),
        pytest.param("schema=public&connection_limit=5&pool_timeout=10&ssl=true", id="Prisma"),
        "sslaccept=strict&sslcert={certificate}",
        "ssl=true&sslmode=verify-full&sslrootcert={certificate}",
    ],
)
async def test_what_hosts_hand_out(open_scheduler, with_tls, options):
    url = with_tls.url("postgres").replace(USER, "postgres.project")
    scheduler = open_scheduler(f"{url}?{options.format(certificate=with_tls.certificate)}")
    await scheduler.timers()
    sql = """
        SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE usename = 'postgres.project'"""
    assert execute(with_tls.url("postgres"), sql) == [(True,)]


async def test_the_authorities_of_the_system(open_scheduler, with_tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(with_tls.certificate))
    url = f"{with_tls.url('postgres')}?sslrootcert=system"
    assert await open_scheduler(url).get("nothing") is None
    by_name = url.replace("127.0.0.1", "localhost")
    await assert_refused(open_scheduler(by_name), "does not match host name")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PGCHANNELBINDING", "require", "channel binding required"),
        ("PGSSLMODE", "verify-full", "does not support SSL"),
        ("PGTARGETSESSIONATTRS", "standby", "not in hot standby"),
    ],
)
async def test_the_environment_is_obeyed(
    open_scheduler, postgres, monkeypatch, variable, value, cause
):
    monkeypatch.setenv(variable, value)
    await assert_refused(open_scheduler(postgres.url("postgres")), cause)


@pytest.mark.parametrize(
    ("ambient", "options"),
    [
        ("-c search_path=jobs", ""),
        ("-c search_path=jobs", "work_mem=8MB"),
        ("", "search_path=jobs,+public"),
        ("", "schema=jobs"),
    ],
)
async def test_ways_to_name_a_schema(
    open_scheduler, empty_postgres_url, monkeypatch, ambient, options
):
    execute(empty_postgres_url, "CREATE SCHEMA jobs")
    with monkeypatch.context() as patch:
        patch.setenv("PGOPTIONS", ambient)
        await open_scheduler(f"{empty_postgres_url}?{options}").migrate()
    schemas = f"SELECT schemaname FROM pg_tables WHERE tablename = '{TIMERS}'"
    assert execute(empty_postgres_url, schemas) == [("jobs",)]


async def test_a_service_file_and_a_password_file(open_scheduler, postgres, database, tmp_path):
    service = f"[shop]\nhost=127.0.0.1\nport={postgres.port}\nuser={USER}\ndbname={database}\n"
    (tmp_path / ".pg_service.conf").write_text(service)
    (tmp_path / ".pgpass").touch(0o600)
    (tmp_path / ".pgpass").write_text(f"127.0.0.1:*:*:{LOGIN}\n")
    assert await open_scheduler("postgresql://?service=shop").timers() == []


async def test_a_certificate_for_another_name(open_scheduler, with_tls):
    url = with_tls.url("postgres").replace("127.0.0.1", "localhost")
    scheduler = open_scheduler(f"{url}?sslmode=verify-full&sslrootcert={with_tls.certificate}")
    await assert_refused(scheduler, 'does not match host name "localhost"')


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sslmode=verify-full", "root certificate file"),
        ("sslmode=verify-full&sslrootcert=missing.pem", "sslrootcert"),
        ("ssl=true&sslmode=verify-full", "root certificate file"),
        ("sslmode=verify-full&ssl=false", "root certificate file"),
        ("ssl=verify-full&sslmode=require", "root certificate file"),
        ("sslrootcert=system", "certificate verify failed"),
        ("ssl=true&sslrootcert=system", "certificate verify failed"),
        ("sslmode=require&sslrootcert=system", "weak sslmode"),
        ("sslmode=require&sslaccept=strict", "certificate verify failed"),
    ],
)
async def test_a_certificate_that_nobody_vouches_for(open_scheduler, with_tls, options, cause):
    await assert_refused(open_scheduler(f"{with_tls.url('postgres')}?{options}"), cause)


async def test_a_worker_whose_password_is_changed_logs_why_and_heals(
    open_scheduler, postgres, database, caplog
):
    def set_password(password):
        postgres.execute(f"ALTER ROLE {database} PASSWORD '{password}'")

    postgres.execute(f"CREATE ROLE {database} SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
    scheduler, runs = open_scheduler(postgres.url(database).replace(USER, database)), []
    scheduler.handler(name="note")(lambda run: runs.append(run))
    await scheduler.start()
    set_password("another")
    postgres.execute(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{database}'"
    )
    await until(lambda: "password authentication failed" in caplog.text)
    set_password(PASSWORD)
    await scheduler.now().call("note")
    await until(lambda: runs)
    await scheduler.stop()
    assert PASSWORD not in caplog.text


def test_without_the_extra(closed_port):
    program = (
        "import sys; sys.modules['psycopg'] = None; import fluentsched; "
        "fluentsched.Scheduler(':memory:'); fluentsched.Scheduler(sys.argv[1])"
    )
    url = f"postgresql://{LOGIN}@127.0.0.1:{closed_port}/db"
    done = subprocess.run([sys.executable, "-c", program, url], capture_output=True, text=True)
    assert done.stderr.endswith("needs psycopg: pip install 'fluentsched[postgres]'\n")
    assert PASSWORD not in done.stderr
