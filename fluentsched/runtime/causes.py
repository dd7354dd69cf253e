"""Finding, in the text of an error, the line that names its exception."""

import re

_CHAINED = re.compile(
    r"\n\n(?:The above exception was the direct cause of the following exception"
    r"|During handling of the above exception, another exception occurred|That led to):\n\n"
)
# Frames are indented, so the first line that is not ends them, whatever the message goes on to say.
_FRAMES = re.compile(r'(?:(?:Traceback \(most recent call last\):|  File ".*)\n)(?: .*\n)*')

_GROUP = re.compile(r" +[+|] ")
_GROUP_SIZE = re.compile(r"(?m)^  \| .*\((\d+) sub-exceptions?\)$")

_LONGEST = 1_000
_CUT = "\n[...]\n"
_CUT_WITH_CAUSE = re.compile(r"(?m)^\[\.\.\. It ends in: (.*)\]$")
_FROM_A_FRAME = re.compile(r'(?ms)^  File ".*')


def cause(error: str | None) -> str:
    """Return the last exception's type and first line, or the first line of any other error.

    A group's own line says nothing of the cause, so its first member speaks for it.
    """
    if named := _CUT_WITH_CAUSE.search(error or ""):
        return named[1]
    last = _last(error)
    while _GROUP.match(last) and (member := _first_member(last)):
        last = _last(member)
    if rest := _FROM_A_FRAME.search(last.partition(_CUT)[2]):
        last = rest[0]
    frames = _FRAMES.match(last)
    return last[frames.end() if frames else 0 :].strip().partition("\n")[0][:_LONGEST].rstrip()


def shortened(error: str, most: int) -> str:
    """Keep both ends of a long error. If its cause would be lost with the middle, name it there."""
    if len(error) <= most:
        return error
    start, end, named = error[: most // 2], error[-most // 2 :], cause(error)
    if cause(plain := f"{start}{_CUT}{end}") == named:
        return plain
    return f"{start}\n[... It ends in: {named}]\n{end}"


def group_size(error: str | None) -> int:
    """Return how many members the last exception has if it is a group, or else 0."""
    last = _last(error)
    size = _GROUP_SIZE.search(last) if _GROUP.match(last) else None
    return int(size[1]) if size else 0


def _last(error: str | None) -> str:
    return _CHAINED.split(error or "")[-1]


def _first_member(group: str) -> str:
    """Return it without the frame that the group draws around it."""
    rest = group.partition(f"\n  +-+{'-' * 16} 1 {'-' * 16}\n")[2]
    member = rest.partition(f"\n    +{'-' * 16}")[0]
    # Of a chain only the last counts. If that is a group too, it keeps the frame of its own.
    last = re.split(r"\n    \| \n    \| .*:\n    \| \n", member)[-1]
    if "\n    +-+" in last:
        return re.sub(r"(?m)^  ", "", last)
    return re.sub(r"(?m)^    \| ?", "", last)
