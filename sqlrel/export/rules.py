"""One feature or one rule of a model, as a SELECT of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from sqlrel.export.model_query import Export, Scored, feature_names
from sqlrel.language.ranges import Range
from sqlrel.language.terms import Value
from sqlrel.models.model import Ensemble, Model
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node


def _with_features(model: Model, features: Sequence[Value]) -> Model:
    return replace(model, ensemble=Ensemble(tuple(features), (0.0,) * len(features)))


def select_values(model: Model, dialect: Dialect, features: Sequence[Value]) -> exp.Select:
    """Each row of the example table, with its values."""
    export = Export(_with_features(model, features), dialect, Scored(model.problem.examples))
    return export.features(range(len(features)))


def select_covered(model: Model, dialect: Dialect, conditions: Sequence[Range]) -> exp.Select:
    """The rows of the example table that meet all conditions, with the values tested."""
    features = [condition.value for condition in conditions]
    values = select_values(model, dialect, features)
    columns = nodes.columns_of("tested", feature_names(_with_features(model, features))).values()
    query = nodes.everything(nodes.subquery(values, "tested"))
    query.set("with_", values.args.pop("with_", None))
    if where := nodes.all_of(_holds(dialect, *pair) for pair in zip(conditions, columns, strict=True)):
        query.set("where", exp.Where(this=where))
    return query


def _holds(dialect: Dialect, condition: Range, value: Node) -> Node | None:
    bounds = ((">", condition.low), ("<=", condition.high))
    within = nodes.all_of(
        nodes.binary(value, operator, dialect.real(float(bound))) for operator, bound in bounds if math.isfinite(bound)
    )
    return nodes.any_of([within or nodes.is_known(value), nodes.is_null(value) if condition.or_missing else None])
