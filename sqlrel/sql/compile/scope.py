"""One SELECT's joins: following links from row to row, under the rules of time and of not going back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from sqlrel.language.paths import is_oriented
from sqlrel.language.terms import Path, Step
from sqlrel.schema.question import SECONDS, Length
from sqlrel.schema.tables import Link, Rule, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import TableRows


@dataclass(eq=False)
class Row:
    """A row as one SELECT sees it. `raw` reads a column with no regard to when it becomes known."""

    table: Table
    raw: Callable[[str], Node]
    identity: Callable[[], list[Node]]
    previous: "Row | None" = None
    is_example: bool = False
    anchored: bool = False  # reached by at_cutoff links alone
    stored: Callable[[str], Node] | None = None  # a column before the dialect reads it, for joins to use its index
    next_version: Callable[[], Node] | None = None
    is_shared: bool = False  # many examples can reach it
    is_oriented: bool = False  # read from a symmetric table's numbered rows
    lookups: dict[Step, "Row"] = field(default_factory=dict)

    @property
    def came_from(self) -> "Row | None":
        """The row two steps back, if this one could be that again. The example has a rule of its own."""
        back = self.previous.previous if self.previous else None
        return back if back and not back.is_example and back.table.name == self.table.name else None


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
        self.entity: list[Node] = []  # the example's key, where steps are grouped by it so that filters reach them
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

    def has_passed(self, moment: Moment, inclusive: bool = False) -> Node:
        return self.statement.clock.has_passed(moment, self.cutoff(), inclusive)

    def age(self, moment: Moment) -> Node:
        return self.statement.clock.age(moment, self.cutoff())

    def is_known(self, row: Row, name: str) -> Node | None:
        """When a late column has become known, or all that a computed one reads."""
        if not self.statement.problem.cutoff:
            return None
        return nodes.all_of(self.has_passed(each) if each else nodes.literal(False) for each in self.waits(row, name))

    def waits(self, row: Row, name: str) -> list[Moment | None]:
        """What must have passed for that, apart from a date itself. None never does."""
        is_cutoff = row.is_example and name == self.statement.problem.cutoff
        inputs = [] if is_cutoff else row.table.awaited_by(name)
        reveals = [self._reveal(row, each) for each in (name, *inputs) if row.table.column(each).late]
        return [*reveals, *filter(None, (self.pending_date(row, each) for each in inputs))]

    def pending_date(self, row: Row, name: str) -> Moment | None:
        """A date is unknown until it has passed, unless it is planned or is what made the row visible."""
        problem, column = self.statement.problem, row.table.column(name)
        if not problem.has_calendar or not column.type.is_moment or column.planned:
            return None
        own = problem.cutoff if row.is_example else row.table.time
        how = row.table.column(own).computed if own else None
        if name == own or (how and how.rule is Rule.PARTS and name == how.inputs[0].name):
            return None
        return Moment(row.raw(name), column.type, _grace(row.table, name))

    def _reveal(self, row: Row, name: str) -> Moment | None:
        problem, late = self.statement.problem, row.table.column(name).late
        assert late is not None
        time = late.column or row.table.time or (problem.cutoff if row.table.name == problem.table else None)
        if not time:
            return None
        node, type = row.raw(time), row.table.column(time).type
        if late.months:
            node, type = self.statement.dialect.shifted(node, type, Length(late.months, "month")), Type.TIMESTAMP
        return Moment(node, type, late.after + _grace(row.table, time))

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
        if reached := self._implied(row, step):
            self.filters.append(nodes.is_known(reached.identity()[0]))
        else:
            reached, source = self.open(step, row)
            allowed = _unless(self.is_excluded(reached))
            self.joins.append(nodes.join(source, nodes.all_of([self.matches(row, step, reached), allowed])))
            self.filters.append(self._is_visible(reached, step))
        if step.up:  # a lookup would only join the same row again
            row.lookups.setdefault(step, reached)
        return reached

    def admits(self, row: Row, arrival: Step) -> Node | None:
        return nodes.all_of([_unless(self.is_excluded(row)), self._is_visible(row, arrival)])

    def look_up(self, row: Row, via: Path) -> Row:
        """The row that to-one steps lead to. Where there is none, or it is hidden, its columns are NULL."""
        for step in via:
            if step not in row.lookups and (implied := self._implied(row, step)):
                row.lookups[step] = implied
            if step not in row.lookups:
                reached, source = self.open(step, row)
                dated = reached.table.time is not None
                on = [self.matches(row, step, reached), _unless(self.is_excluded(reached))]
                on.append(self._is_visible(reached, step) if dated else None)
                self.joins.append(nodes.join(source, nodes.all_of(on), left=True))
                if not dated and (visible := self._is_visible(reached, step)) is not None:
                    reached.raw = _guarded(reached.raw, visible)
                row.lookups[step] = reached
            row = row.lookups[step]
        return row

    def _implied(self, row: Row, step: Step) -> Row | None:
        """An undated implied entity is just the value that refers to it, so it takes no join."""
        table = self.statement.problem.schema.table(step.target)
        if not table.implied_by or table.time:
            return None
        [name] = step.source_columns
        value = nodes.when(self.is_known(row, name), row.raw(name))
        anchored = row.anchored and step.link.at_cutoff
        reached = Row(table, lambda _: value, lambda: [value], row, anchored=anchored, is_shared=True)
        allowed = nodes.when(_unless(self.is_excluded(reached)), value)
        reached.raw, reached.identity = lambda _: allowed, lambda: [allowed]
        return reached

    def open(self, step: Step, previous: Row | None) -> tuple[Row, exp.Table]:
        """A fresh alias of the step's target, not yet joined."""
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

        anchored = previous is not None and previous.anchored and step.link.at_cutoff
        is_shared = step.up or (previous is not None and previous.is_shared)
        row = Row(table, raw, identity, previous, anchored=anchored, is_shared=is_shared, is_oriented=oriented)
        if not oriented:
            row.stored, row.next_version = stored, next_version
            statement.search(table, step.target_columns)
        return row, rows.source

    def matches(self, row: Row, step: Step, reached: Row) -> Node | None:
        return nodes.all_of([self.links(row, step, reached), self.is_link_known(row, step, reached)])

    def links(self, row: Row, step: Step, reached: Row) -> Node | None:
        """Whether the link's columns are equal, with no regard to time."""
        parts = []
        for here, there in zip(step.source_columns, step.target_columns, strict=True):
            near, far = row.table.column(here), reached.table.column(there)
            if reached.stored:
                parts.append(self.statement.dialect.finds(reached.stored(there), far, row.raw(here), near))
            else:
                parts.append(self.statement.dialect.links(reached.raw(there), far, row.raw(here), near))
            if reached.stored and far.computed and far.computed.rule is Rule.WHERE:  # this one can have an index
                held = reached.table.column(far.computed.inputs[0].name)
                parts.append(self.statement.dialect.finds(reached.stored(held.name), held, row.raw(here), near))
        return nodes.all_of(parts)

    def is_link_known(self, row: Row, step: Step, reached: Row) -> Node | None:
        parts = [self.is_known(row, name) for name in step.source_columns]
        parts += [self.is_known(reached, name) for name in step.target_columns]
        if step.up and self.statement.problem.schema.reaches_versions(step.link):
            parts.append(self._has_not_ended(reached))
        return nodes.all_of(parts)

    def own_cutoff(self) -> Node:
        """The cutoff, for a test that stops holding as time goes on, so that cutoffs cannot share it."""
        return self.cutoff()

    def _has_not_ended(self, row: Row) -> Node | None:
        """A version lasts until the next starts, so two are never in force. Its own end counts if none follows on."""
        table, clock = row.table, self.statement.clock
        assert table.versions and table.time and row.next_version
        following = Moment(row.next_version(), table.column(table.time).type)
        if not self.statement.problem.cutoff:
            return nodes.all_of([nodes.is_null(following.node), nodes.is_known(row.raw(table.time))])
        ends = [clock.has_passed(following, self.own_cutoff(), row.anchored)]
        if until := table.versions.until:
            end = Moment(row.raw(until), table.column(until).type)
            ended = nodes.all_of([clock.has_passed(end, self.own_cutoff()), _unless(clock.adjoins(end, following))])
            ends += filter(None, [ended])
        return nodes.all_of(map(_unless, ends))

    def is_excluded(self, row: Row) -> Node | None:
        """Whether the row is the example, or the one from which the path had arrived."""
        return nodes.any_of([self._is_example(row), self._is_same(row, row.came_from) if row.came_from else None])

    def _is_same(self, row: Row, other: Row) -> Node | None:
        # Only their numbers tell exact duplicates apart.
        if not row.table.symmetric or (row.is_oriented and other.is_oriented and not row.table.key):
            return nodes.all_of(nodes.binary(a, "=", b) for a, b in zip(row.identity(), other.identity(), strict=True))
        return _equal_either_way(row, other, row.table.key or self.statement.used_columns(row.table), "same")

    def _is_example(self, row: Row) -> Node | None:
        problem = self.statement.problem
        if row.table.name != problem.table or not problem.example_identity:
            return None
        operator = "=" if problem.example_identity == problem.examples.key else "same"
        return _equal_either_way(row, self.example, problem.example_identity, operator)

    def _is_visible(self, row: Row, arrival: Step, chain: tuple[Link, ...] = ()) -> Node | None:
        """By the row's own time, or else by the rows that it references, following no link twice.

        A row that references the example is visible to it at once, except through a match.
        """
        problem, table = self.statement.problem, row.table
        if table.name not in problem.timed_tables:
            return None
        if table.time:
            moment = Moment(row.raw(table.time), table.column(table.time).type)
            return self.has_passed(moment, inclusive=row.anchored)
        parts, chain = [], chain or (arrival.link,) * arrival.is_match
        for link in problem.dating_links(table.name):
            step = Step(link, True)
            is_joined = arrival.is_match and step in row.lookups  # for a shared value, and so it must be visible
            if link not in chain and (arrival.up or link != arrival.link) and not is_joined:
                parent, source = self.open(step, row)
                self.joins.append(nodes.join(source, self.matches(row, step, parent), left=True))
                if (visible := self._is_visible(parent, step, (*chain, link))) is not None:
                    dangles, is_matched = nodes.is_null(parent.raw(link.to_columns[0])), chain and not chain[0].columns
                    parts.append(
                        nodes.any_of([dangles, visible if is_matched else self._or_if_example(visible, parent)])
                    )
        return nodes.all_of(parts)

    def _or_if_example(self, visible: Node, row: Row) -> Node | None:
        return nodes.any_of([visible, self._is_example(row)])


class NestedScope(Scope):
    def __init__(self, outer: Scope, row: Row, subject: str, per_entity: bool = False) -> None:
        self.outer = outer
        self.name = outer.statement.reserve(subject, "keys")
        self.parameters: dict[Node, Parameter] = {}
        self._carried: dict[str, Node] = {}
        super().__init__(outer.statement, nodes.relation(self.name), self._imported(outer.example))
        self.start = self._imported(row)
        if per_entity:
            self.entity = [self.require(self.parameter(part, part.name)) for part in outer.entity]

    def from_example(self, read: Callable[[Scope], Node]) -> Node:
        return self.parameter(self.outer.from_example(read), "own")

    def cutoff(self) -> Node:
        return self.require(super().cutoff())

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
            group=values if is_grouped else (),
            distinct=not is_grouped,
        )
        self.statement.define(self.name, query, "What the next steps depend on, once each", shared=bool(self.entity))

    def join_back(self, relation: str) -> None:
        """Gives each outer row the row of `relation` that has its parameters."""
        dialect, parameters = self.statement.dialect, self.parameters.values()
        required = [each.outer for each in parameters if not each.matches_null]
        # This test changes nothing, but makes every value depend on the same tables, so that one index has them all.
        is_split = dialect.indexes_by_table and len(_aliases_in(required)) > 1
        are_known = nodes.all_of(map(nodes.is_known, required)) if is_split else None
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
            lambda name: self.parameter(row.raw(name), name),
            lambda: [self.parameter(part, "row") for part in row.identity()],
            self._imported(row.previous) if row.previous else None,
            row.is_example,
            row.anchored,
            is_shared=row.is_shared,
            is_oriented=row.is_oriented,
        )


def example_scope(statement: Statement, relation: str, used: set[str] | None = None) -> Scope:
    """The outermost scope, over a relation shaped like the example table. `used` collects the columns read."""

    def raw(name: str) -> Node:
        if used is not None:
            used.add(name)
        return nodes.column(relation, name)

    example = Row(statement.problem.examples, raw, list, is_example=True, anchored=True)
    return Scope(statement, nodes.relation(relation), example)


def _equal_either_way(row: Row, other: Row, names: Iterable[str], operator: str) -> Node | None:
    ends = row.table.symmetric
    spellings = [{}, {ends[0]: ends[1], ends[1]: ends[0]}] if ends else [{}]
    return nodes.any_of(
        nodes.all_of(nodes.binary(row.raw(name), operator, other.raw(swap.get(name, name))) for name in names)
        for swap in spellings
    )


def _grace(table: Table, name: str) -> float:
    """The last day of a version, once it has passed, would tell that the next starts on the day of the cutoff."""
    if not table.versions or name != table.versions.until:
        return 0
    return SECONDS["day"] if table.column(name).type.is_moment else 1


def _unless(condition: Node | None) -> Node | None:
    return None if condition is None else nodes.negate(nodes.coalesce(condition, False))


def _guarded(raw: Callable[[str], Node], visible: Node) -> Callable[[str], Node]:
    return lambda name: nodes.when(visible, raw(name))


def _aliases_in(expressions: Iterable[Node]) -> set[str]:
    return {column.table for node in expressions for column in node.find_all(exp.Column)}
