"""Forecasts from earlier years: a recent level, times how that level then changed over the same days."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlrel.language.derivations import age_along
from sqlrel.language.terms import Aggregate, Condition, Formula, Path, Season, Test, Value
from sqlrel.schema.problem import Problem
from sqlrel.search.config import LIMITS, TUNING

_WEEK, _MONTH = 7, 365.25 / 12


class Rhythm(NamedTuple):
    """Of the typical example's rows, in days."""

    latest: float
    oldest: float
    gap: float


class Seasons:
    def __init__(self, problem: Problem) -> None:
        self._problem, horizon = problem, problem.question.horizon
        self._ahead = max(horizon.in_ages if horizon else 0, _WEEK)
        self._tables: set[str] = set()
        self._monthly: dict[str, float] = {}  # for each table with a row a month, the latest row's age
        self._forecasts: dict[Aggregate, list[tuple[Aggregate, Season]]] = {}  # a level and a season, of each length
        self.only_parts: set[Value] = set()  # of no use but in a season

    def parts(self, path: Path, amounts: Sequence[Aggregate], rhythm: Rhythm) -> list[Aggregate]:
        """What the forecasts of these amounts need."""
        dated, table = age_along(self._problem, path), path[-1].target
        if not dated or not self._problem.has_calendar or self._ahead > 6 * _MONTH:
            return []
        # A season is for an amount that goes on from one horizon to the next, and for the larger groups of that.
        if not is_large_group(path) and self._problem.question.horizon and rhythm.latest <= 2 * self._ahead:
            self._tables.add(table)
        elif not (is_large_group(path) and table in self._tables):
            return []
        if abs(rhythm.gap - _MONTH) < 1 and rhythm.latest <= math.ceil(_MONTH):
            self._monthly.setdefault(table, rhythm.latest)
        # Whole weeks keep the weekdays in step. Months differ in length, so their windows end midway between rows.
        year, ahead, shift = 52.0 * _WEEK, self._ahead, 0.0
        if table in self._monthly:
            year, ahead, shift = 12 * _MONTH, max(round(ahead / _MONTH), 1) * _MONTH, self._monthly[table] - _MONTH / 2

        def between(amount: Aggregate, near: float | None, far: float) -> Aggregate:
            ends = (("within", far), *(() if near is None else ((">", near),)))
            for operator, age in ends:
                amount = amount.where(Condition(dated.position, Test(dated.value, operator, round(age + shift))))
            return amount

        years = [n * year for n in range(1, LIMITS.years + 1) if n * year + ahead <= rhythm.oldest]
        found: list[Aggregate] = []
        for amount, n in ((amount, n) for amount in amounts for n in TUNING.levels if years):
            then = tuple(between(amount, back - ahead, back) for back in years)
            before = tuple(between(amount, back, back + n * ahead) for back in years)
            level, season = (
                between(amount, None, n * ahead),
                Season(then, before, 1.0 if amount.function == "avg" else 1 / n),
            )
            self._forecasts.setdefault(amount, []).append((level, season))
            self.only_parts.update(then[1:], before)
            found += [level, *then, *before]
        return found

    def forecasts(self) -> Iterator[Value]:
        """A small group's season is noisy, so its level is also paired with the season of each larger group."""
        for amount, pairs in self._forecasts.items():
            yield from (Formula(level, "/", season.before[0]) for level, season in pairs)
            yield from (season for _, season in pairs)
            for other in (each for each in self._forecasts if _is_season_for(each, amount)):
                for (level, _), (_, season) in zip(pairs, self._forecasts[other], strict=True):
                    yield Formula(level, "*", season)


def _is_season_for(other: Aggregate, amount: Aggregate) -> bool:
    is_same = (other.function, other.of, other.path[-1].target) == (amount.function, amount.of, amount.path[-1].target)
    return not is_large_group(amount.path) and (other == amount or (is_same and is_large_group(other.path)))


def is_large_group(path: Path) -> bool:
    return path[0].is_match and len(path[0].shared) < 2
