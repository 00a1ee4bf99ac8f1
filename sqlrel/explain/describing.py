"""One feature or rule of a model, as English, as a clause or as SQL."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from sqlrel.errors import SqlrelError, check_choice
from sqlrel.export.dialects import dialect_named
from sqlrel.export.list_query import export_of
from sqlrel.export.model_query import usual_rows
from sqlrel.export.scored_rows import Cutoff
from sqlrel.language.ranges import Range
from sqlrel.language.terms import Test, Value
from sqlrel.language.validity import check_feature
from sqlrel.learners.miner import Rule
from sqlrel.models.column_names import feature_names
from sqlrel.models.model import Ensemble, Model
from sqlrel.models.summary import SummaryRule
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import printed
from sqlrel.sql.ranking.problems import pair_model
from sqlrel.wording.notation import feature_clause, rule_clause


def describe_item(model: Model, item: Any, form: str, dialect: str, cutoff: Cutoff | None = None) -> str:
    check_choice("form", form, ("english", "clause", "sql"))
    engine = dialect_named(dialect)
    conditions = () if isinstance(item, Value) else _conditions(item)
    for feature in [condition.value for condition in conditions] or [item]:
        try:
            check_feature((pair_model(model) if model.ranking else model).problem, feature)
        except ValueError as error:
            raise SqlrelError(f"'{feature}' is not a feature of this model's task: {str(error).rstrip('.')}.") from None
    if form == "english":
        return ", and ".join(map(str, conditions or [item]))
    if form == "clause":
        return rule_clause("rule", (), conditions) if conditions else feature_clause(item)
    query = (
        _select_covered(model, engine, conditions, cutoff)
        if conditions
        else _select_values(model, engine, [item], cutoff)
    )
    return printed(engine, query)


def _conditions(rule: Any) -> tuple[Range, ...]:
    """Of a summary's rule, a boosted one or a mined one."""
    if isinstance(rule, SummaryRule):
        return rule.conditions
    if isinstance(getattr(rule, "test", None), Test):
        return (Range(rule.test.value, low=rule.test.operand),)
    if isinstance(rule, Rule):
        return (Range(rule.feature, low=0),)
    raise SqlrelError(f"describe takes one of a model's features_ or rules_, not {rule!r}.")


def _with_features(model: Model, features: Sequence[Value]) -> Model:
    return replace(model, ensemble=Ensemble(tuple(features), (0.0,) * len(features)))


def _select_values(model: Model, dialect: Dialect, features: Sequence[Value], cutoff: Cutoff | None) -> exp.Select:
    """Each row of the example table, with its values."""
    export = export_of(_with_features(model, features), dialect, usual_rows(model.problem, cutoff))
    return export.features(range(len(features)))


def _select_covered(model: Model, dialect: Dialect, conditions: Sequence[Range], cutoff: Cutoff | None) -> exp.Select:
    """The rows of the example table that meet all conditions, with the values tested."""
    features = [condition.value for condition in conditions]
    values = _select_values(model, dialect, features, cutoff)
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
