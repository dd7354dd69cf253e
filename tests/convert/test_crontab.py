"""`fluentsched convert crontab`, and the jobs that come of it."""

import os
import pwd
import tomllib

import pytest

from fluentsched import Scheduler
from fluentsched.cli import main
from fluentsched.jobfiles import JobFiles
from fluentsched.testing import FakeClock

ME = pwd.getpwuid(os.getuid())
CRONTAB = """\
# Nightly
GREETING = "  é $HOME "
30 4 * * 1-5 cd /srv && ./backup.sh --day "$(date +\\%F)"
CRON_TZ=Asia/Tokyo
@daily mail ann%Hello,%bye
@reboot /srv/backup.sh
"""


@pytest.fixture
def convert(tmp_path, capsys):
    def convert(content, *options, name="crontab"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return main(["convert", "crontab", str(path), *options]), *capsys.readouterr()

    return convert


def jobs_of(text):
    return tomllib.loads(text).get("jobs", {})


def test_a_users_crontab(convert):
    status, out, err = convert(CRONTAB)
    assert (status, err) == (0, "")
    assert "# Nightly\n[jobs.backup]\n" in out
    jobs = jobs_of(out)
    assert jobs["backup"] == {
        "when": "30 4 * * 1-5",
        "if_missed": "skip",
        "shell": 'cd /srv && ./backup.sh --day "$(date +%F)"',
        "retries": 0,
        "timeout": "365days",
        "cwd": ME.pw_dir,
        "env": {
            "SHELL": "/bin/sh",
            "PATH": "/usr/bin:/bin",
            "HOME": ME.pw_dir,
            "LOGNAME": ME.pw_name,
            "GREETING": "  é $HOME ",
        },
    }
    assert (jobs["mail"]["when"], jobs["backup-2"]["when"]) == ("@daily in Asia/Tokyo", "@reboot")


@pytest.mark.parametrize(
    "saved",
    [
        CRONTAB.replace("\n", "\r\n"),
        CRONTAB.replace("\n", "\r"),
        "\ufeff" + CRONTAB,
        CRONTAB.rstrip(),
        CRONTAB.replace("\n", "\n \n\t"),
        CRONTAB.replace("30 4 * * 1-5 ", "30\t4  *\t*\t1-5\t\t").replace("y mail", "y\tmail"),
        CRONTAB.replace("=Asia/Tokyo", "\t= 'Asia/Tokyo' "),
    ],
    ids=["crlf", "cr", "bom", "no last newline", "indents", "tabs", "quotes"],
)
def test_it_converts_alike_however_it_was_saved(convert, saved):
    assert convert(saved) == convert(CRONTAB)


@pytest.mark.parametrize("command", ["tr -d '\r' < in > out", "touch a\\ "])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_white_space_that_the_shell_would_keep_is_kept(convert, command, end):
    status, out, _ = convert(f"@daily {command}{end}")
    assert (status, [job["shell"] for job in jobs_of(out).values()]) == (0, [command])


async def test_the_jobs_get_crons_command_input_and_environment(convert, tmp_path):
    lines = [
        f"HOME={tmp_path}",
        "A = ' $HOME \\ \" \x1b'",
        "LOGNAME=another",
        'printf "\\%s|" "$A" "$LOGNAME" "$PATH" "$PWD" "$(cat)" > variables',
        "cat > input; cat >> input # %it's 100\\% $A%%\\n `end` ",
        "cat > ended%one%",
        "cat > empty%",
        r"printf \%s 'a\\b\c' > backslashes",
        "echo x >> failed; false",
        "A=later",
        "SHELL=/bin/bash",
        'echo "$A" ${BASH_VERSION:+bash} > shell',
        "cat <(echo $SHELL) - > both%given",
        "CRON_TZ=Asia/Tokyo",
        "date > tokyo",
    ]
    text = "\n".join(f"1 0 * * * {line}" if ">" in line else line for line in lines)
    status, out, _ = convert(text + "\n@reboot true")
    (file := tmp_path / "jobs.toml").write_text(out)
    clock = FakeClock("2027-01-01T00:00Z")
    scheduler = Scheduler(":memory:", timezone="UTC", clock=clock)
    async with JobFiles(scheduler, [file]) as jobs, scheduler:
        assert (status, jobs.problems()) == (0, [])
        await clock.advance("1h", raise_errors=False)
        assert (await scheduler.get("date")).due.isoformat() == "2027-01-02T00:01:00+09:00"
    expected = {
        "variables": f' $HOME \\ " \x1b|{ME.pw_name}|/usr/bin:/bin|{tmp_path}||',
        "input": "it's 100% $A\n\n\\n `end` \n",
        "ended": "one\n",
        "empty": "",
        "backslashes": r"a\b\c",
        "failed": "x\n",
        "shell": "later bash\n",
        "both": "/bin/bash\ngiven\n",
    }
    assert {name: (tmp_path / name).read_text() for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"MAILTO=ops@example.com", "no mail is sent"),
        (b"RANDOM_DELAY=5", "jitter"),
        (b"CRON_TZ=Mars/Olympus", "unknown time zone"),
        (b"A.B=1", "cannot name a variable"),
        (b'A="open', "quote"),
        (b"export A=1", "expected five time fields"),
        (b"61 * * * * true", "out of range"),
        (b"0 0 31 4 * true", "no firing"),
        (b"* * * * *", "then a command"),
        (b"* * * * * %input", "no command"),
        (b"0 0 9 * * * true", "sixth time field"),
        (b"* * * * * -n true", "option"),
        (b"@sometimes true", "@sometimes"),
        (b"@daily echo caf\xe9 \x1b[2J", "UTF-8"),
    ],
)
def test_a_line_that_is_not_carried_over_is_named_and_the_rest_converts(convert, line, cause):
    status, out, err = convert(b'MAILTO=""\n@hourly tidy\n\n' + line)
    assert (status, list(jobs_of(out)), err.count("\n")) == (1, ["tidy"], 1)
    assert err.startswith("line 4: ")
    assert cause in err
    assert "# Not carried over: " in out


def test_no_job_falls_back_to_another_zone(convert):
    _, out, err = convert("CRON_TZ=Mars/Olympus\n@daily one\nCRON_TZ=\n@daily two")
    assert {name: job["when"] for name, job in jobs_of(out).items()} == {"two": "@daily"}
    assert "line 2: " in err


def test_a_system_crontab_gives_one_users_jobs(convert):
    status, out, err = convert("17 * * * *\troot\ttidy -v\n@daily deploy ship", "--user", "root")
    [job] = jobs_of(out).values()
    assert (status, job["shell"], job["cwd"]) == (1, "tidy -v", pwd.getpwnam("root").pw_dir)
    assert err.startswith("line 2: it runs as 'deploy'")


def test_the_kind_of_crontab_comes_from_its_folder_or_an_option(convert):
    line = "@daily no-such-user ship"
    assert convert(line)[0] == convert(line, "--no-system", name="cron.d/a")[0] == 0
    assert convert(line, "--system")[0] == convert(line, name="cron.d/a")[0] == 1


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CRONTAB.encode("utf-16"), (), "UTF-8"),
        (b"\n", (), "empty"),
        (b"#" * 300_000, (), "256 KiB"),
        (b"@reboot a\n" * 1_001, (), "1,000 jobs"),
        (b"@daily nobody tidy", (), "--system or --no-system"),
        (b"", ("--user", "no-such-user"), "no user 'no-such-user'"),
    ],
    ids=["utf-16", "empty", "large", "many", "user or program", "user"],
)
def test_what_gives_no_job_file_prints_none(convert, content, options, cause):
    status, out, err = convert(content, *options)
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("@reboot nohup serve >/dev/null 2>&1 &", "it ends in &"),
        ("@reboot (serve &)  # It's quick.", "it ends in &"),
        ("0 22-2 * * * true", "the range '22-2' runs backwards"),
        ("0 1,22-2/2 * * * true", "the range '22-2' runs backwards"),
        ("0 9 * Nov-Feb * true", "the range 'Nov-Feb' runs backwards"),
        ("0 9 * * fri-1 true", "the range 'fri-1' runs backwards"),
    ],
)
def test_a_line_that_would_not_run_as_under_cron_is_reported(convert, line, cause):
    status, out, err = convert(f"@daily true\n{line}\n")
    assert (status, len(jobs_of(out))) == (1, 1)
    assert f"line 2: {cause}" in err


@pytest.mark.parametrize("command", ["a & b & wait", "echo 'a & #b'", 'echo "&"', r"echo \&"])
def test_other_ampersands_and_ranges_are_carried_over(convert, command):
    assert convert(f"0 9-17 * jan-mar 5-7 {command}\n")[0] == 0
