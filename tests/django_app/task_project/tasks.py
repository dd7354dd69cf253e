"""Becomes the example project's shop/tasks.py."""

import asyncio

from django.contrib.auth.models import Group

from fluentsched.django.tasks import base

task = base.task


class Declined(Exception):
    pass


@task
def add(a, b=0):
    return a + b


@task
def echo(value):
    return value


@task(queue_name="mail")
async def count_groups():
    await asyncio.sleep(0)
    return await Group.objects.acount()


@task(takes_context=True)
def introspect(context, succeed_at=1):
    if context.attempt < succeed_at:
        raise Declined("not yet")
    seen = introspect.using(backend=context.task_result.backend).get_result(context.task_result.id)
    return [context.attempt, context.task_result.id, seen.status, seen.attempts]


@task
def misbehave(how):
    if how == "chained":
        try:
            {}["missing"]
        except KeyError as error:
            raise Declined("Traceback (most recent call last):\nOSError: no") from error
    if how == "group":
        raise ExceptionGroup("several", [Declined()])
    if how == "exit":
        raise SystemExit(1)
    return {"object": object(), "huge": "x" * 2**20}[how]


@task(backend="immediate", priority=5)
def visitor():
    return "came"


def undeclared():
    raise AssertionError("this is no task")
