"""Aggregates over rows that are already joined: each function's SQL, and counting every row once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Own, Recency, Test
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes, two_pass
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.names import Names
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement


@dataclass(frozen=True)
class Routes:
    """A relation with a row per route along a path, and a column per attribute."""

    name: str
    keys: tuple[str, ...]  # what an aggregate is grouped by
    columns: Mapping[Attribute, str]
    identity: tuple[str, ...]  # which row a route ends at; empty if no two end at the same

    def read(self, attribute: Attribute) -> Node:
        return nodes.column(self.name, self.columns[attribute])

    def satisfies(self, conditions: Sequence[Condition], inclusive: bool) -> Node | None:
        return nodes.all_of(
            nodes.binary(self.read(each.attribute), "=", nodes.literal(1))
            if isinstance(each.test.operand, Own)
            else compare(self.read(each.attribute), each.test, inclusive)
            for each in conditions
        )


def compare(value: Node, test: Test, inclusive: bool, own: Node | None = None) -> Node:
    if test.operator == "missing":
        return nodes.is_null(value)
    operator = ("<" if inclusive else "<=") if test.operator == "within" else test.operator
    operand = own if isinstance(test.operand, Own) else nodes.literal(test.operand)
    assert operand is not None
    return nodes.binary(value, operator, operand)


def _trend(slope: Callable[[Node, Node], Node], value: Node, age: Node) -> Node:
    ages = nodes.when(nodes.is_known(value), age)
    spans_time = nodes.binary(exp.Min(this=ages), "<", exp.Max(this=ages))
    return nodes.when(spans_time, slope(value, nodes.binary(nodes.literal(0), "-", age)))


# From the dialect, the value on selected rows (NULL on the others), and the time that `time_attribute` names.
_SQL: dict[str, Callable[[Dialect, Node, Node], Node]] = {
    "exists": lambda _, value, __: exp.Max(this=value),
    "count": lambda _, value, __: exp.Count(this=value),
    "instances": lambda _, value, __: exp.Sum(this=value),
    "count_distinct": lambda dialect, value, _: dialect.count_distinct(value),
    "sum": lambda _, value, __: exp.Sum(this=value),
    "avg": lambda dialect, value, _: dialect.average(value),
    "min": lambda _, value, __: exp.Min(this=value),
    "max": lambda _, value, __: exp.Max(this=value),
    "mode": lambda dialect, value, _: dialect.mode(value),
    "stddev": lambda dialect, value, _: dialect.stddev(value),
    "latest": lambda dialect, value, recency: dialect.latest(value, recency),
    "trend": lambda dialect, value, age: _trend(dialect.slope, value, age),
}

# The same in two passes. In place of a time, "mode" gets the number of rows that share the value.
_TWO_PASS_SQL: dict[str, Callable[[two_pass.FirstPass, Node, Node], Node]] = {
    "mode": two_pass.commonest,
    "stddev": two_pass.stddev,
    "latest": two_pass.latest,
    "trend": lambda first, value, age: _trend(partial(two_pass.slope, first), value, age),
}


def time_attribute(problem: Problem, aggregate: Aggregate) -> Attribute | None:
    last = len(aggregate.clause) - 1
    if aggregate.function == "trend":
        time = problem.schema.table(aggregate.clause[last].step.target).time
        return Attribute(last, Age(time or "", in_days=problem.has_calendar))
    return Attribute(last, Recency()) if aggregate.function == "latest" else None


def attributes_of(problem: Problem, aggregate: Aggregate) -> list[Attribute]:
    """The columns of `Routes` that an aggregate reads."""
    needed = [*(each.attribute for each in aggregate.conditions), aggregate.measure, time_attribute(problem, aggregate)]
    return [attribute for attribute in needed if attribute is not None]


def branches_of(aggregate: Aggregate) -> list[Attribute]:
    """The nested counts by which an "instances" aggregate multiplies each route."""
    return [
        Attribute(position, test.value)
        for position, test in aggregate.conditions
        if aggregate.function == "instances" and getattr(test.value, "function", None) == "instances"
    ]


def selected_value(routes: Routes, aggregate: Aggregate, inclusive: bool) -> Node:
    value = routes.read(aggregate.measure) if aggregate.measure else nodes.literal(1)
    for branch in dict.fromkeys(branches_of(aggregate)):
        value = nodes.binary(value, "*", routes.read(branch))
    return nodes.when(routes.satisfies(aggregate.conditions, inclusive), value)


def aggregate_routes(statement: Statement, routes: Routes, aggregates: Mapping[str, Aggregate]) -> exp.Select:
    """A row per group of routes, with its keys and a column per aggregate."""
    problem, source = statement.problem, routes.name
    values = {name: selected_value(routes, aggregate, problem.inclusive) for name, aggregate in aggregates.items()}
    times = {name: time_attribute(problem, aggregate) for name, aggregate in aggregates.items()}
    if routes.identity:
        per_row: dict[str, Node] = nodes.columns_of(source, routes.keys)
        group = [*per_row.values(), *nodes.columns_of(source, routes.identity).values()]
        for name, value in values.items():
            per_row[name] = (exp.Sum if aggregates[name].function == "instances" else exp.Max)(this=value)
        per_row.update({routes.columns[time]: exp.Min(this=routes.read(time)) for time in times.values() if time})
        once = nodes.select(per_row, nodes.relation(source), group=group)
        source = statement.add(source, "once", once, "Each row once, however many routes reach it")
        values = nodes.columns_of(source, values)
    time_columns = {name: routes.columns[time] for name, time in times.items() if time}
    if any(aggregate.function in statement.dialect.two_pass for aggregate in aggregates.values()):
        return _in_two_passes(statement, source, routes.keys, aggregates, values, time_columns)
    keys = nodes.columns_of(source, routes.keys)
    columns = {
        name: _SQL[aggregate.function](statement.dialect, values[name], _column_or_null(source, time_columns.get(name)))
        for name, aggregate in aggregates.items()
    }
    return nodes.select({**keys, **columns}, nodes.relation(source), group=list(keys.values()))


def _column_or_null(source: str, name: str | None) -> Node:
    return nodes.column(source, name) if name else exp.Null()


def _in_two_passes(
    statement: Statement,
    source: str,
    key_names: Sequence[str],
    aggregates: Mapping[str, Aggregate],
    values: Mapping[str, Node],
    times: Mapping[str, str],
) -> exp.Select:
    dialect, keys = statement.dialect, nodes.columns_of(source, key_names)
    read = sorted(
        {column.name for value in values.values() for column in value.find_all(exp.Column)} | {*times.values()}
    )
    names = Names(dialect.max_name_length, taken=[*keys, *read])
    votes = {name: names.unique("votes") for name, aggregate in aggregates.items() if aggregate.function == "mode"}
    rows = nodes.relation(source)
    if votes:
        counts = {
            column: nodes.over(exp.Count(this=values[name]), [*keys.values(), values[name]])
            for name, column in votes.items()
        }
        query = nodes.select({**keys, **nodes.columns_of(source, read), **counts}, rows)
        rows = nodes.relation(statement.add(source, "votes", query, "How many rows share each value"), source)
    groups = statement.reserve(source, "first_pass")
    found: dict[Node, str] = {}

    def first_pass(aggregate: Node) -> Node:
        return nodes.column(groups, found.setdefault(aggregate, f"found_{len(found) + 1}"))

    columns = {}
    for name, aggregate in aggregates.items():
        second = _column_or_null(source, votes.get(name) or times.get(name))
        if aggregate.function in dialect.two_pass:
            columns[name] = _TWO_PASS_SQL[aggregate.function](first_pass, values[name], second)
        else:
            columns[name] = _SQL[aggregate.function](dialect, values[name], second)
    query = nodes.select({**keys, **{name: node for node, name in found.items()}}, rows, group=list(keys.values()))
    statement.define(groups, query, "The means, latest places and highest votes that the next step needs")
    on = nodes.all_of(dialect.same(nodes.column(groups, name), key) for name, key in keys.items())
    # A left join keeps the engine from choosing an order in which it has no index to use.
    joins = [nodes.join(nodes.relation(groups), on, left=True)]
    return nodes.select({**keys, **columns}, rows, joins=joins, group=list(keys.values()))
