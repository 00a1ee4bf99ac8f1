"""One SELECT's joins: following links from row to row, as far as `language/visibility.py` lets the example see."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.language import visibility
from sqlrel.language.paths import is_oriented
from sqlrel.language.terms import Path, Step
from sqlrel.language.visibility import Exclusion, Place, Wait
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Computation, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import TableRows


@dataclass(eq=False)
class Row:
    """A row as one SELECT sees it. `raw` reads a column with no regard to when it becomes known."""

    table: Table
    place: Place
    raw: Callable[[str], Node]
    identity: Callable[[], list[Node]]
    stored: Callable[[str], Node] | None = None  # a column before the dialect reads it, for joins to use its index
    next_version: Callable[[], Node] | None = None
    first_version: Callable[[], Node] | None = None
    is_oriented: bool = False  # read from a symmetric table's numbered rows


@dataclass
class Parameter:
    name: str
    outer: Node
    matches_null: bool = True


class Scope:
    """A nested scope reads the rows around it through parameters, and is computed once per distinct set of them.

    So nothing is correlated, and examples that share a parent and a cutoff share the work.
    """

    def __init__(self, statement: Statement, source: Node, example: Row) -> None:
        self.statement = statement
        self.source = source
        self.example = example
        self.reached = {example.place: example}
        self.entity: list[Node] = []  # the example's key, where steps are grouped by it so that filters reach them
        self.cutoffs: str | None = None  # if the examples are costly to read and have few cutoffs, a step with those
        self.joins: list[exp.Join] = []
        self.filters: list[Node | None] = []
        self.results: list[exp.Join] = []  # joins to finished aggregates, on which no other join depends

    def select(self, columns: dict[str, Node]) -> exp.Select:
        return nodes.select(columns, self.source, joins=self.joins + self.results, where=nodes.all_of(self.filters))

    def joins_for(self, needed: Iterable[Node]) -> list[exp.Join]:
        """The joins without the lookups that these expressions do not read."""
        aliases = _aliases_in([*needed, *filter(None, self.filters)])
        kept: list[exp.Join] = []
        for join in reversed(self.joins):
            if not join.side or join.this.alias in aliases:
                kept.insert(0, join)
                aliases |= _aliases_in([join.args["on"]])
        return kept

    def from_example(self, read: Callable[["Scope"], Node]) -> Node:
        """Something that is computed next to the example's own row."""
        return read(self)

    def cutoff(self) -> Node:
        return self.example.raw(self.statement.problem.cutoff or "")

    def own_cutoff(self) -> Node:
        """The cutoff, for a test that stops holding as time goes on, so that cutoffs cannot share it."""
        return self.cutoff()

    def row_at(self, place: Place) -> Row:
        return self.reached[place]

    def moment(self, wait: Wait) -> Moment:
        assert wait.column
        row = self.row_at(wait.place)
        node, type = row.raw(wait.column), row.table.column(wait.column).type
        if wait.months:
            node, type = self.statement.dialect.shifted(node, type, Length(wait.months, "month")), Type.TIMESTAMP
        return Moment(node, type, wait.delay)

    def have_passed(self, waits: Iterable[Wait], cutoff: Callable[[], Node] | None = None) -> Node | None:
        """The cutoff is asked for only if something waits, as that can make it a parameter."""
        has_passed, now = self.statement.clock.has_passed, cutoff or self.cutoff
        return nodes.all_of(
            has_passed(self.moment(each), now(), each.inclusive) if each.column else nodes.literal(False)
            for each in waits
        )

    def age(self, moment: Moment) -> Node:
        return self.statement.clock.age(moment, self.cutoff())

    def is_known(self, row: Row, name: str, cutoff: Callable[[], Node] | None = None) -> Node | None:
        return self.have_passed(visibility.value_waits(self.statement.problem, row.place, name), cutoff)

    def existed_at(self, row: Row, cutoff: Node) -> Node | None:
        """Whether a row that is visible now was so at an earlier cutoff, going by its own time."""
        time = row.table.time
        return (
            self.statement.clock.has_passed(Moment(row.raw(time), row.table.column(time).type), cutoff)
            if time
            else None
        )

    def follow(self, row: Row, step: Step) -> Row:
        """Joins the visible rows that a step leads to."""
        place = row.place.after(step)
        if place in self.reached:
            return self.reached[place]
        if reached := self._implied(row, step):
            self.filters.append(nodes.is_known(reached.identity()[0]))
        else:
            reached, source = self.open(place)
            self.joins.append(nodes.join(source, nodes.all_of([self.links(reached), self.may_link(reached)])))
            self.filters.append(self.is_visible(reached))
        return reached

    def look_up(self, row: Row, via: Path) -> Row:
        """The row that to-one steps lead to. Where there is none, or it is hidden, its columns are NULL."""
        for step in via:
            place = row.place.after(step)
            if place not in self.reached and not self._implied(row, step):
                reached, source = self.open(place)
                dated = reached.table.time is not None
                on = [self.links(reached), self.may_link(reached), self.is_visible(reached) if dated else None]
                self.joins.append(nodes.join(source, nodes.all_of(on), left=True))
                if not dated and (visible := self.is_visible(reached)) is not None:
                    reached.raw = _guarded(reached.raw, visible)
            row = self.reached[place]
        return row

    def _implied(self, row: Row, step: Step) -> Row | None:
        """An undated implied entity is just the value that refers to it, so it takes no join."""
        table, place = self.statement.problem.schema.table(step.target), row.place.after(step)
        if not table.implied_by or table.time:
            return None
        [name] = step.source_columns
        value = nodes.when(self.have_passed(visibility.link_waits(self.statement.problem, place)), row.raw(name))
        reached = self.reached[place] = Row(table, place, lambda _: value, lambda: [value])
        allowed = nodes.when(self._is_not_excluded(place), value)
        reached.raw, reached.identity = lambda _: allowed, lambda: [allowed]
        return reached

    def open(self, place: Place) -> tuple[Row, exp.Table]:
        """A fresh alias of the table at that place, not yet joined."""
        step = place.arrival
        assert step
        statement = self.statement
        table = statement.problem.schema.table(step.target)
        alias = statement.alias(table.stored_name)
        oriented = is_oriented(statement.problem, step)
        rows = TableRows(statement.dialect, table, alias, statement.unportable)
        if oriented:
            rows.replace(nodes.name(statement.oriented(table)))

        def stored(name: str) -> Node:
            statement.reads.add((table.name, name))
            return rows.column(name)

        def next_version() -> Node:
            statement.reads.update((table.name, name) for name in table.key)  # it orders versions that start together
            return rows.next_version()

        def raw(name: str) -> Node:
            if (table.name, name) == (statement.problem.table, statement.problem.computed_cutoff):
                return statement.computed_cutoff(raw)
            return stored(name) if oriented else statement.dialect.read(stored(name), table.column(name))

        def identity() -> list[Node]:
            if table.key and not table.null_keys and not table.symmetric:
                return [raw(name) for name in table.key]
            if not oriented:  # numbering sorts the table, so it is swapped in only when asked for
                if table.symmetric:
                    return [raw(name) for name in table.key or step.target_columns]
                rows.replace(nodes.name(statement.numbered(table)))
            return [nodes.column(alias, statement.own_column(table, "row_number"))]

        row = self.reached[place] = Row(table, place, raw, identity, is_oriented=oriented)
        if not oriented:
            row.stored, row.next_version, row.first_version = stored, next_version, rows.first_version
            statement.search(table, step.target_columns)
        return row, rows.source

    def links(self, reached: Row) -> Node | None:
        """Whether the columns of the link to the row are equal, with no regard to time."""
        assert reached.place.arrival and reached.place.previous
        step, row, parts = reached.place.arrival, self.row_at(reached.place.previous), []
        for here, there in zip(step.source_columns, step.target_columns, strict=True):
            near, far = row.table.column(here), reached.table.column(there)
            if reached.stored:
                parts.append(self.statement.dialect.finds(reached.stored(there), far, row.raw(here), near))
            else:
                parts.append(self.statement.dialect.links(reached.raw(there), far, row.raw(here), near))
            if reached.stored and far.computed and far.computed.rule is Computation.WHERE:  # this one can have an index
                held = reached.table.column(far.computed.inputs[0].name)
                parts.append(self.statement.dialect.finds(reached.stored(held.name), held, row.raw(here), near))
        return nodes.all_of(parts)

    def may_link(self, row: Row) -> Node | None:
        """Whether the link to the row is known and in force, and the row is not one that the example leaves out."""
        problem, place = self.statement.problem, row.place
        waits = visibility.link_waits(problem, place)
        if place.only_dates:
            return self.have_passed(waits, self.own_cutoff)
        is_in_force = self._has_not_ended(row) if visibility.is_version(problem, place) else self.is_latest(row)
        return nodes.all_of([self.have_passed(waits), is_in_force, self._is_coming(row), self._is_not_excluded(place)])

    def _is_coming(self, row: Row) -> Node | None:
        if not (coming := row.place.arrival and row.place.arrival.coming):
            return None
        clock, cutoff = self.statement.clock, self.own_cutoff()
        date = Moment(row.raw(coming.column), row.table.column(coming.column).type)
        is_ahead = nodes.negate(clock.has_passed(date, cutoff))
        return nodes.all_of([is_ahead, clock.has_passed(date, clock.shifted(cutoff, coming.horizon))])

    def is_latest(self, row: Row, cutoff: Node | None = None) -> Node | None:
        """Whether no later version of a child has started. One that has ended still counts, as it once was there."""
        if not visibility.is_latest_version(self.statement.problem, row.place):
            return None
        assert row.table.time and row.next_version
        following = Moment(row.next_version(), row.table.column(row.table.time).type)
        if not self.statement.problem.cutoff:
            return nodes.is_null(following.node)
        return _unless(self.statement.clock.has_passed(following, cutoff or self.own_cutoff(), row.place.is_anchored))

    def _has_not_ended(self, row: Row) -> Node | None:
        """A version lasts until the next starts, so two are never in force. Its own end counts if none follows on."""
        table, clock = row.table, self.statement.clock
        assert table.versions and table.time and row.next_version
        following = Moment(row.next_version(), table.column(table.time).type)
        if not self.statement.problem.cutoff:
            return nodes.all_of([nodes.is_null(following.node), nodes.is_known(row.raw(table.time))])
        ends = [clock.has_passed(following, self.own_cutoff(), row.place.is_anchored)]
        if until := table.versions.until:
            end = Moment(row.raw(until), table.column(until).type)
            ended = nodes.all_of([clock.has_passed(end, self.own_cutoff()), _unless(clock.adjoins(end, following))])
            ends += filter(None, [ended])
        return nodes.all_of(map(_unless, ends))

    def exclusions_of(self, place: Place) -> list[Exclusion]:
        return visibility.exclusions_of(self.statement.problem, place)

    def _is_not_excluded(self, place: Place) -> Node | None:
        return _unless(nodes.any_of(self.is_same(*each) for each in self.exclusions_of(place)))

    def is_same(self, place: Place, other_place: Place) -> Node | None:
        problem, row, other = self.statement.problem, self.row_at(place), self.row_at(other_place)
        if not other_place.arrival:
            return _equal_either_way(row, other, problem.example_identity, example_equality(problem))
        # Only their numbers tell exact duplicates apart.
        if not row.table.symmetric or (row.is_oriented and other.is_oriented and not row.table.key):
            return nodes.all_of(nodes.binary(a, "=", b) for a, b in zip(row.identity(), other.identity(), strict=True))
        return _equal_either_way(row, other, row.table.key or self.statement.used_columns(row.table), "same")

    def is_visible(self, row: Row) -> Node | None:
        problem = self.statement.problem
        parts = [self.have_passed(filter(None, [visibility.own_time(problem, row.place)]))]
        for place in visibility.dating_parents(problem, row.place):
            parent, source = self.open(place)
            self.joins.append(nodes.join(source, nodes.all_of([self.links(parent), self.may_link(parent)]), left=True))
            if (visible := self.is_visible(parent)) is not None:
                assert place.arrival
                dangles = nodes.is_null(parent.raw(place.arrival.target_columns[0]))
                parts.append(nodes.any_of([dangles, visible, self.is_spared(place)]))
        return nodes.all_of(parts)

    def is_spared(self, parent: Place) -> Node | None:
        is_possible = visibility.spares_example(self.statement.problem, parent)
        return self.is_same(parent, self.example.place) if is_possible else None


class NestedScope(Scope):
    def __init__(self, outer: Scope, row: Row, subject: str, per_entity: bool = False) -> None:
        self.outer = outer
        self.name = outer.statement.reserve(subject, "keys")
        self.parameters: dict[Node, Parameter] = {}
        self._carried: dict[str, Node] = {}
        super().__init__(outer.statement, nodes.relation(self.name), self._imported(outer.example))
        self.start = self.reached[row.place] = self._imported(row)
        if per_entity:
            self.entity = [self.require(self.parameter(part, part.name)) for part in outer.entity]

    def from_example(self, read: Callable[[Scope], Node]) -> Node:
        return self.parameter(self.outer.from_example(read), "own")

    def cutoff(self) -> Node:
        return self.require(super().cutoff())

    def row_at(self, place: Place) -> Row:
        return self.reached.get(place) or self._imported(self.outer.row_at(place))

    def require(self, parameter: Node) -> Node:
        """Marks a parameter without which no row can match, so that it is joined back by plain equality."""
        next(each for each in self.parameters.values() if each.name == parameter.name).matches_null = False
        return parameter

    def carry(self, outer: Node) -> Node:
        """An outer value that follows from the parameters, and so need not be one."""
        self._carried[name := f"carried{len(self._carried) + 1}"] = exp.Max(this=outer)
        return nodes.column(self.name, name)

    def keys(self, relation: str | None = None) -> dict[str, Node]:
        return nodes.columns_of(relation or self.name, [parameter.name for parameter in self.parameters.values()])

    def grouped(self, aggregates: Mapping[str, Node], also_by: Iterable[Node] = ()) -> exp.Select:
        """A row for each set of parameters."""
        query, keys = self.select({**self.keys(), **aggregates}), [*self.keys().values(), *also_by]
        query.set("group", exp.Group(expressions=keys))
        return query

    def close(self, extra: dict[str, Node] | None = None) -> None:
        """Defines the distinct parameters, and `extra` aggregates over the outer rows that share them."""
        outer, values, extra = self.outer, list(self.parameters), self._carried | (extra or {})
        is_grouped = bool(extra) and not self.statement.dialect.underrates_groups
        columns = {parameter.name: parameter.outer for parameter in self.parameters.values()}
        columns |= {name: node if is_grouped else nodes.over(node, values) for name, node in extra.items()}
        query = nodes.select(
            columns,
            outer.source,
            joins=outer.joins_for(values),
            where=nodes.all_of(outer.filters),
            group=self.statement.dialect.group_by(values) if is_grouped else (),
            distinct=not is_grouped,
        )
        self.statement.define(self.name, query, "What the next steps depend on, once each", shared=bool(self.entity))

    def join_back(self, relation: str) -> None:
        """Gives each outer row the row of `relation` that has its parameters."""
        dialect, parameters = self.statement.dialect, self.parameters.values()
        required = [each.outer for each in parameters if not each.matches_null]
        # This test changes nothing, but makes every value depend on the same tables, so that one index has them all.
        is_split = dialect.indexes_by_table and len(_aliases_in(required)) > 1
        tests = (dialect.same(p.outer, p.outer) if p.matches_null else nodes.is_known(p.outer) for p in parameters)
        are_known = nodes.all_of(tests) if is_split else None
        pairs = [(nodes.column(relation, p.name), nodes.when(are_known, p.outer), p.matches_null) for p in parameters]
        on = [dialect.same(key, value) if nulls else nodes.binary(key, "=", value) for key, value, nulls in pairs]
        self.outer.results.append(nodes.join(nodes.relation(relation), nodes.all_of(on), left=True))

    def parameter(self, outer: Node, hint: str) -> Node:
        if outer not in self.parameters:
            self.parameters[outer] = Parameter(self.statement.key_name(hint, len(self.parameters)), outer)
        return nodes.column(self.name, self.parameters[outer].name)

    def _imported(self, row: Row) -> Row:
        return Row(
            row.table,
            row.place,
            lambda name: self.parameter(row.raw(name), name),
            lambda: [self.parameter(part, "row") for part in row.identity()],
            is_oriented=row.is_oriented,
        )


def example_scope(statement: Statement, relation: str, used: set[str] | None = None) -> Scope:
    """The outermost scope, over a relation shaped like the example table. `used` collects the columns read."""

    def raw(name: str) -> Node:
        if used is not None:
            used.add(name)
        return nodes.column(relation, name)

    example = Row(statement.problem.examples, Place(statement.problem.table), raw, list)
    return Scope(statement, nodes.relation(relation), example)


def example_equality(problem: Problem) -> str:
    """With no key, a row is the example even where both have a NULL."""
    return "=" if problem.example_identity == problem.examples.key else "same"


def _equal_either_way(row: Row, other: Row, names: Iterable[str], operator: str) -> Node | None:
    ends = row.table.symmetric
    spellings = [{}, {ends[0]: ends[1], ends[1]: ends[0]}] if ends else [{}]
    return nodes.any_of(
        nodes.all_of(nodes.binary(row.raw(name), operator, other.raw(swap.get(name, name))) for name in names)
        for swap in spellings
    )


def _unless(condition: Node | None) -> Node | None:
    return None if condition is None else nodes.negate(nodes.coalesce(condition, False))


def _guarded(raw: Callable[[str], Node], visible: Node) -> Callable[[str], Node]:
    return lambda name: nodes.when(visible, raw(name))


def _aliases_in(expressions: Iterable[Node]) -> set[str]:
    return {column.table for node in expressions for column in node.find_all(exp.Column)}
