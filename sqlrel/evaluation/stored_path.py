"""A path's rows, joined and binned once per fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlrel.evaluation.categories import Groups
from sqlrel.evaluation.examples import Examples
from sqlrel.evaluation.ladders import Shape, Spread, profile_routes
from sqlrel.language.candidates import Bias
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Aggregate, Attribute, Condition, Path
from sqlrel.sql import families
from sqlrel.sql.functions import Routes, attributes_of
from sqlrel.sql.statement import Statement


class StoredPath:
    """Conditions may test the attributes in `tested`; those in `counted` are only there to be counted."""

    def __init__(
        self,
        examples: Examples,
        bias: Bias,
        path: Path,
        tested: Sequence[Attribute],
        counted: Sequence[Attribute],
        groups: Groups,
    ) -> None:
        self.session, self.problem, self.path = examples.session, examples.problem, path
        used: set[str] = set()
        statement = examples.search_statement()
        queries = families.path_queries(statement, examples.relation, examples.number, path, [*tested, *counted], used)
        examples.require(used)
        # A context is named after its first example, so this also maps a context's name to its place.
        names, self.context_of = np.unique(self.session.fetch(queries.contexts)[0].to_numpy(), return_inverse=True)
        self.n_contexts = len(names)
        relation = self.session.materialise(queries.rows, f"Cannot join table {path[-1].target!r}")
        self.routes = Routes(relation, (families.CONTEXT,), queries.columns, queries.identity)
        routes = replace(self.routes, columns={attribute: queries.columns[attribute] for attribute in tested})
        per_context = groups.merged(self.context_of, self.n_contexts)
        self.profile = profile_routes(self.session, self.problem, bias, path, routes, per_context, self.context_of)
        self.ladders = self.profile.ladders
        self.n_time_ladders = sum(ladder.shape is Shape.WINDOWS for ladder in self.ladders)
        self.conditions = [condition for ladder in self.ladders for condition in ladder.conditions()]
        self.n_time_conditions = sum(len(ladder.tests) for ladder in self.ladders[: self.n_time_ladders])

    def holds(self, aggregate: Aggregate) -> bool:
        return all(attribute in self.routes.columns for attribute in attributes_of(self.problem, aggregate))

    def spread_of(self, aggregate: Aggregate) -> Spread | None:
        return self.profile.spreads.get(aggregate.measure) if aggregate.measure else None

    def aggregate(self, aggregates: Sequence[Aggregate]) -> list[pa.ChunkedArray]:
        """Each aggregate's value by example."""
        contexts, *columns = self.session.fetch(families.aggregates(Statement(self.problem), self.routes, aggregates))
        row_of_context = np.full(self.n_contexts, -1)
        row_of_context[self.context_of[contexts.to_numpy()]] = np.arange(len(contexts))
        rows = pa.array(row_of_context[self.context_of], mask=row_of_context[self.context_of] < 0)
        empties = (FUNCTIONS[aggregate.function].empty for aggregate in aggregates)
        return [
            column.take(rows) if empty is None else column.cast(pa.float64(), safe=False).take(rows).fill_null(empty)
            for column, empty in zip(columns, empties, strict=True)
        ]

    @cached_property
    def codes(self) -> list[list[int]]:
        """Per ladder, the code of each bin. Code 0 stands for all rows."""
        codes, slot = [], 1
        for ladder in self.ladders:
            stride = families.SLOT_SIZE if ladder.shape is Shape.EACH else 1
            codes.append([slot * families.SLOT_SIZE + stride * rung for rung in range(len(ladder.tests))])
            slot = codes[-1][-1] // families.SLOT_SIZE + 1
        return codes

    @cached_property
    def coded(self) -> Routes:
        """The routes with their codes, which from then on take the place of those without."""
        codings = [
            [(Condition(ladder.position, test), code) for test, code in zip(ladder.tests, codes, strict=True)]
            for ladder, codes in zip(self.ladders, self.codes, strict=True)
        ]
        query = families.coded(self.routes, codings, self.n_time_ladders, self.problem.inclusive)
        uncoded, self.routes = self.routes, replace(self.routes, name=self.session.materialise(query))
        self.session.drop(uncoded.name)
        return self.routes
