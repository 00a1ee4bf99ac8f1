"""What a task asks beyond a stored target and cutoff: over how long, of whom, and at which moments."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real

from sqlrel.errors import SqlrelError

SECONDS = {"week": 7 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
A_MOMENT = 1e-6  # the least that one numeric time is taken to follow another by
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_MEAN_MONTH = 365.25 * 86400 / 12
_LONGEST = 200 * 12 * _MEAN_MONTH


@dataclass(frozen=True)
class Length:
    """A length of time. With no unit, it counts in that of a numeric time column."""

    amount: float
    unit: str | None = None

    def __post_init__(self) -> None:
        is_whole = self.unit not in _MONTHS or self.amount % 1 == 0
        if not (self.unit is None or self.unit in SECONDS or self.unit in _MONTHS) or not is_whole:
            raise ValueError(f"{self} is no length of time")

    @property
    def months(self) -> int:
        return int(self.amount * _MONTHS.get(self.unit or "", 0))

    @property
    def seconds(self) -> float:
        return self.amount * SECONDS.get(self.unit or "", 0)

    @property
    def size(self) -> float:
        """In seconds, with months of their mean length; or in the time's own unit."""
        return self.seconds + self.months * _MEAN_MONTH if self.unit else self.amount

    @property
    def in_ages(self) -> float:
        """In the unit of a row's age: days, or the time's own unit."""
        return self.size / SECONDS["day"] if self.unit else self.amount

    @property
    def is_whole_days(self) -> bool:
        return self.unit is not None and self.seconds % SECONDS["day"] == 0

    def __mul__(self, times: int) -> "Length":
        return Length(self.amount * times, self.unit)

    def __str__(self) -> str:
        return f"{self.amount:.12g}" + (f" {self.unit}{'s' * (self.amount != 1)}" if self.unit else "")


def read_length(option: str, value: object) -> Length:
    text = f"{value.total_seconds():f} seconds" if isinstance(value, timedelta) else value
    spelled = rf"\s*(\d+(?:\.\d+)?)\s*(?:({'|'.join([*SECONDS, *_MONTHS])})s?)?\s*"
    amount, unit = math.nan, None
    if isinstance(text, Real) and not isinstance(text, bool):
        amount = float(text)
    elif isinstance(text, str) and (match := re.fullmatch(spelled, text.lower())):
        amount, unit = float(match[1]), match[2]
    if isinstance(value, timedelta):
        unit = next((name for name, size in list(SECONDS.items())[1:] if amount % size == 0), "second")
        amount /= SECONDS[unit]
    if not 0 < amount < math.inf or (unit in _MONTHS and amount % 1):
        raise SqlrelError(
            f'{option} must be a length above 0, such as "30 days", "12 hours" or "3 months", or a number where time '
            f"is a number; not {value!r}."
        )
    if unit and Length(amount, unit).size > _LONGEST:
        raise SqlrelError(f"{option} must be at most 200 years, not {value!r}.")
    return Length(amount, unit)


@dataclass(frozen=True)
class Question:
    """Its expressions are text. They are parsed and checked against the schema before any use."""

    horizon: Length | None = None
    where: str | None = None
    lookback: Length | None = None
    entity: str | None = None  # set where the examples are generated: this table's rows, at several cutoffs
    every: Length | None = None
    cutoffs: tuple[str | float, ...] = ()  # moments in ISO form and UTC, or numbers
    cutoff_expression: str | None = None
    computes_label: bool = False  # the target is worked out from what happens within the horizon
    new_only: bool = False  # a list leaves out the items that the entity has had before
    items: str | None = None  # a filter on the items that may be listed
    trusted: tuple[tuple[str, str], ...] = ()  # the tables and columns that the user has vouched for
    features: tuple[tuple[str, str], ...] = ()  # the user's own, each with its name and its SQL


NO_QUESTION = Question()
