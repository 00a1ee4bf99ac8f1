"""Aggregates over rows that are already joined: each function's SQL, and counting every row once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Own, Recency, Test
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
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


def _trend(dialect: Dialect, value: Node, age: Node) -> Node:
    ages = nodes.when(nodes.is_known(value), age)
    spans_time = nodes.binary(exp.Min(this=ages), "<", exp.Max(this=ages))
    return nodes.when(spans_time, dialect.slope(value, nodes.binary(nodes.literal(0), "-", age)))


# From the dialect, the value on selected rows (NULL on the others), and the time that `time_attribute` names.
_SQL: dict[str, Callable[[Dialect, Node, Node], Node]] = {
    "exists": lambda _, value, __: exp.Max(this=value),
    "count": lambda _, value, __: exp.Count(this=value),
    "instances": lambda _, value, __: exp.Sum(this=value),
    "count_distinct": lambda _, value, __: nodes.count_distinct(value),
    "sum": lambda _, value, __: exp.Sum(this=value),
    "avg": lambda _, value, __: exp.Avg(this=value),
    "min": lambda _, value, __: exp.Min(this=value),
    "max": lambda _, value, __: exp.Max(this=value),
    "mode": lambda dialect, value, _: dialect.mode(value),
    "stddev": lambda dialect, value, _: dialect.stddev(value),
    "latest": lambda dialect, value, recency: dialect.latest(value, recency),
    "trend": _trend,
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
        source = statement.add(source, "once", nodes.select(per_row, nodes.relation(source), group=group))
        values = nodes.columns_of(source, values)
    keys = nodes.columns_of(source, routes.keys)
    columns = {}
    for name, aggregate in aggregates.items():
        time = times[name]
        time_node = nodes.column(source, routes.columns[time]) if time else exp.Null()
        columns[name] = _SQL[aggregate.function](statement.dialect, values[name], time_node)
    return nodes.select({**keys, **columns}, nodes.relation(source), group=list(keys.values()))
