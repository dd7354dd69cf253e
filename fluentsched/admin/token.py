"""The secret that opens the page, as a bearer token or as a cookie made from it."""

import hmac

from starlette.requests import Request
from starlette.responses import Response

from fluentsched import FluentschedError

LONGEST_TOKEN = 1_000


def check_token(token: str) -> str:
    """Return the token without the line end that one read from a file has."""
    if isinstance(token, str) and not token.strip():
        # This is more often a secret that failed to load than a wish to let everyone in.
        raise FluentschedError("the admin token is empty; check where it is read from")
    token = token.strip() if isinstance(token, str) else ""
    if not (0 < len(token) <= LONGEST_TOKEN and token.isascii() and token.isprintable()):
        raise FluentschedError(
            f"the admin token is a string of 1 to {LONGEST_TOKEN:,} printable ASCII characters"
        )
    return token


class Token:
    def __init__(self, secret: str) -> None:
        self._secret = check_token(secret)
        # All ports of a host share their cookies, so each token has a name of its own.
        self._cookie_name = f"fluentsched_{self._derive('name')[:8]}"
        self._cookie = self._derive("value")

    def matches(self, text: str) -> bool:
        return _same(text.strip(), self._secret)

    def admits(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.matches(given):
            return True
        return _same(request.cookies.get(self._cookie_name, ""), self._cookie)

    def remember(self, request: Request, response: Response) -> None:
        self._set_cookie(request, response, self._cookie, None)

    def forget(self, request: Request, response: Response) -> None:
        self._set_cookie(request, response, "", 0)

    def _set_cookie(
        self, request: Request, response: Response, value: str, age: int | None
    ) -> None:
        # With no path, a browser keeps the cookie to wherever the page is mounted.
        secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie_name, value, age, path=None, secure=secure, httponly=True)

    def _derive(self, purpose: str) -> str:
        return hmac.digest(self._secret.encode(), purpose.encode(), "sha256").hex()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
