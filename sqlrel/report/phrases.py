"""Scores, shares and features' values, rounded for a reader."""

import math

from sqlrel.language.terms import Value
from sqlrel.models.model import Label
from sqlrel.wording.quantities import describe_constant, describe_number, is_date, is_year
from sqlrel.wording.voice import is_yes_or_no


def rounded(value: float, digits: int) -> float:
    """To so many significant digits."""
    return float(f"{value:.{digits}g}") + 0.0


def number(value: float, digits: int = 3) -> str:
    return describe_number(rounded(value, digits)) if math.isfinite(value) else "undefined"


def score(value: float) -> str:
    """A measure with no unit."""
    return f"{round(value, 3) + 0.0:,.3f}" if math.isfinite(value) else "undefined"


def amount(value: float, largest: float) -> str:
    """A term of a sum, with the decimals that give its largest term three digits."""
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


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


def class_name(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def feature_value(feature: Value, value: float) -> str:
    return class_name(bool(value)) if is_yes_or_no(feature) else describe_constant(feature, value)


def coarse_value(feature: Value, value: float) -> str:
    """Two digits, or a year: too little to look a person up by."""
    if is_date(feature):
        return f"in {describe_constant(feature, value).partition('-')[0]}"
    if is_year(feature, value):
        return f"{'about ' * bool(value % 1)}{value:.0f}"
    return f"about {describe_constant(feature, rounded(value, 2))}"
