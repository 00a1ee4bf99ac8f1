"""Rows that sum up their parent's other rows over a span that only starts at their time, as a bill's cycle does."""

from collections.abc import Iterable, Iterator

import numpy as np

from sqlrel.checks.children import FEWEST_PARENTS, Children
from sqlrel.checks.context import DAY, LONGEST_MONTH, AuditContext
from sqlrel.checks.rank_tests import follows, likeness

_MOST_ROWS, _MOST_COLUMNS = 3000, 12
_REGULAR = 0.4  # a span with no rows may have no row of its own
_LEAST_CORRELATION = 0.9


def check_spans(context: AuditContext, rows: Children, details: Iterable[Children | None]) -> None:
    """`details` are the same parents' other children, which are read only if they are needed."""
    names, spans = _numbers(context, rows), list(_spans(context, rows))
    for detail in filter(None, details) if names and spans else ():
        some = np.flatnonzero(rows.parent < detail.n_parents)[:_MOST_ROWS]
        columns, start = rows.values[names].to_numpy(float)[some].T, rows.time[some]
        amounts = np.nan_to_num(
            [np.ones(len(detail.time)), *detail.values[_numbers(context, detail)].to_numpy(float).T]
        )
        for end, lengths in spans if len(some) >= FEWEST_PARENTS else ():
            before, first, last = (
                _totals(detail, amounts, rows.parent[some], start + n * lengths[some]) for n in (-1, 0, 1)
            )
            within, earlier = (last - first).round(6), (first - before).round(6)
            for i, j in np.argwhere(likeness(columns, within) >= _LEAST_CORRELATION):
                if np.ptp(within[j]) and follows(columns[i], within[j], iter([earlier[j], lengths[some]])):
                    context.spans[rows.table.name] = end or int(lengths.max() // DAY)
                    return


def _numbers(context: AuditContext, children: Children) -> list[str]:
    columns = (each for each in context.open_columns(children.table) if each.type.is_number)
    return sorted(each.name for each in columns if each.name in children.values)[:_MOST_COLUMNS]


def _spans(context: AuditContext, rows: Children) -> Iterator[tuple[str | None, np.ndarray]]:
    """Their lengths: up to a column that ends them, or else to the next row, if that comes at regular gaps."""
    for end in (each.name for each in context.other_times(rows.table) if each.name in rows.values):
        if ((lengths := rows.values[end].to_numpy(float) - rows.time) > 0).all():
            is_exclusive = np.any((np.diff(rows.time) == lengths[:-1]) & ~rows.is_first[1:])
            yield end, lengths + DAY * (not is_exclusive and not (lengths % DAY).any())
    gaps = np.where(np.roll(rows.is_first, -1), np.nan, np.roll(rows.time, -1) - rows.time)
    if np.isfinite(gaps).sum() >= FEWEST_PARENTS and (shortest := np.nanquantile(gaps, 0.05)) > DAY:
        is_regular = (gaps >= shortest) & (gaps <= LONGEST_MONTH * shortest)
        if is_regular.sum() >= _REGULAR * np.isfinite(gaps).sum():
            yield None, np.where(is_regular, gaps, np.median(gaps[is_regular]))


def _totals(detail: Children, amounts: np.ndarray, parents: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Of each amount, over the rows that come before these parents and times."""
    places = np.searchsorted(detail.parent + 1j * detail.time, parents + 1j * times)  # complex numbers sort as pairs
    return np.pad(amounts.cumsum(axis=1), ((0, 0), (1, 0)))[:, places]
