"""Routes that stay in the engine, as a temporary table. Only their aggregates come out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlrel.features.engine_families import CodedRoutes, refine_all
from sqlrel.features.examples import Examples
from sqlrel.features.ladders import Shape, timed
from sqlrel.features.routes import NumberCounts, RouteStore, contexts_of, profiled_share
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Aggregate, Attribute, Condition, Path
from sqlrel.sql import families
from sqlrel.sql.functions import JoinedRows
from sqlrel.sql.statement import Statement

_CATEGORIES_PER_QUERY = 16


class EngineRoutes(RouteStore):
    def __init__(self, examples: Examples, path: Path, attributes: Sequence[Attribute]) -> None:
        used: set[str] = set()
        statement = examples.search_statement()
        queries = families.path_queries(statement, examples.relation, examples.number, path, attributes, used)
        examples.require(used)
        super().__init__(examples, path, attributes, contexts_of(examples, queries.contexts, {}))
        relation = self.session.materialise(queries.rows, f"Cannot join table {path[-1].target!r}")
        self._routes = JoinedRows(relation, (families.CONTEXT,), queries.columns, queries.identity)

    def number_counts(self, attributes: Sequence[Attribute]) -> dict[Attribute, NumberCounts]:
        if not attributes:
            return {}
        [(n_routes, n_contexts)] = self.session.rows(families.route_counts(self._routes))
        share = profiled_share(len(attributes), n_routes, n_contexts)
        rows = self.session.fetch(families.number_counts(self._routes, attributes, share))
        which, values, counts = (column.to_numpy() for column in rows.columns)
        found = {}
        for i, attribute in enumerate(attributes):
            mine = np.flatnonzero(which == i)
            known = mine[np.isfinite(values[mine])]
            known = known[np.argsort(values[known])]
            found[attribute] = values[known], counts[known], len(known) < len(mine)
        return found

    def categories(self, attributes: Sequence[Attribute]) -> dict[Attribute, tuple[pa.ChunkedArray, np.ndarray]]:
        found, size = {}, 1 if self.session.is_local else _CATEGORIES_PER_QUERY
        for start in range(0, len(attributes), size):
            batch = attributes[start : start + size]
            names, which, *columns = self.session.fetch(families.category_contexts(self._routes, batch)).columns
            contexts = self.context_of[names.to_numpy()]
            for i, (attribute, values) in enumerate(zip(batch, columns, strict=True)):
                mine = np.flatnonzero(which.to_numpy() == i)
                found[attribute] = values.take(mine), contexts[mine]
        return found

    def aggregate(self, aggregates: Sequence[Aggregate]) -> list[pa.ChunkedArray]:
        statement = Statement(self.problem, self.session.dialect)
        contexts, *columns = self.session.fetch(families.aggregates(statement, self._routes, aggregates)).columns
        row_of_context = np.full(self.n_contexts, -1)
        row_of_context[self.context_of[contexts.to_numpy()]] = np.arange(len(contexts))
        rows = pa.array(row_of_context[self.context_of], mask=row_of_context[self.context_of] < 0)
        empties = (FUNCTIONS[aggregate.function].empty for aggregate in aggregates)
        return [
            column.take(rows) if empty is None else column.cast(pa.float64(), safe=False).take(rows).fill_null(empty)
            for column, empty in zip(columns, empties, strict=True)
        ]

    def refine(self, aggregates: Sequence[Aggregate], only_time: bool) -> Iterator[tuple[Aggregate, np.ndarray]]:
        return refine_all(self._coded, aggregates, only_time)

    @cached_property
    def _coded(self) -> CodedRoutes:
        """The routes with their codes, which from then on take the place of those without."""
        codes, slot = [], 1
        for ladder in self._ladders:
            stride = families.SLOT_SIZE if ladder.shape is Shape.EACH else 1
            codes.append([slot * families.SLOT_SIZE + stride * rung for rung in range(len(ladder.tests))])
            slot = codes[-1][-1] // families.SLOT_SIZE + 1
        codings = [
            [(Condition(ladder.position, test), code) for test, code in zip(ladder.tests, bins, strict=True)]
            for ladder, bins in zip(self._ladders, codes, strict=True)
        ]
        query = families.coded(self._routes, codings, len(timed(self._ladders)), self.problem.inclusive)
        uncoded, self._routes = self._routes, replace(self._routes, name=self.session.materialise(query))
        self.session.drop(uncoded.name)
        return CodedRoutes(self, self._routes, self._ladders, codes, self._centres)
