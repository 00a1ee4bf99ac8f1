"""A path's rows, joined and read once per owner, and then seen from each of the owner's cutoffs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from sqlglot import exp

from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import column_of, repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Decay, Formula, Holds, Own, Recency, Value, walk
from sqlrel.language.visibility import Visibility, own_time, visibility_of
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile.arithmetic import arithmetic
from sqlrel.sql.compile.fields import decayed, read_field
from sqlrel.sql.compile.functions import JoinedRows, compare
from sqlrel.sql.compile.histories import CUTOFF, Instant, SharedScope
from sqlrel.sql.compile.scope import NestedScope, Scope
from sqlrel.sql.nodes import Node, binary, literal

PLACE = "place"  # counted from the owner's latest row
_NEVER = 1e308


def shareable(problem: Problem, aggregates: Sequence[Aggregate]) -> list[Aggregate]:
    """Those of one path's aggregates that `SharedRows` can serve."""
    seen = visibility_of(problem, aggregates[0].path)
    if not seen.waits or not seen.is_common:
        return []  # the cutoffs have one answer already, or few examples share an owner
    held = (each for each in aggregates if all(map(seen.can_hold, _held_for(problem, [each]))))
    return [each for each in held if _has_places(each, _arrive_in_order(seen))]


def _has_places(aggregate: Aggregate, in_order: bool) -> bool:
    """A row is among the last k until the kth after it arrives. Its place at a cutoff is not known."""
    tests = [test for _, test in aggregate.conditions if isinstance(test.value, Recency)]
    are_last_k = all(in_order and each.operator == "<=" and _is_count(each.operand) for each in tests)
    return are_last_k and not isinstance(aggregate.of, Recency)


def _is_count(operand: object) -> bool:
    return isinstance(operand, int) and operand > 0


def _arrive_in_order(seen: Visibility) -> bool:
    """Whether each cutoff sees all rows up to some time, once each."""
    is_plain = not seen.exclusions and not repeats_rows(seen.problem, seen.path)
    return is_plain and seen.waits == (own_time(seen.problem, seen.places[-1]),)


def _held_for(problem: Problem, aggregates: Iterable[Aggregate]) -> list[Attribute]:
    read = (each for aggregate in aggregates for each in attributes_of(problem, aggregate))
    return list(dict.fromkeys(Attribute(position, part) for position, value in read for part in _held_parts(value)))


def _held_parts(value: Value) -> Iterator[Value]:
    """What a row must hold for the value to be worked out at any cutoff."""
    match value:
        case Decay(age, _, if_known):
            yield age
            yield from _held_parts(if_known) if if_known else ()
        case Formula(left, _, right) if _ages(value):
            yield from (*_held_parts(left), *_held_parts(right))
        case Holds(test) if isinstance(test.operand, Own):
            yield from _held_parts(test.value)
        case _:
            yield value


def _ages(value: Value) -> bool:
    return any(isinstance(term, Age) for term in walk(value))


class SharedRows:
    """`name` is the step that holds the rows, and `asking` the one with the examples' different cutoffs."""

    def __init__(self, outer: Scope, aggregates: Sequence[Aggregate]) -> None:
        self.statement, self.path = outer.statement, aggregates[0].path
        self.subject, problem = self.path[-1].target, outer.statement.problem
        self.way = " > ".join([self.path[0].source, *(step.target for step in self.path)])
        history = SharedScope(outer, self.path, per_entity=True)
        self.in_order, self.excludes = _arrive_in_order(history.visibility), bool(history.marks)
        held = _held_for(problem, aggregates)
        found, identity = history.read(each for each in held if not isinstance(each.value, Recency))
        is_ordered = len(found) < len(held)
        order = history.recency_keys(identity) if is_ordered else []
        history.close({CUTOFF: exp.Max(this=outer.cutoff())})

        self.owner = list(history.keys())
        self._held: dict[Node, str] = {node: name for name, node in history.keys().items()}
        self.identity = [self._hold(node, "row") for node in identity]
        self.order = [self._hold(node, "order") for node in order]
        self.visible = history.instants(history.visibility.waits, partial(self._hold_time, is_known=self.in_order))
        self._waits = {each: history.instants(history.visibility.awaited(each), self._hold_time) for each in found}
        marks = [[self._hold(node, "mark") for node in inside] for inside, _, _ in history.marks]
        self._columns = {at: self._hold(found[at], "minus_time") for at in found if isinstance(at.value, Age)}
        rest = [each for each in found if each not in self._columns]
        names = self.statement.column_names([each.value for each in rest], "a", [*self._held.values(), PLACE])
        self._columns |= zip(rest, names, strict=True)
        columns = {name: node for node, name in self._held.items()} | {self._columns[at]: found[at] for at in rest}
        self.stored = list(columns)
        query = self.statement.dialect.computed_once(history.select(columns))
        self.name = self.add("history", query, f"The rows along {self.way}, read once for all cutoffs")

        self.asking = NestedScope(outer, outer.example, self.subject, per_entity=not self.path[0].is_match)
        self._owners = [self._ask(each.outer, each.name.partition("_")[2]) for each in history.parameters.values()]
        self._excluded = [
            (names, [self.asking.parameter(node, "own") for node in outside], operator)
            for names, (_, outside, operator) in zip(marks, history.marks, strict=True)
        ]

    def add(self, role: str, query: exp.Select, note: str) -> str:
        """A step that several may read."""
        name = self.statement.reserve(self.subject, role)
        return self.statement.define(name, query, note, shared=self.statement.dialect.pushes_keys)

    def _hold(self, node: Node, stem: str) -> str:
        return self._held.setdefault(node, f"{stem}{len(self._held) + 1}")

    def _hold_time(self, then: Node, is_known: bool = False) -> str:
        """A missing time need not pass."""
        return self._hold(nodes.double(then) if is_known else nodes.coalesce(nodes.double(then), -_NEVER), "time")

    def _ask(self, outer: Node, hint: str) -> Node:
        return self.asking.require(self.asking.parameter(outer, hint))

    def _now(self, by_day: bool) -> Node:
        now = nodes.double(self.statement.clock.reading(self.asking.outer.cutoff(), by_day))
        return self._ask(now, "day" if by_day else "now")

    def _have_passed(self, source: str, instants: Iterable[Instant]) -> list[Node]:
        return [self._has_passed(nodes.column(source, each.column), each) for each in instants]

    def _has_passed(self, then: Node, instant: Instant) -> Node:
        return self.statement.clock.precedes(then, self._now(instant.by_day), instant.inclusive)

    def arrival(self, source: str) -> Node:
        """The time from which a row is seen, where rows arrive in order."""
        return nodes.column(source, self.visible[0].column)

    def is_to_come(self, arrival: Node) -> Node:
        return nodes.negate(self._has_passed(arrival, self.visible[0]))

    def later_arrival(self, k: int, *alike: Node) -> Node:
        """That of the kth newer row, among those with the same values of `alike`."""
        later = exp.Lag(this=self.arrival(self.name), offset=literal(k))
        return nodes.coalesce(self.in_turn(later, *alike), _NEVER)

    def in_turn(self, function: Node, *alike: Node) -> Node:
        """A window function over each owner's rows, from the latest on."""
        order = [nodes.ordered(nodes.column(self.name, each), descending=True) for each in self.order]
        return nodes.over(function, [*nodes.columns_of(self.name, self.owner).values(), *alike], order)

    def join(self, source: str, *conditions: Node | None) -> exp.Join:
        """Gives each cutoff the rows of `source` that it sees."""
        dialect, owners = self.statement.dialect, zip(self.owner, self._owners, strict=True)
        on = [binary(nodes.column(source, name), "=", asked) for name, asked in owners]
        on += self._have_passed(source, self.visible)
        for names, own, operator in self._excluded:
            pairs = zip(nodes.columns_of(source, names).values(), own, strict=True)
            is_own = nodes.all_of(binary(a, "=", b) if operator == "=" else dialect.same(a, b) for a, b in pairs)
            on.append(binary(nodes.indicator(is_own), "=", literal(0)))
        return dialect.search(nodes.relation(source), nodes.all_of([*on, *conditions]))

    def is_fixed(self, attribute: Attribute) -> bool:
        """Whether every cutoff that sees the row gets the same value."""
        return attribute in self._columns and not isinstance(attribute.value, Age) and not self._waits[attribute]

    def only_ages(self, attribute: Attribute) -> bool:
        """Whether it follows from a time alone."""
        return all(isinstance(each, Age) for each in _held_parts(attribute.value))

    def fixed_rows(self) -> JoinedRows:
        return JoinedRows(self.name, (), {at: name for at, name in self._columns.items() if self.is_fixed(at)}, ())

    def columns_for(self, attributes: Iterable[Attribute]) -> list[str]:
        """Those that `join` reads, and that `value` does for these attributes."""
        held = [Attribute(position, part) for position, value in attributes for part in _held_parts(value)]
        times = [name for name, *_ in (*self.visible, *(time for each in held for time in self._waits[each]))]
        marks = [name for names, *_ in self._excluded for name in names]
        return list(dict.fromkeys([*self.owner, *times, *marks, *(self._columns[each] for each in held)]))

    def value(self, source: str, attribute: Attribute) -> Node:
        """As the cutoff sees it."""
        (position, value), statement, outer = attribute, self.statement, self.asking.outer

        def part(inner: Value) -> Node:
            return self.value(source, Attribute(position, inner))

        if attribute in self._columns:
            node = nodes.column(source, self._columns[attribute])
            if isinstance(value, Age):
                type, clock = column_of(statement.problem, self.path[position].target, value).type, statement.clock
                node = clock.as_age(binary(self._now(clock.by_day(type)), "+", node), type)
            return nodes.when(nodes.all_of(self._have_passed(source, self._waits[attribute])), node)
        match value:
            case Decay(age, half_life, if_known):
                return nodes.when(nodes.is_known(part(if_known)) if if_known else None, decayed(part(age), half_life))
            case Formula(left, operator, right):
                return arithmetic(part(left), operator, part(right))
            case Holds(test) if isinstance(test.operand, Own):
                own = self.asking.parameter(read_field(outer, outer.example, test.operand.field), "own")
                return nodes.indicator(compare(part(test.value), test, statement.problem.inclusive, own))
        raise ValueError(f"{value!r} is not held")
