"""What a test says of its value: "over 5 and at most 9", "contains 'horror'"."""

from collections.abc import Sequence

from sqlrel.language.terms import Contains, Own, Test
from sqlrel.wording.context import Voice, is_bound
from sqlrel.wording.nouns import is_plural
from sqlrel.wording.quantities import as_chosen, describe_constant, is_date


def comparisons(voice: Voice, tests: Sequence[Test]) -> str:
    return " and ".join(_comparison(voice, test) for test in tests)


def _comparison(voice: Voice, test: Test) -> str:
    if test.operand is None:
        return "missing"
    words = (
        {">": "after ", "<=": "on or before "}
        if is_date(test.value, voice.is_first_edition)
        else {">": "over ", "<=": "at most "}
    )
    relation = {**words, "=": "", "within": "within "}[test.operator]
    if isinstance(test.operand, Own):
        return f"{relation or 'equal to '}this {voice.example}'s {voice.value(test.operand.field)}"
    operand = test.operand if voice.is_first_edition or not is_bound(test) else as_chosen(test.value, test.operand)
    return relation + describe_constant(test.value, operand, test.operator == "=", voice.is_first_edition)


def by_value(tests: Sequence[Test]) -> list[list[Test]]:
    """The tests, with a value's lower and upper bound together, in that order."""
    groups: dict[object, list[Test]] = {}
    for test in tests:
        groups.setdefault(test.value if is_bound(test) else test, []).append(test)
    return [sorted(group, key=lambda test: test.operator != ">") for group in groups.values()]


def containing(voice: Voice, test: Test) -> str | None:
    """That a text has a word or lacks it, if that is what the test asks."""
    match test:
        case Test(Contains(words, word), ">" | "<=", int() | float() as bound) if 0 <= bound < 1:
            yes, no = ("contain", "do") if is_plural(words.text.column) else ("contains", "does")
            return f"{voice.value(words.text)} {yes if test.operator == '>' else f'{no} not contain'} {word!r}"
    return None
