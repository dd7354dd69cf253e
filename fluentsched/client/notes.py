"""Small JSON values that are kept in the store by name, and outlive any timer."""

import json
from functools import partial
from typing import Any

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import check_name
from fluentsched.errors import ContextError
from fluentsched.stores import declarations


async def read(client: StoreClient) -> dict[str, Any]:
    texts = await client.read(declarations.notes, client.store)
    return {name: json.loads(text) for name, text in texts.items()}


async def write(client: StoreClient, name: str, value: Any) -> None:
    check_name(name, "note's name")
    try:
        text = None if value is None else json.dumps(value, allow_nan=False)
    except (RecursionError, TypeError, ValueError) as error:
        raise ContextError(f"the note {name!r:.60} is not JSON: {error}") from None
    await client.perform_apart(partial(declarations.set_note, name, text))
