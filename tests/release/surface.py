"""What a program can see of whichever fluentsched is imported, as plain data."""

import hashlib
import inspect
import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

import fluentsched
from fluentsched import Scheduler, admin, dbus, jobfiles, testing

MODULES = fluentsched, admin, dbus, jobfiles, testing

_PROTOCOLS = {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__"}
_UNDOCUMENTED = {"FakeClock.followers", "FakeClock.handler_errors", "FakeClock.instant"}


async def busy_scheduler(url):
    """Started, with one of everything that has a snapshot or a metric."""
    clock = testing.FakeClock("2027-01-01T00:00Z")
    scheduler = Scheduler(url, timezone="UTC", clock=clock)
    scheduler.handler(name="note")(lambda events: None)
    await scheduler.start()
    await scheduler.every("1h").with_key("hourly").call("note")
    await scheduler.subscribe("order").with_key("orders").call("note")
    await clock.advance("1h")
    return scheduler


async def specimens(scheduler):
    """Instances, since many of their classes have no public name."""
    health, [tally] = await scheduler.health(), await scheduler.tallies()
    return {
        "Scheduler": scheduler,
        "Scheduler.sync": scheduler.sync,
        "Chain": scheduler.now(),
        "sync Chain": scheduler.sync.now(),
        "Subscription": scheduler.subscribe(),
        "sync Subscription": scheduler.sync.subscribe(),
        "Timer": await scheduler.get("hourly"),
        "Run": (await scheduler.history())[0],
        "Event": await scheduler.publish("unheard"),
        "Health": health,
        "worker": health.workers[0],
        "tally": tally,
        "histogram": tally.lateness,
        "page of timers": await scheduler.timers(),
        "page of runs": await scheduler.history(),
        "StoreError": fluentsched.StoreError("down"),
        "FakeClock": testing.FakeClock(),
        "JobFiles": jobfiles.JobFiles(Scheduler(":memory:"), []),
    }


async def python_names(scheduler):
    """Each public name, and how it is called."""
    found = {
        f"{module.__name__}.{name}": _usage(getattr(module, name))
        for module in MODULES
        for name in module.__all__
    }
    for label, specimen in (await specimens(scheduler)).items():
        inherited = {*dir(list), *dir(Exception)} if isinstance(specimen, list | Exception) else ()
        for name in dir(specimen):
            is_public = name in _PROTOCOLS or not name.startswith("_")
            if is_public and name not in inherited and f"{label}.{name}" not in _UNDOCUMENTED:
                found[f"{label}.{name}"] = _usage(getattr(specimen, name))
    return found


def _usage(thing):
    if not (inspect.isroutine(thing) or inspect.isclass(thing)):
        return "attribute"
    if inspect.isclass(thing) and not inspect.isfunction(thing.__init__):
        return "def (*args)"  # An exception that adds nothing to its base.
    bare = inspect.Signature([_bare(each) for each in inspect.signature(thing).parameters.values()])
    return f"{'async ' if inspect.iscoroutinefunction(thing) else ''}def {bare}"


def _bare(parameter):
    """Without its annotation, and with `...` for a default that is no literal."""
    default = parameter.default
    if not (default is parameter.empty or isinstance(default, str | int | float | tuple | None)):
        default = ...
    return parameter.replace(annotation=parameter.empty, default=default)


def migration_digest(words):
    """Of SQL that is split at white space, so that only its layout may change."""
    return hashlib.sha256(" ".join(words).encode()).hexdigest()


async def metrics(scheduler):
    """Each series' type and labels, and the label values that dashboards select by."""
    async with visitor(scheduler) as client:
        text = (await client.get("/metrics")).text
    return sorted(
        f"{family.type} {sample.name} {json.dumps(sample.labels, sort_keys=True)}".replace('"', "")
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    )


def visitor(scheduler, **options):
    transport = httpx.ASGITransport(admin.create_app(scheduler, **options))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost")
