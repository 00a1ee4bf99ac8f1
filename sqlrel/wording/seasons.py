"""Recognises a forecast from the same season a year ago, and says it in English."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from sqlrel.language.terms import Age, Aggregate, Formula, Ratio, Test, Value
from sqlrel.wording.context import Voice
from sqlrel.wording.rows import rows
from sqlrel.wording.times import period

_YEAR = 364  # days; whole weeks, so that the weekdays agree


class Forecast(NamedTuple):
    """`level` times the change in `changing` from the `days_before` that ended a year ago."""

    level: Value
    changing: Aggregate  # with no window
    days_before: float
    days_ahead: float | None  # the change is to so many days that came next; with None, to the same days this year


def forecast_in(value: Value) -> Forecast | None:
    match value:
        case Formula(level, "*", Formula(Aggregate() as later, "/", Aggregate() as earlier)):
            pass
        case Formula(level, "*", Ratio(later, earlier, _, 0)):
            pass
        case _:
            return None
    changing, (near, far), (end, start) = _timeless(later), _window(later), _window(earlier)
    if changing != _timeless(earlier) or end != _YEAR or far is None or start is None:
        return None
    if far == _YEAR:
        return Forecast(level, changing, start - end, far - near)
    return Forecast(level, changing, far, None) if (near, far) == (0, start - end) else None


def forecast_phrase(voice: Voice, forecast: Forecast) -> str:
    level, _, days_before, days_ahead = forecast
    whose, before = what_changes(voice, forecast), period(days_before, True)
    if days_ahead is None:
        return f"{voice.value(level)}, times the growth{whose} (the last {before} against a year before)"
    spans = f"the next {period(days_ahead, True)} against the last {before}"
    return f"{voice.value(level)}, times last year's seasonal change{whose} ({spans})"


def what_changes(voice: Voice, forecast: Forecast) -> str:
    """As far as it differs from the level, and after a space: " of all markets"."""
    changing, plain = forecast.changing, _timeless(forecast.level) if isinstance(forecast.level, Aggregate) else None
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
