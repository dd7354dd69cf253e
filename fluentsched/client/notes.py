"""Small JSON values that are kept in the store by name, and outlive any timer."""

import json
from typing import Any

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import check_name
from fluentsched.errors import ContextError


async def read(client: StoreClient) -> dict[str, Any]:
    bodies = await client.read(client.store.notes)
    return {name: json.loads(body) for name, body in bodies.items()}


async def write(client: StoreClient, name: str, value: Any) -> None:
    check_name(name, "note's name")
    try:
        body = None if value is None else json.dumps(value, allow_nan=False)
    except (RecursionError, TypeError, ValueError) as error:
        raise ContextError(f"the note {name!r:.60} is not JSON: {error}") from None
    await client.read(client.store.note, name, body)
