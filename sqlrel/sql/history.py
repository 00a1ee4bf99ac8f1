"""A path's rows joined once, without the examples, each with the span of cutoffs for which an aggregate takes it."""

from collections.abc import Callable, Sequence
from functools import partial

from sqlglot import exp

from sqlrel.language.functions import Statistic
from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Age, Aggregate, Attribute, Day, Field, Own, Path, Recency, Step, Value
from sqlrel.schema.tables import Link, Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.fields import read_field
from sqlrel.sql.functions import compare
from sqlrel.sql.linear_form import dated_parents
from sqlrel.sql.nodes import Node
from sqlrel.sql.scope import NestedScope, Row, Scope

Compile = Callable[[Scope, Row, Sequence[Value]], list[Node]]


class History(NestedScope):
    """Reads rows as they end up. What would hide one from an example is noted in place of being applied."""

    def __init__(
        self, asking: NestedScope, path: Path, equal: Sequence[tuple[Attribute, Field]], compile: Compile
    ) -> None:
        super().__init__(asking, asking.start, path[-1].target)
        self.asking, self.compile, self.clock = asking, compile, asking.statement.clock
        self.always = nodes.negative(self.clock.never)
        self.appears: dict[Row, list[Node]] = {}  # the ticks that must pass before a row is visible
        # The ways in which an example leaves a row out: a column of the row, an operator, and a key of `asking`.
        self.left_out: list[list[tuple[Node, str, Node]]] = []
        self.rows: dict[int, Row] = {}
        start, row = n_leading_lookups(self.statement.problem, path), self.start
        self.owner = [row.raw(name) for name in path[start].source_columns]
        self.asked = [asking.require(asking.start.raw(name)) for name in path[start].source_columns]
        for position in range(start, len(path)):
            row = self.rows[position] = self.follow(row, path[position])
        self.last = row
        # Equality with the example's column only splits an owner's rows further.
        self.owned_by = [*self.owner, *(self.read(attribute)[0] for attribute, _ in equal)]
        for _, own in equal:
            self.asked.append(asking.require(asking.from_example(partial(_read_own, own))))

    def is_known(self, row: Row, name: str) -> None:
        return None

    def _is_visible(self, row: Row, arrival: Step, chain: tuple[Link, ...] = ()) -> None:
        problem = self.statement.problem
        self.appears[row] = [self.clock.tick(_time_of(row))] if problem.cutoff and row.table.time else []
        for step in dated_parents(problem, arrival):
            parent, source = self.open(step, row)
            self.joins.append(nodes.join(source, self.matches(row, step, parent), left=True))
            dangles = nodes.is_null(parent.raw(step.target_columns[0]))
            self.appears[row].append(nodes.when(dangles, self.always, self.clock.tick(_time_of(parent))))

    def is_excluded(self, row: Row) -> Node | None:
        problem, came_from = self.statement.problem, row.previous and row.previous.previous
        if row.table.name == problem.table and (names := problem.example_identity):
            operators = {n: "=" if names == problem.examples.key or n == problem.cutoff else "same" for n in names}
            self.left_out.append([(row.raw(n), operators[n], self.asking.example.raw(n)) for n in names])
        if not came_from or came_from.is_example or came_from.table.name != row.table.name:
            return None
        if row.previous is not self.start or not (own := self.asking.start.previous):
            return self._is_same(row, came_from)
        self.left_out.append([(a, "=", b) for a, b in zip(row.identity(), own.identity(), strict=True)])
        return None

    def read(self, attribute: Attribute) -> tuple[Node, list[Node]]:
        """A value, and the ticks that must pass before it is known. An age is read as minus its time."""
        row, value = self.rows[attribute.position], attribute.value
        if not isinstance(value, Field | Age | Day):
            return self.compile(self, row, [value])[0], []
        along = [row, *(self.look_up(row, value.via[: i + 1]) for i in range(len(value.via)))]
        ticks, end = [tick for each in along[1:] for tick in self.appears[each]], along[-1]
        column, has_cutoff = end.table.column(value.column), bool(self.statement.problem.cutoff)
        moment = Moment(end.raw(column.name), column.type)
        if has_cutoff and column.late:
            ticks.append(self.clock.tick(reveal) if (reveal := self.reveal(end, column.name)) else self.clock.never)
        if has_cutoff and column.type.is_moment and not column.planned and column.name != end.table.time:
            ticks.append(self.clock.tick(moment))
        if isinstance(value, Day):
            return nodes.double(self.statement.dialect.day(moment.node, moment.type)), ticks
        if isinstance(value, Age):
            return nodes.negative(self.clock.steps(moment, moment.type)), ticks
        return self.compile(self, row, [value])[0], ticks

    def span(self, aggregate: Aggregate, statistic: Statistic | None) -> dict[str, Node]:
        """The row's value y, any x that the statistic needs, and the ticks at which it starts and stops counting."""
        clock, dialect = self.clock, self.statement.dialect
        value, starts = self.read(aggregate.measure) if aggregate.measure else (nodes.double(nodes.literal(1)), [])
        starts += [tick for row in self.rows.values() for tick in self.appears[row]]
        stops, holds = [], [nodes.is_known(value)] if aggregate.measure else []
        for position, test in aggregate.conditions:
            bound = test.operand if isinstance(test.operand, int | float) else 0
            if isinstance(test.value, Recency):
                pushed_out = exp.Lag(this=self.appears[self.last][0], offset=nodes.literal(int(bound)))
                stops.append(self._last_of([self._by_recency(pushed_out)]))
                continue
            node, known = self.read(Attribute(position, test.value))
            if test.operator == "missing":
                stops.append(nodes.when(nodes.is_known(node), self._last_of(known), clock.never))
                continue
            starts += known
            if isinstance(test.value, Age):
                row = self.look_up(self.rows[position], test.value.via)
                moment = Moment(row.raw(test.value.column), row.table.column(test.value.column).type)
                (starts if test.operator == ">" else stops).append(clock.outgrows(moment, test.operator, bound))
            is_plain = not isinstance(test.value, Age) and not isinstance(test.operand, Own)
            holds.append(compare(node, test, False) if is_plain else nodes.is_known(node))
        start = nodes.when(nodes.all_of(holds), self._last_of(starts), clock.never)
        stop = dialect.least(stops) if len(stops) > 1 else next(iter(stops), clock.never)
        span = {"y": value, "starts": start, "stops": stop}
        if statistic is Statistic.LATEST:
            return span | {"x": nodes.negative(nodes.double(self._by_recency(exp.RowNumber())))}
        if statistic is Statistic.SLOPE:
            return span | {"x": clock.steps(time := _time_of(self.last), time.type)}
        return span | {"x": value} if statistic is Statistic.VARIANCE else span

    def _last_of(self, ticks: list[Node]) -> Node:
        ticks = [exp.Coalesce(this=tick, expressions=[self.clock.never]) for tick in dict.fromkeys(ticks)]
        return self.statement.dialect.greatest(ticks) if len(ticks) > 1 else next(iter(ticks), self.always)

    def _by_recency(self, function: Node) -> Node:
        """Over the owner's rows from the latest on, with ties broken as `PathScope.recency_keys` breaks them."""
        row, table, as_text = self.last, self.last.table, self.statement.dialect.as_text
        if table.key and not table.null_keys:
            ties = [as_text(row.raw(k)) if table.column(k).type is Type.TEXT else row.raw(k) for k in table.key]
        else:
            names = [n for n in self.statement.used_columns(table) if table.column(n).type is not Type.OTHER]
            ties = self.compile(self, row, [Field(name) for name in names if name != table.time])
        return nodes.over(function, self.owner, [nodes.ordered(key, True) for key in (_time_of(row).node, *ties)])


def _read_own(field: Field, scope: Scope) -> Node:
    return read_field(scope, scope.example, field)


def _time_of(row: Row) -> Moment:
    time = row.table.column(row.table.time or "")
    return Moment(row.raw(time.name), time.type)
