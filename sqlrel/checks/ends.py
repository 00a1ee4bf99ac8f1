"""Flags, statuses and lengths that follow from an end date, and so tell of an end that is still to come."""

import numpy as np
import pandas as pd

from sqlrel.checks.context import AuditContext, rank_correlation
from sqlrel.schema.tables import Table

_MOST_STATES = 12
_FEWEST_ON_A_SIDE = 5
_FEWEST_ROWS = 20
_STRAY = 0.05  # of the smaller side: rows that may break the rule
_HOUR = 3600
_SAME_ORDER = 0.995


def check_ends(context: AuditContext, table: Table) -> None:
    times = [column.name for column in context.other_times(table)]
    ends = [name for name in times if (table.name, name) not in context.trusted and context.is_ahead(table, name).any()]
    if not ends or len(context.sample(table).values) < _FEWEST_ROWS:
        return
    for name in (column.name for column in context.open_columns(table) if column.name not in {*times, *table.key}):
        reasons = {end: reason for end in ends if (reason := _follows(context, table, name, end))}
        if reasons:
            end, *others = reasons
            # With several dates, the value at one of them is already that of the next.
            is_final = not others and (table.name, end) not in context.moving
            evidence = f"{reasons[end]}, so it tells what is still to come at a cutoff"
            doubt = "If it is known as soon as its row is"
            context.hide("follows_end", table, name, evidence, doubt, end if is_final else None)


def _follows(context: AuditContext, table: Table, name: str, end: str) -> str | None:
    sample, born = context.sample(table), context.births(table)
    values, ends = sample.values[name], sample.of(end)
    if born is None and np.isfinite(ends).all():
        return None  # it may be the row's own time
    if born is not None and context.is_calendar and (ends // _HOUR * _HOUR == born).all():
        return None  # it is the row's own time, to the minute
    if values.nunique() > _MOST_STATES:
        if values.dtype.kind == "f" and born is not None and _is_duration(sample.of(name), born, ends):
            return f"is the time from {table.time} to {end}"
        values = values.notna() & (values != (0 if values.dtype.kind == "f" else ""))
    states = pd.factorize(values, use_na_sentinel=False)[0]
    if _strays(states, ends) > _STRAY or (born is not None and _strays(states, born) <= 5 * _STRAY):
        return None  # or it only tells old rows from new
    return f"follows from {end}"


def _is_duration(numbers: np.ndarray, born: np.ndarray, ends: np.ndarray) -> bool:
    """Where all rows end at once, anything that grows with time would seem to be one."""
    return rank_correlation(numbers, ends - born) > _SAME_ORDER > abs(rank_correlation(ends - born, born))


def _strays(states: np.ndarray, times: np.ndarray) -> float:
    """How nearly some states mark the rows whose time has come: the misplaced rows, as a share of the smaller side."""
    times = np.nan_to_num(times, nan=np.inf, posinf=np.inf)
    ordered, ranks = np.sort(times), pd.Series(times).rank().to_numpy()
    n_known, least = int(np.isfinite(times).sum()), np.inf
    by_time = np.argsort(np.bincount(states, ranks) / np.bincount(states), kind="stable")
    for n_states in range(1, len(by_time)):
        marked = np.isin(states, by_time[:n_states])
        smaller = min(n := int(marked.sum()), len(marked) - n)
        if smaller >= _FEWEST_ON_A_SIDE and n_known:
            has_come = times <= ordered[min(n, n_known) - 1]
            least = min(least, (has_come != marked).sum() / smaller)
    return least
