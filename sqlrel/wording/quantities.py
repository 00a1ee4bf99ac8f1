"""Numbers, dates, lengths of time and categories, as people write them."""

import math
import re
from collections.abc import Sequence
from datetime import date, timedelta

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.paths import is_exact
from sqlrel.language.ranges import selects_within
from sqlrel.language.terms import Aggregate, Calendar, Constant, Day, Field, Ratio, Test, Value, Weight
from sqlrel.wording.decay import without_decay
from sqlrel.wording.flags import is_zero_or_one
from sqlrel.wording.shrinkage import without_shrinkage

_UNITS = (("year", 365.0), ("day", 1.0), ("hour", 1 / 24), ("minute", 1 / 1440))


def describe_number(number: float) -> str:
    text = f"{number:,.8g}" if abs(number) < 1e8 else f"{number:,.0f}" if abs(number) < 1e18 else f"{number:.8g}"
    # Thresholds on sums sit an epsilon above a round number, which for 0 would show.
    return "0" if 0 < number < 1e-7 and re.fullmatch(r"1e-\d+", text) else text


def as_chosen(value: Value, threshold: Constant) -> Constant:
    """The round number that a threshold on sums is just over: by a tiny power of ten, or by any and 1e-12 of itself."""
    if not isinstance(threshold, float) or not math.isfinite(threshold):
        return threshold
    for chosen in (float(f"{threshold:.{digits}g}") for digits in range(1, 13)):
        step, within = threshold - chosen, 4 * math.ulp(threshold)
        is_tiny = step <= min(1.01e-8 * abs(chosen), 2e-4)
        if _is_power_of_ten(step - 1e-12 * abs(chosen), within) or (is_tiny and _is_power_of_ten(step, within)):
            return chosen
    is_above_zero = not is_exact(value) and threshold < 2e-4 and _is_power_of_ten(threshold, 4 * math.ulp(threshold))
    return 0.0 if is_above_zero else threshold


def _is_power_of_ten(number: float, within: float) -> bool:
    return number > 100 * within and abs(number - 10.0 ** round(math.log10(number))) <= within


def describe_category(value: Constant) -> str:
    """Text is quoted unless it is one plain word."""
    is_plain = not isinstance(value, str) or (re.fullmatch(r"\w[\w.+-]*", value) and value != "missing")
    return str(value) if is_plain else repr(value)


def describe_constant(value: Value, constant: Constant, exact: bool = False, is_first_edition: bool = False) -> str:
    """A constant in the unit of the value that it is compared with. An `exact` one may be a code, not an amount."""
    if isinstance(constant, str):
        return describe_category(constant)
    if is_date(value, is_first_edition) and -719162 <= constant < 2932896:
        return str(date(1970, 1, 1) + timedelta(days=constant))
    if is_share(value, is_first_edition):
        return describe_number(float(describe_number(constant).replace(",", "")) * 100) + "%"
    if isinstance(unit := _unit(value, averages=False), Weight) and unit.names_class:
        return f"no. {describe_number(constant)}"
    if exact or is_year(value, constant, is_first_edition):
        return str(constant) if isinstance(constant, int) else f"{constant:.{15 if exact else 8}g}"
    if not is_exact(value) and math.isclose(constant, short := float(f"{constant:.4g}"), rel_tol=1e-6):
        return describe_number(short)  # the epsilon of a sum of large values can reach the digits shown
    return describe_number(constant)


def describe_length(length: float, in_days: bool) -> str:
    """With its number: "1 year", "36 hours"."""
    if not in_days:
        return f"{describe_number(length)} time unit{'s' * (length != 1)}"
    for unit, days in _UNITS:
        if length >= days and abs(length / days - (n := round(length / days))) < 1e-9:
            return f"{n:,} {unit}{'s' * (n != 1)}"
    return f"{describe_number(length)} days"


def describe_count(tests: Sequence[Test]) -> tuple[str, bool]:
    """How many rows these bounds on a count allow, "" for any but none; and whether its noun is singular."""
    bounds = [(test.operator, test.operand) for test in tests if isinstance(test.operand, int | float)]
    if odd := [bound for operator, bound in bounds if operator == "=" and bound % 1]:
        return f"exactly {describe_number(odd[0])}", False
    least = max([0, *(math.floor(bound) + (operator == ">") for operator, bound in bounds if operator != "<=")])
    most = min((math.floor(bound) for operator, bound in bounds if operator != ">"), default=None)
    if most is None:
        return "" if least == 1 else f"at least {least:,}", False
    if most == least:
        return f"exactly {most:,}" if most else "no", most == 1
    return (f"{least:,} to {most:,}", False) if least else (f"at most {most:,}", most == 1)


def is_date(value: Value, is_first_edition: bool = False) -> bool:
    return isinstance(_unit(value, averages=not is_first_edition), Day)


def is_year(value: Value, number: float, is_first_edition: bool = False) -> bool:
    unit = _unit(value, averages=not is_first_edition)
    is_named_so = isinstance(unit, Field) and bool(re.search("(?i)year|season", unit.column))
    return (isinstance(unit, Calendar) or is_named_so) and 1000 <= number < 3000


def is_share(value: Value, is_first_edition: bool = False) -> bool:
    """Whether it is the share of some rows among others."""
    value = without_shrinkage(value) or value
    if decayed := without_decay(value):
        return is_share(decayed[0], is_first_edition)
    if isinstance(value, Aggregate) and value.function == "avg" and not is_first_edition:
        return is_zero_or_one(value.of) and not value.of.via and not value.back
    if not isinstance(value, Ratio):
        return False
    part, whole = value.numerator, value.denominator
    return part.function == whole.function == "count" and selects_within(part, whole)


def _unit(value: Value, averages: bool) -> Value:
    """The column whose values an aggregate such as "latest" returns, or with `averages` lies among."""
    value = without_shrinkage(value) or value
    if isinstance(value, Aggregate) and value.of:
        keeps_unit = FUNCTIONS[value.function].picks or (averages and value.function in ("avg", "median"))
        return _unit(value.of, averages) if keeps_unit else value
    return value
