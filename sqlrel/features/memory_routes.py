"""Routes that the engine joins and hands over, to be aggregated by compiled kernels."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlrel import kernels
from sqlrel.features.array_aggregates import aggregate_arrays
from sqlrel.features.array_families import ArrayFamilies
from sqlrel.features.examples import Examples
from sqlrel.features.route_arrays import arrange
from sqlrel.features.routes import NumberCounts, RouteStore, contexts_of, profiled_share
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Aggregate, Attribute, Path
from sqlrel.sql import nodes
from sqlrel.sql.families import CONTEXT, PERIOD, SCRAMBLE
from sqlrel.sql.routes import UnrankedRoutes, per_context, unranked_routes
from sqlrel.sql.statement import Statement


class TooManyRoutes(Exception):
    pass


def max_routes(n_bytes: float, n_attributes: int) -> int:
    """How many fit at the peak, when they are held both as they came and sorted."""
    return max(0, int(n_bytes / (80 + 20 * n_attributes)))


def count_routes(examples: Examples, statement: Statement, path: Path) -> np.ndarray:
    """Per example, and so too many in all where examples share routes."""
    queries = unranked_routes(statement, examples.relation, examples.number, path, (), set())
    names, counts = (each.to_numpy() for each in examples.session.fetch(per_context(queries.rows)).columns)
    context_of, contexts = _contexts(examples, queries, names, {})
    return np.bincount(contexts, counts, len(examples))[context_of]


def _contexts(
    examples: Examples, queries: UnrankedRoutes, names: np.ndarray, known: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The context of each example, and of each name."""
    if names.min(initial=0) >= 0:
        return np.arange(len(examples)), names
    context_of = contexts_of(examples, queries.contexts, known)
    # A negative name counts from the end, where the examples are mirrored.
    return context_of, np.concatenate([context_of, context_of[::-1]], dtype=np.int32)[names]


class MemoryRoutes(RouteStore):
    """Raises `TooManyRoutes` rather than hold more than `limit`."""

    def __init__(
        self,
        examples: Examples,
        statement: Statement,
        path: Path,
        attributes: Sequence[Attribute],
        limit: int | None,
        known_contexts: dict[str, np.ndarray],
    ) -> None:
        used: set[str] = set()
        queries = unranked_routes(statement, examples.relation, examples.number, path, attributes, used)
        examples.require(used)
        query = queries.rows if limit is None else nodes.limited(queries.rows, limit + 1)
        rows = examples.session.fetch(query, f"Cannot join table {path[-1].target!r}")
        if limit is not None and rows.num_rows > limit:
            raise TooManyRoutes
        context_of, contexts = _contexts(examples, queries, rows[CONTEXT].to_numpy(), known_contexts)
        super().__init__(examples, path, attributes, context_of)
        self.arrays = arrange(
            contexts,
            self.n_contexts,
            {attribute: rows[name] for attribute, name in queries.columns.items()},
            [each for each in queries.columns if is_category(self.problem, path[each.position].target, each.value)],
            [rows[name] for name in queries.order],
            queries.repeats_rows,
            queries.recency,
        )

    def number_counts(self, attributes: Sequence[Attribute]) -> dict[Attribute, NumberCounts]:
        if not attributes:
            return {}
        sizes = np.diff(self.arrays.starts)
        share = profiled_share(len(attributes), len(self.arrays), int(np.count_nonzero(sizes)))
        names = np.unique(self.context_of, return_index=True)[1]
        is_chosen = names * SCRAMBLE % PERIOD < max(1, round(share * PERIOD))
        chosen = slice(None) if share >= 1 else np.flatnonzero(np.repeat(is_chosen, sizes))
        return {attribute: _value_counts(np.sort(self.arrays.column(attribute)[chosen])) for attribute in attributes}

    def categories(self, attributes: Sequence[Attribute]) -> dict[Attribute, tuple[pa.ChunkedArray, np.ndarray]]:
        found = {}
        for attribute in attributes:
            distinct = self.arrays.categories[attribute]
            codes, contexts = _distinct_pairs(self.arrays.column(attribute), self.arrays.starts, len(distinct))
            places = pa.array(codes, mask=codes == len(distinct))
            values = pa.DictionaryArray.from_arrays(places, distinct, ordered=True)
            found[attribute] = pa.chunked_array([values]), contexts
        return found

    def numbers(self, aggregates: Sequence[Aggregate]) -> np.ndarray:
        """Aggregate by example. A category is its place among those of the arrays."""
        return self.by_example(aggregate_arrays(self.arrays, self.problem, aggregates))

    def aggregate(self, aggregates: Sequence[Aggregate]) -> list[pa.ChunkedArray]:
        columns = []
        for aggregate, values in zip(aggregates, self.numbers(aggregates), strict=True):
            column = pa.array(values, from_pandas=True)
            if FUNCTIONS[aggregate.function].picks and aggregate.measure in self.arrays.categories:
                column = self.arrays.categories[aggregate.measure].take(column.cast(pa.int32()))
            columns.append(pa.chunked_array([column]))
        return columns

    def refine(self, aggregates: Sequence[Aggregate], only_time: bool) -> Iterator[tuple[Aggregate, np.ndarray]]:
        return ((each, self.by_example(values)) for each, values in self._families.refine(aggregates, only_time))

    @cached_property
    def _families(self) -> ArrayFamilies:
        return ArrayFamilies(self.arrays, self._ladders, self._centres, self.problem.inclusive)


def _value_counts(ordered: np.ndarray) -> NumberCounts:
    known = ordered[np.searchsorted(ordered, -np.inf, side="right") : np.searchsorted(ordered, np.inf)]
    starts = np.flatnonzero(np.concatenate([[len(known) > 0], known[1:] != known[:-1]]))
    return known[starts], np.diff(starts, append=len(known)), len(known) < len(ordered)


@kernels.kernel
def _distinct_pairs(column: np.ndarray, starts: np.ndarray, null: int) -> tuple[np.ndarray, np.ndarray]:
    codes, contexts = np.empty(len(column), np.int32), np.empty(len(column), np.int64)
    last_seen_in, n = np.full(null + 1, -1, np.int64), 0
    for context in range(len(starts) - 1):
        for value in column[starts[context] : starts[context + 1]]:
            code = int(value) if value == value else null
            codes[n], contexts[n] = code, context
            n += last_seen_in[code] != context
            last_seen_in[code] = context
    return codes[:n].copy(), contexts[:n].copy()
