"""Features and tests in plain English. Tables and columns keep their names, so that a reader can look them up."""

import math

from sqlrel.language.ranges import Range
from sqlrel.language.terms import (
    Age,
    Aggregate,
    AsNumber,
    Calendar,
    Contains,
    Day,
    Decay,
    Earlier,
    Elapsed,
    Field,
    Formula,
    Holds,
    Ratio,
    Recency,
    Season,
    Test,
    TextLength,
    UserFeature,
    Value,
    Weight,
    Words,
    aggregates_in,
    in_english,
)
from sqlrel.wording.aggregates import aggregate_phrase, ratio_phrase
from sqlrel.wording.context import Voice, counts_rows, is_yes_or_no
from sqlrel.wording.decay import without_decay
from sqlrel.wording.flags import is_zero_or_one
from sqlrel.wording.nouns import owned, row_of, singular, stands_for
from sqlrel.wording.quantities import describe_category, describe_constant, describe_length
from sqlrel.wording.rates import rate_in
from sqlrel.wording.seasons import growing_in, irregular_season_phrase, season_phrase, seasonal_in
from sqlrel.wording.shrinkage import without_shrinkage
from sqlrel.wording.statements import or_missing, statement, subject
from sqlrel.wording.times import earlier, halving, named_time

_ARITHMETIC = {"*": "times", "/": "divided by", "+": "plus", "-": "minus"}


@in_english.register
def describe(value: Value, example: str | None = None) -> str:
    """`example` is the example table, which a value of another table's rows does not tell."""
    return voice_of(value, example).value(value)


@in_english.register
def describe_test(test: Test) -> str:
    """The test as a statement."""
    return statement(voice_of(test.value), [test])


@in_english.register
def describe_range(span: Range) -> str:
    if span.or_missing and (span.is_empty or (isinstance(span.value, Contains) and span.low >= 1)):
        return describe_test(Test(span.value, "missing"))
    bounds = [(">", span.low), ("<=", span.high)]
    tests = [Test(span.value, operator, bound) for operator, bound in bounds if math.isfinite(bound)]
    return statement(voice_of(span.value), tests) + or_missing(span.value) * span.or_missing


def describe_value(feature: Value, number: float) -> str:
    """That a feature has this value, as a statement."""
    if math.isnan(number):
        return describe_test(Test(feature, "missing"))
    if is_yes_or_no(feature):
        return describe_test(Test(feature, ">" if number else "<=", 0))
    if counts_rows(feature) or (is_zero_or_one(feature) and number in (0, 1)):
        return describe_test(Test(feature, "=", number))
    return f"{subject(voice_of(feature), feature)} is {describe_amount(feature, number)}"


def describe_amount(feature: Value, number: float) -> str:
    """Rounded, and in the feature's unit."""
    digits = 3 if isinstance(feature, Ratio | Season) else 4
    rounded = round(number, 2) if abs(number) >= 10 else float(f"{number:.{digits}g}")
    return describe_constant(feature, rounded)


def voice_of(value: Value, example: str | None = None, edition: int | None = None) -> Voice:
    first = next((each.path[0] for each in aggregates_in(value)), None)
    name = row_of(example or first.source, first.naming) if first else singular(example or "example")
    return _English(name, edition)


def _since(value: Value, decay: Decay) -> str:
    column = named_time(next(aggregates_in(value)), decay.age)
    return f" since {column}" if column else ""


class _English(Voice):
    def value(self, value: Value) -> str:
        if isinstance(value, Ratio) and (plain := without_shrinkage(value)):
            weight = f"{value.prior_rows:,} row{'s' * (value.prior_rows > 1)}"
            return f"{self.value(plain)}, shrunk towards {describe_amount(value, value.prior)} by {weight}"
        if rate := rate_in(value):
            lead, column = describe_length(rate.lead, rate.age.in_days), named_time(rate.total, rate.age)
            return f"{self.value(rate.total)} per {rate.unit} since {lead} before the first {column or ''}".rstrip()
        if seasonal := seasonal_in(value):
            return season_phrase(self, seasonal)
        if level := growing_in(value):
            return f"{self.value(level)}, relative to a year before"
        if decayed := without_decay(value):
            return f"{self.value(decayed[0])}, each counting {halving(decayed[1])}{_since(value, decayed[1])}"
        match value:
            case Field(column, via) | Day(column, via):
                return owned(via, column)
            case Age(column, via, in_days):
                return f"{'days' if in_days else 'time'} since {owned(via, column)}"
            case Calendar(part):
                return "the cutoff" if part == "value" else f"{part} of the cutoff"
            case Recency():
                return "place from the latest"
            case Earlier():
                return earlier(value)
            case UserFeature(name):
                return name
            case Holds(test):
                return statement(self, [test])
            case Aggregate(function="exists") | Contains():
                return statement(self, [Test(value, ">", 0)])
            case Aggregate():
                return aggregate_phrase(self, value)
            case Ratio():
                return ratio_phrase(self, value)
            case Formula(left, operator, right):
                return f"{self._operand(left)} {_ARITHMETIC[operator]} {self._operand(right)}"
            case Season():
                return irregular_season_phrase(self, value)
            case Elapsed(start, end):
                return f"days from {self.value(start)} to {self.value(end)}"
            case Decay(age, _, if_known):
                known = "" if if_known is None else f", where {self.value(if_known)} is known"
                return f"freshness of {owned(age.via, age.column)} ({halving(value)}{known})"
            case TextLength(text):
                return f"length of {self.value(text)}"
            case AsNumber(text):
                return f"{self.value(text)} (as a number)"
            case Words(text):
                return f"the words of {self.value(text)}"
            case Weight(of, _, _, names_class=True):
                return f"likeliest class for {self._weighed(of)}"
            case Weight(of, _, label):
                return f"weight of {self._weighed(of)}" + (
                    "" if label is None else f" for class {describe_category(label)}"
                )
        raise TypeError(value)

    def _operand(self, value: Value) -> str:
        return self.value(value) if isinstance(value, Field | AsNumber) else f"({self.value(value)})"

    def _weighed(self, value: Value) -> str:
        if not isinstance(value, Field):
            return "the " * isinstance(value, Aggregate) + self.value(value)
        return stands_for(value.via, value.column)
