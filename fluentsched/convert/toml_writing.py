"""Writing a job as TOML. Whatever a crontab holds comes out as text that a terminal can show."""

from collections.abc import Mapping


def job_table(name: str, values: Mapping[str, str | int]) -> str:
    pairs = (
        f"{key} = {_string(value) if isinstance(value, str) else value}\n"
        for key, value in values.items()
    )
    return f"[jobs.{name}]\n{''.join(pairs)}"


def comment(text: str) -> str:
    return _printable(text.expandtabs()) + "\n"


def _string(text: str) -> str:
    if text.isprintable() and "'" not in text and ('"' in text or "\\" in text):
        return f"'{text}'"
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + _printable(escaped.replace("\n", "\\n").replace("\t", "\\t")) + '"'


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
