"""A path's routes, for a caller that ranks them itself. A window would cost several times as much as the joins."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Attribute, Path, Recency
from sqlrel.sql import nodes
from sqlrel.sql.compiler import PathScope
from sqlrel.sql.families import CONTEXT
from sqlrel.sql.scope import example_scope
from sqlrel.sql.statement import Statement


@dataclass(frozen=True)
class UnrankedRoutes:
    rows: exp.Select  # a context is named after its first example i, as -1 - i if it has several
    contexts: exp.Select  # per example, in order, the first example that has the same routes
    columns: dict[Attribute, str]
    order: list[str]  # descending by these, the latest come first and the routes to one row together
    repeats_rows: bool
    recency: Attribute | None  # if it was asked for


def unranked_routes(
    statement: Statement, examples: str, number: str, path: Path, attributes: Sequence[Attribute], used: set[str]
) -> UnrankedRoutes:
    outer = example_scope(statement, examples, used)
    scope = PathScope(outer, outer.example, path, n_leading_lookups(statement.problem, path))
    recency = Attribute(len(path) - 1, Recency())
    found, identity = scope.read(each for each in attributes if each != recency)
    keys = scope.recency_keys(identity) if recency in attributes else identity
    position = nodes.column(examples, number)
    first_example, is_shared = exp.Min(this=position), nodes.binary(nodes.count_rows(), ">", nodes.literal(1))
    scope.close({CONTEXT: nodes.when(is_shared, nodes.binary(nodes.literal(-1), "-", first_example), first_example)})
    columns = {attribute: f"a{i}" for i, attribute in enumerate(found)}
    order = {f"order{i}": node for i, node in enumerate(dict.fromkeys(keys))}
    values = {columns[attribute]: node for attribute, node in found.items()}
    rows = scope.select({CONTEXT: nodes.column(scope.name, CONTEXT), **order, **values})
    first = nodes.over(exp.Min(this=position), list(scope.parameters))
    joins = outer.joins_for(scope.parameters)
    contexts = nodes.select({CONTEXT: first}, outer.source, joins=joins, order=[nodes.ordered(position)])
    return UnrankedRoutes(
        statement.finish(rows),
        statement.finish(contexts),
        columns,
        list(order),
        bool(identity),
        recency if recency in attributes else None,
    )


def per_context(rows: exp.Select) -> exp.Select:
    context = nodes.column("t", CONTEXT)
    return nodes.select({CONTEXT: context, "n": nodes.count_rows()}, nodes.subquery(rows, "t"), group=[context])
