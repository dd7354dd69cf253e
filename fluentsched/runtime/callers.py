"""Finding the user's code that called into the package."""

import inspect
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parents[1])


def depth_of_caller() -> int:
    """The `stacklevel` that makes a warning point at it."""
    frame, depth = inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return depth


def top_level_frame() -> FrameType | None:
    """The module or notebook cell that is being run. A thread may have none."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame
