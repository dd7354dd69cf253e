"""A `.noth` file, an Ataccama ONE notification handler: what it means, and how it is edited."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from fluentsched import FluentschedError, Scheduler, Subscription
from fluentsched.jobfiles import references
from fluentsched.jobfiles.model import Invalid, Job, JobFile, Problem, ShellCommand, decode, unknown
from fluentsched.jobfiles.shell import notification_variables, read_interpreter

# The longer come first, since UTF-32 begins as UTF-16 does.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_DECLARED = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.-]+)""")
_TAG_NAME = re.compile(rb"<([^\s/>]+)")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=/>]+)\s*=\s*(["'])(.*?)\2""", re.S)
_BARE_AMPERSAND = re.compile(rb"&[\w.:-]*\Z")
_COMMENT = re.compile(rb"(\s*<!--.*?-->\s*|\A\s+|\s+\Z)", re.S)

_ROOT = "notificationHandler"
_LABELS = ("description", "serverName")
_FILTERS = {"entityType": "type", "entityId": "entity", "entityAncestorId": "ancestor"}
_TERMS = ("ackLimit", "chunkSize", "chunkMaxDelay", "excludeOwnModifications")
_SCRIPT = ("command", "workingDir", "interpreter", "logStartStop")
_CLASSES = {
    "RunShellScriptJob": _SCRIPT,
    "RunWinCmdJob": _SCRIPT,
    "WorkflowJob": ("workflow", "variables"),
}


@dataclass
class Element:
    name: str
    line: int
    start: int
    """Its start tag begins here, in bytes of UTF-8."""
    end: int = 0
    """Its end tag begins here."""
    text: str = ""
    attributes: list["Element"] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)


class XmlText:
    """It holds a file's elements with their lines, and edits one and spares the rest."""

    def __init__(self, content: bytes) -> None:
        self._encoding = _encoding_of(content)
        try:
            text = decode(content, self._encoding, "declare the file's encoding in its first line")
            self._source = text.encode()
        except (LookupError, UnicodeError):
            raise Invalid(f"cannot read the encoding {self._encoding!r:.60}", 1) from None
        self.root = _Builder(self._source).build()

    def with_setting(self, element: Element, name: str, value: str) -> bytes:
        """Set a child element or an attribute, whichever it has, to some text."""
        start, end, new = self._edit(element, name, html.escape(value).encode())
        source = self._source[:start] + new + self._source[end:]
        return source.decode().encode(self._encoding, "xmlcharrefreplace")

    def _edit(self, element: Element, name: str, value: bytes) -> tuple[int, int, bytes]:
        for child in element.children:
            if child.name == name:
                return self._edit_text(child, value)
        parts = _start_tag(self._source, element)
        for attribute in parts[1:]:
            if attribute[1] == name.encode():
                return *attribute.span(3), value
        return parts[-1].end(), parts[-1].end(), b' %b="%b"' % (name.encode(), value)

    def _edit_text(self, element: Element, value: bytes) -> tuple[int, int, bytes]:
        parts = _start_tag(self._source, element)
        inside = self._source.index(b">", parts[-1].end()) + 1
        if self._source.endswith(b"/>", 0, inside):
            return inside - 2, inside, b">%b</%b>" % (value, parts[0][1])
        pieces = _COMMENT.split(self._source[inside : element.end])
        place = next((at for at in range(0, len(pieces), 2) if pieces[at]), 0)
        return inside, element.end, b"".join([*pieces[:place], value, *pieces[place | 1 :: 2]])


def _start_tag(source: bytes, element: Element) -> list[re.Match[bytes]]:
    """Return the matches of a tag's name, and then of its attributes."""
    parts, part = [], _TAG_NAME.match(source, element.start)
    while part:
        parts.append(part)
        part = _ATTRIBUTE.match(source, part.end())
    return parts


def _encoding_of(content: bytes) -> str:
    """Find the encoding as the XML standard does. None drops a BOM, so one is written back."""
    for encoding in _WIDE_ENCODINGS:
        if content.startswith(("\ufeff".encode(encoding), "<".encode(encoding))):
            return encoding
    declared = _DECLARED.match(content)
    return declared[1].decode() if declared else "utf-8"


class _Builder:
    """This is the parser's target. Unlike ElementTree's own, it keeps positions."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._open = [Element("", 0, 0)]
        self._parser: Any = DefusedXMLParser(target=self, encoding="utf-8", forbid_dtd=True)
        self._expat = self._parser.parser

    def build(self) -> Element:
        try:
            self._parser.feed(self._source)
            self._parser.close()
        except ParseError as error:
            cause = f"this is not well-formed XML: {ErrorString(error.code)}"
            # The parser stops at the first character that cannot be part of an entity's name.
            if _BARE_AMPERSAND.search(self._source, 0, self._expat.ErrorByteIndex):
                cause += "; write each & as &amp;"
            raise Invalid(cause, error.position[0]) from None
        except DefusedXmlException:
            line = self._expat.CurrentLineNumber
            raise Invalid("a DOCTYPE is refused, as are the entities it may define", line) from None
        return self._open[0].children[0]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        place = self._expat.CurrentLineNumber, self._expat.CurrentByteIndex
        element = Element(tag.rpartition("}")[2], *place)
        for part in _start_tag(self._source, element)[1:]:
            # Leave out those with a namespace, such as xsi:schemaLocation: they are not for us.
            if (name := part[1].decode()) in attributes:
                line = element.line + self._source.count(b"\n", element.start, part.start(1))
                element.attributes.append(Element(name, line, part.start(1), text=attributes[name]))
        self._open[-1].children.append(element)
        self._open.append(element)

    def data(self, text: str) -> None:
        self._open[-1].text += text

    def end(self, _: str) -> None:
        self._open.pop().end = self._expat.CurrentByteIndex


class _Settings:
    """An element's attributes and children, which are two ways to write the same thing."""

    def __init__(self, element: Element) -> None:
        self.element = element
        self._found = {each.name: each for each in element.attributes}
        if stray := element.text.strip():
            raise Invalid(f"<{element.name}> has the stray text {stray!r:.60}", element.line)
        for child in element.children:
            if self._found.setdefault(child.name, child) is not child:
                raise Invalid(f"<{element.name}> has {child.name!r:.60} twice", child.line)

    def allowing(self, *names: str) -> "_Settings":
        for name, found in self._found.items():
            if name not in names:
                raise Invalid(unknown("setting", name, names), found.line)
        return self

    def has(self, name: str) -> bool:
        return name in self._found

    def part(self, name: str) -> Element:
        if name not in self._found:
            raise Invalid(f"<{self.element.name}> needs {name!r}", self.element.line)
        return self._found[name]

    def text(self, name: str) -> str | None:
        """An empty setting is an absent one."""
        if found := self._found.get(name):
            if found.children or found.attributes:
                raise Invalid(f"<{name}> takes only text", found.line)
            return found.text.strip() or None
        return None

    def required(self, name: str) -> str:
        if text := self.text(name):
            return text
        raise Invalid(f"{name!r} is empty", self.part(name).line)

    def flag(self, name: str) -> bool:
        word = (self.text(name) or "false").lower()
        if word not in ("true", "false"):
            raise Invalid(f"{name!r} is true or false, not {word!r:.60}", self.part(name).line)
        return word == "true"

    def number(self, name: str, default: str | None = None) -> int:
        text = self.text(name) or default or self.required(name)
        if not text.isdecimal() or len(text) > 18:
            raise Invalid(f"{name!r} is a whole number, not {text!r:.60}", self.part(name).line)
        return int(text)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FluentschedError, ValueError) as error:
            if isinstance(error, Invalid) and error.line:
                raise
            raise Invalid(f"{name}: {error}", self._found.get(name, self.element).line) from None


def read(scheduler: Scheduler, path: Path, content: bytes) -> JobFile:
    xml = XmlText(content)
    if xml.root.name != _ROOT:
        raise Invalid(unknown("root element", xml.root.name, [_ROOT]), xml.root.line)
    root = _Settings(xml.root).allowing(*_LABELS, "enabled", "subscription", "job")
    terms = _Settings(root.part("subscription")).allowing("subscriptionId", *_FILTERS, *_TERMS)
    given = terms.text("subscriptionId")
    key = given or str(uuid4())
    with terms.blaming("subscriptionId"):
        subscription = _subscription(scheduler, terms).with_key(key)
    action, context = _action(_Settings(root.part("job")), path.parent)
    job = Job(
        key=key,
        path=path,
        when=subscription,
        action=action,
        context=context,
        enabled=(root.text("enabled") or "").lower() == "true",
        options={name: terms.text(name) for name in _TERMS},
        labels={name: text for name in _LABELS if (text := root.text(name))},
        find_line=lambda: terms.element.line,
        find_action_line=lambda: root.part("job").line,
        fill=references.filled,
        why_disabled=_why_disabled(root, path),
        if_key_is_taken="if this file is a copy, remove its subscriptionId",
    )

    def with_enabled(_: str, enabled: bool) -> bytes:
        if enabled == job.enabled:
            return content
        return xml.with_setting(xml.root, "enabled", str(enabled).lower())

    with_key = None if given else partial(xml.with_setting, terms.element, "subscriptionId")
    return JobFile(content, {key: job}, with_enabled, with_key=with_key)


def _why_disabled(root: _Settings, path: Path) -> Problem | None:
    word = root.text("enabled")
    if word and word.lower() in ("true", "false"):
        return None
    line = (root.part("enabled") if root.has("enabled") else root.element).line
    found = f"{word!r:.60}" if word else "not set"
    return Problem(path, line, f"the job is paused: 'enabled' is {found}, and only 'true' enables")


def _subscription(scheduler: Scheduler, terms: _Settings) -> Subscription:
    filters = {}
    for name, ours in _FILTERS.items():
        with terms.blaming(name):
            filters[ours] = terms.text(name)
            subscription = scheduler.subscribe(
                **filters, exclude_own=terms.flag("excludeOwnModifications")
            )
    size, delay = terms.number("chunkSize", "1"), terms.number("chunkMaxDelay", "1000")
    with terms.blaming("chunkSize"):
        subscription.in_batches(size)
    with terms.blaming("chunkMaxDelay"):
        subscription = subscription.in_batches(size, f"{delay}ms")
    with terms.blaming("ackLimit"):
        return subscription.ack_limit(terms.number("ackLimit"))


def _action(job: _Settings, folder: Path) -> tuple[ShellCommand | str, dict[str, str] | None]:
    kind = job.required("class").rpartition(".")[2]
    if kind not in _CLASSES:
        raise Invalid(unknown("job class", kind, _CLASSES), job.part("class").line)
    job.allowing("class", *_CLASSES[kind])
    if kind != "WorkflowJob":
        return _command(job, folder), None
    name = job.required("workflow").rpartition(":")[2]
    handler = name[:-4] if name.lower().endswith(".ewf") else name
    return handler, _variables(job.part("variables")) if job.has("variables") else {}


def _command(job: _Settings, folder: Path) -> ShellCommand:
    with job.blaming("interpreter"):
        interpreter = read_interpreter(job.text("interpreter"))
    with job.blaming("command"):
        script = references.as_expansions(job.required("command"), interpreter)
    return ShellCommand(
        script,
        folder / (job.text("workingDir") or ""),
        interpreter,
        more_variables=notification_variables,
        logs_start_and_stop=job.flag("logStartStop"),
    )


def _variables(element: Element) -> dict[str, str]:
    if element.text.strip() or element.attributes:
        raise Invalid("<variables> takes only <variable> elements", element.line)
    variables: dict[str, str] = {}
    for child in element.children:
        if child.name != "variable":
            raise Invalid(unknown("element", child.name, ["variable"]), child.line)
        variable = _Settings(child).allowing("name", "value")
        name, value = variable.required("name"), variable.text("value") or ""
        if name in variables:
            raise Invalid(f"the variable {name!r:.60} is set twice", child.line)
        with variable.blaming("value"):
            references.check(value)
        variables[name] = value
    return variables
