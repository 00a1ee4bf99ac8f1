"""Columns that a row could only get from its parent's later rows, as with "days to the next order" or "is latest"."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sqlrel.checks.children import FEWEST_PARENTS, Children, in_order
from sqlrel.checks.context import AuditContext
from sqlrel.checks.rank_tests import follows, likeness
from sqlrel.schema.tables import Kind

_MOST_ROWS, _MOST_COLUMNS = 3000, 30
_NEARLY_ALL = 0.95


class _Outlook(NamedTuple):
    """A feature of a row's later siblings, by row."""

    words: str
    later: np.ndarray
    earlier: np.ndarray  # the same of its earlier ones, which an honest column would follow as well


def check_next_rows(context: AuditContext, children: Children, names: list[str], is_later: np.ndarray) -> None:
    """`names` are the children's columns to check, and `is_later` marks the rows after their parent's cutoff."""
    table, is_first = children.table, children.is_first
    is_last, some = np.roll(is_first, -1), slice(_MOST_ROWS)
    if not names or (np.roll(is_later, -1) & ~is_later & ~is_last).sum() < FEWEST_PARENTS:
        return
    values = {name: in_order(children.values[name]) for name in sorted(children.values) if name != table.time}
    names = [name for name in names if name in values and not context.is_time(table, name)]
    for name in (name for name in names if _are_shares(children, values[name])):
        evidence = "is a share of a total as of the end of the data, so it was written after its own row"
        context.hide("all_time_total", table, name, evidence, "If the shares are fixed in advance")
    # With no later row to tell of, such a column has one value. A dose that lasts until the next visit has not.
    if not (names := [name for name in names if _is_one_value(values[name][is_last], values[name][~is_last])]):
        return
    outlooks = list(_outlooks(children, values))
    alike = likeness(*(np.array(each)[:, some] for each in ([values[n] for n in names], [o.later for o in outlooks])))
    for name, outlook in zip(names, (outlooks[i] for i in alike.argmax(axis=1)), strict=True):
        if follows(values[name][some], outlook.later[some], iter([outlook.earlier[some], children.time[some]])):
            evidence = f"follows {outlook.words}, so it was written after its own row"
            context.hide("all_time_total", table, name, evidence, "If it is known before that row is")


def _are_shares(children: Children, values: np.ndarray) -> bool:
    """Whether each parent's add up to the same, however many they are."""
    counts, totals = np.bincount(children.parent), np.bincount(children.parent, np.nan_to_num(values))
    totals, counts = totals[counts > 1], counts[counts > 1]
    is_usual = np.isclose(totals, np.median(totals), rtol=0.02) & (totals != 0)
    return bool(is_usual.mean() >= _NEARLY_ALL and np.ptp(counts[is_usual]) > 1 and len(np.unique(values)) > 2)


def _is_one_value(last: np.ndarray, others: np.ndarray) -> bool:
    """Whether the last rows share a value that most others do not have."""
    last, others = (np.nan_to_num(each, nan=-np.inf) for each in (last, others))
    usual = np.sort(last)[len(last) // 2]
    return bool(np.mean(last == usual) >= _NEARLY_ALL and np.mean(others == usual) < 0.5)


def _outlooks(children: Children, values: dict[str, np.ndarray]) -> Iterator[_Outlook]:
    table, is_first, time = children.table, children.is_first, children.time
    is_last, place = np.roll(is_first, -1), np.arange(len(time))

    def neighbours(each: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(is_last, np.nan, np.roll(each, -1)), np.where(is_first, np.nan, np.roll(each, 1))

    n_later = np.searchsorted(children.parent, children.parent, side="right") - place - 1.0
    n_earlier = place - np.searchsorted(children.parent, children.parent) + 0.0
    yield _Outlook(f"the number of later rows in {table.name}", n_later, n_earlier)
    following, previous = neighbours(time)
    # With no next row, a wait may be missing, or stand at a value above all others.
    for missing in (-np.inf, np.inf):
        gaps = (
            np.nan_to_num(each, nan=np.sign(missing) * np.ptp(time)) for each in (following - time, time - previous)
        )
        yield _Outlook(f"the time until the next row in {table.name}", *gaps)
    for name in [name for name in values if table.column(name).kind is not Kind.NONE][:_MOST_COLUMNS]:
        yield _Outlook(f"the next row's {name}", *neighbours(values[name]))
