"""Computes given features for all examples, from the same joins that an export runs."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from sqlrel import budget
from sqlrel.features.examples import Examples
from sqlrel.features.memory_routes import MemoryRoutes, TooManyRoutes, count_routes, max_routes
from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import is_category, n_leading_lookups
from sqlrel.language.terms import Aggregate, Holds, Path, Ratio, Value, aggregates_in
from sqlrel.sql import nodes
from sqlrel.sql.features import select_features
from sqlrel.sql.scope import example_scope
from sqlrel.sql.statement import Statement

# Of the memory, for a batch of examples' values and for one path's routes. Past the caps, larger is no faster.
_VALUES_SHARE, _MAX_VALUES_BYTES = 0.15, 300e6
_ROUTES_SHARE, _MAX_ROUTES_BYTES = 0.5, 1e9


def compute(examples: Examples, hubs: Collection[Path], features: Sequence[Value]) -> list[pa.ChunkedArray]:
    """In one query, with the engine doing all the work."""
    if not features:
        return []
    statement = examples.statement(hubs)
    used: set[str] = set()
    scope = example_scope(statement, examples.relation, used)
    carried = {"example": nodes.column(examples.relation, examples.number)}
    query = select_features(scope, carried, {f"f{i}": feature for i, feature in enumerate(features)})
    examples.require(used)
    rows = examples.session.fetch(statement.finish(query), "Cannot compute the features")
    return rows.take(np.argsort(rows["example"].to_numpy())).columns[1:]


def batch_size(width: int, fewest: int = 256) -> int:
    """How many examples to compute at once, with that many features; or the other way round."""
    return max(fewest, int(min(_VALUES_SHARE * budget.memory(), _MAX_VALUES_BYTES) / 8 / max(width, 1)))


def compute_numbers(examples: Examples, hubs: Collection[Path], features: Sequence[Value]) -> np.ndarray:
    """Feature by example, with NaN for NULL. A local engine only joins, as kernels aggregate many times faster."""
    by_path: dict[Path | None, list[int]] = defaultdict(list)
    for i, feature in enumerate(features):
        by_path[_path_for_kernels(examples, hubs, feature)].append(i)
    values = np.empty((len(features), len(examples)))
    contexts: dict[str, np.ndarray] = {}
    for path, places in by_path.items():
        some, rows = [features[i] for i in places], [values[i] for i in places]
        if path is None:
            _fill(rows, compute(examples, hubs, some))
        else:
            _fill_by_kernels(rows, examples, path, some, contexts)
    return values


def _path_for_kernels(examples: Examples, hubs: Collection[Path], feature: Value) -> Path | None:
    problem, parts = examples.problem, list(aggregates_in(feature))
    if isinstance(feature, Holds) and not is_category_test(feature):
        return None
    if not examples.session.is_local or len({part.path for part in parts}) != 1 or parts[0].path in hubs:
        return None
    if isinstance(feature, Holds) and not is_category(problem, problem.table, parts[0]):
        return None
    start = n_leading_lookups(problem, parts[0].path)
    is_held = all(each.position >= start for part in parts for each in attributes_of(problem, part))
    return parts[0].path if is_held else None


def is_category_test(feature: Holds) -> bool:
    test = feature.test
    return test.operator == "=" and isinstance(test.value, Aggregate) and isinstance(test.operand, str | int | float)


def _fill_by_kernels(
    rows: list[np.ndarray], examples: Examples, path: Path, features: list[Value], contexts: dict[str, np.ndarray]
) -> None:
    parts = list(dict.fromkeys(part for feature in features for part in aggregates_in(feature)))
    attributes = list(dict.fromkeys(each for part in parts for each in attributes_of(examples.problem, part)))
    room = max_routes(min(_ROUTES_SHARE * budget.memory(), _MAX_ROUTES_BYTES), len(attributes))
    # With many examples, counting their routes first costs less than fetching too many in vain.
    sizes = count_routes(examples, _statement(examples), path) if len(examples) * 200 > room else None
    if sizes is None or sizes.sum() <= room:
        try:
            routes = MemoryRoutes(examples, _statement(examples), path, attributes, room, contexts)
            return _fill_from(rows, routes, features, parts)
        except TooManyRoutes:
            sizes = count_routes(examples, _statement(examples), path)
    ends = np.cumsum(sizes)
    start, even_share = 0, ends[-1] / np.ceil(ends[-1] / room)
    while start < len(examples):
        stop = int(np.searchsorted(ends, ends[start] - sizes[start] + min(room, 1.02 * even_share), side="right"))
        is_too_large = stop <= start
        if is_too_large:  # the engine aggregates all from here on, as it can spill to disk
            stop = len(examples)
        some, outputs = examples.take(np.arange(start, stop)), [row[start:stop] for row in rows]
        if is_too_large:
            _fill(outputs, compute(some, (), features))
        else:
            _fill_from(outputs, MemoryRoutes(some, _statement(some), path, attributes, None, {}), features, parts)
        if some is not examples:
            examples.session.drop(some.relation)
        start = stop
    return None


def _statement(examples: Examples) -> Statement:
    return examples.search_statement() if examples.oriented else examples.statement()


def _fill_from(rows: list[np.ndarray], routes: MemoryRoutes, features: list[Value], parts: list[Aggregate]) -> None:
    values = dict(zip(parts, routes.numbers(parts), strict=True))

    def fill(start: int, stop: int) -> None:
        for row, feature in zip(rows[start:stop], features[start:stop], strict=True):
            first = next(aggregates_in(feature))
            if isinstance(feature, Holds) and first.measure:
                row[:] = values[first] == routes.arrays.code_of(first.measure, feature.test.operand)
            else:
                row[:] = (
                    divide(values[first], values[feature.denominator]) if isinstance(feature, Ratio) else values[first]
                )
                row[np.isinf(row)] = np.nan

    budget.in_parts(fill, len(rows), len(rows) * len(rows[0]))


def _fill(rows: Sequence[np.ndarray] | np.ndarray, columns: Sequence[pa.ChunkedArray]) -> None:
    for row, column in zip(rows, columns, strict=True):
        row[:] = column.to_numpy()
        row[np.isinf(row)] = np.nan


def as_numbers(columns: Sequence[pa.ChunkedArray], n_examples: int) -> np.ndarray:
    """Feature by example, with NaN for NULL."""
    values = np.empty((len(columns), n_examples))
    _fill(values, columns)
    return values


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return numerator / np.where(denominator == 0, np.nan, denominator)
