"""Windows, ages and earlier periods in English."""

from collections.abc import Sequence

from sqlrel.language.terms import Age, Aggregate, Decay, Earlier, Recency, Step, Test
from sqlrel.wording.comparisons import comparisons
from sqlrel.wording.context import Voice, is_bound
from sqlrel.wording.nouns import owned, owner_of, rows_of
from sqlrel.wording.quantities import describe_length, describe_number


def about_time(voice: Voice, tests: Sequence[Test]) -> list[Test]:
    """Windows and places from the latest, with the bounds that end a window before the cutoff."""
    windowed = [] if voice.is_first_edition else [test.value for test in tests if test.operator == "within"]
    return [test for test in tests if test.is_about_time or (test.value in windowed and _ends_a_window(test))]


def _ends_a_window(test: Test) -> bool:
    return test.operator == ">" and isinstance(test.operand, int | float) and test.operand > 0


def when(voice: Voice, tests: Sequence[Test]) -> str:
    """Of tests that are all `about_time`."""
    ends = {test.value: test.operand for test in tests if isinstance(test.value, Age) and is_bound(test)}
    parts = []
    for test in sorted(tests, key=lambda test: isinstance(test.value, Recency)):
        value, operand = test.value, test.operand
        if isinstance(value, Age) and isinstance(operand, int | float):
            if test.operator == "within":
                subject = f"with {owned(value.via, value.column)} " if value.via else ""
                parts.append(subject + _window(ends.get(value), operand, value.in_days))
        elif test.operator == "<=" and isinstance(operand, int | float):
            is_latest = operand == 1 and not voice.is_first_edition
            parts.append("that are the latest of all" if is_latest else f"among the last {describe_number(operand)}")
        else:
            parts.append(f"with {voice.value(value)} {comparisons(voice, [test])}")
    return " and ".join(parts)


def _window(end: object, start: float, in_days: bool) -> str:
    if not isinstance(end, int | float):
        return f"in the last {period(start, in_days)}"
    near, far = describe_length(end, in_days), describe_length(start, in_days)
    number, _, unit = near.partition(" ")
    return f"between {number if unit.rstrip('s') in far else near} and {far} ago"


def coming(step: Step) -> str:
    """Of a step to coming rows: "in the next 28 days"."""
    assert step.coming
    horizon = step.coming.horizon
    length = str(horizon) if horizon.unit else describe_length(horizon.amount, False)
    return f"in the next {length.removeprefix('1 ')}"


def period(length: float, in_days: bool) -> str:
    """To follow "the last" or "every": "year", "30 days"."""
    return describe_length(length, in_days).removeprefix("1 ")


def ago(test: Test, age: float, in_days: bool) -> str:
    if age >= 0:
        return f"{'more than' if test.operator == '>' else 'at most'} {describe_length(age, in_days)} ago"
    return f"{'less than' if test.operator == '>' else 'at least'} {describe_length(-age, in_days)} ahead"


def halving(decay: Decay) -> str:
    return f"half as much every {period(decay.half_life, decay.age.in_days)}"


def named_time(aggregate: Aggregate, age: Age) -> str | None:
    """The column that dates the aggregated rows, unless it goes without saying."""
    return owned(age.via, age.column) if aggregate.path[-1 - aggregate.back].has_other_dates else None


def earlier(value: Earlier) -> str:
    n, via = value.n_horizons, value.via
    what = f"share of outcome {value.label}" if value.label is not None else "average outcome" if via or n > 1 else ""
    whose = f" of the {owner_of(via)}'s {rows_of(via[-1].source, via[-1].naming)}" if via else ""
    span = (
        f"in the last {value.horizon.removeprefix('1 ')}" if n == 1 else f"over the last {n} periods of {value.horizon}"
    )
    return f"{what or 'outcome'}{whose} {span if n else 'so far'}"
