"""Computes given features for all examples, from the same joins that an export runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel import budget
from sqlrel.compute.arrays.history import ArrayHistory, TooManyRows, max_rows
from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples, PartOf
from sqlrel.compute.grouped import GroupedHistory
from sqlrel.compute.history import ARITHMETIC, Column, History, as_numbers
from sqlrel.language.inputs import attributes_of, can_share, comparison_of
from sqlrel.language.paths import is_category, n_leading_lookups
from sqlrel.language.terms import (
    Aggregate,
    Attribute,
    Formula,
    Holds,
    Path,
    Ratio,
    Season,
    Value,
    aggregates_in,
    operands_of,
)
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.features import select_features
from sqlrel.sql.search.history_query import rows_per_owner

BACKENDS = ("auto", "sql", "arrays")
# Of the memory, for a batch of examples' values and for one path's rows. Past the caps, larger is no faster.
_VALUES_SHARE, _MAX_VALUES_BYTES = 0.15, 300e6
_MAX_ROWS_BYTES = 1e9
_ARITHMETIC = {"*": np.multiply, "/": np.divide, "+": np.add, "-": np.subtract}


def uses_arrays(examples: Examples, backend: str) -> bool:
    """Kernels are several times faster than grouped queries, where fetching the rows is cheap."""
    return backend == "arrays" or (backend == "auto" and examples.session.is_local)


def open_history(
    examples: Examples, path: Path, attributes: Sequence[Attribute], shared: bool, backend: str, n_bytes: float
) -> History:
    """Rows that do not fit in so many bytes stay in the engine, which can spill them to disk."""
    if uses_arrays(examples, backend):
        with suppress(TooManyRows):
            return ArrayHistory(examples, path, attributes, shared, max_rows(n_bytes, len(attributes)))
    return GroupedHistory(examples, path, attributes, shared)


def compute(examples: Examples, long_histories: Collection[Path], features: Sequence[Value]) -> list[pa.ChunkedArray]:
    """In one query, with the engine doing all the work."""
    if not features:
        return []
    statement = examples.statement(long_histories)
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


def path_of(problem: Problem, feature: Value) -> Path | None:
    """The path whose history can give the feature, if there is one."""
    parts = list(aggregates_in(feature))
    if len({part.path for part in parts}) != 1:
        return None
    if not (
        _is_category_test(problem, feature) if isinstance(feature, Holds) else isinstance(feature, Aggregate | Ratio)
    ):
        return None
    start = n_leading_lookups(problem, parts[0].path)
    is_held = all(each.position >= start for part in parts for each in attributes_of(problem, part))
    return parts[0].path if is_held else None


def group_by_path(problem: Problem, features: Sequence[Value]) -> dict[Path | None, list[int]]:
    """The features' places. Arithmetic goes with its operands, if it reads one path only."""
    places = defaultdict(list)
    for i, feature in enumerate(features):
        paths = {path_of(problem, each) for each in operands_of(feature)} - {None}
        places[paths.pop() if len(paths) == 1 else None].append(i)
    return places


def _is_category_test(problem: Problem, feature: Holds) -> bool:
    test = feature.test
    is_constant = test.operator == "=" and isinstance(test.operand, str | int | float)
    return is_constant and isinstance(test.value, Aggregate) and is_category(problem, problem.table, test.value)


def from_history(history: History, features: Sequence[Value]) -> Iterator[Column]:
    parts = list(dict.fromkeys(part for feature in features for part in aggregates_in(feature)))
    found: Mapping[Value, Column] = dict(zip(parts, history.aggregate(parts), strict=True))
    for feature in features:
        if isinstance(feature, Ratio):
            yield ratio_of(feature, found[feature.numerator], found[feature.denominator])
        else:
            yield (
                equals(found[feature.test.value], feature.test.operand)
                if isinstance(feature, Holds)
                else found[feature]
            )


def ratio_of(ratio: Ratio, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    if ratio.prior_rows:
        return (numerator + ratio.prior * ratio.prior_rows) / (denominator + ratio.prior_rows)
    return ARITHMETIC.ratio(numerator, denominator)


def equals(column: pa.Array, category: object) -> np.ndarray:
    try:
        return as_numbers(pc.equal(column, pa.scalar(category, column.type)).fill_null(False))
    except (pa.ArrowInvalid, OverflowError):  # the column has become too narrow to hold it
        return np.zeros(len(column))


def compute_numbers(
    examples: Examples, long_histories: Collection[Path], features: Sequence[Value], backend: str = "auto"
) -> np.ndarray:
    """Feature by example, with NaN for NULL."""
    # A formula's operands share their paths' joins, and get rows after the features' own.
    places = {feature: i for i, feature in enumerate(features)}
    operands = dict.fromkeys(each for feature in features for each in operands_of(feature))
    places |= {each: i for i, each in enumerate([each for each in operands if each not in places], len(features))}
    values = np.empty((max(places.values(), default=-1) + 1, len(examples)))
    _compute_into(values, examples, long_histories, {places[each]: each for each in operands}, backend)
    found: dict[Value, Column] = {each: values[places[each]] for each in operands}
    for i, feature in enumerate(features):
        if isinstance(feature, Formula | Season) or places[feature] != i:
            values[i] = worked_out(feature, found)
    return values[: len(features)]


def _compute_into(
    values: np.ndarray,
    examples: Examples,
    long_histories: Collection[Path],
    features: Mapping[int, Value],
    backend: str,
) -> None:
    """`features` are by their row of `values`."""
    rows, groups = list(features), group_by_path(examples.problem, list(features.values()))
    by_path = {path: [rows[i] for i in places] for path, places in groups.items()}
    in_one_query = by_path.pop(None, [])
    for path, places in by_path.items():
        assert path
        left = _fill_from_kept(values, examples, path, {i: features[i] for i in places})
        shared = _shared(examples, path, left, backend) if left else []
        for is_shared, some in ((True, shared), (False, [i for i in left if i not in shared])):
            if uses_arrays(examples, backend) or (is_shared and examples.session.is_local):
                _fill(values, examples, path, {i: features[i] for i in some}, is_shared, backend)
            else:
                in_one_query += some
    columns = compute(examples, long_histories, [features[i] for i in in_one_query])
    for i, column in zip(in_one_query, columns, strict=True):
        values[i] = as_numbers(column)
    for i in rows:
        np.copyto(values[i], np.nan, where=np.isinf(values[i]))


def worked_out(feature: Value, operands: Mapping[Value, Column]) -> np.ndarray:
    if isinstance(feature, Season):
        then, before = (np.array([operands[each] for each in side]) for side in (feature.then, feature.before))
        counts = (then == then) & (before > 0)
        totals = (np.where(counts, side, 0).sum(axis=0) for side in (then, before))
        return np.where(counts.any(axis=0), ARITHMETIC.ratio(*totals), feature.usual)
    if not isinstance(feature, Formula):
        return operands[feature]
    with np.errstate(all="ignore"):
        values = _ARITHMETIC[feature.operator](worked_out(feature.left, operands), worked_out(feature.right, operands))
    return np.where(np.isinf(values), np.nan, values)


def _shared(examples: Examples, path: Path, features: Mapping[int, Value], backend: str) -> list[int]:
    """Those to compute from a shared history."""
    problem = examples.problem
    compares = any(map(comparison_of, _attributes(problem, features.values())))
    fewest_cutoffs = COSTS.shared_cutoffs * (COSTS.sweep_cost if uses_arrays(examples, backend) else 1)
    if examples.sharing(path, compares) < fewest_cutoffs:
        return []
    read = {i: _attributes(problem, [feature]) for i, feature in features.items()}
    apart = examples.unshareable(path, list(dict.fromkeys(each for some in read.values() for each in some)))
    return [
        i
        for i, feature in features.items()
        if apart.isdisjoint(read[i]) and all(can_share(problem, part) for part in aggregates_in(feature))
    ]


def _attributes(problem: Problem, features: Iterable[Value]) -> list[Attribute]:
    parts = (part for feature in features for part in aggregates_in(feature))
    return list(dict.fromkeys(each for part in parts for each in attributes_of(problem, part)))


def _fill_from_kept(values: np.ndarray, examples: Examples, path: Path, features: dict[int, Value]) -> dict[int, Value]:
    """Returns those that no kept history holds."""
    for whole, positions in (PartOf(examples, np.arange(len(examples))), *examples.origins()):
        for history in (each for each in whole.histories or () if each.path == path):
            held = {i: each for i, each in features.items() if all(map(history.holds, aggregates_in(each)))}
            for i, column in zip(held, from_history(history, list(held.values())), strict=True):
                values[i] = column[positions]
            history.close()
            features = {i: each for i, each in features.items() if i not in held}
    return features


def keeping_histories(examples: Examples) -> Examples:
    """For a fit, which asks again about the rows of its features, as for the record of its training."""
    return replace(examples, histories=[]) if len(examples) <= COSTS.keeping_examples else examples


def _kept(examples: Examples, history: History) -> History:
    if examples.histories is not None and isinstance(history, ArrayHistory):
        n_bytes = sum(each.n_bytes for each in (*examples.histories, history))
        if n_bytes <= COSTS.kept_joins_memory * budget.memory():
            examples.histories.append(history)
    return history


def _fill(
    values: np.ndarray,
    examples: Examples,
    path: Path,
    features: Mapping[int, Value],
    shared: bool,
    backend: str,
) -> None:
    if not features:
        return
    for some, history in _histories(examples, path, _attributes(examples.problem, features.values()), shared, backend):
        with closing(history):
            for i, column in zip(features, from_history(history, list(features.values())), strict=True):
                values[i, some] = column


def _histories(
    examples: Examples, path: Path, attributes: Sequence[Attribute], shared: bool, backend: str
) -> Iterator[tuple[np.ndarray | slice, History]]:
    """Takes as many owners at a time as fit in memory. One that is too large alone stays in the engine."""
    if not uses_arrays(examples, backend):
        yield slice(None), GroupedHistory(examples, path, attributes, shared)
        return
    n_bytes = min(COSTS.rows_memory * budget.memory(), _MAX_ROWS_BYTES)
    room = max_rows(n_bytes, len(attributes))
    # These seldom have too many rows, and counting those first would cost more than it saves.
    if len(examples) * (1 if shared else 200) <= room:
        with suppress(TooManyRows):
            yield slice(None), _kept(examples, ArrayHistory(examples, path, attributes, shared, room))
            return
    for some in _by_owner(examples, path, attributes, shared, room):
        batch = examples.take(some)
        yield some, _kept(batch, open_history(batch, path, attributes, shared, backend, n_bytes))
        if batch is not examples:
            examples.session.drop(batch.relation)


def _by_owner(
    examples: Examples, path: Path, attributes: Sequence[Attribute], shared: bool, room: int
) -> Iterator[np.ndarray]:
    """Batches of about equal size, each with all the examples of some owners."""
    query = examples.history_query(path, [each for each in attributes if not shared and comparison_of(each)], shared)
    owners = examples.answer(query.examples)[OWNER].to_numpy()
    names, counts = (each.to_numpy() for each in examples.session.fetch(rows_per_owner(query.rows)).columns)
    ends = np.bincount(names, counts, len(examples)).cumsum()
    n_batches = int(np.ceil(1.05 * ends[-1] / max(room, 1)))
    batch_of = (ends * n_batches // (ends[-1] + 1))[owners]
    return (np.flatnonzero(batch_of == each) for each in np.unique(batch_of))
