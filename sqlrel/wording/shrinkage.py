"""Recognises an average or a share that is shrunk towards a usual value."""

from dataclasses import replace

from sqlrel.language.terms import Aggregate, Ratio, Value
from sqlrel.wording.rates import rate_in


def without_shrinkage(value: Value) -> Aggregate | Ratio | None:
    """The feature that a shrunk one would be with no prior rows."""
    if not isinstance(value, Ratio) or not value.prior_rows or rate_in(value):
        return None
    total, count = value.numerator, value.denominator
    is_mean = total.function == "sum" and count == replace(total, function="count")
    return replace(total, function="avg") if is_mean else Ratio(total, count)
