"""A subscription has a handler fire on events."""

from __future__ import annotations

from typing import Any, Self, TypeVar, get_args

from fluentsched.chain import Owner
from fluentsched.choices import IfExists
from fluentsched.codec.checks import check_choice, check_name
from fluentsched.codec.events import check_interest
from fluentsched.codec.options import Options
from fluentsched.codec.plan import Plan
from fluentsched.errors import ChainError
from fluentsched.handlers.signature import Function, matched
from fluentsched.model import Timer
from fluentsched.runtime.threads import run_blocking
from fluentsched.syntax import DurationLike, Interest, read_duration

F = TypeVar("F", bound=Function)


def plan_for(type: str | None, entity: str | None, ancestor: str | None, exclude_own: bool) -> Plan:
    if callable(type):
        raise ChainError("as a decorator, subscribe needs its brackets: @scheduler.subscribe()")
    interest = check_interest(Interest(type, entity, ancestor, exclude_own))
    return Plan(options=Options(events=interest))


class Terms:
    """This is all that both kinds of subscription share: everything but how they are stored."""

    __slots__ = ("_owner", "_plan")

    def __init__(self, owner: Owner, plan: Plan) -> None:
        self._owner = owner
        self._plan = plan

    def in_batches(self, size: int, within: DurationLike = "1s") -> Self:
        """Give the handler `size` events at once, or fewer when the oldest has waited `within`."""
        return self._with(batch=size, within=read_duration(within).nominal_micros)

    def ack_limit(self, count: int) -> Self:
        """Have at most this many events out at once. The default, one batch, keeps their order."""
        return self._with(ack_limit=count)

    def with_key(self, key: str, if_exists: IfExists = "update") -> Self:
        """Name the subscription. Setting it again keeps its backlog."""
        check_choice(if_exists, get_args(IfExists), "if_exists")
        plan = self._plan._replace(key=check_name(key, "key"), if_exists=if_exists)
        return type(self)(self._owner, plan)

    withKey = with_key
    """Another name for `with_key`."""

    def explain(self) -> str:
        """Return the subscription in English."""
        return self._interest.explain()

    def __call__(self, function: F) -> F:
        """As a decorator: register the function, and declare a subscription that calls it."""
        if not callable(function):
            raise ChainError(
                f"this decorates a function; to subscribe, use .call({function!r:.60})"
            )
        self._owner._declare(self._plan, function)
        return function

    def __str__(self) -> str:
        return self._plan.text

    def __repr__(self) -> str:
        key = "" if self._plan.key is None else f" with key {self._plan.key!r}"
        return f"<Subscription {self.explain()!r}{key}>"

    @property
    def _interest(self) -> Interest:
        return self._plan.options.events or Interest()

    def _with(self, **terms: Any) -> Self:
        options = Options(events=check_interest(self._interest._replace(**terms)))
        return type(self)(self._owner, self._plan._replace(options=options))


class Subscription(Terms):
    """It says which events a handler fires on. Each step returns a new subscription."""

    __slots__ = ()

    @matched
    async def call(
        self, handler: str | Function, context: Any = None, *, connection: object = None
    ) -> Timer:
        """Store the subscription. It gets the events that are published from now on."""
        return await self._owner._set(self._plan, handler, context, connection)


class SyncSubscription(Terms):
    """This subscription began at `scheduler.sync`, so `call` needs no `await`."""

    __slots__ = ()

    @matched
    def call(
        self, handler: str | Function, context: Any = None, *, connection: object = None
    ) -> Timer:
        """Store the subscription. It gets the events that are published from now on."""
        return run_blocking(self._owner._set(self._plan, handler, context, connection))
