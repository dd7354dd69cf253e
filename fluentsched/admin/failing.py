"""Which open failures a query means, for the Failures view and its buttons alike."""

from fluentsched import Scheduler
from fluentsched.admin.answers import Fields
from fluentsched.admin.text import identity
from fluentsched.model import FailureGroup

MOST_GROUPS = 5_000


async def groups(scheduler: Scheduler, fields: Fields) -> list[FailureGroup]:
    """An error may be too long for an address, so `group` is a digest."""
    found = await scheduler.failure_groups(
        prefix=fields.get("prefix"), handler=fields.get("handler") or None, limit=MOST_GROUPS
    )
    wanted = fields.get("group")
    return [each for each in found if not wanted or identity(each.handler, each.error) == wanted]


async def selections(scheduler: Scheduler, fields: Fields) -> list[tuple[str, str | None]]:
    """Handlers, each with an error or None for any. The API acts on no more than that at once."""
    is_narrow = bool(fields.get("group"))
    found = await groups(scheduler, fields)
    return list(dict.fromkeys((each.handler, each.error if is_narrow else None) for each in found))
