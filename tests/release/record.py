"""`python -m tests.release.record` has the released code write everything in data/ anew.

Ids are random, so the files change each time. Run it only to pin something more.
"""

import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release.released import DATA, Release
from tests.release.shop import JOB_FILE, JOBS, move_job_file
from tests.servers import Postgres, find_program


def save_sqlite(url):
    (DATA / "store.sqlite").unlink(missing_ok=True)
    with (
        closing(sqlite3.connect(url)) as store,
        closing(sqlite3.connect(DATA / "store.sqlite")) as copy,
    ):
        store.backup(copy)


def save_postgres(url):
    options = "--no-owner", "--inserts", f"--file={DATA / 'store.sql'}"
    subprocess.run([find_program("pg_dump"), *options, url], check=True)
    # Lines for psql alone, which a driver could not run.
    lines = (DATA / "store.sql").read_text("utf-8").splitlines(keepends=True)
    sql = (line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))
    (DATA / "store.sql").write_text("".join(sql), "utf-8")


def record(folder, postgres):
    release, jobs = Release(folder), folder / "jobs.toml"
    jobs.write_text(JOBS, "utf-8")

    def run(module, *arguments):
        subprocess.run(**release.python(f"tests.release.{module}", *arguments), check=True)

    run("record_surface", folder / "surface.db")
    stores = {
        "sqlite": (str(folder / "shop.db"), save_sqlite),
        "postgres": (postgres.url(postgres.create_database()), save_postgres),
    }
    for kind, (url, save) in stores.items():
        run("record_store", "fill", url, jobs)
        time.sleep(1)  # The dead worker's lease.
        move_job_file(url, JOB_FILE)
        save(url)
        move_job_file(url, jobs)
        if kind == "sqlite":
            run("record_store", "export", url, DATA / "export.jsonl")
        run("record_store", "report", url, jobs, DATA / f"{kind}.json")
    run("record_store", "restore", folder / "restored.db", DATA / "export.jsonl")
    run("record_store", "report", folder / "restored.db", jobs, DATA / "export.json")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, closing(Postgres(fsync="off")) as postgres:
        record(Path(folder), postgres)
