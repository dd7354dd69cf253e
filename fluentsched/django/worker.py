"""What `run` loads. A worker that `--workers` spawns has yet to set Django up."""

import django
from django.apps import apps

if not apps.ready:
    django.setup()

from fluentsched.django import scheduler

__all__ = ["scheduler"]
