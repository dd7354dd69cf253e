import asyncio
import json
import logging
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from fluentsched.display.text import headline
from fluentsched.jobfiles.model import Invalid
from fluentsched.jobfiles.references import as_expansions
from tests.jobfiles.files import job, noth
from tests.waiting import until

AWKWARD = (
    """a  b'; touch bad; '"; touch bad; " $(touch bad) `touch bad` * é \\ %s\nEOF\ntouch bad"""
)
NAME = "ewf_NotificationEvents"


async def last_run(service, clock):
    await clock.advance("1s", raise_errors=False)
    return (await service.scheduler.history())[0]


async def test_a_script_gets_its_place_and_its_variables(serve, folder, clock):
    (folder / "sub").mkdir()
    script = """printf '%s\\n' "$FLUENTSCHED_KEY" "$FLUENTSCHED_RUN_ID" "$FLUENTSCHED_DUE" \\
        "$FLUENTSCHED_CONTEXT" "$FLUENTSCHED_EVENTS" "$A" "$(cat)" "$0" > out"""
    text = job("a", when="now", shell=script, cwd="sub", context=["\0"]) + 'env.A = "é"\n'
    (folder / "a.toml").write_text(text)
    run = await last_run(await serve(), clock)
    *lines, path = (folder / "sub/out").read_text().splitlines()
    assert lines == ["a", run.id, "2027-01-01T00:00:00+00:00", '["\\u0000"]', "[]", "é", ""]
    assert not Path(path).parent.exists()


async def test_a_script_does_not_inherit_the_pages_token(serve, folder, clock, monkeypatch):
    monkeypatch.setenv("FLUENTSCHED_ADMIN_TOKEN", "sesame")
    monkeypatch.setenv("REGION", "north")
    (folder / "a.toml").write_text(job("a", when="now", shell="env > out"))
    await last_run(await serve(), clock)
    inherited = (folder / "out").read_text()
    assert ("REGION=north" in inherited, "sesame" in inherited) == (True, False)


@pytest.mark.parametrize("data", [AWKWARD + "\0", "é" * 400_000], ids=["awkward", "large"])
async def test_events_arrive_whole_and_as_data(serve, folder, clock, data):
    script = 'cat > stdin; printf %s "$FLUENTSCHED_EVENTS" > variable'
    python = "import sys; open('python', 'wb').write(sys.stdin.buffer.read())"
    (folder / "a.toml").write_text(
        job("a", event="x", shell=script)
        + job("b", event="x", shell=python, interpreter=f"{sys.executable} -S")
    )
    service = await serve()
    event = await service.scheduler.publish("x", data, entity=AWKWARD)
    await clock.advance("1s")
    expected = vars(event) | {"timestamp": "2027-01-01T00:00:00.000000Z"}
    for name in "stdin", "variable", "python":
        assert json.loads((folder / name).read_text()) == [expected]
    assert not (folder / "bad").exists()


@pytest.mark.parametrize("count", [2, 400])
async def test_a_noth_command_gets_both_variables(serve, folder, clock, count, caplog):
    caplog.set_level(logging.INFO, "fluentsched")
    script = f"printf %s $%{NAME}% > plain; printf %s '${{{NAME}Json}}' > json"
    terms = f'subscriptionId="s" chunkSize="{count}"'
    (folder / "a.noth").write_text(noth(script, terms, 'workingDir=".." logStartStop="true"'))
    scheduler, entity = (await serve()).scheduler, AWKWARD * 5
    publishing = (scheduler.publish("t", entity=entity, status="NEW") for _ in range(count))
    events = await asyncio.gather(*publishing)
    await clock.advance("1s")
    rows = [[each.id, "2027-01-01T00:00:00.000000Z", "NEW", "t", entity] for each in events]
    names = "id", "timestamp", "entityStatus", "entityType", "entityId"
    assert (folder.parent / "plain").read_text() == ";".join(map(",".join, rows))
    objects = json.loads((folder.parent / "json").read_text())
    assert objects == [dict(zip(names, row, strict=True)) for row in rows]
    title = f"the job 's' in {folder / 'a.noth'}"
    assert caplog.messages == [f"{title} {news}" for news in ("was added", "started", "stopped")]


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("reference", [f"${{{NAME}}}", f"$%{NAME}%"])
@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("printf %s, @ a@b", "@,a@b,"),
        ("""printf %s, "@" "it's @" '@'""", "@,it's @,@,"),
        ("""true && printf %s, '"@" $x @'""", '"@" $x @,'),
        ("""printf %s "<$(printf %s, @ "@" '@')> @" """, "<@,@,@,> @"),
        ('x=`printf %s @`; (printf %s "$x" @); printf %s \\"@', '@@"@'),
        ("# it's @\nprintf %s a#b @ $((1 << 2))", "a#b@4"),
        ("cat <<EOF; cat <<'X'\nit's \"@\"\nEOF\n'\nX\nprintf %s @", "it's \"@\"\n'\n@"),
        ("""sh -c 'printf %s "$ewf_NotificationEvents"'; printf %s @""", "@@"),
    ],
)
def test_a_reference_gives_the_value_wherever_it_stands(folder, shell, reference, script, printed):
    script = as_expansions(script.replace("@", reference), [shell])
    env = {NAME: AWKWARD, "PATH": "/usr/bin:/bin"}
    output = subprocess.check_output([shell, "-c", script], cwd=folder, env=env, text=True)
    assert output == printed.replace("@", AWKWARD)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("interpreter", "script"),
    [
        ("python3", "print('@')"),
        ("sh", "eval echo @"),
        ("sh", '/bin/bash -ec "echo @"'),
        ("sh", "echo; sh -c 'echo @'"),
        ("sh", 'ssh host "echo $(echo @)"'),
        ("sh", "awk 'BEGIN { print \"@\" }'"),
        ("sh", "cat <<'EOF'\n@\nEOF"),
        ("sh", 'bash --login -eo pipefail \\\n -c "echo @"'),
        ("sh", 'su - app -c "echo @"'),
        ("sh", 'ssh host 2>&1 "echo @"'),
        ("sh", "sh <<EOF\necho @\nEOF"),
        ("sh", "sudo /bin/bash -s <<EOF > log 2>&1 && true\necho @\nEOF"),
        ("sh", "ssh -T host <<EOF\necho @\nEOF"),
        ("sh", "cat <<EOF | sh\necho @\nEOF"),
        ("sh", 'echo "echo @; true" | tee log |\n sh -e'),
        ("sh", "x=$( (echo echo @) | sh)"),
        ("bash", 'bash <<< "echo @"'),
    ],
)
def test_a_reference_is_refused_where_it_would_be_code(interpreter, script):
    with pytest.raises(Invalid, match="could become code"):
        as_expansions(script.replace("@", f"$%{NAME}%"), [interpreter])


@pytest.mark.parametrize(
    "script",
    [
        "./publish -c @",
        "bash -e load.sh -c @",
        'sh "$script" @',
        "echo @ | sh 'load.sh'",
        "echo @ | grep sh",
        "echo @ || sh",
        "sh < setup\necho @; sh < teardown",
        "sh load.sh <<EOF\n@\nEOF",
        "ssh host cat <<EOF\n@\nEOF",
    ],
)
def test_a_reference_is_allowed_where_it_is_data(script):
    assert f"${{{NAME}}}" in as_expansions(script.replace("@", f"$%{NAME}%"), ["sh"])


async def test_a_script_publishes_to_its_own_store_and_does_not_loop(
    serve, folder, clock, monkeypatch
):
    monkeypatch.setenv("FLUENTSCHED_URL", "relative.db")
    script = f'{sys.executable} -m fluentsched publish x --source "$FLUENTSCHED_KEY"'
    (folder / "a.toml").write_text(
        job("a", event="x", exclude_own=True, shell=script) + job("b", event="x", enabled=False)
    )
    scheduler = (await serve()).scheduler
    await scheduler.publish("x")
    await clock.advance("1s")
    assert [(await scheduler.get(key)).backlog for key in "ab"] == [0, 2]
    assert not (folder / "relative.db").exists()


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        ({"shell": r"echo a; printf '\033[2J\0\377' >&2; exit 3"}, "a\n\\x1b[2J\\x00\ufffd"),
        ({"shell": "exit 3"}, "exited with status 3"),
        ({"shell": "kill -9 $$"}, "signal 9 (Killed)"),
        ({"cwd": "nowhere"}, "/jobs/nowhere'"),
        ({"interpreter": "no-such-shell"}, "in a.toml: No such file or directory: 'no-such-shell'"),
    ],
)
async def test_history_says_why_a_run_failed(serve, folder, clock, keys, ending):
    (folder / "a.toml").write_text(job("a", when="now", retries=0, **keys))
    service = await serve()
    run = await last_run(service, clock)
    assert (run.outcome, await service.state("a")) == ("failed", "failed")
    assert run.error.endswith(ending)


@pytest.mark.parametrize(
    ("printed", "gist", "rest"),
    [
        ("disk full", "disk full", ""),
        ("a\tb\n  disk full\n\n", "disk full", "\nIts output ends:\na   b\n  disk full"),
        ("x" * 201, "x" * 199 + "…", "\nIts output ends:\n" + "x" * 201),
    ],
    ids=["one line", "several", "long"],
)
async def test_a_failure_is_summed_up_by_its_last_line(serve, folder, clock, printed, gist, rest):
    (folder / "a.toml").write_text(job("a", when="now", shell=f"printf '{printed}'; exit 3"))
    run = await last_run(await serve(), clock)
    summary = f"the command in a.toml exited with status 3: {gist}"
    assert headline(run.error).endswith(f"CommandFailed: {summary}")
    assert run.error.endswith(summary + rest)


async def test_output_takes_little_memory(serve, folder, clock):
    script = "head -c 100000000 /dev/zero; echo the end; false"
    (folder / "a.toml").write_text(job("a", when="after 1s", shell=script))
    service = await serve()
    tracemalloc.start()
    try:
        run = await last_run(service, clock)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert run.error.endswith("the end")
    assert peak < 10_000_000


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("script", "timeout", "outcome"),
    [
        ("trap '' TERM; sleep 60 & echo $! > pid; echo stuck; wait", "2s", "timed_out"),
        ("sleep 60 & echo $! > pid; echo stuck", "2s", "timed_out"),
        ("trap '' TERM; sleep 60 & echo $! > pid; wait", "1h", "lost"),
        ("sleep 60 > /dev/null 2>&1 & echo $! > pid; echo stuck", "2s", "timed_out"),
    ],
)
async def test_no_child_outlives_its_run(serve, folder, script, timeout, outcome):
    (folder / "a.toml").write_text(job("a", when="now", shell=script, timeout=timeout, retries=0))
    service = await serve(clock=None)
    pid = await until(lambda: (folder / "pid").exists() and (folder / "pid").read_text().strip())
    if outcome == "lost":
        assert is_running(pid)
        await service.stop()
    [run] = await until(service.scheduler.history)
    assert run.outcome == outcome
    assert ("in a.toml was ended: stuck" in (run.error or "")) == (outcome == "timed_out")
    await until(lambda: not is_running(pid), seconds=5)


async def test_a_run_waits_for_work_in_the_background(serve, folder):
    script = "nohup sh -c 'sleep 0.2; touch done' > /dev/null 2>&1 &"
    (folder / "a.toml").write_text(job("a", when="now", shell=script))
    [run] = await until((await serve(clock=None)).scheduler.history)
    assert (run.outcome, (folder / "done").exists()) == ("succeeded", True)


async def test_a_run_does_not_wait_for_a_daemon(serve, folder):
    daemon = "timeout 20 sh -c 'until [ -e go ]; do sleep 0.02; done; touch done'"
    (folder / "a.toml").write_text(job("a", when="now", shell=f"setsid {daemon} >/dev/null 2>&1 &"))
    [run] = await until((await serve(clock=None)).scheduler.history)
    assert run.outcome == "succeeded"
    (folder / "go").touch()
    await until((folder / "done").exists)


async def test_a_script_may_tidy_up_when_it_is_stopped(serve, folder):
    script = "trap ': > tidied' TERM; touch began; sleep 60 & wait"
    (folder / "a.toml").write_text(job("a", when="now", shell=script))
    service = await serve(clock=None)
    await until((folder / "began").exists)
    await service.stop()
    assert (folder / "tidied").exists()


@pytest.mark.parametrize(
    ("keys", "outcome"), [({}, "failed"), ({"interpreter": "sh"}, "succeeded")]
)
async def test_a_scripts_first_line_names_its_interpreter(serve, folder, keys, outcome):
    script = "#!/bin/sh -e\nfalse\ntrue"
    (folder / "a.toml").write_text(job("a", when="now", shell=script, retries=0, **keys))
    [run] = await until((await serve(clock=None)).scheduler.history)
    assert run.outcome == outcome


async def test_a_context_that_could_not_arrive_is_refused_with_its_file(serve, folder):
    terms = {"when": "every 1h", "shell": "pass", "context": "é" * 33_000}
    (folder / "a.toml").write_text(job("a", interpreter=sys.executable, **terms))
    (folder / "b.toml").write_text(job("b", **terms))
    service = await serve()
    [problem] = service.jobs.problems()
    assert "reaches only a shell" in str(problem)
    assert [timer.key for timer in await service.scheduler.timers()] == ["b"]


async def test_a_context_that_grows_too_large_fails_the_run(serve, folder, clock):
    script = "open('ran', 'w')"
    (folder / "a.toml").write_text(
        job("a", when="every 1s", shell=script, interpreter=sys.executable)
    )
    service = await serve()
    await service.scheduler.update("a", context="x" * 70_000)
    assert "reaches only a shell" in (await last_run(service, clock)).error
    assert not (folder / "ran").exists()
