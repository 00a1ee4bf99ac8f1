"""A feature's value for one example, said for a reader who has never seen the model.

A value that would mean nothing to them is replaced by the facts behind it: a missing average by "has no payments", a
decayed count by the rows' number and age, and a category's weight by the category.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from sqlrel.language.terms import Age, Aggregate, Field, Holds, Path, Ratio, Test, Value, Weight
from sqlrel.wording.context import counts_rows, is_yes_or_no
from sqlrel.wording.decay import without_decay
from sqlrel.wording.english import describe_amount, describe_test, describe_value, voice_of
from sqlrel.wording.flags import is_zero_or_one
from sqlrel.wording.nouns import owner_of
from sqlrel.wording.quantities import describe_length
from sqlrel.wording.rows import leading_lookups, rows
from sqlrel.wording.statements import subject
from sqlrel.wording.times import named_time

_NEED_TWO_ROWS = ("gap", "overdue", "stddev", "trend")
_N_CACHED = 4096


@dataclass(frozen=True)
class Fact:
    text: str
    follows: int = 0  # the place, among its teller's `numbers`, of the one that it stands for
    counted: tuple[Aggregate, float] | None = None  # some rows and their number, if it says that
    dated: Path | None = None  # the way to the rows whose age it says


class FactTeller:
    """For one feature. It needs an example's `numbers`: the feature, and any count and average age of its rows."""

    def __init__(self, feature: Value) -> None:
        self._feature, self.category, self.numbers = feature, _category_behind(feature), [feature]
        voice, (plain, decay) = voice_of(feature), without_decay(feature) or (feature, None)
        whole = plain.denominator if isinstance(plain, Ratio) else plain
        self._subject, self._function, self._is_count = subject(voice, feature), "", False
        if isinstance(whole, Aggregate) and whole.function not in ("exists", "instances"):
            self._rows, self._function = Aggregate("count", whole.clause), whole.function
            self._is_count = self._rows == feature
            self.numbers.append(self._rows)
            age = decay.age if decay and counts_rows(plain) else whole.of if whole.function in _NEED_TWO_ROWS else None
            if isinstance(age, Age) and isinstance(feature, Aggregate):
                self.numbers.append(replace(feature, function="avg", of=age))
                owner = owner_of(leading_lookups(whole.clause)) or voice.example
                self._one_row = rows(voice, whole.clause, is_one=True, counted=True, owner=owner)
                self._in_days, self._time = age.in_days, named_time(feature, age)
        # Wording takes longer than scoring, and counts recur.
        self._statements = [lru_cache(_N_CACHED)(partial(describe_value, each)) for each in self.numbers]

    def tell(self, numbers: Sequence[float], typical: Sequence[float], category: object = None) -> Fact:
        """`typical` has a value for each of `numbers`, or NaN."""
        feature, (number, n, age) = self._feature, (*numbers, math.nan, math.nan)[:3]
        if self.category and category is not None:
            known = category if isinstance(category, str | int | float) else str(category)
            return Fact(describe_test(Test(self.category, "=", known)))
        if self._function in _NEED_TWO_ROWS and n == 1 and age >= 0:
            return Fact(f"{self._one_row} is {self._old(age)}, and there is no other", 1, dated=self._rows.path)
        if self._is_count or n == 0 or (self._function in _NEED_TWO_ROWS and n == 1):
            return Fact(self._statements[1](n) + _beside(self._rows, n, typical[1]), 1, (self._rows, n))
        if self._function == "count" and age >= 0:
            old = f"{'on average ' * (n > 1)}{self._old(age)}"
            return Fact(f"{self._statements[1](n)}, {old}", 0, (self._rows, n), self._rows.path)
        if math.isnan(number) or is_yes_or_no(feature) or is_zero_or_one(feature):
            return Fact(self._statements[0](math.nan if math.isnan(number) else number))
        text = f"{self._subject} is {describe_amount(feature, number)}{_beside(feature, number, typical[0])}"
        return Fact(text, 0, (self._rows, n) if self._function == "count_distinct" and number == n else None)

    def _old(self, age: float) -> str:
        length = describe_length(round(age) if age >= 1 else float(f"{age:.2g}"), self._in_days)
        return f"{length} old by {self._time}" if self._time else f"{length} old"


def _beside(value: Value, number: float, typical: float) -> str:
    """A number is high or low only beside another."""
    return "" if math.isnan(typical) or typical == number else f" (typically {describe_amount(value, typical)})"


def _category_behind(feature: Value) -> Value | None:
    match feature:
        case Weight(Field() | Aggregate() as category) | Holds(Test(Field() | Aggregate() as category, "=", str())):
            return category
        case Holds(Test(Field() as code, "=", int())):
            return code
    return None
