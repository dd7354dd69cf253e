"""The workers that have stopped, but still wait for the threads of their handlers."""

from typing import Protocol


class _Worker(Protocol):
    def give_up_stragglers(self) -> None: ...


workers: set[_Worker] = set()


def give_up() -> None:
    for worker in list(workers):
        worker.give_up_stragglers()
