"""A model as one SELECT over the source's own tables."""

from sqlglot import exp

from sqlrel.models.model import Model
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes, scoring
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.features import columns_read, select_features
from sqlrel.sql.names import Names, identifier
from sqlrel.sql.nodes import Node
from sqlrel.sql.scope import example_scope
from sqlrel.sql.scored_rows import Cutoff, identifying_columns, scored_rows
from sqlrel.sql.statement import Statement


def feature_names(model: Model) -> list[str]:
    names = Names(Dialect.max_name_length, taken=identifying_columns(model.problem))
    return [names.unique(identifier(str(feature), Dialect.max_name_length)) for feature in model.ensemble.features]


def prediction_names(model: Model) -> list[str]:
    names = Names(Dialect.max_name_length, taken=identifying_columns(model.problem))
    return [names.unique(name) for name in ("prediction", *(f"p_{label}" for label in model.classes))]


def carried_columns(model: Model, table: Table) -> list[str]:
    """The identifying columns that the scored table has."""
    present = {name.casefold() for name in (*table.column_names, model.problem.cutoff or "")}
    return [name for name in identifying_columns(model.problem) if name.casefold() in present]


def export_query(model: Model, dialect: Dialect, what: str, table: Table, cutoff: Cutoff | None) -> exp.Select:
    problem, ensemble = model.problem, model.ensemble
    statement = Statement(problem, dialect, model.hubs)
    statement.names.unique(table.stored_name)
    keys = carried_columns(model, table)
    needed = sorted(columns_read(problem, model.hubs, ensemble.features).own - set(keys))
    examples = statement.names.unique("examples")
    statement.define(examples, scored_rows(problem, table, cutoff, [*keys, *needed] or table.column_names[:1]))

    names = feature_names(model)
    has_cutoff = nodes.is_known(nodes.column(examples, problem.cutoff)) if problem.cutoff else None
    scope = example_scope(statement, examples)
    carried = nodes.columns_of(examples, keys)
    features = dict(zip(names, ensemble.features, strict=True))
    if what == "features":
        return statement.finish(select_features(scope, carried, features, only_if=has_cutoff))

    own = Names(dialect.max_name_length, taken=[*keys, *names])
    flag = own.unique("has_cutoff")
    source = statement.names.unique("features")
    statement.define(source, select_features(scope, {**carried, flag: nodes.indicator(has_cutoff)}, features))
    is_scored = nodes.binary(nodes.column(source, flag), "=", nodes.literal(1)) if has_cutoff else None
    columns = list(nodes.columns_of(source, names).values())
    values = [nodes.when(is_scored, scoring.score(ensemble, columns, k)) for k in range(len(ensemble.base))]

    def stage(role: str, source: str, values: list[Node]) -> tuple[str, list[Node]]:
        named = {own.unique(f"{role}_{i + 1}"): value for i, value in enumerate(values)}
        query = nodes.select({**nodes.columns_of(source, keys), **named}, nodes.relation(source))
        name = statement.define(statement.names.unique(f"{role}s"), query)
        return name, list(nodes.columns_of(name, named).values())

    if model.classes:
        source, values = stage("score", source, values)
        source, values = stage("weight", source, scoring.unnormalised(values, ensemble.output))
        source, values = stage("share", source, scoring.probabilities(values, ensemble.output))
        values = [scoring.likeliest(model.classes, values), *values]
    outputs = dict(zip(prediction_names(model), values, strict=True))
    return statement.finish(nodes.select({**nodes.columns_of(source, keys), **outputs}, nodes.relation(source)))
