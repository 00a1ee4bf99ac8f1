"""Aggregates over rows that are already joined: each statistic's SQL, and counting every row once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.inputs import branches_of, time_attribute
from sqlrel.language.terms import Aggregate, Attribute, Condition, Own, Test
from sqlrel.sql import nodes
from sqlrel.sql.compile import two_pass
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.wording.identifiers import Names


@dataclass(frozen=True)
class JoinedRows:
    """A relation with a row per way along a path, and a column per attribute."""

    name: str
    keys: tuple[str, ...]  # what an aggregate is grouped by
    columns: Mapping[Attribute, str]
    identity: tuple[str, ...]  # which stored row a joined row ends at; empty if no two end at the same
    flags: Mapping[Condition, str] = field(default_factory=dict)  # columns that are 1 where a condition holds

    def read(self, attribute: Attribute) -> Node:
        return nodes.column(self.name, self.columns[attribute])

    def satisfies(self, conditions: Sequence[Condition], inclusive: bool) -> Node | None:
        return nodes.all_of(self._holds(each, inclusive) for each in conditions)

    def _holds(self, condition: Condition, inclusive: bool) -> Node:
        if condition in self.flags:
            return nodes.binary(nodes.column(self.name, self.flags[condition]), "=", nodes.literal(1))
        if isinstance(condition.test.operand, Own):
            return nodes.binary(self.read(condition.attribute), "=", nodes.literal(1))
        return compare(self.read(condition.attribute), condition.test, inclusive)


def compare(value: Node, test: Test, inclusive: bool, own: Node | None = None) -> Node:
    if test.operator == "missing":
        return nodes.is_null(value)
    operator = ("<" if inclusive else "<=") if test.operator == "within" else test.operator
    operand = own if isinstance(test.operand, Own) else nodes.literal(test.operand)
    assert operand is not None
    return nodes.binary(value, operator, operand)


class SqlArithmetic:
    def difference(self, left: Node, right: Node) -> Node:
        return nodes.binary(left, "-", right)

    def ratio(self, numerator: Node, denominator: Node) -> Node:
        if isinstance(numerator, exp.Sum) and isinstance(denominator, exp.Count) and numerator.this is denominator.this:
            return exp.Avg(this=nodes.double(numerator.this))  # of integers, some engines would round it
        return nodes.divide(numerator, denominator)

    def less_one(self, value: Node) -> Node:
        return nodes.binary(value, "-", nodes.literal(1))

    def negative(self, value: Node) -> Node:
        return nodes.binary(nodes.literal(0), "-", value)

    def root(self, value: Node) -> Node:
        return nodes.call("sqrt", exp.Abs(this=value))  # rounding can leave a variance just under 0

    def is_positive(self, value: Node) -> Node:
        return nodes.indicator(nodes.binary(value, ">", nodes.literal(0)))


def _slope(slope: Callable[[Node, Node], Node], value: Node, age: Node) -> Node:
    ages = nodes.when(nodes.is_known(value), age)
    spans_time = nodes.binary(exp.Min(this=ages), "<", exp.Max(this=ages))
    return nodes.when(spans_time, slope(value, nodes.binary(nodes.literal(0), "-", age)))


# From the dialect, the value on selected rows (NULL on the others), and the time that `time_attribute` names.
_SQL: dict[Statistic, Callable[[Dialect, Node, Node], Node]] = {
    Statistic.COUNT: lambda _, value, __: exp.Count(this=value),
    Statistic.INSTANCES: lambda _, value, __: exp.Sum(this=value),
    Statistic.SUM: lambda _, value, __: exp.Sum(this=value),
    Statistic.MIN: lambda _, value, __: exp.Min(this=value),
    Statistic.MAX: lambda _, value, __: exp.Max(this=value),
    Statistic.LATEST: lambda dialect, value, recency: dialect.latest(value, recency),
    Statistic.FIRST: lambda dialect, value, recency: dialect.latest(value, nodes.negative(recency)),
    Statistic.MEDIAN: lambda dialect, value, _: dialect.median(value),
    Statistic.VARIANCE: lambda dialect, value, _: dialect.variance(value),
    Statistic.SLOPE: lambda dialect, value, age: _slope(dialect.slope, value, age),
    Statistic.DISTINCT: lambda dialect, value, _: dialect.count_distinct(value),
    Statistic.MODE: lambda dialect, value, _: dialect.mode(value),
}

# The same in two passes. In place of a time, the mode and the median get what `_RANKS` says of each row.
_TWO_PASS_SQL: dict[Statistic, Callable[[two_pass.FirstPass, Node, Node], Node]] = {
    Statistic.LATEST: two_pass.latest,
    Statistic.FIRST: lambda first, value, recency: two_pass.latest(first, value, nodes.negative(recency)),
    Statistic.MEDIAN: two_pass.median,
    Statistic.VARIANCE: two_pass.variance,
    Statistic.SLOPE: lambda first, value, age: _slope(partial(two_pass.slope, first), value, age),
    Statistic.MODE: two_pass.commonest,
}

# From a group's keys and the value: how many rows share the value, and its place among the known ones.
_RANKS: dict[Statistic, Callable[[list[Node], Node], Node]] = {
    Statistic.MODE: lambda keys, value: nodes.over(exp.Count(this=value), [*keys, value]),
    Statistic.MEDIAN: lambda keys, value: nodes.over(
        exp.RowNumber(), [*keys, nodes.is_null(value)], [nodes.ordered(value, nulls_first=True)]
    ),
}


def or_empty(node: Node, aggregate: Aggregate) -> Node:
    """An aggregate's value after a left join, which finds nothing where there are no rows."""
    empty = FUNCTIONS[aggregate.function].empty
    return node if empty is None else nodes.double(nodes.coalesce(node, empty))


def selected_value(joined: JoinedRows, aggregate: Aggregate, inclusive: bool) -> Node:
    value = joined.read(aggregate.measure) if aggregate.measure else nodes.literal(1)
    for branch in branches_of(aggregate):
        value = nodes.binary(value, "*", joined.read(branch))
    return nodes.when(joined.satisfies(aggregate.conditions, inclusive), value)


def aggregate_rows(statement: Statement, joined: JoinedRows, aggregates: Mapping[str, Aggregate]) -> exp.Select:
    """A row per group of joined rows, with its keys and a column per aggregate."""
    problem, dialect, source = statement.problem, statement.dialect, joined.name
    values = {name: selected_value(joined, aggregate, problem.inclusive) for name, aggregate in aggregates.items()}
    needed = [(name, each) for name in aggregates for each in FUNCTIONS[aggregates[name].function].statistics]
    times = {(name, each): time_attribute(problem, aggregates[name], each) for name, each in needed}
    seconds = {key: joined.columns[time] for key, time in times.items() if time}
    if joined.identity:
        per_row: dict[str, Node] = nodes.columns_of(source, joined.keys)
        group = [*per_row.values(), *nodes.columns_of(source, joined.identity).values()]
        for name, value in values.items():
            per_row[name] = (exp.Sum if (name, Statistic.INSTANCES) in times else exp.Max)(this=value)
        per_row.update({column: exp.Min(this=nodes.column(source, column)) for column in seconds.values()})
        once = nodes.select(per_row, nodes.relation(source), group=group)
        source = statement.add(source, "once", once, "Each row once, however many ways lead to it")
        values = nodes.columns_of(source, values)
    keys, rows = nodes.columns_of(source, joined.keys), nodes.relation(source)
    if ranked := [(name, each) for name, each in needed if each in _RANKS and each in dialect.two_pass]:
        rows, ranks = _with_ranks(statement, source, keys, values, list(seconds.values()), ranked)
        seconds |= ranks
    groups = statement.reserve(source, "first_pass") if any(each in dialect.two_pass for _, each in needed) else ""
    found: dict[Node, str] = {}

    def first_pass(aggregate: Node) -> Node:
        return nodes.column(groups, found.setdefault(aggregate, f"found_{len(found) + 1}"))

    def statistic(name: str, wanted: Statistic) -> Node:
        second = nodes.column(source, seconds[name, wanted]) if (name, wanted) in seconds else exp.Null()
        if wanted in dialect.two_pass:
            return _TWO_PASS_SQL[wanted](first_pass, values[name], second)
        return _SQL[wanted](dialect, values[name], second)

    columns, joins = dict(keys), []
    for name, aggregate in aggregates.items():
        function = FUNCTIONS[aggregate.function]
        columns[name] = function.finish(SqlArithmetic(), *(statistic(name, each) for each in function.statistics))
    if groups:
        query = nodes.select({**keys, **{name: node for node, name in found.items()}}, rows, group=list(keys.values()))
        statement.define(groups, query, "The means, latest places and highest votes that the next step needs")
        on = nodes.all_of(dialect.same(nodes.column(groups, name), key) for name, key in keys.items())
        # A left join keeps the engine from choosing an order in which it has no index to use.
        joins.append(nodes.join(nodes.relation(groups), on, left=True))
    return nodes.select(columns, rows, joins=joins, group=list(keys.values()))


def _with_ranks(
    statement: Statement,
    source: str,
    keys: Mapping[str, Node],
    values: Mapping[str, Node],
    times: list[str],
    ranked: list[tuple[str, Statistic]],
) -> tuple[exp.Table, dict[tuple[str, Statistic], str]]:
    """The rows under their old name, and a new column for each of these statistics."""
    read = sorted({column.name for value in values.values() for column in value.find_all(exp.Column)} | {*times})
    names = Names(statement.dialect.max_name_length, taken=[*keys, *read])
    ranks = {each: names.unique("votes" if each[1] is Statistic.MODE else "place") for each in ranked}
    columns = {column: _RANKS[each](list(keys.values()), values[name]) for (name, each), column in ranks.items()}
    query = nodes.select({**keys, **nodes.columns_of(source, read), **columns}, nodes.relation(source))
    note = "How many rows share each value, or its place among them"
    return nodes.relation(statement.add(source, "ranks", query, note), source), ranks
