"""Evaluates every one-condition refinement of many aggregates, with one grouped query per batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from sqlrel.evaluation.ladders import Ladder, timed
from sqlrel.evaluation.roll_up import ADD, GREATEST, LEAST, RollUp
from sqlrel.evaluation.routes import RouteStore
from sqlrel.language.terms import Aggregate, Attribute, Condition
from sqlrel.sql import families
from sqlrel.sql.families import Statistic
from sqlrel.sql.functions import Routes

_STATISTICS = {
    **dict.fromkeys(("exists", "count", "instances", "count_distinct"), ()),
    "sum": ("sum",),
    "avg": ("known", "sum"),
    "min": ("min",),
    "max": ("max",),
    "stddev": ("known", "sum", "squares", "min", "max"),
}
_MAX_CELLS = 8_000_000  # in one query's result


@dataclass(frozen=True)
class CodedRoutes:
    store: RouteStore
    routes: Routes
    ladders: list[Ladder]
    codes: list[list[int]]  # per ladder, the code of each bin. Code 0 stands for all rows
    centres: dict[Attribute, float]


def refine_all(
    coded: CodedRoutes, aggregates: Sequence[Aggregate], only_time: bool
) -> Iterator[tuple[Aggregate, np.ndarray]]:
    batches: dict[object, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys(aggregates):
        # Windows have few codes, so many measures share a pass; otherwise many clauses with one measure do.
        shared = aggregate.clause if only_time else aggregate.measure
        batches[_once_per(coded, aggregate), shared].append(aggregate)
    n_codes = sum(len(ladder.conditions()) for ladder in (timed(coded.ladders) if only_time else coded.ladders))
    size = max(64 if only_time else 1, _MAX_CELLS // ((n_codes + 1) * coded.store.n_contexts))
    for batch in batches.values():
        for start in range(0, len(batch), size):
            yield from _refine_batch(coded, batch[start : start + size], only_time)


def _once_per(coded: CodedRoutes, aggregate: Aggregate) -> tuple[str, ...]:
    if aggregate.function == "count_distinct" and aggregate.measure:
        return (coded.routes.columns[aggregate.measure],)
    return () if aggregate.function == "instances" else coded.routes.identity


def _statistic(coded: CodedRoutes, name: str, measure: Attribute) -> Statistic:
    return Statistic(name, measure, coded.centres.get(measure, 0.0) if name == "squares" else 0.0)


def _refine_batch(
    coded: CodedRoutes, batch: Sequence[Aggregate], only_time: bool
) -> Iterator[tuple[Aggregate, np.ndarray]]:
    clauses: list[list[Condition]] = []
    for aggregate in batch:
        clauses += [aggregate.conditions] * (aggregate.conditions not in clauses)
    statistics = list(
        dict.fromkeys(
            _statistic(coded, name, a.measure) for a in batch if a.measure for name in _STATISTICS[a.function]
        )
    )
    once_per = _once_per(coded, batch[0])
    query = families.cells(coded.routes, clauses, statistics, once_per, only_time, coded.store.problem.inclusive)
    clause_of, names, codes, *columns = (column.to_numpy() for column in coded.store.session.fetch(query).columns)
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

    for aggregate in batch:
        values = _finish(coded, aggregate, partial(total, clauses.index(aggregate.conditions), aggregate.measure))
        yield aggregate, coded.store.by_example(values)


def _finish(coded: CodedRoutes, aggregate: Aggregate, total: Callable[[str], np.ndarray]) -> np.ndarray:
    with np.errstate(all="ignore"):
        match aggregate.function:
            case "exists":
                return np.minimum(total("n"), 1.0)
            case "sum" | "min" | "max":
                return total(aggregate.function)
            case "avg":
                return total("sum") / total("known")
            case "stddev":
                assert aggregate.measure is not None
                n = total("known")
                offset = total("sum") - n * _statistic(coded, "squares", aggregate.measure).centre
                variance = np.maximum(total("squares") - offset * offset / n, 0) / (n - 1)
                return np.where(n > 1, np.sqrt(variance) * (total("min") < total("max")), np.nan)
        return total("n")
