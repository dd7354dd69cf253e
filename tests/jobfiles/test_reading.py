import os
import sys

import pytest

from fluentsched import Scheduler
from fluentsched.jobfiles import disk, nothfile, tomlfile
from fluentsched.jobfiles.model import Invalid
from tests.jobfiles.files import job, noth
from tests.usage.running import output_of

SCHEDULER = Scheduler(":memory:", timezone="UTC")


def fault(reader, folder, text):
    with pytest.raises(Invalid) as caught:
        reader.read(SCHEDULER, folder / "file", text if isinstance(text, bytes) else text.encode())
    return caught.value


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("[jobs.a\n", 1, "not TOML"),
        (job("a") + job("a"), 4, "twice"),
        ('timezone = "Mars/Base"\n', 1, "Mars/Base"),
        ('\ndbus = "sytem"\n', 2, "'sytem'"),
        ("# jobs\n[job.a]\nwhen = 1\n", 2, "did you mean 'jobs'"),
        ("\n[[jobs]]\nwhen = 1\n", 2, "takes a table"),
        ('[jobs]\nwhen = "now"\n', 2, "takes a table"),
        (job("a") + job("b", Timeout="1h"), 6, "did you mean 'timeout'"),
        ('[jobs.a]\nshell = """\nretries = 1\n"""\nretries = "1"\n', 5, "whole number"),
        ("[jobs]\na = {when = 'now', shell = 'x'}\nb = {wen = 'now'}\n", 3, "'when'"),
        ("jobs.a.when = 'now'\njobs.b.when = 'now'\njobs.a.shel = 'x'\n", 3, "'shell'"),
        (job("a") + job("b") + "[jobs.a.env]\nPORT = 80\n", 8, "text in quotes"),
        (job("a") + "env.'A=B' = ''\n", 4, "cannot name"),
        ("\n[jobs.a]\nshell = 'x'\n", 2, "either 'when' or 'event'"),
        (job("a", shell="x", handler="y"), 1, "either 'shell' or 'handler'"),
        (job("a", batch=2), 3, "goes with 'event'"),
        (job("a", handler="h", retries=1), 4, "where the handler is registered"),
        (job("a", when="0 0 30 2 *"), 2, "no firing"),
        (job("a", if_missed="never"), 3, "'skip'"),
        (job("a", timeout="0s"), 3, "zero"),
        (job("a", retries=True), 3, "whole number"),
        (job("a", enabled="false"), 3, "true or false"),
        (job("a", shell="a\0"), 3, "NUL"),
        (job("a", shell=" "), 3, "empty"),
        (job("a", interpreter="'sh"), 3, "quotation"),
        (job("a") + "context = {day = 2027-01-01}\n", 4, "in quotes"),
        (job("a", event="a.*"), 2, "wildcard"),
        (job("a", event="a", batch=0), 3, "from 1"),
        (job("a", event="a", within="1s"), 3, "needs 'batch'"),
        (job('""'), 1, "empty"),
    ],
)
def test_a_fault_in_toml_has_its_line_and_cause(folder, text, line, cause, end):
    error = fault(tomlfile, folder, text.replace("\n", end))
    assert (error.line, cause in str(error)) == (line, True), error


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("</job>", "", 6, "mismatched tag"),
        ("notificationHandler", "scheduleDefinition", 1, "root element"),
        ('ackLimit="1000"', "", 2, "needs 'ackLimit'"),
        ('"1000"', '"1,000"', 2, "whole number"),
        ('"1000"', '"0"', 2, "from 1"),
        ("ackLimit", 'entitytype="t" ackLimit', 2, "did you mean 'entityType'"),
        ("ackLimit", 'excludeOwnModifications="yes" ackLimit', 2, "true or false"),
        ("ackLimit", '\r\n chunkSize="x"\r\n ackLimit', 3, "whole number"),
        ("ackLimit", 'entityId="a\nb"\n chunksize="1" ackLimit', 4, "did you mean 'chunkSize'"),
        ("RunShellScriptJob", "SqlJob", 3, "job class"),
        ("</job>", "</job>\n<job/>", 6, "twice"),
        (">true<", "><", 4, "'command' is empty"),
        (">true<", ">a <b/><", 4, "only text"),
        (">true<", ">&x;<", 4, "undefined entity"),
        (">true<", ">echo ${ewf_Events}<", 4, "did you mean 'ewf_NotificationEvents'"),
        ("<notif", '<!DOCTYPE a [<!ENTITY x "y">]>\n<notif', 1, "DOCTYPE"),
        ("<notif", '<?xml version="1.0" encoding="klingon"?><notif', 1, "encoding"),
    ],
)
def test_a_fault_in_xml_has_its_line_and_cause(folder, old, new, line, cause):
    error = fault(nothfile, folder, noth().replace(old, new))
    assert (error.line, cause in str(error)) == (line, True), error


@pytest.mark.parametrize(
    ("script", "is_hinted"),
    [("é && b", True), ("a 2>&1", True), ("a &", True), ("?a&b=c", True), ("&amp; < b", False)],
)
def test_a_bare_ampersand_is_told_its_spelling(folder, script, is_hinted):
    error = fault(nothfile, folder, noth().replace(">true<", f">{script}<"))
    assert (error.line, str(error).endswith("; write each & as &amp;")) == (4, is_hinted)


def test_bytes_in_another_encoding_are_not_guessed_at(folder):
    assert fault(tomlfile, folder, b"\n# caf\xe9").line == 2
    assert fault(nothfile, folder, noth("café").encode("latin-1")).line == 4


def test_a_bom_and_crlf_do_not_reach_a_script(folder):
    text = '\ufeff[jobs.a]\nwhen = "now"\nshell = """\none\ntwo"""\n'.replace("\n", "\r\n")
    assert tomlfile.read(SCHEDULER, folder, text.encode()).jobs["a"].action.script == "one\ntwo"
    text = "\ufeff" + noth("one\ntwo").replace("\n", "\r\n")
    assert nothfile.read(SCHEDULER, folder, text.encode()).jobs["sub"].action.script == "one\ntwo"


async def test_what_cannot_be_read_stops_no_other_file(serve, folder):
    (folder / "big.toml").write_text("#" * (disk.LARGEST_FILE + 1))
    (folder / "deep.toml").write_text("a = " + "[" * 5_000)
    (folder / "good.toml").write_text(job("good"))
    (folder / "link.toml").symlink_to("nowhere")
    (folder / "many.toml").write_text("".join(job(f"j{n}") for n in range(1_001)))
    os.mkfifo(folder / "pipe.noth")
    (folder / "readme.txt").touch()
    service = await serve(folder, folder / "none.toml", folder / "readme.txt")
    causes = ["256 KiB", "not TOML", "No such", "1,000", "no such file", "regular", "not a folder"]
    for problem, cause in zip(service.jobs.problems(), causes, strict=True):
        assert cause in problem.cause
    assert await service.keys() == ["good"]


async def test_every_key_reaches_its_timer(serve, folder, clock):
    seen = []

    async def note(context, events):
        seen.append((context, [event.data for event in events]))

    terms = {"entity": "e", "ancestor": "p", "exclude_own": True, "batch": 2, "within": "5s"}
    (folder / "a.toml").write_text(
        'timezone = "Europe/Paris"\n'
        + job("t", when="every day at 9am", jitter="1min", if_missed="all", description="Hi")
        + job("u", when="0 9 * * * in Asia/Tokyo")
        + job("e", event="x", ack_limit=4, handler="note", context=[1], **terms)
    )
    service = await serve(handlers=[note])
    scheduler = service.scheduler
    t, u, e = [await scheduler.get(key) for key in "tue"]
    assert (t.timezone, t.due.hour, t.jitter.seconds, t.if_missed) == ("Europe/Paris", 9, 60, "all")
    assert u.timezone == "Asia/Tokyo"
    same = scheduler.subscribe("x", entity="e", ancestor="p", exclude_own=True)
    assert e.explain() == same.in_batches(2, "5s").ack_limit(4).explain()
    assert service.jobs.describe("t") == {"file": str(folder / "a.toml"), "description": "Hi"}
    for number in range(3):
        await scheduler.publish("x", number, entity="e", ancestors=["p"])
    await clock.advance("5s")
    assert seen == [([1], [0, 1]), ([1], [2])]


async def test_a_noth_file_of_elements_calls_a_workflow(serve, folder, clock):
    seen = []

    async def load(context, events):
        seen.append((context, len(events)))

    (folder / "a.noth").write_text("""
        <notificationHandler xmlns="urn:a" xmlns:x="urn:x" x:note="passed over">
          <enabled> TRUE </enabled><serverName>one</serverName>
          <subscription entityId="">
            <subscriptionId>s</subscriptionId><ackLimit>4</ackLimit><entityType>t</entityType>
            <entityAncestorId>p</entityAncestorId><chunkSize>2</chunkSize>
            <chunkMaxDelay>0</chunkMaxDelay><excludeOwnModifications>true</excludeOwnModifications>
          </subscription>
          <job><class>a.WorkflowJob</class><workflow>S1:load.ewf</workflow>
            <variables>
              <variable name="a" value="1"/><variable><name>b</name></variable>
              <variable name="c" value="($%ewf_NotificationEvents%)"/>
            </variables>
          </job>
        </notificationHandler>""")
    service = await serve(handlers=[load])
    same = service.scheduler.subscribe("t", ancestor="p", exclude_own=True).in_batches(2, "0s")
    assert (await service.scheduler.get("s")).explain() == same.ack_limit(4).explain()
    assert service.jobs.describe("s")["serverName"] == "one"
    event = await service.scheduler.publish("t", ancestors=["p"], entity="${ewf_x}")
    await clock.advance("1s")
    listed = f"({event.id},2027-01-01T00:00:00.000000Z,,t,${{ewf_x}})"
    assert seen == [({"a": "1", "b": "", "c": listed}, 1)]


@pytest.mark.parametrize("setting", ["", 'enabled="yes"', 'enabled="false"'])
def test_only_true_enables(folder, setting):
    content = noth().replace('enabled="true"', setting).encode()
    assert nothfile.read(SCHEDULER, folder, content).jobs["sub"].enabled is False


def test_without_the_extra_the_error_says_how_to_get_it(tmp_path):
    code = (
        "import sys; sys.modules['tomlkit'] = None\n"
        "try: import fluentsched.jobfiles\n"
        "except ImportError as error: print(error)"
    )
    assert "pip install 'fluentsched[jobs]'" in output_of("-c", code, cwd=tmp_path)


async def test_dbus_without_its_extra_is_a_problem_of_that_file(serve, folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "fluentsched.dbus", raising=False)
    monkeypatch.setitem(sys.modules, "dbus_fast", None)
    (folder / "a.toml").write_text(f'dbus = "unix:path={folder}/bus"\n')
    [problem] = (await serve()).jobs.problems()
    assert "pip install 'fluentsched[dbus]'" in problem.cause
