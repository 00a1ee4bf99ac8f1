"""Evaluates every one-condition refinement of many aggregates, with one grouped query per batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from sqlrel.evaluation.roll_up import ADD, GREATEST, LEAST, RollUp
from sqlrel.evaluation.stored_path import StoredPath
from sqlrel.language.paths import repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Day, Field
from sqlrel.sql import families
from sqlrel.sql.families import Statistic
from sqlrel.sql.functions import branches_of

_STATISTICS = {
    **dict.fromkeys(("exists", "count", "instances", "count_distinct"), ()),
    "sum": ("sum",),
    "avg": ("known", "sum"),
    "min": ("min",),
    "max": ("max",),
    "stddev": ("known", "sum", "squares", "min", "max"),
}
_MAX_CELLS = 8_000_000  # in one query's result


def has_family(stored: StoredPath, aggregate: Aggregate) -> bool:
    """Of an aggregate that the stored path holds."""
    if aggregate.function not in _STATISTICS or branches_of(aggregate):
        return False
    of = aggregate.of
    is_same_on_every_route = of is None or (isinstance(of, Field | Age | Day) and not of.via and not aggregate.back)
    return is_same_on_every_route or not repeats_rows(stored.problem, stored.path)


def refine_all(
    stored: StoredPath, aggregates: Sequence[Aggregate], only_time: bool
) -> Iterator[tuple[Aggregate, np.ndarray]]:
    """For each aggregate its values by example: unrefined in row 0, then under each of the path's conditions."""
    batches: dict[object, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys(aggregates):
        # Windows have few codes, so many measures share a pass; otherwise many clauses with one measure do.
        shared = aggregate.clause if only_time else aggregate.measure
        batches[_once_per(stored, aggregate), shared].append(aggregate)
    n_codes = stored.n_time_conditions if only_time else len(stored.conditions)
    size = max(64 if only_time else 1, _MAX_CELLS // ((n_codes + 1) * stored.n_contexts))
    for batch in batches.values():
        for start in range(0, len(batch), size):
            yield from _refine_batch(stored, batch[start : start + size], only_time)


def _once_per(stored: StoredPath, aggregate: Aggregate) -> tuple[str, ...]:
    if aggregate.function == "count_distinct" and aggregate.measure:
        return (stored.routes.columns[aggregate.measure],)
    return () if aggregate.function == "instances" else stored.routes.identity


def _statistic(stored: StoredPath, name: str, measure: Attribute) -> Statistic:
    spread = stored.profile.spreads.get(measure)
    return Statistic(name, measure, round(spread.median, 6) if spread and name == "squares" else 0.0)


def _refine_batch(
    stored: StoredPath, batch: Sequence[Aggregate], only_time: bool
) -> Iterator[tuple[Aggregate, np.ndarray]]:
    clauses: list[list[Condition]] = []
    for aggregate in batch:
        clauses += [aggregate.conditions] * (aggregate.conditions not in clauses)
    statistics = list(
        dict.fromkeys(
            _statistic(stored, name, a.measure) for a in batch if a.measure for name in _STATISTICS[a.function]
        )
    )
    once_per = _once_per(stored, batch[0])
    query = families.cells(stored.coded, clauses, statistics, once_per, only_time, stored.problem.inclusive)
    clause_of, names, codes, *columns = (column.to_numpy() for column in stored.session.fetch(query).columns)
    n_ladders = stored.n_time_ladders if only_time else len(stored.ladders)
    roll_up = RollUp(stored.ladders[:n_ladders], stored.codes[:n_ladders])
    under, over = roll_up.place(codes, has_extremes=bool(once_per))
    contexts = stored.context_of[names]

    @lru_cache(maxsize=8)
    def total(clause: int, measure: Attribute | None, name: str) -> np.ndarray:
        mine = np.flatnonzero(clause_of == clause) if clauses[1:] else slice(None)
        column = columns[1 + statistics.index(_statistic(stored, name, measure)) if measure and name != "n" else 0]
        how = {"min": LEAST, "max": GREATEST}.get(name, ADD)
        return roll_up.totals(under[mine], over[mine], contexts[mine], column[mine], stored.n_contexts, how)

    for aggregate in batch:
        values = _finish(stored, aggregate, partial(total, clauses.index(aggregate.conditions), aggregate.measure))
        is_per_example = stored.n_contexts == len(stored.context_of)
        yield aggregate, values if is_per_example else values.take(stored.context_of, axis=1)


def _finish(stored: StoredPath, aggregate: Aggregate, total: Callable[[str], np.ndarray]) -> np.ndarray:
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
                offset = total("sum") - n * _statistic(stored, "squares", aggregate.measure).centre
                variance = np.maximum(total("squares") - offset * offset / n, 0) / (n - 1)
                return np.where(n > 1, np.sqrt(variance) * (total("min") < total("max")), np.nan)
        return total("n")
