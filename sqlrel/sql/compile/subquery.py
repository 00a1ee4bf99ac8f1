"""One plain aggregate as a person would write it: a subquery beside the example's row."""

from typing import TypeGuard

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import is_category, n_leading_lookups, repeats_rows
from sqlrel.language.terms import Aggregate, Recency, Value, Weight, walk
from sqlrel.sql import nodes
from sqlrel.sql.compile.compiler import PathScope
from sqlrel.sql.compile.functions import JoinedRows, aggregate_rows, or_empty
from sqlrel.sql.compile.scope import Scope
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement


def has_subquery(statement: Statement, feature: Value) -> TypeGuard[Aggregate]:
    """Whether one pass over an example's own few rows gives it."""
    if not isinstance(feature, Aggregate) or not statement.dialect.correlates:
        return False
    problem, path = statement.problem, feature.path
    attributes = attributes_of(problem, feature)
    terms = (term for each in attributes for term in walk(each.value))
    return not (
        path[0].is_match
        or is_category(problem, problem.table, feature)
        or path in statement.long_histories
        or repeats_rows(problem, path)
        or statement.dialect.two_pass.intersection(FUNCTIONS[feature.function].statistics)
        or any(isinstance(term, Aggregate | Recency | Weight) for term in terms)
        or any(each.position < n_leading_lookups(problem, path) for each in attributes)
    )


def as_subquery(outer: Scope, aggregate: Value) -> Node:
    assert isinstance(aggregate, Aggregate)
    statement, problem = outer.statement, outer.statement.problem
    scope = PathScope(
        outer, outer.example, aggregate.path, n_leading_lookups(problem, aggregate.path), per_entity=False
    )
    read, _ = scope.read(attributes_of(problem, aggregate))
    statement.discard(scope.name)
    names = {attribute: f"a{i + 1}" for i, attribute in enumerate(read)}
    [total] = aggregate_rows(statement, JoinedRows(scope.name, (), names, ()), {"total": aggregate}).selects
    held = {each.name: each.outer for each in scope.parameters.values()}

    def in_place(node: Node) -> Node:
        is_held = isinstance(node, exp.Column) and node.table == scope.name
        return nodes.operand(held[node.name]) if is_held else node

    held |= {names[attribute]: nodes.rewritten(node, in_place) for attribute, node in read.items()}
    first, *joins = scope.joins
    query = nodes.select({}, first.this, joins=joins, where=nodes.all_of([first.args["on"], *scope.filters]))
    query.set("expressions", [total.unalias()])
    found = exp.Subquery(this=nodes.rewritten(query, in_place))
    return nodes.double(found if aggregate.function == "count" else or_empty(found, aggregate))
