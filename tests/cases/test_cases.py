import json
from pathlib import Path

import pytest

from fluentsched import errors
from tests.cases.driver import preview

FILES = sorted(Path(__file__).parent.glob("*.jsonl"))
LINES = [line for file in FILES for line in file.read_text().splitlines()]
CASES = [json.loads(line) for line in LINES]


def describe(case):
    return " ".join(str(word) for step in case["chain"] for word in step)


@pytest.mark.parametrize("case", CASES, ids=describe)
def test_case(case):
    arguments = case["chain"], case["zone"], case["now"], case["count"]
    options = {name: case[name] for name in ("dialect", "calendar") if name in case}
    if "error" in case:
        name = "FluentschedError" if case["error"] == "any" else case["error"]
        with pytest.raises(getattr(errors, name)):
            preview(*arguments, **options)
    else:
        assert preview(*arguments, **options) == case["fires"]
