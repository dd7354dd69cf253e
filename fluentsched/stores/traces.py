"""The span in which a timer was set. It is kept among its options, so others pay nothing for it."""

import re

_TRACE = re.compile(r',?"traceparent":"[^"]*"')


def with_trace(options: str, traceparent: str) -> str:
    return f'{options[:-1]}{"," * (options != "{}")}"traceparent":"{traceparent}"}}'


def without_trace(options: str) -> str:
    """Return the options that say how a timer runs. Only a change in these is a change of it."""
    return _TRACE.sub("", options) if "traceparent" in options else options
