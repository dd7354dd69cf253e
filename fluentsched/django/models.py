"""Django's permissions belong to a model, so here is one. It has no table."""

from typing import Any

from django.db import models


class _NoRows(models.Manager):
    """`dumpdata` and its like read every model, and must find no rows here."""

    def get_queryset(self) -> Any:
        return super().get_queryset().none()


class Timer(models.Model):
    key = models.TextField(primary_key=True)

    objects = _NoRows()

    class Meta:
        managed = False
        default_permissions = ("view", "change")
