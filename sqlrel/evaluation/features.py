"""Computes given features for all examples, through the same SQL that an export runs."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from sqlrel.evaluation.examples import Examples
from sqlrel.language.terms import Path, Value
from sqlrel.sql import nodes
from sqlrel.sql.features import select_features
from sqlrel.sql.scope import example_scope
from sqlrel.sql.statement import Statement


def compute(examples: Examples, hubs: Collection[Path], features: Sequence[Value]) -> list[pa.ChunkedArray]:
    if not features:
        return []
    statement = Statement(examples.problem, hubs=hubs)
    used: set[str] = set()
    scope = example_scope(statement, examples.relation, used)
    carried = {"example": nodes.column(examples.relation, examples.number)}
    query = select_features(scope, carried, {f"f{i}": feature for i, feature in enumerate(features)})
    examples.require(used)
    rows = examples.session.fetch(statement.finish(query), "Cannot compute the features")
    return rows.take(np.argsort(rows["example"].to_numpy())).columns[1:]


def as_numbers(columns: Sequence[pa.ChunkedArray], n_examples: int) -> np.ndarray:
    """Feature by example, with NaN for NULL."""
    values = np.empty((len(columns), n_examples))
    for row, column in zip(values, columns, strict=True):
        row[:] = column.to_numpy()
    values[np.isinf(values)] = np.nan
    return values
