"""Small JSON values that are kept in the store by name, and outlive any timer.

Release 0.1.0 takes every note for a job file's. So those are stored as it wrote them, and any other
is dressed as that of a file with no jobs.
"""

import json
from typing import Any

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import check_name
from fluentsched.errors import ContextError

_OF_A_FILE = "fluentsched:file:"
_OTHER = "note:"


async def read(client: StoreClient) -> dict[str, Any]:
    bodies = await client.read(client.store.notes)
    return dict(_from_stored(name, json.loads(body)) for name, body in bodies.items())


async def write(client: StoreClient, name: str, value: Any) -> None:
    stored_name, stored = _to_stored(check_name(name, "note's name"), value)
    try:
        body = None if value is None else json.dumps(stored, allow_nan=False)
    except (RecursionError, TypeError, ValueError) as error:
        raise ContextError(f"the note {name!r:.60} is not JSON: {error}") from None
    await client.read(client.store.note, stored_name, body)


def _to_stored(name: str, value: Any) -> tuple[str, Any]:
    if name.startswith(_OF_A_FILE):
        return name.removeprefix(_OF_A_FILE), value
    return _OTHER + name, {"file": "", "jobs": {}, "value": value}


def _from_stored(name: str, stored: Any) -> tuple[str, Any]:
    if name.startswith(_OTHER):
        return name.removeprefix(_OTHER), stored["value"]
    return _OF_A_FILE + name, stored
