"""The targets of `run`: from its words to schedulers and job files."""

import importlib
import importlib.util
import re
import sys
import sysconfig
import traceback
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import fluentsched
from fluentsched import Scheduler, Shards, SyncScheduler, SyncShards
from fluentsched.cli.output import BadInput

_JOB_SUFFIXES = (".toml", ".noth")
_FILE = re.compile(r"(?P<source>.+\.py)(:(?P<name>\w+))?", re.IGNORECASE | re.DOTALL)
_MODULE = re.compile(r"(?P<source>\w+(\.\w+)*)(:(?P<name>\w+))?")
_FORMS = "app.py, pkg.module:scheduler, a .toml or .noth file, or a folder"
_LIBRARIES = (
    "<",  # As in <frozen importlib._bootstrap>.
    *fluentsched.__path__,
    *map(sysconfig.get_path, ("stdlib", "purelib")),
)


class Program(NamedTuple):
    source: Path | str
    """This is a file, or the name of a module."""
    name: str | None


class Targets(NamedTuple):
    programs: list[Program]
    job_paths: list[Path]


def classify(words: list[str]) -> Targets:
    """Sort the words into programs and job files, and import nothing."""
    targets = Targets([], [])
    for word in dict.fromkeys(words):
        path = Path(word)
        if path.suffix.lower() in _JOB_SUFFIXES or _is_job_folder(word):
            targets.job_paths.append(_existing(path))
        elif match := _FILE.fullmatch(word):
            targets.programs.append(Program(_existing(Path(match["source"])), match["name"]))
        elif match := _MODULE.fullmatch(word.removesuffix("/")):
            targets.programs.append(Program(match["source"], match["name"]))
        else:
            raise BadInput(f"cannot run {word!r}: a target is {_FORMS} that exists")
    return targets


def load(program: Program) -> Scheduler | Shards:
    source, name = program
    try:
        module = _import_file(source) if isinstance(source, Path) else _import_module(source)
    except (Exception, SystemExit) as error:
        raise BadInput(f"cannot load {source}: {_cause(error)}") from None
    named = vars(module).items()
    kinds = Scheduler, SyncScheduler, Shards, SyncShards
    found = {key: each.sync.aio for key, each in named if isinstance(each, kinds)}
    # A `.sync` of another store, beside a scheduler, is most likely there only to set timers.
    foremost = {e for _, e in named if isinstance(e, Scheduler | Shards)} or {*found.values()}
    foremost -= {
        one for each in found.values() if isinstance(each, Shards) for one in each.values()
    }
    if name is None and len(foremost) == 1:
        return foremost.pop()
    for key in [name] if name else ["scheduler", "shards"]:
        if key in found:
            return found[key]
    if not found:
        raise BadInput(f"{source} has no Scheduler at its top level")
    choices = " or ".join(f"{source}:{key}" for key in found)
    problem = f"no Scheduler named {name!r}" if name else "several schedulers"
    raise BadInput(f"{source} has {problem}; run {choices}")


def _is_job_folder(word: str) -> bool:
    """Return whether the word names a folder that is not a package."""
    try:
        return bool(word) and Path(word).is_dir() and not Path(word, "__init__.py").exists()
    except OSError as error:
        raise BadInput(f"cannot run {word}: {error.strerror}") from None


def _existing(path: Path) -> Path:
    try:
        path.stat()
    except OSError as error:
        raise BadInput(f"cannot run {path}: {error.strerror}") from None
    return path.absolute()  # A target may change the working directory as it loads.


def _import_module(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import a file under its own name if that is free, so its neighbours get this same copy."""
    _search_first(path.parent)
    name = path.stem
    while taken := sys.modules.get(name):
        if getattr(taken, "__file__", None) == str(path):
            return taken
        name += "_"
    loader = SourceFileLoader(name, str(path))
    spec = ModuleSpec(name, loader, origin=str(path))
    spec.has_location = True
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _cause(error: BaseException) -> str:
    """Name the exception, and the last line of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"
