"""What views and actions are given and give back, in the terms of no web framework."""

from collections.abc import Mapping
from http import HTTPStatus

Fields = Mapping[str, str]
"""A query, or a query together with a posted form."""


class View:
    """A template, and what to fill it with."""

    def __init__(self, template: str, code: int = HTTPStatus.OK, /, **values: object) -> None:
        self.template = template
        self.code = code
        self.values = values


class Refusal(Exception):
    """A request that is not carried out, and why."""

    def __init__(self, code: int, cause: str) -> None:
        super().__init__(cause)
        self.code = code
