"""Reading numbers, in digits or in words."""

from fractions import Fraction

from fluentsched.syntax.parse.peg import Phrase

_DIGITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = dict(
    zip(f"{_DIGITS} {_TEENS} {_TENS}".split(), [*range(1, 20), *range(20, 100, 10)], strict=True)
)


def visit_number(phrase: Phrase) -> Fraction:
    if words := list(phrase.find_all("spelled_digit", "spelled_teen", "spelled_tens")):
        return Fraction(sum(_VALUES[word.text.lower()] for word in words))
    return Fraction(1, 2) if phrase.find("half") else Fraction(phrase.text)
