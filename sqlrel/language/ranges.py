"""What a rule or a path through a tree asks of each feature, with nothing said twice."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Aggregate, Holds, Ratio, Season, Value, in_english


@dataclass(frozen=True)
class Range:
    """Holds where low < value <= high, and with `or_missing` also where the value is NULL."""

    value: Value
    low: float = -math.inf
    high: float = math.inf
    or_missing: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "or_missing", bool(self.or_missing) and may_be_missing(self.value))

    @property
    def is_empty(self) -> bool:
        """Whether no known value lies in it."""
        return self.low >= self.high

    def implies(self, other: "Range") -> bool:
        if self.or_missing and not (other.or_missing and self.value == other.value):
            return False
        if self.value == other.value:
            return self.is_empty or (self.low >= other.low and self.high <= other.high)
        if other.high == math.inf and _never_exceeds(self.value, other.value):
            return self.low >= other.low
        is_known = other.or_missing or not may_be_missing(other.value)
        is_below = other.low == -math.inf and _never_exceeds(other.value, self.value)
        return is_known and is_below and self.high <= other.high

    def __str__(self) -> str:
        return in_english(self)


def side_of(value: Value, threshold: float, right: bool, missing_right: bool) -> Range:
    """One side of a split."""
    low, high = (threshold, math.inf) if right else (-math.inf, threshold)
    return Range(value, low, high, missing_right == right)


def simplified(ranges: Iterable[Range]) -> tuple[Range, ...]:
    """The same conjunction, with one range per value and none that another implies."""
    merged: dict[Value, Range] = {}
    for each in ranges:
        known = merged.get(each.value, each)
        merged[each.value] = Range(
            each.value, max(known.low, each.low), min(known.high, each.high), known.or_missing and each.or_missing
        )
    kept = list(merged.values())
    for each in reversed(list(kept)):
        if any(other is not each and other.implies(each) for other in kept):
            kept.remove(each)
    return tuple(kept)


def may_be_missing(value: Value) -> bool:
    if isinstance(value, Ratio) and value.prior_rows:
        return may_be_missing(value.numerator) or may_be_missing(value.denominator)
    if isinstance(value, Aggregate):
        return FUNCTIONS[value.function].empty is None
    return not isinstance(value, Holds | Season)


def selects_within(part: Aggregate, whole: Aggregate) -> bool:
    """Whether two aggregates read the same value on the same path, and all rows of `part` are rows of `whole`."""
    return (part.path, part.measure) == (whole.path, whole.measure) and all(
        any(mine.position == position and mine.test.implies(test) for mine in part.conditions)
        for position, test in whole.conditions
    )


def _never_exceeds(small: Value, large: Value) -> bool:
    """Whether on any data `large` is known and at least as high wherever `small` is known."""
    if not isinstance(small, Aggregate) or not isinstance(large, Aggregate):
        return False
    functions = (small.function, large.function)
    grows = functions == ("exists", "count") or (small.function == large.function and FUNCTIONS[small.function].grows)
    return grows and selects_within(small, large)
