"""The line by which failures are grouped, in tracebacks as Python prints them."""

import traceback

import pytest

from fluentsched.runtime.causes import cause, group_size, shortened


def raised(error, *, after=None, because=None):
    try:
        raise error
    except BaseException:
        error.__context__ = after
        if because:
            error.__cause__ = because
        return error


def printed(error):
    return "".join(traceback.format_exception(error)).rstrip()


def group(*members, **chain):
    return raised(ExceptionGroup("several", members), **chain)


def wanted(more="", **chain):
    return raised(OSError(f"grade A+{more}"), **chain)


def other():
    return raised(KeyError("other"))


ERRORS = {
    "plain": wanted(),
    "never raised": OSError("grade A+"),
    "help link": wanted("\nFor more information check: https://example.org/503"),
    "quoting a traceback": wanted(f"\n{printed(other())}"),
    "caused": wanted(because=other()),
    "while handling": wanted(after=other()),
    "after a group": wanted(after=group(other())),
    "in a group": group(wanted("\nhelp"), other()),
    "in a chained group": group(wanted(), after=group(other())),
    "chained in a group": group(wanted(because=other()), other()),
    "nested": group(group(wanted(), other()), other()),
    "nested alone": group(group(wanted())),
    "first beside a group": group(wanted(), group(other())),
    "after a group in a group": group(wanted(after=group(other())), other()),
    "nested after a group": group(group(wanted(), after=group(other())), other()),
}


@pytest.mark.parametrize("name", ERRORS)
def test_it_is_the_type_and_the_exceptions_own_first_line(name):
    assert cause(printed(ERRORS[name])) == "OSError: grade A+"


@pytest.mark.parametrize("name", ERRORS)
def test_it_outlasts_any_cut_of_the_middle(name):
    error = printed(ERRORS[name])
    for most in range(2, len(error), 14):
        assert cause(shortened(shortened(error, most), most)) == "OSError: grade A+"


def test_it_is_found_in_a_traceback_that_an_older_release_cut():
    start = 'Traceback (most recent call last):\n  File "a'
    assert cause(f'{start}\n[...]\nne 2\n  File "b"\nOSError: A+\nhelp') == "OSError: A+"


def test_a_syntax_error_has_a_frame_of_its_own():
    with pytest.raises(SyntaxError) as caught:
        compile("1 +", "job.py", "exec")
    assert cause(printed(caught.value)) == "SyntaxError: invalid syntax"


@pytest.mark.parametrize("text", ["", "its worker was lost", "OSError: grade A-"])
def test_a_single_line_is_its_own_cause(text):
    assert (cause(text), group_size(text)) == (text, 0)
