"""Which edition of a zone's rules this process has."""

import zoneinfo
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from pathlib import Path


@cache
def zone_edition(zone: str) -> str:
    """A digest of the file that `zoneinfo` reads, likewise once. A fixed offset has none."""
    for folder in [*map(Path, zoneinfo.TZPATH), files("tzdata.zoneinfo")]:
        with suppress(OSError):
            return blake2b(folder.joinpath(zone).read_bytes(), digest_size=4).hexdigest()
    return ""
