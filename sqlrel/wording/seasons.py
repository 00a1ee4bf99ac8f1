"""Recognises a season, a recent level times one, and growth on a year ago, and says them in English."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from sqlrel.language.terms import Age, Aggregate, Formula, Season, Test, Value
from sqlrel.wording.context import Voice
from sqlrel.wording.quantities import describe_number
from sqlrel.wording.rows import rows
from sqlrel.wording.times import period

_YEAR = 365  # days
_SLACK = 18  # days; a year may be whole weeks, and the borders of monthly rows lie in the middle of a month


class Seasonal(NamedTuple):
    level: Value | None  # what the season multiplies, if anything
    changing: Aggregate  # with no window
    days_ahead: float  # these two are the latest year's
    days_before: float
    n_years: int


def seasonal_in(value: Value) -> Seasonal | None:
    match value:
        case Formula(level, "*", Season() as season) if found := seasonal_in(season):
            return found._replace(level=level)
        case Season(then, before) if len(kinds := set(map(_timeless, (*then, *before)))) == 1:
            (near, far), (end, start) = _window(then[0]), _window(before[0])
            if far is not None and start is not None and near < far == end < start:
                return Seasonal(None, kinds.pop(), far - near, start - end, len(then))
    return None


def growing_in(value: Value) -> Aggregate | None:
    """The recent aggregate, if it is divided by itself over the same days a year before."""
    match value:
        case Formula(Aggregate() as level, "/", Aggregate() as earlier) if _timeless(level) == _timeless(earlier):
            (near, far), (end, start) = _window(level), _window(earlier)
            # Released models may divide by the year before last, and their words stay.
            if not near and far is not None and start is not None and (end, start) != (_YEAR, 2 * _YEAR):
                return level if max(abs(end - _YEAR), abs(start - far - _YEAR)) <= _SLACK else None
    return None


def season_phrase(voice: Voice, seasonal: Seasonal) -> str:
    ahead, before = period(seasonal.days_ahead, True), period(seasonal.days_before, True)
    before = before.removesuffix(" days") if ahead.endswith(" days") else before
    years = f"over {seasonal.n_years} years" if seasonal.n_years > 1 else "a year ago"
    spans = f"(the next {ahead} against the last {before}, {years})"
    if seasonal.level is None:
        return f"season in {voice.value(seasonal.changing)} {spans}"
    whose = what_changes(voice, seasonal)
    return f"{voice.value(seasonal.level)}, times {'the' if whose else 'its'} season{whose} {spans}"


def irregular_season_phrase(voice: Voice, season: Season) -> str:
    """For a season whose aggregates are not one aggregate over windows that meet, as only an edited file has."""
    then, before = (" plus ".join(f"({voice.value(each)})" for each in side) for side in (season.then, season.before))
    return f"season of {then} against {before}, or else {describe_number(season.usual)}"


def what_changes(voice: Voice, seasonal: Seasonal) -> str:
    """As far as it differs from the level, and after a space: " of all markets"."""
    changing, plain = seasonal.changing, _timeless(seasonal.level) if isinstance(seasonal.level, Aggregate) else None
    if plain == changing:
        return ""
    if plain and replace(plain, clause=changing.clause, back=changing.back) == changing:
        return f" of {rows(voice, changing.clause)}"
    return f" in {voice.value(changing)}"


def _bounds_age(test: Test) -> bool:
    is_age = isinstance(test.value, Age) and test.value.in_days
    return is_age and test.operator in ("within", ">") and isinstance(test.operand, int | float)


def _timeless(aggregate: Aggregate) -> Aggregate:
    timing = (each for each in aggregate.conditions if each.test.is_about_time or _bounds_age(each.test))
    return reduce(Aggregate.without, timing, aggregate)


def _window(aggregate: Aggregate) -> tuple[float, float | None]:
    """How many days ago its window ends and starts. It has no start if anything else picks its rows by time."""
    timing = [each for each in aggregate.conditions if each not in _timeless(aggregate).conditions]
    if len({each.attribute for each in timing}) != 1 or not all(_bounds_age(test) for _, test in timing):
        return 0, None
    bounds = {test.operator: test.operand for _, test in timing if isinstance(test.operand, int | float)}
    return bounds.get(">", 0), bounds.get("within")
