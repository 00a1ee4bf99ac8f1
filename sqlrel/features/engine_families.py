"""Evaluates every one-condition refinement of many aggregates, with one grouped query per batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from sqlrel.features.ladders import Ladder, timed
from sqlrel.features.roll_up import ADD, GREATEST, LEAST, RollUp
from sqlrel.features.routes import RouteStore
from sqlrel.features.totals import from_totals
from sqlrel.language.terms import Aggregate, Attribute, Condition
from sqlrel.sql import families
from sqlrel.sql.families import Statistic
from sqlrel.sql.functions import JoinedRows

_STATISTICS = {
    **dict.fromkeys(("exists", "count", "instances", "count_distinct"), ()),
    "sum": ("sum",),
    "avg": ("known", "sum"),
    "min": ("min",),
    "max": ("max",),
    "stddev": ("known", "sum", "squares", "min", "max"),
}
_MAX_VALUES = 48_000_000  # in one query's result
_OTHER_COLUMNS = 4  # of a result, beside the statistics
_PASSES_PER_QUERY = 12


@dataclass(frozen=True)
class CodedRoutes:
    store: RouteStore
    routes: JoinedRows
    ladders: list[Ladder]
    codes: list[list[int]]  # per ladder, the code of each bin. Code 0 stands for all rows
    centres: dict[Attribute, float]


@dataclass(frozen=True)
class _Pass:
    """Aggregates that one grouped pass over the routes answers: it gives each statistic for each clause."""

    aggregates: Sequence[Aggregate]
    clauses: list[list[Condition]]
    statistics: list[Statistic]

    @property
    def n_values(self) -> int:
        """In its result, for each context and code."""
        return len(self.clauses) * (len(self.statistics) + _OTHER_COLUMNS)


def refine_all(
    coded: CodedRoutes, aggregates: Sequence[Aggregate], only_time: bool
) -> Iterator[tuple[Aggregate, np.ndarray]]:
    """In the order asked for: it breaks ties among features, and so every engine gives the same model."""
    n_codes = sum(len(ladder.conditions()) for ladder in (timed(coded.ladders) if only_time else coded.ladders))
    room = _MAX_VALUES // ((n_codes + 1) * coded.store.n_contexts)
    passes = _passes(coded, aggregates, only_time, room)
    batches = ([each] for each in passes) if coded.store.session.is_local else _batches(passes, room)
    batch_of = {aggregate: batch for batch in batches for each in batch for aggregate in each.aggregates}
    answers: dict[Aggregate, Iterator[np.ndarray]] = {}
    for aggregate in dict.fromkeys(aggregates):
        if aggregate not in answers:
            answers |= _ask(coded, batch_of[aggregate], only_time)
        yield aggregate, next(answers.pop(aggregate))


def _ask(coded: CodedRoutes, batch: Sequence[_Pass], only_time: bool) -> dict[Aggregate, Iterator[np.ndarray]]:
    """The aggregates of a pass share an iterator, which gives their refinements in turn."""
    queries = [
        families.cells(
            coded.routes,
            each.clauses,
            each.statistics,
            _once_per(coded, each.aggregates[0]),
            only_time,
            coded.store.problem.inclusive,
        )
        for each in batch
    ]
    answers = {}
    for each, cells in zip(batch, coded.store.session.fetch_alike(queries), strict=True):
        answers.update(dict.fromkeys(each.aggregates, _refinements(coded, each, cells, only_time)))
    return answers


def _passes(coded: CodedRoutes, aggregates: Sequence[Aggregate], only_time: bool, room: int) -> Iterator[_Pass]:
    groups: dict[object, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys(aggregates):
        # Windows have few codes, so many measures share a pass; otherwise many clauses with one measure do.
        # On a cluster all do, as a pass costs more than the statistics that some of its clauses have no use for.
        shared = aggregate.clause if only_time else aggregate.measure
        groups[_once_per(coded, aggregate), shared if coded.store.session.is_local else None].append(aggregate)
    for first, *rest in groups.values():
        current = _extended(coded, _Pass([], [], []), first)
        for aggregate in rest:
            wider = _extended(coded, current, aggregate)
            if wider.n_values > max(room, current.n_values):
                yield current
                wider = _extended(coded, _Pass([], [], []), aggregate)
            current = wider
        yield current


def _extended(coded: CodedRoutes, before: _Pass, aggregate: Aggregate) -> _Pass:
    measure, conditions = aggregate.measure, aggregate.conditions
    needed = [_statistic(coded, name, measure) for name in _STATISTICS[aggregate.function] if measure]
    clauses = before.clauses + [conditions] * (conditions not in before.clauses)
    return _Pass([*before.aggregates, aggregate], clauses, list(dict.fromkeys(before.statistics + needed)))


def _batches(passes: Iterable[_Pass], room: int) -> Iterator[list[_Pass]]:
    """Passes whose results have the same columns, and together fit in the room."""
    by_width: dict[int, list[_Pass]] = defaultdict(list)
    for each in passes:
        batch = by_width[len(each.statistics)]
        if batch and (len(batch) == _PASSES_PER_QUERY or sum(other.n_values for other in (*batch, each)) > room):
            yield batch.copy()
            batch.clear()
        batch.append(each)
    yield from by_width.values()


def _once_per(coded: CodedRoutes, aggregate: Aggregate) -> tuple[str, ...]:
    if aggregate.function == "count_distinct" and aggregate.measure:
        return (coded.routes.columns[aggregate.measure],)
    return () if aggregate.function == "instances" else coded.routes.identity


def _statistic(coded: CodedRoutes, name: str, measure: Attribute) -> Statistic:
    return Statistic(name, measure, coded.centres.get(measure, 0.0) if name == "squares" else 0.0)


def _refinements(coded: CodedRoutes, answered: _Pass, cells: pa.Table, only_time: bool) -> Iterator[np.ndarray]:
    clauses, statistics, once_per = answered.clauses, answered.statistics, _once_per(coded, answered.aggregates[0])
    clause_of, names, codes, *columns = (column.to_numpy() for column in cells.columns)
    n_ladders = len(timed(coded.ladders) if only_time else coded.ladders)
    roll_up = RollUp(coded.ladders[:n_ladders], coded.codes[:n_ladders])
    under, over = roll_up.place(codes, has_extremes=bool(once_per))
    contexts = coded.store.context_of[names]

    @lru_cache(maxsize=8)
    def total(clause: int, measure: Attribute | None, name: str) -> np.ndarray:
        mine = np.flatnonzero(clause_of == clause) if clauses[1:] else slice(None)
        column = columns[1 + statistics.index(_statistic(coded, name, measure)) if measure and name != "n" else 0]
        how = {"min": LEAST, "max": GREATEST}.get(name, ADD)
        return roll_up.totals(under[mine], over[mine], contexts[mine], column[mine], coded.store.n_contexts, how)

    for aggregate in answered.aggregates:
        measure = aggregate.measure
        totals = partial(total, clauses.index(aggregate.conditions), measure)
        centre = coded.centres.get(measure, 0.0) if measure else 0.0
        yield coded.store.by_example(from_totals(aggregate.function, totals, centre))
