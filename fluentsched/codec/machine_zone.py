"""The zone of chains that name none, where their scheduler names none either."""

from fluentsched.errors import ChainError
from fluentsched.syntax import read_zone


def machine_zone() -> str:
    """Return the IANA name of this machine's zone, or raise ChainError if it has none."""
    import tzlocal

    try:
        zone = tzlocal.get_localzone()
        # A container may have its host's clocks, and its image's name for them.
        tzlocal.assert_tz_offset(zone)  # type: ignore[no-untyped-call]
        return read_zone(zone)
    except (LookupError, OSError, ValueError) as error:
        raise ChainError(
            "this machine's time zone has no IANA name; set $TZ to one, such as 'Europe/Paris' "
            "or 'UTC', or pass Scheduler(timezone=...)"
        ) from error
