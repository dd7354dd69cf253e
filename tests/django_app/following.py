"""Doing what docs/django.md says, word for word. tests/usage/test_installing.py has the wheel."""

import os
import re
import shlex
import subprocess
import sys
from urllib.parse import urlsplit

import httpx

from tests import sql
from tests.django_app.project import running, under_gunicorn
from tests.usage.running import ROOT, run
from tests.waiting import until

PAGE = (ROOT / "docs/django.md").read_text("utf-8")
SET_UP = PAGE.partition("## Django's tasks")[0] + PAGE.partition("\n## Tests\n")[2]
"""Tasks need a package more, and have tests of their own."""


async def follow_the_django_page(folder, wheel):
    """`folder` has a `venv`."""
    blocks = re.findall(r"^```sh\n(.*?)^```$", PAGE, re.M | re.S)
    steps = [[shlex.split(line) for line in block.splitlines()] for block in blocks]
    (install, *starting), migrating, (site, worker), orders, *_ = steps
    programs, project = folder / "venv/bin", folder / "project"
    project.mkdir()
    environment = {"PATH": str(programs), "HOME": os.fspath(folder)}
    options = {"cwd": project, "env": environment}

    wanted = [word.replace("fluentsched", str(wheel)) for word in install[1:]]
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    run(*pip, *wanted, "--no-compile", cwd=folder, timeout=250)
    for command in starting:
        subprocess.run(command, check=True, **options)
    for name, code in re.findall(r"^```py\n# (\S+\.py)\n(.*?)^```$", SET_UP, re.M | re.S):
        with (project / name).open("a") as file:
            file.write(code)
    for command in migrating:
        subprocess.run(command, check=True, **options)

    log = folder / "worker.log"
    with (
        under_gunicorn(*site, log=folder / "site.log", **options) as address,
        running(*worker, log=log, **options) as process,
        httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
    ):
        answers = [client.post(urlsplit(f"//{curl[-1]}").path) for curl in orders]
        assert [answer.status_code for answer in answers] == [400, 200]
        await until(lambda: "remember your kettle" in log.read_text())
    assert process.returncode == 0
    store = str(project / "db.sqlite3")
    assert sql.history_keys(store) == ["order/kettle"]
    assert sql.timer_count(store) == 0

    tested = subprocess.run(["python", "manage.py", "test"], capture_output=True, **options)
    assert re.search(rb"Ran 1 test .*\s+OK", tested.stderr), tested.stderr.decode()
