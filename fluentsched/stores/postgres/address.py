"""Turning a PostgreSQL URL, as any client writes it, into libpq's options.

No message here repeats the URL, since it may hold a password.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_plus

from psycopg import ProgrammingError, pq
from psycopg.conninfo import conninfo_to_dict

from fluentsched.errors import StoreError

Keywords = dict[str, str]

_URL = re.compile(
    r"""\w+://
    (?: (?P<user> [^:/?]*? ) (?: :(?!\d+\?\w+=) (?P<password> [^/@]* (?:@[^/?@]*)* ) )? @ )?
    (?P<hosts> [^/?@]* ) (?P<path> /[^?@\#]* )? (?: \? (?P<query> .* ) )?""",
    re.VERBOSE | re.DOTALL,
)
_SWALLOWED_PASSWORD = re.compile(r"(password|pwd)\s*=|://.*:.*@", re.IGNORECASE)
_LIBPQ = {option.keyword.decode() for option in pq.Conninfo.parse(b"")}
_KEYWORD_VALUED = ("ssl", "sslmode", "sslaccept", "channel_binding", "gssencmode", "pgbouncer")
_SSL_MODES = dict.fromkeys(("true", "1", "no-verify"), "require")
_SSL_MODES |= dict.fromkeys(("false", "0"), "disable")
_TLS_STRENGTHS = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")

# They tune another client's pool or cache, or how it is shown dates, and mean nothing here.
_PASSED_OVER = re.compile(
    r"pgbouncer|(prepared_)?statement_cache\w*|prepared_statement\w*|connection_limit|pool"
    r"|(pool|socket)_timeout|max_(idle_)?connection_lifetime|supa|workaround|uselibpqcompat"
    r"|client_encoding|timezone|datestyle"
)
_REFUSED = {
    "replication": "a replication connection cannot keep timers",
    "sslidentity": "give the certificate and its key as PEM files, in sslcert and sslkey",
}

_MALFORMED = (
    "cannot read the PostgreSQL URL: it is postgresql://user:password@host:port/database, "
    "with any of / ? # [ ] in the password percent-encoded"
)
_MALFORMED_PORT = (
    "cannot read the PostgreSQL URL: its port must be a number up to 65535, "
    "as in postgresql://user:password@host:port/database"
)
_MALFORMED_USER = (
    "cannot read the PostgreSQL URL: a plain colon goes between the user and the password; "
    "give a user whose name has : or ; as ?user=name"
)
_MALFORMED_OPTIONS = "cannot read the PostgreSQL URL: its options are ?name=value&name=value"


class Address(NamedTuple):
    location: str
    """Fit to be shown."""
    options: Keywords
    """For libpq, which takes the rest from a service file, the environment and its defaults."""
    settings: Keywords
    """For the server."""
    least_tls: str
    """The `sslmode` that other clients' options ask for. A stronger one stands."""

    def __repr__(self) -> str:
        return f"<Address {self.location}>"


def read_address(url: str) -> Address:
    if not (parts := _URL.fullmatch(url)) or "\0" in unquote(url):
        raise StoreError(_MALFORMED)
    user, password, hosts, path, query = parts.groups("")
    if "=" in hosts + path:
        raise StoreError(_MALFORMED_OPTIONS)
    named = {"user": user, "password": password, "dbname": path[1:]}
    given = {name: unquote(text) for name, text in named.items() if text}
    server, options = _read_hosts(hosts), _read_query(query)
    # The location shows the user and the ports, where a slip can put the password.
    if re.search("[:;]", unquote(user)) and "user" not in options:
        raise StoreError(_MALFORMED_USER)
    if not all(map(_is_port, f"{server.get('port', '')},{options.get('port', '')}".split(","))):
        raise StoreError(_MALFORMED_PORT)
    given = server | given | options
    if not re.fullmatch(r"\s*[-+]?\d*\.?\d+\s*", given.get("connect_timeout", "0")):
        raise StoreError("connect_timeout in the PostgreSQL URL must be a number of seconds")
    for name in _REFUSED.keys() & given:
        raise StoreError(f"cannot honour {name} in the PostgreSQL URL: {_REFUSED[name]}")
    least_tls = _translate_tls(given)
    _translate_names(given)
    kept = {name: value for name, value in given.items() if not _PASSED_OVER.fullmatch(name)}
    schemas = quote(kept.get("search_path", ""), safe='$,"')
    return Address(
        location=f"postgresql://{user}{'@' if user else ''}{hosts}{path}"
        + (f"?search_path={schemas}" if schemas else ""),
        options={name: value for name, value in kept.items() if name in _LIBPQ},
        settings={name: value for name, value in kept.items() if name not in _LIBPQ},
        least_tls=least_tls,
    )


def stronger_tls(*modes: str) -> str:
    for mode in set(modes).difference(_TLS_STRENGTHS):
        raise StoreError(f"sslmode {mode!r} must be one of {', '.join(_TLS_STRENGTHS)}")
    return max(modes, key=_TLS_STRENGTHS.index)


def _read_hosts(hosts: str) -> Keywords:
    try:
        found = conninfo_to_dict(f"postgresql://{hosts}")
    except (ProgrammingError, UnicodeError):
        raise StoreError(_MALFORMED) from None
    return {name: str(value) for name, value in found.items()}


def _read_query(query: str) -> Keywords:
    """No option is passed over for being garbled: it may be the one that asks for TLS."""
    options = {}
    for option in filter(None, query.split("&")):
        name, equals, text = option.partition("=")
        name = unquote(name).strip().lower()
        if "@" in option and name not in _LIBPQ:
            raise StoreError(_MALFORMED)  # It may be the tail of a password.
        if not (equals and re.fullmatch(r"[\w.]+", name)):
            raise StoreError(_MALFORMED_OPTIONS)
        # SQLAlchemy writes a space as a plus, but in a password a plus is a plus, as in libpq.
        value = unquote(text) if name.endswith("password") else unquote_plus(text)
        if not name.endswith("password") and _SWALLOWED_PASSWORD.search(value):
            raise StoreError(_MALFORMED_OPTIONS)  # An error about this option would quote it.
        if value:
            options[name] = value.strip().lower() if name in _KEYWORD_VALUED else value
    return options


def _translate_tls(given: Keywords) -> str:
    """Take out the ways of JDBC, Node and Prisma to ask for TLS, and return what they ask."""
    for name in {"ssl", "requiressl", "sslmode"} & given.keys():
        given[name] = _SSL_MODES.get(given[name], given[name])
    if given.get("ssl") in ("disable", "allow"):
        given.setdefault("sslmode", given["ssl"])
    least = stronger_tls(given.pop("ssl", "disable"), given.pop("requiressl", "disable"))
    if accept := given.pop("sslaccept", None):
        if "sslcert" in given and "sslkey" not in given:  # To Prisma it is the authority's.
            given.setdefault("sslrootcert", given.pop("sslcert"))
        if accept == "strict":
            given.setdefault("sslrootcert", "system")
            least = given["sslmode"] = "verify-full"
        elif accept != "accept_invalid_certs":
            raise StoreError("sslaccept in the PostgreSQL URL is strict or accept_invalid_certs")
    return least


def _translate_names(given: Keywords) -> None:
    if database := given.pop("database", None):
        given.setdefault("dbname", database)
    schema = given.pop("schema", None)
    # Prisma names the usual schema too, and a pooler may refuse any setting.
    if schema and (schema, given.get("pgbouncer")) != ("public", "true"):
        given.setdefault("search_path", '"{}"'.format(schema.replace('"', '""')))


def _is_port(text: str) -> bool:
    return not text or (text.isdecimal() and int(text) < 65_536)
