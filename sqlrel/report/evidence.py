"""The database rows behind a reason, as a table that accounts for every one of them."""

import math
from dataclasses import dataclass

import pandas as pd

from sqlrel.explain.evidence import Evidence
from sqlrel.explain.format_rows import with_dates
from sqlrel.language.terms import Aggregate, Holds, Ratio
from sqlrel.wording.quantities import describe_length
from sqlrel.wording.rates import Rate, rate_in
from sqlrel.wording.shrinkage import without_shrinkage

_MOST_ROWS = 12  # more are cut to `_N_ROWS`, so that the line for the rest always stands for several
_N_ROWS = 8
_N_COLUMNS = 12


@dataclass(frozen=True)
class ShownRows:
    table: str
    n_rows: int
    columns: list[str]
    n_marked: int  # the first columns are those that the feature's value comes from
    cells: list[list[str]]
    totals: list[tuple[str, list[str]]]  # the lines below the rows: a label, and a cell for each marked column
    sql: str


def rows_of(found: Evidence, dialect: str) -> ShownRows:
    marked = [name for name in (found.measure, found.part) if name]
    columns = list(dict.fromkeys([*marked, *found.rows.columns[:_N_COLUMNS]]))
    rows = with_dates(found.rows[columns])
    shown = rows if len(rows) <= _MOST_ROWS else rows.head(_N_ROWS)
    cells = [list(map(cell, row)) for row in shown.itertuples(index=False)]
    totals = _totals(found, rows.iloc[:, : len(marked)], len(shown))
    return ShownRows(found.table, len(rows), list(rows.columns), len(marked), cells, totals, found.to_sql(dialect))


def _totals(found: Evidence, marked: pd.DataFrame, n_shown: int) -> list[tuple[str, list[str]]]:
    """The rows that are not shown, and then what all of them come to."""
    feature = found.feature
    while isinstance(feature, Holds):
        feature = feature.test.value
    plain = without_shrinkage(feature) or feature
    aggregate = plain.numerator if isinstance(plain, Ratio) else plain
    function = aggregate.function if isinstance(aggregate, Aggregate) else None
    adds_up = [
        values.dtype.kind in "iufb" and (name == found.part or function in ("sum", "avg", "instances"))
        for name, values in marked.items()
    ]

    def sums(rows: pd.DataFrame, divisor: int = 1) -> list[str]:
        pairs = zip(rows.items(), adds_up, strict=True)
        return [cell(values.astype(float).sum() / divisor) if is_added else "" for (_, values), is_added in pairs]

    n, totals = len(marked), []
    if n > n_shown:
        totals.append((f"{n - n_shown:,} more", sums(marked.iloc[n_shown:])))
    if n > 1 and (n > n_shown or any(adds_up)):
        totals.append((f"Total of {n:,}" if any(adds_up) else f"{n:,} in all", sums(marked)))
    if n > 1 and function == "avg" and any(adds_up):
        totals.append(("Average", sums(marked, n)))
    if n > 1 and function == "sum" and found.part:
        totals.append(("In the share", sums(marked[marked[found.part] == 1])))
    if n > 1 and function == "count_distinct" and not found.part:
        totals.append(("Different", [str(marked.iloc[:, 0].nunique())]))
    if n and (rate := rate_in(feature)):
        totals.append(_per_day(found, rate))
    elif isinstance(feature, Ratio) and feature.prior_rows and any(adds_up):
        total = marked.iloc[:, -1].astype(float).sum() + feature.prior * feature.prior_rows
        label = f"With {feature.prior_rows:,} more at {cell(feature.prior)}"
        totals.append((label, [*[""] * (len(adds_up) - 1), cell(total / (n + feature.prior_rows))]))
    return totals


def _per_day(found: Evidence, rate: Rate) -> tuple[str, list[str]]:
    """A count of rows has no marked column, so its rate is in the label."""
    length = float(found.rows[found.age].max()) + rate.lead
    label = f"Per {rate.unit} over {describe_length(round(length, 2), rate.age.in_days)}"
    if not found.measure:
        return f"{label}: {cell(len(found.rows) / length)}", []
    values = found.rows[found.measure]
    return label, [cell((values.astype(float).sum() if rate.total.function == "sum" else values.count()) / length)]


def cell(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and math.isfinite(value) and value:
        # Six digits hide the noise of floating point, and an amount still keeps its cents.
        return f"{round(value, max(2, 5 - math.floor(math.log10(abs(value))))):.15g}"
    if isinstance(value, float):
        return f"{value + 0.0:g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
