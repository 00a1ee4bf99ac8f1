"""One test for any column or link that was written after a cutoff, from rows that the cutoff hides.

Such a column follows, in rank, a plain feature of those rows as of the end of the data. An honest cause follows it
too, but then about as well on a random half of the rows, or as of the cutoff.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from sqlrel.checks.changes import is_movable, leave_out_last_change, moves
from sqlrel.checks.children import (
    FEWEST_PARENTS,
    Children,
    Route,
    commonest_states,
    in_order,
    is_dated,
    read_children,
    routes,
)
from sqlrel.checks.context import AuditContext
from sqlrel.checks.next_rows import check_next_rows
from sqlrel.checks.rank_tests import follows, holds_both, likeness
from sqlrel.checks.spans import check_spans
from sqlrel.checks.summaries import ChildAggregate, CountedChildren, summaries
from sqlrel.schema.tables import Kind, Table

_LEAST_CORRELATION, _N_TRIED = 0.7, 4
_FEWEST_UNUSUAL, _MOST_STATES = 10, 6
_EARLY_SHARE = 1 / 3  # of the rows: where the cutoffs are not known yet, one is taken to follow so many
_NEARLY_ALL = 0.95


class _Stored(NamedTuple):
    """A column, or one side of it, by sampled parent."""

    name: str
    values: np.ndarray
    is_time: bool = False


class _Holder(NamedTuple):
    """The parents' own table, or one whose rows repeat a value of their parent."""

    table: Table
    columns: list[_Stored]
    is_there: np.ndarray  # by parent
    born: np.ndarray | None


def check_later_values(context: AuditContext, table: Table) -> None:
    every = list(routes(context, table))
    if not (dated := [route for route in every if is_dated(context, route)]):
        return
    sample = context.sample(table).values
    own = [each for name in _doubtful(context, table) for each in _sides(context, table, name, sample[name])]
    holders = [_Holder(table, own, np.ones(len(sample), dtype=bool), context.births(table))]
    read = cache(partial(read_children, context, table))
    repeating = (read(each) for each in every if _may_repeat(context, each))
    holders += [_repeated_in(context, each, len(sample)) for each in repeating if each and each.table != table]
    holders = [each for each in holders if each.columns]
    for route in dated:
        child = context.schema.table(route[0].table)
        of_rows = _doubtful(context, child) if context.time_of(child) and not route[1:] else []
        if not (holders or of_rows):
            continue
        if children := read(route):
            check_next_rows(
                context, children, of_rows, children.time >= _looks(context, table, children)[children.parent]
            )
            if of_rows and context.is_calendar:
                check_spans(context, children, (read(each) for each in dated if each[0] != route[0]))
            _check_route(context, table, children, holders)
            _check_moving(context, table, children, own)


def _may_repeat(context: AuditContext, route: Route) -> bool:
    """Whether some column of the children is the same for all of a parent's, as far as their own sample shows."""
    if route[1:] or not (names := _doubtful(context, child := context.schema.table(route[0].table))):
        return False
    rows = context.sample(child).values.dropna(subset=list(route[0].columns))
    parents = rows.groupby(list(route[0].columns)).ngroup().to_numpy()
    order = np.argsort(parents, kind="stable")
    follows = np.diff(parents[order]) == 0
    names = [name for name in names if not context.is_identifier(child, name)]
    return any(_is_repeated(in_order(rows[name])[order], follows) for name in names)


def _is_repeated(values: np.ndarray, follows: np.ndarray) -> bool:
    """`follows` says which rows, from the second on, have the same parent as the one before."""
    is_same = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return bool(is_same[follows].sum() >= _NEARLY_ALL * follows.sum())


def _doubtful(context: AuditContext, table: Table) -> list[str]:
    names = [column.name for column in context.open_columns(table) if column.kind is not Kind.TEXT]
    names += [column.name for column in context.other_times(table) if is_movable(context, table, column.name)]
    names += [name for link in context.schema.links_from(table.name) for name in link.columns if not link.columns[1:]]
    return [name for name in dict.fromkeys(names) if name not in table.key and context.is_doubted(table, name)]


def _sides(context: AuditContext, table: Table, name: str, column: pd.Series) -> Iterator[_Stored]:
    """A status may follow by one of its states, and an amount by being there at all."""
    values, is_time = in_order(column), context.is_time(table, name)
    if (n_values := len(np.unique(values))) > 1:
        yield _Stored(name, values, is_time)
    if not is_time and n_values > 2 and not context.is_identifier(table, name):
        sides = commonest_states(values, _MOST_STATES) if n_values <= _MOST_STATES else []
        is_filled = ~np.isnan(values) & (values != 0 if column.dtype.kind == "f" else (column != "").to_numpy())
        sides = [side for side in [*sides, is_filled] if (~side).sum() >= _FEWEST_UNUSUAL]
        yield from (_Stored(name, side.astype(float)) for side in sides)


def _repeated_in(context: AuditContext, children: Children, n: int) -> _Holder:
    """The children's columns that are the same for all of a parent's, as a customer's total on each of her orders."""
    table, follows, found = children.table, ~children.is_first[1:], list[_Stored]()

    def by_parent(values: pd.Series) -> pd.Series:
        return values[children.is_first].set_axis(children.parent[children.is_first]).reindex(range(n))

    for name in (name for name in _doubtful(context, table) if not context.is_identifier(table, name)):
        if name in children.values and _is_repeated(in_order(children.values[name]), follows):
            found += _sides(context, table, name, by_parent(children.values[name]))
    born = by_parent(pd.Series(children.time)).to_numpy() if np.isfinite(children.time).any() else None
    return _Holder(table, found, np.bincount(children.parent, minlength=n) > 0, born)


def _looks(context: AuditContext, table: Table, children: Children) -> np.ndarray:
    """The cutoff at which each parent is seen."""
    looks = context.sample(table).cutoffs[: children.n_parents]
    return np.where(np.isfinite(looks), looks, np.quantile(children.time, _EARLY_SHARE))


def _check_route(context: AuditContext, table: Table, children: Children, holders: list[_Holder]) -> None:
    n, births = children.n_parents, context.births(table)
    looks = _looks(context, table, children)
    is_later = children.time >= looks[children.parent]
    if (
        not holders
        or not (is_later if births is None else is_later & ~(children.time <= births[children.parent])).any()
    ):
        return
    end = CountedChildren(np.ones(len(children.time), dtype=bool), np.full(n, children.time.max()))
    features = list(summaries(context, children, None if births is None else births[:n]))
    at_end, has_children = np.array([each.of(end) for each in features]), np.bincount(children.parent, minlength=n) > 0
    for holder in holders:
        columns = np.array([each.values[:n] for each in holder.columns])
        born = None if holder.born is None else holder.born[:n]
        is_seen = holder.is_there[:n] & (True if born is None else ~(born > context.last_cutoff))
        # What a parent with no children holds is anyone's choice, so the others are also judged alone.
        for among in map(np.flatnonzero, [is_seen, *[is_seen & has_children] * (not has_children[is_seen].all())]):
            for i, j in _likely_pairs(holder, columns[:, among], features, at_end[:, among], children.table):
                column, others = holder.columns[i], _other_accounts(context, children, born, features[j], end, looks)
                rivals = (each[among] for each in chain(others, [] if births is None else [births]))
                is_doubted = context.is_doubted(holder.table, column.name)
                if is_doubted and follows(columns[i, among], at_end[j, among], rivals):
                    _leave_out(context, holder.table, column, features[j])
        for column in _counting_both(children, holder, np.flatnonzero(is_seen), looks):
            if context.is_doubted(holder.table, column.name):
                _leave_out(context, holder.table, column, features[0])


def _counting_both(children: Children, holder: _Holder, among: np.ndarray, looks: np.ndarray) -> Iterator[_Stored]:
    """Judged by the parents with rows on both sides of their cutoff. Where they began or ended says nothing."""
    is_early, first = children.time < looks[children.parent], children.of_first(children.time)
    past, future = (np.bincount(children.parent, rows, children.n_parents) for rows in (is_early, ~is_early))
    if len(active := among[(past * future)[among] > 0]) < FEWEST_PARENTS:
        return
    past, future = past[active], future[active]
    alike = likeness(np.array([each.values[active] for each in holder.columns]), (past + future)[None])[:, 0]
    for column in compress(holder.columns, alike >= _LEAST_CORRELATION):
        if not column.is_time and holds_both(column.values[active], past, future, [(looks - first)[active]]):
            yield column


def _likely_pairs(
    holder: _Holder, columns: np.ndarray, features: list[ChildAggregate], values: np.ndarray, child: Table
) -> Iterator[tuple[int, int]]:
    """Each column with the features that it is most like. One product of matrices compares them all."""
    if columns.shape[1] < FEWEST_PARENTS:
        return
    own, likenesses = np.nan_to_num(columns, nan=-np.inf), likeness(columns, values)
    n_unusual = (own != np.quantile(own, 0.5, axis=1, method="lower")[:, None]).sum(axis=1)
    is_time, reads = np.array([each.is_time for each in features]), np.array([each.reads for each in features])
    for i in np.flatnonzero((n_unusual >= _FEWEST_UNUSUAL) & (likenesses.max(axis=1) >= _LEAST_CORRELATION)):
        is_itself = (reads == holder.columns[i].name) & (holder.table.name == child.name)
        alike = likenesses[i] * (is_time | (not holder.columns[i].is_time)) * ~is_itself
        yield from ((int(i), j) for j in np.argsort(-alike, kind="stable")[:_N_TRIED] if alike[j] >= _LEAST_CORRELATION)


def _other_accounts(
    context: AuditContext,
    children: Children,
    born: np.ndarray | None,
    feature: ChildAggregate,
    end: CountedChildren,
    looks: np.ndarray,
) -> Iterator[np.ndarray]:
    """What an honest column would follow about as well."""
    look, time = looks[children.parent], children.time
    is_early, now = (time <= look if context.cutoffs.inclusive else time < look), looks
    if born is not None:
        is_early, now = is_early | (time <= born[children.parent]), np.fmax(looks, born)
    yield feature.of(CountedChildren(is_early, now))
    if born is not None:
        yield born
    half = feature.of(CountedChildren(children.is_in_half, end.now))
    yield np.where(np.isfinite(half), half, feature.of(end))
    if feature.reads is not None:  # the children may only copy it, or it is set once, by the first of them
        yield feature.of(CountedChildren(children.is_first, end.now))


def _leave_out(context: AuditContext, table: Table, column: _Stored, feature: ChildAggregate) -> None:
    evidence = f"follows the {feature.words} as of the end of the data, so it was written after a cutoff"
    if column.is_time:
        leave_out_last_change(context, table, column.name, evidence, is_of_row=False)
    else:
        context.hide("all_time_total", table, column.name, evidence, "If it is known before those rows are")


def _check_moving(context: AuditContext, table: Table, children: Children, stored: list[_Stored]) -> None:
    """A row with no time of its own was there by its first child's."""
    first = children.of_first(children.time)
    for name, values, _ in (each for each in stored if each.is_time and not table.time):
        is_open = context.is_doubted(table, name) and context.is_ahead(table, name).any()
        if is_open and moves(values[: len(first)] - first, first):
            evidence = f"is never empty and moves on from the first row in {children.table.name}, as a last change does"
            leave_out_last_change(context, table, name, evidence, is_of_row=True)
