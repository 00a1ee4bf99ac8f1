"""A path's rows, joined and binned once per fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sqlrel.evaluation.categories import Groups
from sqlrel.evaluation.examples import Examples
from sqlrel.evaluation.ladders import Shape, profile_routes
from sqlrel.language.candidates import Bias
from sqlrel.language.terms import Attribute, Condition, Path
from sqlrel.sql import families
from sqlrel.sql.functions import Routes
from sqlrel.sql.statement import Statement


class StoredPath:
    def __init__(
        self, examples: Examples, bias: Bias, path: Path, attributes: Sequence[Attribute], groups: Groups
    ) -> None:
        self.session, self.problem, self.path = examples.session, examples.problem, path
        used: set[str] = set()
        queries = families.path_queries(
            Statement(self.problem), examples.relation, examples.number, path, attributes, used
        )
        examples.require(used)
        names, self.context_of_example = np.unique(
            self.session.fetch(queries.contexts)[0].to_numpy(), return_inverse=True
        )
        self.n_contexts = len(names)
        relation = self.session.materialise(queries.rows, f"Cannot join table {path[-1].target!r}")
        self._uncoded = Routes(relation, (families.CONTEXT,), queries.columns, queries.identity)
        per_context = groups.merged(self.context_of_example, self.n_contexts)
        # A context is named after its first example, so an example's context is also the place of that name.
        self.profile = profile_routes(
            self.session, self.problem, bias, path, self._uncoded, per_context, self.context_of_example
        )
        self.ladders = self.profile.ladders
        self.n_time_ladders = sum(ladder.shape is Shape.WINDOWS for ladder in self.ladders)
        self.conditions = [condition for ladder in self.ladders for condition in ladder.conditions()]
        self.n_time_conditions = sum(len(ladder.tests) for ladder in self.ladders[: self.n_time_ladders])

    @property
    def attributes(self) -> Sequence[Attribute]:
        return list(self._uncoded.columns)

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
    def routes(self) -> Routes:
        codings = [
            [(Condition(ladder.position, test), code) for test, code in zip(ladder.tests, codes, strict=True)]
            for ladder, codes in zip(self.ladders, self.codes, strict=True)
        ]
        query = families.coded(self._uncoded, codings, self.n_time_ladders, self.problem.inclusive)
        relation = self.session.materialise(query)
        self.session.drop(self._uncoded.name)
        return replace(self._uncoded, name=relation)
