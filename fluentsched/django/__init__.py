"""A Django app: put "fluentsched.django" in `INSTALLED_APPS`, and import `scheduler` from here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fluentsched.django.project import scheduler
    from fluentsched.django.tasks import TaskBackend

__all__ = ["TaskBackend", "scheduler"]

# Loaded on first use, since they read the settings.
_MODULES = {"TaskBackend": "tasks", "scheduler": "project"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
