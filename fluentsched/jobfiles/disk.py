"""Job files on disk: finding, reading, watching and replacing them. All I/O here blocks."""

import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fluentsched import Scheduler
from fluentsched.jobfiles import nothfile, tomlfile
from fluentsched.jobfiles.model import Invalid, Job, JobFile, Problem

SUFFIXES = (".toml", ".noth")
LARGEST_FILE = 256 * 1024

Content = bytes | Problem | None
"""It is a file's bytes, or why they are not known, or None if its folder shows it to be gone."""

QUIET_SECONDS = 0.2
"""A change must stand this long before it is acted on."""

LOSS_SECONDS = 5.0
"""A change that a save still under way would explain must stand this long."""


def look(targets: Sequence[Path], known: Collection[Path]) -> dict[Path, Content]:
    """Read the targets' files, including those of `known` that were theirs."""
    contents: dict[Path, Content] = {}
    for target in targets:
        try:
            if target.suffix.lower() in SUFFIXES and not target.is_dir():
                contents[target] = _read(target) if target in set(target.parent.iterdir()) else None
                continue
            present = {path: _read(path) for path in target.iterdir() if _is_job_file(path)}
            contents |= {path: None for path in known if path.parent == target} | present
        except OSError as error:
            cause = f"cannot read the folder: {error.strerror}"
            if isinstance(error, NotADirectoryError):
                cause = f"this is not a folder, nor a file that ends in {' or '.join(SUFFIXES)}"
            theirs = [target, *(path for path in known if path.parent == target)]
            contents |= dict.fromkeys(theirs, Problem(target, None, cause))
    return contents


def is_another_file(other: Path, path: Path) -> bool:
    try:
        return not other.samefile(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def replace(path: Path, old: bytes, new: bytes) -> bool:
    """Replace a file atomically, only if it still holds `old`. Return whether it did."""
    try:
        real = path.resolve(strict=True)  # A symlink must stay one.
        with _locked(real.parent) as folder, _draft(real, new) as draft:
            if _read(real) != old:
                return False
            draft.replace(real)
            os.fsync(folder)
            return True
    except OSError as error:
        raise Invalid(f"cannot write the file: {error.strerror}") from None


def _is_job_file(path: Path) -> bool:
    # Editors' swap, lock and backup files are hidden, or have another ending.
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def _read(path: Path) -> bytes | Problem:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would hang.
            return Problem(path, None, "this is not a regular file")
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        return Problem(path, None, f"cannot read the file: {error.strerror}")
    if len(content) > LARGEST_FILE:
        return Problem(path, None, f"a job file has at most {LARGEST_FILE // 1024} KiB")
    return content


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Lock a folder against other workers. A lock on the file would be lost with the file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _draft(original: Path, content: bytes) -> Iterator[Path]:
    status = original.stat()
    if not status.st_mode & 0o222:  # A rename would not mind, but its owner would.
        raise Invalid("cannot write the file: it is read-only")
    descriptor, name = tempfile.mkstemp(prefix=".fluentsched-", dir=original.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            for owner in (-1, status.st_gid), (status.st_uid, -1):
                with suppress(PermissionError):
                    os.fchown(descriptor, *owner)
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


class WatchedFile:
    """It follows one file, and knows when a change can be taken for what its author meant."""

    def __init__(self, scheduler: Scheduler, path: Path) -> None:
        self.path = path
        self.content: Content = None
        self.reading: JobFile | Problem | None = None
        """This is what it says now, or None if it is gone."""
        self.served: JobFile | None = None
        """This is what it said when it was last valid, which is what runs."""
        self.problem: Problem | None = None
        self.is_new = True
        """It is true while `reading` has yet to be acted on."""
        self.looked_at = 0.0
        """The latest look at it began then. What it holds since is not known."""
        self._scheduler = scheduler
        self._since = time.monotonic()

    @property
    def jobs(self) -> Mapping[str, Job]:
        return self.reading.jobs if isinstance(self.reading, JobFile) else {}

    def see(self, content: Content) -> None:
        """Take in a change."""
        self.reading = self._parse(content) if isinstance(content, bytes) else content
        self.content, self.is_new, self._since = content, True, time.monotonic()

    def rewrite(self, content: bytes) -> bool:
        """Write new content. Return False, and write nothing, if the file has changed unseen."""
        if content == self.content:
            return True
        if not (isinstance(self.content, bytes) and replace(self.path, self.content, content)):
            return False
        self.see(content)
        self._since = float("-inf")  # It is known to be whole.
        return True

    def is_settled(self, stored: Collection[str]) -> bool:
        """Return whether its change has stood long enough, given its keys in the store."""
        drops_jobs = not isinstance(self.reading, Problem) and set(stored) - self.jobs.keys()
        is_doubtful = drops_jobs or self._missing_end(self.content)
        return self.looked_at - self._since >= (LOSS_SECONDS if is_doubtful else QUIET_SECONDS)

    def _missing_end(self, content: Content) -> bytes:
        """Return what followed in the served version, if this one is only its beginning."""
        if self.served and isinstance(content, bytes) and self.served.content.startswith(content):
            return self.served.content[len(content) :]
        return b""

    def _parse(self, content: bytes) -> JobFile | Problem:
        if not content.removeprefix("\ufeff".encode()).strip():
            return Problem(self.path, None, "the file is empty; to end its jobs, delete it")
        reader = nothfile if self.path.suffix.lower() == ".noth" else tomlfile
        try:
            file: JobFile = reader.read(self._scheduler, self.path, content)
        except Invalid as error:
            return error.at(self.path)
        except Exception as error:  # One file must never take the others down with it.
            cause = str(error) or type(error).__name__
            return Problem(self.path, None, f"cannot read the file: {cause}")
        rest_of_line = self._missing_end(content).partition(b"\n")[0].strip()
        drops_jobs = self.served and self.served.jobs.keys() - file.jobs.keys()
        if drops_jobs and rest_of_line and not content.endswith(b"\n"):
            cause = "the file breaks off in mid-line; if it is whole, end it with a line break"
            return Problem(self.path, content.count(b"\n") + 1, cause)
        return file
