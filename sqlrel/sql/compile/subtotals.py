"""Rows with no time of their own, such as an invoice's lines, become visible many at once. They are added up first."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.inputs import attributes_of
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition
from sqlrel.sql import nodes
from sqlrel.sql.compile import partials
from sqlrel.sql.compile.functions import SqlArithmetic, compare, selected_value
from sqlrel.sql.compile.shared_rows import SharedRows
from sqlrel.sql.nodes import Node, binary
from sqlrel.wording.identifiers import Names

_OF_AGES = {Statistic.COUNT, Statistic.SUM, Statistic.MIN, Statistic.MAX}
_OF_FIXED_VALUES = {*_OF_AGES, Statistic.INSTANCES, Statistic.VARIANCE}


def groups(rows: SharedRows, aggregates: Sequence[Aggregate]) -> list[list[Aggregate]]:
    """Those of the aggregates that have subtotals, in groups for `totals`."""
    problem = rows.statement.problem
    if rows.identity or rows.excludes or problem.schema.table(rows.subject).time:
        return []
    added, distinct = [], []
    for each in aggregates:
        statistics = set(FUNCTIONS[each.function].statistics)
        if not all(map(rows.is_fixed, attributes_of(problem, _ageless(rows, each)))):
            continue
        if statistics <= (_OF_AGES if _aged_measure(rows, each) else _OF_FIXED_VALUES):
            added.append(each)
        elif statistics == {Statistic.DISTINCT} and _ageless(rows, each) == each and len(rows.visible) == 1:
            distinct.append([each])
    return [added, *distinct] if added else distinct


def totals(rows: SharedRows, named: Mapping[str, Aggregate]) -> exp.Select:
    """A row for each of the examples' cutoffs, with a column per aggregate."""
    statement, keys, inclusive = rows.statement, rows.asking.keys(), rows.statement.problem.inclusive
    ages = [each.attribute for aggregate in named.values() for each in _tests_of_age(aggregate)]
    ages += filter(None, (_aged_measure(rows, each) for each in named.values()))
    subtotals = _Subtotals(rows, list(named.values()), rows.columns_for(ages))
    seen, held = statement.reserve(rows.subject, "rows"), dict[Node, str]()

    def part_seen(aggregate: Aggregate, part: str) -> Node:
        tests = _tests_of_age(aggregate)
        counts = nodes.all_of(compare(rows.value(subtotals.name, c.attribute), c.test, inclusive) for c in tests)
        node = nodes.when(counts, subtotals.part(aggregate, part.removesuffix("0")))
        if part == "x0":
            node = nodes.over(exp.Max(this=node), list(keys.values()))
        return nodes.column(seen, held.setdefault(node, f"{part}_{len(held) + 1}"))

    def statistic(aggregate: Aggregate, wanted: Statistic) -> Node:
        node = partials.finished(wanted, lambda part: partials.merged(part, partial(part_seen, aggregate)))
        return nodes.coalesce(node, 0) if wanted is Statistic.COUNT else node

    columns = rows.asking.keys(seen)
    for name, aggregate in named.items():
        function = FUNCTIONS[aggregate.function]
        columns[name] = function.finish(SqlArithmetic(), *(statistic(aggregate, each) for each in function.statistics))
    subtotals.close()
    parts = {name: node for node, name in held.items()}
    query = nodes.select({**keys, **parts}, rows.asking.source, joins=[rows.join(subtotals.name)])
    statement.define(seen, query, "The subtotals that count for each cutoff")
    group = list(rows.asking.keys(seen).values())
    return statement.merged(nodes.select(columns, nodes.relation(seen), group=group), seen)


def _tests_of_age(aggregate: Aggregate) -> list[Condition]:
    return [each for each in aggregate.conditions if isinstance(each.attribute.value, Age)]


def _aged_measure(rows: SharedRows, aggregate: Aggregate) -> Attribute | None:
    """A measure that is the same for all the rows of a subtotal, and changes with the cutoff."""
    return aggregate.measure if aggregate.measure and rows.only_ages(aggregate.measure) else None


def _ageless(rows: SharedRows, aggregate: Aggregate) -> Aggregate:
    plain = reduce(Aggregate.without, _tests_of_age(aggregate), aggregate)
    return Aggregate("count", plain.clause) if _aged_measure(rows, aggregate) else plain


class _Subtotals:
    """A step with a row for each value of the columns `alike`, and the parts that are asked for before it is closed."""

    def __init__(self, rows: SharedRows, aggregates: Sequence[Aggregate], alike: Sequence[str]) -> None:
        self.rows, self.alike, self.parts = rows, alike, dict[Node, str]()
        self.inclusive, self.source = rows.statement.problem.inclusive, nodes.relation(rows.name)
        ageless = [_ageless(rows, each) for each in aggregates]
        self.values = {each: selected_value(rows.fixed_rows(), each, self.inclusive) for each in ageless}
        self.origins: dict[Node, str] = {}
        if Statistic.DISTINCT in FUNCTIONS[aggregates[0].function].statistics:
            self._keep_first_of_each(*self.values)
        elif varied := [a for a in self.values if Statistic.VARIANCE in FUNCTIONS[a.function].statistics]:
            self._add_origins(varied)
        self.name = rows.statement.reserve(rows.subject, "subtotals")

    def _read(self, role: str, query: exp.Select, note: str) -> None:
        self.source = nodes.relation(self.rows.statement.add(self.rows.subject, role, query, note), self.rows.name)

    def _keep_first_of_each(self, aggregate: Aggregate) -> None:
        rows, value = self.rows, self.values[aggregate]
        owner, time = nodes.columns_of(rows.name, rows.owner), rows.visible[0].column
        columns = {**owner, time: exp.Min(this=nodes.column(rows.name, time))}
        query = nodes.select(columns, self.source, where=nodes.is_known(value), group=[*owner.values(), value])
        self._read("firsts", query, "When each different value first came")
        self.values[aggregate] = nodes.literal(1)

    def _add_origins(self, varied: Sequence[Aggregate]) -> None:
        name = self.rows.name
        read = sorted({column.name for value in self.values.values() for column in value.find_all(exp.Column)})
        columns, alike = nodes.columns_of(name, [*self.alike, *read]), list(nodes.columns_of(name, self.alike).values())
        unique = Names(self.rows.statement.dialect.max_name_length, columns).unique
        self.origins = {value: unique("origin") for value in dict.fromkeys(self.values[each] for each in varied)}
        columns |= {origin: nodes.over(exp.Max(this=value), alike) for value, origin in self.origins.items()}
        self._read("origin", nodes.select(columns, self.source), "With the values that deviations are measured from")

    def part(self, aggregate: Aggregate, part: str) -> Node:
        value, measure = self.values[_ageless(self.rows, aggregate)], _aged_measure(self.rows, aggregate)
        node = self._of_rows("n" if measure else part, value)
        column = nodes.column(self.name, self.parts.setdefault(node, f"subtotal{len(self.parts) + 1}"))
        if not measure:
            return column
        age = self.rows.value(self.name, measure)
        counts = nodes.all_of([binary(column, ">", nodes.literal(0)), nodes.is_known(age) if part == "n" else None])
        return nodes.when(counts, partials.of_equal_rows(part, column, age, age))

    def _of_rows(self, part: str, value: Node) -> Node:
        if part in ("dx", "dxx"):
            deviation = binary(value, "-", nodes.column(self.rows.name, self.origins[value]))
            return exp.Sum(this=deviation if part == "dx" else binary(deviation, "*", deviation))
        return {"n": exp.Count, "total": exp.Sum, "lowest": exp.Min}.get(part, exp.Max)(this=value)

    def close(self) -> None:
        alike = nodes.columns_of(self.rows.name, self.alike)
        columns = {**alike, **{name: node for node, name in self.parts.items()}}
        query = nodes.select(columns, self.source, group=list(alike.values()))
        self.rows.statement.define(self.name, query, "The rows that become visible together, added up")
