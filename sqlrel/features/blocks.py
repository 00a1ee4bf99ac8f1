"""Turns computed columns into blocks of numeric features."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel.features.categories import Groups, choose_categories, encoded
from sqlrel.features.compute import as_numbers
from sqlrel.features.stored_path import StoredPath
from sqlrel.features.thresholds import noise_of
from sqlrel.language.candidates import Block
from sqlrel.language.paths import is_category, is_exact, is_whole
from sqlrel.language.terms import Aggregate, Field, Holds, Path, Test, Value
from sqlrel.schema.problem import Problem

_MAX_AGGREGATED_CATEGORIES = 8


class BlockMaker:
    def __init__(self, problem: Problem, groups: Groups, stored: Mapping[Path, StoredPath]) -> None:
        self._problem, self._groups, self._stored = problem, groups, stored
        self.identifiers: list[Value] = []

    def of_numbers(self, features: Sequence[Value], values: np.ndarray, parent: Value | None = None) -> Block:
        whole = np.array([self.is_whole(feature) for feature in features], dtype=bool)
        return Block(values, features.__getitem__, whole, np.array([self.noise(each) for each in features]), parent)

    def of_columns(
        self, features: Sequence[Value], columns: Sequence[pa.ChunkedArray], parent: Value | None = None
    ) -> Block:
        """A category becomes a feature per value, 1 or 0; so does a column's being missing."""
        numeric: list[Value] = []
        values: list[pa.ChunkedArray] = []
        for feature, column in zip(features, columns, strict=True):
            if is_category(self._problem, self._problem.table, feature):
                for test in self._category_tests(feature, column):
                    numeric.append(Holds(test))
                    values.append(equals(column, test.operand))
            else:
                numeric.append(feature)
                values.append(column)
            if column.null_count and isinstance(feature, Field):
                numeric.append(Holds(Test(feature, "missing")))
                values.append(pc.is_null(column))
        return self.of_numbers(numeric, as_numbers(values, len(self._groups.size)), parent)

    def is_whole(self, feature: Value) -> bool:
        return is_whole(self._problem, self._problem.table, feature)

    def noise(self, feature: Value) -> float:
        if is_exact(feature):
            return 0.0
        if not isinstance(feature, Aggregate) or feature.path not in self._stored:
            return noise_of(1.0)
        spread = self._stored[feature.path].spread_of(feature)
        return noise_of(spread.magnitude if spread else 1.0)

    def _category_tests(self, feature: Value, column: pa.ChunkedArray) -> list[Test]:
        chosen, is_identifier = choose_categories(*encoded(column), np.arange(len(column)), self._groups)
        self.identifiers += [feature] * is_identifier
        if isinstance(feature, Aggregate):
            counts = {each["values"]: each["counts"] for each in pc.value_counts(column).to_pylist()}
            chosen = sorted(chosen, key=lambda category: -counts[category])[:_MAX_AGGREGATED_CATEGORIES]
        return [Test(feature, "=", category) for category in chosen]


def equals(column: pa.ChunkedArray, category: object) -> pa.ChunkedArray:
    return pc.equal(column, pa.scalar(category, column.type)).fill_null(False)
