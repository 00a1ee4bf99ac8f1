"""Evaluates every one-condition refinement of many aggregates, with one grouped query per batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from sqlrel.evaluation.ladders import Shape
from sqlrel.evaluation.stored_path import StoredPath
from sqlrel.language.paths import repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Field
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
_COMBINE = {"min": np.fmin, "max": np.fmax}
_MAX_CELLS = 8_000_000  # in one query's result


def has_family(stored: StoredPath, aggregate: Aggregate) -> bool:
    if aggregate.function not in _STATISTICS or branches_of(aggregate):
        return False
    needed = [*(condition.attribute for condition in aggregate.conditions), *filter(None, [aggregate.measure])]
    if not set(needed) <= set(stored.attributes):
        return False
    of = aggregate.of
    is_same_on_every_route = of is None or (isinstance(of, Field | Age) and not of.via and not aggregate.back)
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
    size = max(8 if only_time else 1, _MAX_CELLS // ((n_codes + 1) * stored.n_contexts))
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
    query = families.cells(stored.routes, clauses, statistics, once_per, only_time, stored.problem.inclusive)
    clause_of, contexts, codes, *columns = (column.to_numpy() for column in stored.session.fetch(query).columns)

    n_ladders = stored.n_time_ladders if only_time else len(stored.ladders)
    listed = np.array([0, *(code for ladder in stored.codes[:n_ladders] for code in ladder)])
    place = np.zeros(listed[-1] + 1, dtype=np.intp)
    place[listed] = np.arange(len(listed))
    bins = (
        place[codes]
        if not once_per
        else np.where(codes < 0, place[-1 - codes.clip(max=-1)] + len(listed), place[codes.clip(0)])
    )
    cell_of = bins * stored.n_contexts + stored.context_of_example[contexts]

    for aggregate in batch:
        mine = np.flatnonzero(clause_of == clauses.index(aggregate.conditions)) if clauses[1:] else slice(None)

        def total(name: str, aggregate: Aggregate = aggregate, mine: np.ndarray | slice = mine) -> np.ndarray:
            which = (
                1 + statistics.index(_statistic(stored, name, aggregate.measure))
                if aggregate.measure and name != "n"
                else 0
            )
            cells = np.full(
                (len(listed) * (2 if once_per else 1), stored.n_contexts), np.nan if name in _COMBINE else 0.0
            )
            values = columns[which][mine]
            cells.ravel()[cell_of[mine]] = values if name in (*_COMBINE, "n") else np.nan_to_num(values)
            return _accumulate(
                stored, n_ladders, cells[: len(listed)], cells[-len(listed) :], _COMBINE.get(name, np.add)
            )

        values = _finish(stored, aggregate, cache(total))
        yield (
            aggregate,
            values
            if stored.n_contexts == len(stored.context_of_example)
            else values.take(stored.context_of_example, axis=1),
        )


def _accumulate(
    stored: StoredPath, n_ladders: int, lowest: np.ndarray, highest: np.ndarray, combine: np.ufunc
) -> np.ndarray:
    """From totals per bin to totals per condition, in the order of `Ladder.conditions`."""
    parts, start = [lowest[:1]], 1
    for ladder in stored.ladders[:n_ladders]:
        end = start + len(ladder.tests)
        if ladder.shape is Shape.EACH:
            parts.append(lowest[start:end])
        elif ladder.shape is Shape.WINDOWS:
            parts.append(combine.accumulate(lowest[start:end]))
        else:
            parts.append(combine.accumulate(lowest[start : end - 1]))
            parts.append(combine.accumulate(highest[end - 1 : start : -1])[::-1])
        start = end
    return np.concatenate(parts)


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
