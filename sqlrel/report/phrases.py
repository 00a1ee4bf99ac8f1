"""Scores, shares and features' values, rounded for a reader."""

import math
from collections.abc import Sequence

import pandas as pd

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Aggregate, Value, Weight
from sqlrel.wording.context import is_yes_or_no
from sqlrel.wording.quantities import describe_constant, describe_number, is_date, is_year


def rounded(value: float, digits: int) -> float:
    """To so many significant digits."""
    return float(f"{value:.{digits}g}") + 0.0


def number(value: float, digits: int = 3) -> str:
    return describe_number(rounded(value, digits)) if math.isfinite(value) else "undefined"


def score(value: float) -> str:
    """A measure with no unit."""
    return f"{round(value, 3) + 0.0:,.3f}" if math.isfinite(value) else "undefined"


def decimals_for(largest: float) -> int:
    """Those that give the largest term of a sum three digits."""
    return max(0, 2 - math.floor(math.log10(largest)))


def adding_up(terms: Sequence[float], total: float, decimals: int) -> list[float]:
    """The terms, each rounded up or down so that they add up to the rounded total."""
    scaled = [term * 10**decimals for term in terms]
    units = [math.floor(each) for each in scaled]
    n_raised = max(0, round(total * 10**decimals) - sum(units))
    raised = sorted(range(len(terms)), key=lambda i: units[i] - scaled[i])[:n_raised]
    return [(each + (i in raised)) / 10**decimals for i, each in enumerate(units)]


def amount(value: float, decimals: int, signed: bool = False) -> str:
    value = round(value, decimals) + 0.0
    return f"{'+' * (signed and value > 0)}{value:,.{decimals}f}"


def percent(share: float, decimals: int = 0) -> str:
    """Never rounds a rare thing to 0% or a likely one to 100%."""
    if not math.isfinite(share):
        return "undefined"
    share = round(share, 9)
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.{1 if 0 < share < 0.01 or 0.99 < share < 1 else decimals}%}"


def fine_percent(share: float) -> str:
    return percent(share, 1)


def threshold(chance: float) -> str:
    return f"{number(100 * chance, 4)}%"


def told_apart(values: Sequence[float], are_shares: bool) -> list[str]:
    """Figures that are compared, with up to two more digits where the first would look like another."""
    choices = [[percent(each, n) if are_shares else number(each, 3 + n) for each in values] for n in range(3)]
    return next((texts for texts in choices if texts[0] not in texts[1:]), choices[0])


def dates(times: pd.Series) -> str:
    """The span of some cutoffs, such as "from 1 March 2010 to 9 November 2011"; nothing if they are not dates."""
    if times.dtype.kind != "M" or times.isna().all():
        return ""
    first, last = (f"{time.day} {time.month_name()} {time.year}" for time in (times.min(), times.max()))
    return f"as of {first}" if first == last else f"from {first} to {last}"


def names_a_class(feature: Value) -> bool:
    """Whether its value is the place of a class, counted from 1; or 0 for none."""
    if isinstance(feature, Aggregate) and feature.of and FUNCTIONS[feature.function].picks:
        return names_a_class(feature.of)
    return isinstance(feature, Weight) and feature.names_class


def class_at(place: float, names: Sequence[str]) -> str:
    return names[int(place) - 1] if place else "not known"


def feature_value(feature: Value, value: float) -> str:
    return ("yes" if value else "no") if is_yes_or_no(feature) else describe_constant(feature, value)


def when_high(feature: Value) -> str:
    return "Where this holds" if is_yes_or_no(feature) else f"Where this is {'later' if is_date(feature) else 'higher'}"


def coarse_value(feature: Value, value: float) -> str:
    """Two digits, or a year: too little to look a person up by."""
    if is_date(feature):
        return f"in {describe_constant(feature, value).partition('-')[0]}"
    if is_year(feature, value):
        return f"{'about ' * bool(value % 1)}{value:.0f}"
    return f"about {describe_constant(feature, rounded(value, 2))}"
