"""The plain features of sampled rows, in arrays, so that the audit can ask for each as of any moment."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from sqlrel.checks.children import Children, commonest_states, in_order
from sqlrel.checks.context import DAY, AuditContext
from sqlrel.schema.tables import Kind

_WINDOWS = (7, 30, 90, 365)  # days
_MOST_VALUES, _MOST_STATES = 24, 6  # of a column whose values are kinds of row
_MOST_CROSSED = 60  # pairs of two numbers, or of a number and a kind


class CountedChildren(NamedTuple):
    """Which children are counted, and when."""

    rows: np.ndarray
    now: np.ndarray  # by parent


Measure = Callable[[CountedChildren], np.ndarray]


class ChildAggregate(NamedTuple):
    words: str
    of: Measure  # by parent
    reads: str | None = None  # the column whose values it shows; None if it only counts rows
    is_time: bool = False


def summaries(context: AuditContext, children: Children, born: np.ndarray | None) -> Iterator[ChildAggregate]:
    table, time, ones = children.table, children.time, np.ones(len(children.time))
    total, mean, latest, extreme = (partial(each, children) for each in (_total, _mean, _latest, _extreme))
    rows = f"rows in {table.name}"
    count, last, first = total(ones), latest(time), extreme(time, np.fmin)
    yield ChildAggregate(f"number of {rows}", count)
    yield ChildAggregate(f"time of the last row in {table.name}", last, table.time or "", is_time=True)
    yield ChildAggregate(f"time that the {rows} span", lambda view: last(view) - first(view))
    yield ChildAggregate(f"gap between {rows}", lambda view: (last(view) - first(view)) / (count(view) - 1))
    yield ChildAggregate(f"rate of {rows}", lambda view: count(view) / (view.now - first(view)))
    if born is not None:
        yield ChildAggregate(f"rate of {rows}", lambda view: count(view) / (view.now - born))
    numbers, kinds = dict[str, np.ndarray](), list[tuple[str, np.ndarray]]()
    for name in sorted(name for name in children.values if name != table.time):
        column, values, label = table.column(name), in_order(children.values[name]), f"{table.name}.{name}"
        if (n_values := len(np.unique(values))) < 2 or column.type.is_moment:
            continue
        yield ChildAggregate(f"latest {label}", latest(values), name)
        if n_values <= _MOST_VALUES:
            kinds += [(f"with some {name}", each) for each in commonest_states(values, _MOST_STATES)]
        if column.type.is_number and column.kind is not Kind.CATEGORY and not context.is_identifier(table, name):
            numbers[name] = values
            yield ChildAggregate(f"total {label}", total(values), name)
            yield ChildAggregate(f"average {label}", mean(values), name)
            yield ChildAggregate(f"highest {label}", extreme(values, np.fmax), name)
            yield ChildAggregate(f"lowest {label}", extreme(values, np.fmin), name)
        elif table.key != (name,):
            codes = np.unique(values, return_inverse=True)[1]
            yield ChildAggregate(f"number of different {label}", partial(_n_different, children, codes))
            yield ChildAggregate(f"commonest {label}", partial(_commonest, children, codes), name)
    for words, is_kind in kinds:
        yield ChildAggregate(f"number of {rows} {words}", total(is_kind))
        yield ChildAggregate(f"share of {rows} {words}", mean(is_kind))
        when = latest(np.where(is_kind, time, np.nan))
        yield ChildAggregate(f"time of the last row in {table.name} {words}", when, table.time or "", is_time=True)
    for one, other in combinations(numbers, 2) if math.comb(len(numbers), 2) <= _MOST_CROSSED else ():
        yield ChildAggregate(f"total {one} * {other} in {table.name}", total(numbers[one] * numbers[other]), one)
    for name, (words, is_kind) in product(numbers, kinds) if len(numbers) * len(kinds) <= _MOST_CROSSED else ():
        yield ChildAggregate(f"total {table.name}.{name} {words}", total(numbers[name] * is_kind), name)
    amounts = [ChildAggregate(f"total {table.name}.{name}", total(numbers[name]), name) for name in numbers]
    windowed = [ChildAggregate(f"number of {rows}", count), *amounts * (len(amounts) <= _MOST_STATES)]
    for days, (words, measure, reads, _) in product(_WINDOWS, windowed) if context.is_calendar else ():
        yield ChildAggregate(f"{words} in the last {days} days", partial(_recent, children, measure, days * DAY), reads)


def _total(children: Children, values: np.ndarray) -> Measure:
    known = np.where(np.isnan(values), 0.0, values)
    return lambda view: np.bincount(children.parent, known * view.rows, children.n_parents)


def _mean(children: Children, values: np.ndarray) -> Measure:
    total, count = _total(children, values), _total(children, ~np.isnan(values))
    return lambda view: total(view) / count(view)


def _latest(children: Children, values: np.ndarray) -> Measure:
    def measure(view: CountedChildren) -> np.ndarray:
        found, rows = np.full(children.n_parents, np.nan), view.rows & ~np.isnan(values)
        found[children.parent[rows]] = values[rows]  # of several, the last is kept
        return found

    return measure


def _extreme(children: Children, values: np.ndarray, pick: np.ufunc) -> Measure:
    def measure(view: CountedChildren) -> np.ndarray:
        found, starts = np.full(children.n_parents, np.nan), np.flatnonzero(children.is_first)
        found[children.parent[starts]] = pick.reduceat(np.where(view.rows, values, np.nan), starts)
        return found

    return measure


def _pairs(children: Children, codes: np.ndarray, view: CountedChildren) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each parent and value that occur together, and how often."""
    pairs, counts = np.unique((children.parent * len(codes) + codes)[view.rows], return_counts=True)
    return pairs // len(codes), pairs % len(codes), counts


def _n_different(children: Children, codes: np.ndarray, view: CountedChildren) -> np.ndarray:
    return np.bincount(_pairs(children, codes, view)[0], minlength=children.n_parents).astype(float)


def _commonest(children: Children, codes: np.ndarray, view: CountedChildren) -> np.ndarray:
    (parents, values, counts), found = _pairs(children, codes, view), np.full(children.n_parents, np.nan)
    order = np.lexsort((-values, counts))
    found[parents[order]] = values[order]
    return found


def _recent(children: Children, measure: Measure, length: float, view: CountedChildren) -> np.ndarray:
    return measure(CountedChildren(view.rows & (children.time >= view.now[children.parent] - length), view.now))
