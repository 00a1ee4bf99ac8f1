"""Turns computed columns into blocks of numeric features."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel.compute.encoding import encoded
from sqlrel.compute.history import Column
from sqlrel.compute.values import equals
from sqlrel.language.paths import is_exact, is_whole
from sqlrel.language.terms import Aggregate, Field, Formula, Holds, Path, Test, Value
from sqlrel.schema.problem import Problem
from sqlrel.search.categories import Groups, choose_categories
from sqlrel.search.config import LIMITS
from sqlrel.search.searched_path import SearchedPath
from sqlrel.trees.block import Block
from sqlrel.trees.thresholds import noise_of


class BlockMaker:
    def __init__(self, problem: Problem, groups: Groups, paths: Mapping[Path, SearchedPath]) -> None:
        self._problem, self._groups, self._paths = problem, groups, paths
        self.identifiers: list[Value] = []

    def of_numbers(self, features: Sequence[Value], values: np.ndarray, parent: Value | None = None) -> Block:
        whole = np.array([is_whole(self._problem, self._problem.table, each) for each in features], dtype=bool)
        return Block(values, features.__getitem__, whole, np.array([self._noise(each) for each in features]), parent)

    def of_columns(self, features: Sequence[Value], columns: Sequence[Column], parent: Value | None = None) -> Block:
        """A category becomes a feature per value, 1 or 0; so does a column's being missing."""
        found: dict[Value, np.ndarray] = {}
        for feature, column in zip(features, columns, strict=True):
            if isinstance(column, np.ndarray):
                found[feature], is_missing = np.where(np.isinf(column), np.nan, column), np.isnan(column)
            else:
                found |= {Holds(test): equals(column, test.operand) for test in self._category_tests(feature, column)}
                is_missing = pc.is_null(column).to_numpy(zero_copy_only=False)
            if isinstance(feature, Field) and is_missing.any():
                found[Holds(Test(feature, "missing"))] = is_missing
        values = np.array(list(found.values()), dtype=float).reshape(len(found), len(self._groups.size))
        return self.of_numbers(list(found), values, parent)

    def _noise(self, feature: Value) -> float:
        if isinstance(feature, Aggregate) and feature.path in self._paths:
            return self._paths[feature.path].noise(feature)
        if isinstance(feature, Formula) and feature.operator in "+-":
            return self._noise(feature.left) + self._noise(feature.right)
        return 0.0 if is_exact(feature) else noise_of(1.0)

    def _category_tests(self, feature: Value, column: pa.Array) -> list[Test]:
        distinct, codes = encoded(pa.chunked_array([column]))
        counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
        chosen, is_identifier = choose_categories(
            distinct, codes, np.arange(len(column)), self._groups, counts, LIMITS.max_categories
        )
        self.identifiers += [feature] * is_identifier
        if isinstance(feature, Aggregate):
            count_of = dict(zip(distinct.to_pylist(), counts.tolist(), strict=True))
            chosen = sorted(chosen, key=lambda category: -count_of[category])[: LIMITS.max_aggregated_categories]
        return [Test(feature, "=", category) for category in chosen]
