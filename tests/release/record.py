"""Has released code write a folder of data/. Run it by hand, and only to pin something more.

    python -m tests.release.record schema1 CHECKOUT_OF_e8d54d9
    python -m tests.release.record schema2 CHECKOUT_OF_62ec18a
    python -m tests.release.record schema1_migrated CHECKOUT_OF_62ec18a --first CHECKOUT_OF_e8d54d9

Ids are random, so the files change each time. With `--keep`, the stores and the export stay, and
only what they show and fire is recorded again.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from tests.release.pins import DATA, EXPORTS, JOB_FILE, STORES, load_store, move_job_file
from tests.release.shop import JOBS
from tests.servers import Postgres, find_program

ROOT = Path(__file__).parents[2]

STEPS = {
    "schema1": ["work_and_die"],
    "schema2": ["open_up", "work_and_crash", "crash_again", "die_in_runs", "steer"],
    "schema1_migrated": ["migrate_and_work", "work_as_before"],
}


class Recorder:
    def __init__(self, pin, checkout, first, scratch, postgres):
        self._pin, self._checkout, self._first = pin, checkout, first
        self._scratch, self._postgres = scratch, postgres
        self._numbers = count()
        self._folder = DATA / pin
        self._folder.mkdir(exist_ok=True)
        self._job_file = scratch / "jobs.toml"
        self._job_file.write_text(JOBS, "utf-8")

    def write_store(self, kind):
        url = self._new_url(kind)
        if self._pin == "schema1_migrated":
            load_store("schema1", url, self._job_file)
        for step in STEPS[self._pin]:
            self._run(step, url, self._job_file)
            time.sleep(1.5)  # A dead worker's lease must run out.
        move_job_file(url, JOB_FILE)
        (save_sqlite if kind == "sqlite" else save_postgres)(url, self._folder)

    def write_export(self):
        self._run("export", self._loaded("sqlite"), self._pin, self._folder / "export.jsonl")

    def write_recording(self, source):
        """Observe it twice, since a run id that is made up on the way cannot be pinned."""
        first, second = self._observe(source), self._observe(source)
        shown = json.dumps(first["shown"])
        for key, runs in first["fired"]["runs"].items():
            for run, again in zip(runs, second["fired"]["runs"][key], strict=True):
                is_new_batch = run["events"] and json.dumps(run["id"]) not in shown
                if is_new_batch or run["id"] != again["id"]:
                    del run["id"], again["id"]
                assert run == again, f"{key} does not fire alike each time: {run}, {again}"
        assert first == second, "it does not show or fire alike each time"
        (self._folder / f"{source}.json").write_text(in_lines(first) + "\n", "utf-8")

    def _observe(self, source):
        file = self._scratch / "observed.json"
        self._run("observe", self._loaded(source), self._pin, self._job_file, file)
        return json.loads(file.read_text("utf-8"))

    def _loaded(self, source):
        url = self._new_url(source)
        if source == "export":
            self._run("restore", url, self._folder / "export.jsonl")
        else:
            load_store(self._pin, url, self._job_file)
        return url

    def _new_url(self, kind):
        if kind == "postgres":
            return self._postgres.url(self._postgres.create_database())
        return str(self._scratch / f"{next(self._numbers)}.db")

    def _run(self, step, *arguments):
        checkout = (self._first if step == "work_as_before" else self._checkout).resolve()
        # Only the package is taken from the checkout, whose own tests would hide these.
        path = Path(mkdtemp(dir=self._scratch))
        for name in "fluentsched", "grammar":
            (path / name).symlink_to(checkout / name)
        environment = os.environ | {"PYTHONPATH": f"{path}{os.pathsep}{ROOT}"}
        # -P keeps the working directory, and so today's package, from coming first.
        command = sys.executable, "-P", "-m", "tests.release.past", checkout, step, *arguments
        subprocess.run(command, env=environment, check=True, timeout=120)


def save_sqlite(url, folder):
    (folder / "store.sqlite").unlink(missing_ok=True)
    with (
        closing(sqlite3.connect(url)) as store,
        closing(sqlite3.connect(folder / "store.sqlite")) as copy,
    ):
        store.backup(copy)


def save_postgres(url, folder):
    file = folder / "store.sql"
    command = find_program("pg_dump"), "--no-owner", "--inserts", f"--file={file}", url
    subprocess.run(command, check=True)
    # These lines are for psql alone, and a driver could not run them.
    lines = file.read_text("utf-8").splitlines(keepends=True)
    sql = (line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))
    file.write_text("".join(sql), "utf-8")


def in_lines(value, depth=3):
    """JSON with a line for each timer, run or key, so that grep finds one."""
    if depth and value and isinstance(value, dict):
        items = (f"{in_lines(key)}: {in_lines(each, depth - 1)}" for key, each in value.items())
        return "{\n" + ",\n".join(items) + "\n}"
    if depth and value and isinstance(value, list):
        return "[\n" + ",\n".join(in_lines(each, 0) for each in value) + "\n]"
    return json.dumps(value, ensure_ascii=False)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pin", choices=STORES)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--first", type=Path, help="a checkout of the first release")
    parser.add_argument("--keep", action="store_true", help="leave the stores and the export")
    given = parser.parse_args()
    if given.pin == "schema1_migrated" and not (given.first or given.keep):
        parser.error("both releases write to this store, so it needs --first")
    with TemporaryDirectory() as scratch, closing(Postgres(fsync="off")) as postgres:
        recorder = Recorder(given.pin, given.checkout, given.first, Path(scratch), postgres)
        for kind in "sqlite", "postgres":
            if not given.keep:
                recorder.write_store(kind)
            recorder.write_recording(kind)
        if given.pin in EXPORTS:
            if not given.keep:
                recorder.write_export()
            recorder.write_recording("export")


if __name__ == "__main__":
    main()
