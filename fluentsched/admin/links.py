"""Addresses within the page. All are relative, so no mount path or proxy can break them.

A key travels in the query: in a path, clients would tidy away its slashes and dots.
"""

from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request

_VIEWS = ("", "timers", "timer", "context", "failures", "history", "try")


def link(view: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"./{view}?{urlencode(given)}" if given else f"./{view}"


def place(request: Request) -> str:
    """The path below the mount point, without the first slash."""
    path: str = request.scope["path"]
    return path.removeprefix(f"{request.scope.get('root_path', '')}/").removeprefix("/")


def top(request: Request) -> str:
    """The way up to the overview. Only a mistyped address is any deeper."""
    return "../" * place(request).count("/")


def here(request: Request, **changes: object) -> str:
    query = {**request.query_params, "did": None, "count": None, **changes}
    return link(place(request), **query)


def way_back(request: Request, **changes: object) -> str:
    """The view that a form was sent from. It is rebuilt, so that it cannot lead elsewhere."""
    view, _, query = request.query_params.get("back", "").removeprefix("./").partition("?")
    return link(view if view in _VIEWS else "", **{**dict(parse_qsl(query)), **changes})
