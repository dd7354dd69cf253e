"""All that was released is still there, and is called in the same way. Additions are allowed."""

import ast
import dataclasses
import inspect
import json
from inspect import Parameter

import pytest

import fluentsched
from fluentsched import Scheduler
from fluentsched.jobfiles import JobFiles
from tests.release import command, surface
from tests.release.released import DATA

RELEASED = json.loads((DATA / "surface.json").read_text())

POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
NAMED = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


@pytest.fixture
async def busy(sqlite_url):
    scheduler = await surface.busy_scheduler(sqlite_url)
    yield scheduler
    await scheduler.stop()


def read_parameters(usage):
    """Defaults come back as their source text."""
    arguments = ast.parse(usage.replace("def ", "def f", 1) + ": ...").body[0].args
    for defaults in arguments.defaults, arguments.kw_defaults:
        defaults[:] = [each and ast.Constant(ast.unparse(each)) for each in defaults]
    function = eval(f"lambda {ast.unparse(arguments)}: None")
    return list(inspect.signature(function).parameters.values())


def still_serves(old, new):
    """Whether every call that fits the old usage means the same to the new one."""
    if "attribute" in (old, new) or old.startswith("async") != new.startswith("async"):
        return old == new
    olds, news = read_parameters(old), read_parameters(new)
    successors = []
    for place, was in enumerate(olds):
        heirs = [
            now
            for new_place, now in enumerate(news)
            if (was.kind not in VARIADIC or now.kind == was.kind)
            and (was.kind not in POSITIONAL or (now.kind in POSITIONAL and new_place == place))
            and (was.kind != was.VAR_POSITIONAL or new_place == place)
            and (was.kind not in NAMED or (now.kind in NAMED and now.name == was.name))
            and was.default in (was.empty, now.default)
        ]
        if not heirs:
            return False
        successors += heirs
    added = [now for now in news if now not in successors]
    return all(now.kind in VARIADIC or now.default is not now.empty for now in added)


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ("def (a, b=1, *more, c=2, d=None)", True),
        ("def (a=None, b=1, c=2)", True),
        ("async def (a, b=1, *, c=2)", False),
        ("def (z, b=1, *, c=2)", False),
        ("def (a, /, b=1, *, c=2)", False),
        ("def (a, z=0, b=1, *, c=2)", False),
        ("def (a, *, b=1, c=2)", False),
        ("def (a, b=0, *, c=2)", False),
        ("def (a, b=1)", False),
        ("def (a, b=1, *, c=2, d)", False),
        ("attribute", False),
    ],
)
def test_the_rule_for_signatures(new, verdict):
    assert still_serves("def (a, b=1, *, c=2)", new) is verdict


async def test_python_names_and_signatures(busy):
    today = await surface.python_names(busy)
    broken = {
        name: f"was {usage}, is {today.get(name, 'gone')}"
        for name, usage in RELEASED["python"].items()
        if name not in today or not still_serves(usage, today[name])
    }
    assert broken == {}


async def test_results_are_of_their_public_classes(busy):
    found = await surface.specimens(busy)
    for name in "Chain", "Subscription", "Timer", "Run", "Event", "Health":
        assert isinstance(found[name], getattr(fluentsched, name))
    for name in "Timer", "Run", "Event", "Health", "worker", "tally":
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(found[name], dataclasses.fields(found[name])[0].name, None)
    assert isinstance(found["page of timers"], list)
    assert isinstance(found["page of runs"], list)


def test_errors_are_caught_by_the_same_clauses():
    for name in "ParseError", "ChainError", "NeverFires", "ContextError":
        assert {fluentsched.FluentschedError, ValueError} <= {*getattr(fluentsched, name).__mro__}
    assert issubclass(fluentsched.StoreError, fluentsched.FluentschedError)
    assert issubclass(fluentsched.FluentschedError, Exception)


async def test_a_job_files_problem_has_its_fields(open_scheduler, tmp_path):
    file = tmp_path / "jobs.toml"
    file.write_text("[jobs")
    async with JobFiles(open_scheduler(":memory:"), [file]) as jobs:
        [problem] = jobs.problems()
    assert (problem.path, problem.line, type(problem.cause)) == (file, 1, str)


def test_commands_and_their_flags():
    today = command.parameters()
    for name, was in RELEASED["parameters"].items():
        now = today[name]
        assert now["takes"] == was["takes"] or (was["takes"], now["takes"]) == ("one", "many"), name
        assert was["required"] or now["default"] == was["default"], name
        assert was["variable"] in (None, now["variable"]), name
    commands = {name.split()[0] for name in RELEASED["parameters"]}
    for name, now in today.items():
        if now["required"] and name.split()[0] in commands:
            assert RELEASED["parameters"].get(name, {}).get("required"), f"{name} is now required"


async def test_the_commands_json(busy, sqlite_url):
    assert set(RELEASED["json"]) - set(command.json_keys(sqlite_url)) == set()


async def test_metrics_and_their_labels(busy):
    assert set(RELEASED["metrics"]) - set(await surface.metrics(busy)) == set()


async def test_the_pages_views(busy):
    shown = {
        "/?span=day": "note",
        "/timers?prefix=hour&handler=note&state=scheduled": "hourly",
        "/timer?key=orders": "orders",
        "/history?key=hourly&outcome=succeeded": "hourly",
        "/try?expression=every+2h": "Every 2 hours",
        "/metrics": "fluentsched_workers",
    }
    async with surface.visitor(busy) as client:
        for route, words in shown.items():
            response = await client.get(route)
            assert (response.status_code, words in response.text) == (200, True), route
        report = (await client.get("/healthz?max_late=5")).json()
    assert report.items() >= {"healthy": True, "problems": [], "workers": 1, "late": 0}.items()


async def test_the_pages_actions(busy):
    async with surface.visitor(busy, token="sesame") as client:
        client.headers["Origin"] = "http://localhost"
        assert (await client.get("/timers")).status_code == 401
        assert (await client.post("/sign-in", data={"token": "sesame"})).status_code == 303

        async def act(action):
            return (await client.post(f"/{action}?key=hourly")).status_code

        assert (await act("pause"), (await busy.get("hourly")).paused) == (303, True)
        assert (await act("resume"), (await busy.get("hourly")).paused) == (303, False)
        assert (await act("trigger"), await act("retry")) == (303, 409)
        assert (await act("unschedule"), await busy.get("hourly")) == (303, None)


@pytest.mark.parametrize("kind", RELEASED["migrations"])
def test_the_first_migration_is_as_it_was_released(kind):
    released = RELEASED["migrations"][kind]
    words = Scheduler(kind).migration_sql().split()
    assert released["sha256"] in (
        surface.migration_digest(words[start : start + released["words"]])
        for start, word in enumerate(words)
        if word == released["opening"]
    )
