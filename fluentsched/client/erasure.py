"""Forgetting someone."""

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import check_name
from fluentsched.errors import ChainError, StoreError
from fluentsched.stores import erasure
from fluentsched.stores.erasure import Subject
from fluentsched.stores.statements import Statements


async def forget(client: StoreClient, subject: Subject, connection: object) -> int:
    given = {what: name for what, name in subject._asdict().items() if name is not None}
    if not given:
        raise ChainError("say whom to forget: give a key, a prefix or an entity")
    for what, name in given.items():
        check_name(name, what)

    def verb() -> Statements[int]:
        return erasure.forget(client.store.sql, subject, client.now())

    if external := client.external(connection):
        await client.ready_to_write(external=external)
        return await external.perform(verb)
    count = await client.perform_apart(verb)
    try:
        await client.ask(client.store.scrub)
    except StoreError as error:
        message = f"the rows are gone, but their bytes are not, so forget them again: {error}"
        raise StoreError(message, maybe_stored=True) from error
    return count
