"""Tests on the example's values, as English sentences."""

from collections.abc import Sequence
from dataclasses import replace

from sqlrel.language.ranges import may_be_missing
from sqlrel.language.terms import Aggregate, Contains, Field, Holds, Ratio, Test, UserFeature, Value
from sqlrel.schema.tables import Type
from sqlrel.wording.comparisons import comparisons, containing
from sqlrel.wording.context import Voice, bounds_a_count, counts_rows, is_bound
from sqlrel.wording.flags import answer_of, flagged, is_flag
from sqlrel.wording.nouns import owner_of, row_of
from sqlrel.wording.quantities import describe_count
from sqlrel.wording.rows import latest_row, leading_lookups, rows, so_many
from sqlrel.wording.seasons import growing_in, seasonal_in


def statement(voice: Voice, tests: Sequence[Test]) -> str:
    """One test, or a lower and an upper bound on one value."""
    first, value = tests[0], tests[0].value
    if isinstance(value, Holds):
        return statement(voice, [value.test]) if first.operator == ">" else _denial(voice, value.test)
    if isinstance(value, UserFeature) and value.type is Type.BOOLEAN and len(tests) == 1 and first.operand == 0:
        return f"{value.name} is {'true' if first.operator == '>' else 'false'}"
    if isinstance(value, Contains):
        # Any other bound is a tree's way to tell missing texts from known ones.
        said = next(filter(None, (containing(voice, test) for test in tests)), None)
        return said or f"{voice.value(value.words.text)} is {'missing' if first.operand is None else 'known'}"
    if isinstance(value, Field) and len(tests) == 1 and is_flag(first) and not voice.is_first_edition:
        if value.via:
            return f"the {owner_of(value.via)} {flagged(first, is_one=True)}"
        if not isinstance(first.operand, str):
            return f"{value.column} is {'true' if answer_of(first) else 'false'}"
    if not (counts_rows(value) and bounds_a_count(first)):
        return f"{subject(voice, value)} is {comparisons(voice, tests)}"
    owner = leading_lookups(value.clause)
    who, onward = owner_of(owner) or row_of(value.path[0].source, value.path[0].naming), value.clause[len(owner) :]
    count, is_one = describe_count(tests)
    is_match = value.path[0].is_match
    if (latest := latest_row(voice, onward)) and count in ("", "exactly 1", "no"):
        whose = "the" if is_match else f"the {who}'s"
        return f"{whose} {latest[0]} is {'not ' * (count == 'no')}{latest[1]}"
    if is_match:
        return f"there {'is' if is_one else 'are'} {so_many(voice, tests, onward, owner)}"
    if len(onward) > 1 and (owner or any(each.step.up and not each.step.at_an_end for each in onward)):
        # Rows that far away are not the subject's own.
        far = rows(voice, onward, owner, is_one, counted=True, owner=who)
        return " ".join(filter(None, ("there is" if is_one else "there are", count, far)))
    return f"the {who} has {so_many(voice, tests, onward, owner)}"


def subject(voice: Voice, value: Value) -> str:
    """With a comma to close an inserted phrase, so that the verb does not seem to belong to that."""
    text, seasonal = voice.value(value), seasonal_in(value)
    may_insert = isinstance(value, Aggregate | Ratio) or growing_in(value) or (seasonal and seasonal.level)
    return text + "," * (", " in text and bool(may_insert))


def or_missing(value: Value) -> str:
    return " or is missing" if isinstance(value, Contains) else " or missing" * may_be_missing(value)


def _denial(voice: Voice, test: Test) -> str:
    if test.operator == "missing":
        return f"{subject(voice, test.value)} is known"
    if is_bound(test):
        opposite = replace(test, operator="<=" if test.operator == ">" else ">")
        return statement(voice, [opposite]) + or_missing(test.value)
    return f"{subject(voice, test.value)} is not {comparisons(voice, [test])}"
