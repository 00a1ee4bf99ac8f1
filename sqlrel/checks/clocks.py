"""Times that are not what they seem: placeholders, another unit than the cutoff's, and times stored as numbers."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sqlrel.checks.context import DAY, YEAR, AuditContext, rank_correlation
from sqlrel.errors import SqlrelError
from sqlrel.findings import Severity, setting
from sqlrel.schema.computed import without_placeholders
from sqlrel.schema.tables import Column, Kind, Table

# The zero dates of .NET, SQL Server, spreadsheets and Unix, in days since 1970.
_ZERO_DAYS = np.array(["0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1904-01-01", "1970-01-01"], "M8[D]")
_NEVER = (2099 - 1970) * YEAR
_MOST_PLACEHOLDERS = 3
_FEWEST_VALUES = 10
_NEARLY_ALL = 0.98
_LARGE = 1000  # a number from here on may be a year or a date, and a smaller one counts from a start of its own
_EPOCH = 1e8
_UNIT_RATIO = 10


def check_clocks(context: AuditContext, table: Table) -> None:
    """It comes first, as the other checks compare the times that it corrects."""
    time = context.time_of(table)
    if time and not context.is_cutoff(table, time) and (table.name, time) not in context.trusted:
        _check_placeholders(context, table, table.column(time))
        _check_range(context, table, time)
    for column in table.columns:
        if column.type.is_number and column.name != table.time and not context.is_identifier(table, column.name):
            _check_number(context, table, column)
    for column in context.other_times(table):
        _check_placeholders(context, table, column)


def _check_placeholders(context: AuditContext, table: Table, column: Column) -> None:
    sample, name = context.sample(table), column.name
    times = sample.of(name)
    if name != table.time:  # "never" is hidden like any date to come, so only the checks need to know
        far = _placeholder(-times, column.type.is_moment)
        never = min(math.inf if far is None else -far, _NEVER if column.type.is_moment else math.inf)
        sample.values[name] = times = np.where(times >= never, math.inf, times)
    low = _placeholder(times, column.type.is_moment)
    if low is None or (table.name, name) in context.trusted or _starts_versions(context, table, name, low):
        return
    sample.values[name] = np.where(times <= low, math.nan, times)
    if column.kind is Kind.NONE and name != table.time:
        return
    context.schema = context.schema.with_table(without_placeholders(context.schema.table(table.name), name, low))
    shown = np.datetime64(int(low // DAY), "D") if column.type.is_moment else f"{low:.0f}"
    effect = "Those rows are hidden, as they may be from after a cutoff" if name == table.time else "It is read as NULL"
    evidence = (
        f"{table.name}.{name} is {shown} in {share(float(np.mean(times <= low)))} of its rows, "
        f"far before its other values, so that stands for an unknown time. {effect}."
    )
    context.note("placeholder_time", Severity.HANDLED, table, [name], evidence, "If it is a real time")


def _placeholder(times: np.ndarray, is_moment: bool) -> float | None:
    """The highest of the few lowest values that stand far apart from the rest."""
    values, counts = np.unique(times[np.isfinite(times)], return_counts=True)
    for last in reversed(range(min(_MOST_PLACEHOLDERS, len(values) - 1))):
        value, gap, width = values[last], values[last + 1] - values[last], values[-1] - values[last + 1]
        if is_moment:
            is_zero_date = np.abs(_ZERO_DAYS.astype(float) - value / DAY).min() <= 1
            is_apart = gap > max(2 * width, 20 * YEAR) and counts[last] > 1 and len(values) > _FEWEST_VALUES
            found = is_apart or gap > 500 * YEAR or (is_zero_date and gap > max(width / 5, 5 * YEAR))
        else:
            found = abs(values[last + 1]) >= _LARGE and gap > 2 * width and gap > abs(values[last + 1]) / 25
            found = found and (len(values) > _FEWEST_VALUES or value in (0, -1))
        if found:
            return float(value)
    return None


def _starts_versions(context: AuditContext, table: Table, name: str, low: float) -> bool:
    """In a table of versions, the first one holds "since always", and each other starts when one ends."""
    if name != table.time:
        return False
    starts = context.sample(table).of(name)
    if table.versions or not len(later := starts[starts > low]):
        return True
    for column in context.other_times(table):
        ends = context.sample(table).of(column.name)
        is_open = ~(ends <= later.max() + YEAR)
        chained = np.isin(later, np.concatenate([ends, ends + 1, ends + DAY])).mean() >= 0.5
        if is_open.any() and chained and not (ends[starts > low] == later).mean() > 0.5:
            return True
    return False


def _check_range(context: AuditContext, table: Table, name: str) -> None:
    times = context.sample(table).values[name].dropna()
    if times.empty or not math.isfinite(context.first_cutoff):
        return
    first, last, label = context.first_cutoff, context.last_cutoff, f"{table.name}.{name}"
    low, high = times.quantile([1 - _NEARLY_ALL, _NEARLY_ALL], interpolation="nearest")
    if context.is_calendar:  # as when seconds since 1970 were read as milliseconds, or years had two digits
        is_too_early = first - high > max(20 * YEAR, 10 * (high - low)) and times.nunique() > _FEWEST_VALUES
    else:
        is_too_early = high >= _LARGE and first >= _UNIT_RATIO * high
    if is_too_early and not context.is_calendar:
        raise SqlrelError(
            f"{label} is about {high:,.0f} and the cutoffs about {first:,.0f}, so they are not in one unit, and every "
            "row would be visible at every cutoff. In the schema file name the unit of each, as with "
            f'time_units = {{ COLUMN = "seconds" }}. Or put skip = true under [tables.{table.name}]; or, if its rows '
            f'really are that old, trusted = ["{name}"].'
        )
    if is_too_early and context.schema.links_from(table.name):
        evidence = (
            f"{label} ends {(first - high) / YEAR:,.0f} years before the first cutoff, so every row would be visible. "
            "It may have been read in the wrong unit, or not be when a row became known. The rows are not counted."
        )
        context.amend_table(table, uncounted=True)
        context.note("time_range", Severity.HANDLED, table, [name], evidence, "If the rows really are that old")
    elif times.min() > last and table.name != context.cutoffs.examples:
        evidence = (
            f"{label} starts after the last cutoff, so no example sees a row of {table.name}. "
            "It may be in another unit, or say when the rows were loaded."
        )
        fix = setting(table.name, "time", False)
        context.note("time_range", Severity.WARNING, table, [name], evidence, "If all rows were there all along", fix)


def _check_number(context: AuditContext, table: Table, column: Column) -> None:
    """Hides a number that is really a time to come, as a date is hidden."""
    name, numbers = column.name, context.sample(table).of(column.name)
    if context.is_cutoff(table, name) or column.kind in (Kind.CATEGORY, Kind.TEXT):
        return
    is_large = (numbers >= _LARGE).any()
    if context.is_calendar and not is_large:
        return
    if is_large:  # 0 and 99991231 stand for "never"
        low, far = _placeholder(numbers, False), _placeholder(-numbers, False)
        is_real = (numbers > (-math.inf if low is None else low)) & (numbers < (math.inf if far is None else -far))
        numbers = np.where(is_real, numbers, math.nan)
    for unit, times in _readings(context, table, numbers):
        if not unit:
            context.numeric_times.add((table.name, name))
        if context.is_open(table, column) and context.is_ahead(table, name, times).any():
            evidence = f"holds times{unit}, by its size, and some are after a cutoff"
            context.hide("numeric_time", table, name, evidence, "If it is known in advance", None if unit else name)
        return


def _readings(context: AuditContext, table: Table, numbers: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The ways to read the numbers that put them among the table's times or the cutoffs, each with its unit."""
    born, known = context.births(table), np.isfinite(numbers)
    marks = np.concatenate([[context.first_cutoff, context.last_cutoff], [] if born is None else born])
    marks = marks[np.isfinite(marks)]
    if not len(marks) or len(np.unique(numbers[known])) < 3:
        return
    low, high = marks.min(), marks.max()
    if not context.is_calendar and low < _LARGE:
        # A small count of days looks like any other number, but for keeping after its row's own.
        if born is not None and len(np.unique(born[known])) > _FEWEST_VALUES:
            keeps_after = (numbers >= born)[known].all() and np.nanmax(numbers) <= 2 * high - low
            if keeps_after and (not known.all() or rank_correlation(numbers, born) > 0.5):
                yield "", numbers
        return
    is_epoch = context.is_calendar or low >= _EPOCH
    margin = low / (5 if is_epoch else 100)  # ten years of an epoch, and twenty of YYYY or YYYYMMDD
    low, high = max(low - margin, _EPOCH if is_epoch else 0), high + margin
    readings = [(" since 1970", numbers)] if context.is_calendar else [("", numbers)]
    # Scaled up, any narrow measure could fit, so it must be large already.
    powers = (3, 6, 9, -3, -6, -9) if is_epoch and np.nanmedian(numbers) >= _EPOCH else ()
    readings += [(" in another unit", numbers / 10.0**power) for power in powers]
    if context.is_calendar and 1e7 < np.nanmedian(numbers) < 1e8:
        days = pd.to_datetime(pd.Series(numbers).map("{:.0f}".format), format="%Y%m%d", errors="coerce")
        readings.insert(0, (" as YYYYMMDD", (days.to_numpy("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")))
    for unit, times in readings:
        if ((times >= low) & (times <= high))[known].mean() >= _NEARLY_ALL:
            yield unit, times


def share(part: float) -> str:
    return f"{part:.0%}" if part >= 0.01 else "under 1%"
