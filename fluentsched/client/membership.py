"""Which shard a store is. It records that at first use, and refuses a process that disagrees."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from fluentsched.errors import StoreError
from fluentsched.runtime.threads import Threads
from fluentsched.stores import shards
from fluentsched.stores.declarations import SHARD_NOTE
from fluentsched.stores.store import Store


class Misplaced(StoreError):
    """The store is another shard, or one of another set, so trying again would not help."""


class Membership(NamedTuple):
    name: str
    stores: Callable[[], Mapping[str, Store]]
    """It gives the stores of all the shards, by name."""

    @property
    def record(self) -> str:
        """What the store keeps. This is a stored format."""
        return json.dumps({"name": self.name, "names": sorted(self.stores())})

    def enrol(self) -> None:
        """Check the store's record, or make it. This blocks."""
        store = self.stores()[self.name]
        if (found := shards.record(store)) is None:
            self.check_the_others()
            found = store.perform("many", partial(shards.keep_first, self.record))
        self.check(found)

    def check(self, record: str) -> None:
        stores, found = self.stores(), json.loads(record)
        location = stores[self.name].location
        if found["names"] != sorted(stores):
            raise Misplaced(
                f"{location} is one of the shards {_listed(found['names'])}, but this process has "
                f"{_listed(sorted(stores))}, so it would look for timers in the wrong place; "
                "give the names that were first used"
            )
        if found["name"] != self.name:
            raise Misplaced(
                f"{location} is the shard {found['name']!r}, so it cannot be {self.name!r}; "
                "check that no two URLs are swapped, or lead to one store. If they did at its "
                f"first use, set its note {SHARD_NOTE!r} to None"
            )

    def check_the_others(self) -> None:
        """An empty store cannot tell that it is being added to a set, but the set can. This blocks.

        The first record to arrive decides, so a shard that is down is rarely waited for.
        """
        others = {name: store for name, store in self.stores().items() if name != self.name}
        answers: SimpleQueue[tuple[str, str | None]] = SimpleQueue()

        def ask(name: str, store: Store) -> None:
            found = None
            try:
                found = shards.record(store) if store.may_exist else None
            except StoreError:
                pass  # It is checked when it is back.
            finally:
                answers.put((name, found))

        threads = Threads("shards", most=len(others))
        for name, store in others.items():
            threads.start(partial(ask, name, store))
        for _ in others:
            name, found = answers.get()
            if found is not None:
                self._replace(name=name).check(found)
                return


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
