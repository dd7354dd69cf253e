"""Holds any number of rows, in flat memory, until they are stored in one transaction."""

import marshal
from collections.abc import Callable, Iterator
from typing import IO, Any, Generic, TypeVar

from fluentsched.errors import StoreError

R = TypeVar("R", bound=tuple[Any, ...])

_BATCH_ROWS = 2_048
_BATCH_CHARACTERS = 4 << 20


class BulkBuffer(Generic[R]):
    """Reading the caller's items first means that a slow or failing generator holds no lock.

    Rows keep their order. If it `is_keyed`, no two of a batch have the same first field.
    """

    def __init__(self, make: Callable[[Any], R], *, is_keyed: bool = True) -> None:
        self._is_keyed = is_keyed
        self._make = make
        self.count = 0
        self._batch: dict[object, R] = {}
        self._characters = 0
        self._file: IO[bytes] | None = None

    def add(self, row: R, characters: int = 0) -> bool:
        """Return whether a batch was just closed: a good moment to let other tasks run."""
        name = row[0] if self._is_keyed else self.count
        closes = (
            len(self._batch) == _BATCH_ROWS
            or self._characters > _BATCH_CHARACTERS
            or name in self._batch
        )
        if closes:
            self._spill()
        self._batch[name] = row
        self._characters += characters
        self.count += 1
        return closes

    def __iter__(self) -> Iterator[list[R]]:
        if self._file is not None:
            self._file.seek(0)
            while size := int.from_bytes(self._file.read(8)):
                yield list(map(self._make, marshal.loads(self._file.read(size))))
        yield list(self._batch.values())

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _spill(self) -> None:
        import tempfile

        packed = marshal.dumps(list(map(tuple, self._batch.values())))
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(len(packed).to_bytes(8) + packed)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"no room to gather the timers: {error}; nothing was stored"
            ) from error
        self._batch = {}
        self._characters = 0
