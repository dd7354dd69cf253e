"""How a type checker matches the context in `call` with the handler's."""

from collections.abc import Callable
from typing import Any, Concatenate, Protocol, TypedDict, TypeVar, overload

from fluentsched.handlers.signature import Function
from fluentsched.model import Event, Run


class _Keys(TypedDict):
    pass


C = TypeVar("C")
D = TypeVar("D", bound=_Keys)
C_contra = TypeVar("C_contra", contravariant=True)
R_co = TypeVar("R_co", covariant=True)


class _Other(Run, list[Event]):
    """Fits the parameters that are not the context: `run`, `events` and `unschedule`."""

    def __call__(self) -> Any: ...


class _Second(Protocol[C_contra]):
    def __call__(self, first: Any, /, context: C_contra, *args: Any, **kwargs: Any) -> Any: ...


class _Context(Protocol[C_contra]):
    def __call__(self, *, context: C_contra) -> Any: ...


class _Ctx(Protocol[C_contra]):
    def __call__(self, *, ctx: C_contra) -> Any: ...


_First = Callable[Concatenate[C, ...], Any]
_AfterOther = Callable[Concatenate[_Other, C, ...], Any]

_Takes = (
    _First[C]
    | _AfterOther[C]
    | Callable[Concatenate[_Other, _Other, C, ...], Any]
    | _Second[C]
    | _Context[C]
    | _Ctx[C]
)

_TakesNone = (
    Callable[[], Any]
    | Callable[[_Other], Any]
    | Callable[[_Other, _Other], Any]
    | Callable[[_Other, _Other, _Other], Any]
)


class Call(Protocol[R_co]):
    @overload
    def __call__(self, handler: Function, *, connection: object = None) -> R_co: ...
    @overload
    def __call__(self, handler: _Takes[C], context: C, *, connection: object = None) -> R_co: ...
    # A literal's type is inferred before the handler is looked at, and is never a TypedDict.
    # In a union, `D` would fit anything.
    @overload
    def __call__(
        self, handler: _First[D], context: dict[str, Any], *, connection: object = None
    ) -> R_co: ...
    @overload
    def __call__(
        self, handler: _AfterOther[D], context: dict[str, Any], *, connection: object = None
    ) -> R_co: ...
    @overload
    def __call__(
        self, handler: str | _TakesNone, context: Any = None, *, connection: object = None
    ) -> R_co: ...
