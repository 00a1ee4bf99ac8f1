"""The query that joins a path once per owner, and the one that gives each example's owner.

An owner is all that the joins read from the example: usually the key of the row where the path starts to fan out.
A shared history is joined as of the owner's last cutoff, and brings the times from which each row and value is
known, so that every cutoff can be answered from it. Otherwise the cutoff is a part of the owner.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Age, Aggregate, Attribute, Field, Holds, Own, Path, Recency, Step, walk
from sqlrel.schema.tables import Link
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.compile.compiler import PathScope
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.compile.scope import Row, Scope
from sqlrel.sql.nodes import Node

OWNER, CUTOFF, MARK = "owner", "cutoff", "mark"


class Instant(NamedTuple):
    """A column of times that must have passed. NULL stands for one that need not."""

    column: str
    by_day: bool
    inclusive: bool


@dataclass
class HistoryQuery:
    rows: exp.Select  # an owner is named after its first example
    examples: exp.Select  # in order: the owner, and if it is shared the cutoff, the marks and the own values
    columns: dict[Attribute, str]  # in a shared history an age is minus its time, as the cutoff is still to come
    order: list[str]  # descending by these, the latest come first and the ways to one row together
    identity: list[str]  # of those, the ones that tell rows apart; none if the path never repeats a row
    recency: Attribute | None  # if it was asked for
    is_shared: bool = False
    is_per_row: bool = True  # whether an owner is just a row, so that no two owners have the same rows below them
    times: list[str] = field(default_factory=list)
    visible: list[Instant] = field(default_factory=list)
    known: dict[Attribute, list[Instant]] = field(default_factory=dict)
    by_day: dict[Attribute, bool] = field(default_factory=dict)  # for each age
    marks: list[str] = field(default_factory=list)  # a row is hidden from the examples that have its mark
    own: dict[Field, str] = field(default_factory=dict)


def comparison_of(attribute: Attribute) -> tuple[Attribute, Field] | None:
    """For a comparison with the example: the row's side, and the example's."""
    position, value = attribute
    if isinstance(value, Holds) and isinstance(value.test.operand, Own):
        return Attribute(position, value.test.value), value.test.operand.field
    return None


class SharedScope(PathScope):
    """Notes every time that is compared with the cutoff, and every row that only some examples must not see."""

    def __init__(self, outer: Scope, path: Path, per_entity: bool = False) -> None:
        start = n_leading_lookups(outer.statement.problem, path)
        self.exclusions: list[tuple[list[Node], list[Node], str]] = []  # the row's side, the example's, the operator
        self._owner = outer.look_up(outer.example, path[:start])
        self._n_steps = len(path) - start
        super().__init__(outer, outer.example, path, start, per_entity)

    def cutoff(self) -> Node:
        return nodes.column(self.name, CUTOFF)

    def own_cutoff(self) -> Node:
        return self.example.raw(self.statement.problem.cutoff or "")

    def has_passed(self, moment: Moment, inclusive: bool = False) -> Node:
        passed = super().has_passed(moment, inclusive)
        passed.meta["instant"] = (*self.statement.clock.instant(moment), inclusive or self.statement.problem.inclusive)
        return passed

    def age(self, moment: Moment) -> Node:
        then, by_day = self.statement.clock.instant(moment)
        negated = nodes.binary(nodes.literal(0), "-", nodes.double(then))
        negated.meta["by_day"] = by_day
        return negated

    def is_excluded(self, row: Row) -> Node | None:
        problem = self.statement.problem
        if len(self.rows) == self._n_steps or row.table.symmetric:  # a lookup, or a row with two spellings
            return super().is_excluded(row)
        if row.table.name == problem.table and (names := problem.example_identity):
            sides = [[each.raw(name) for name in names] for each in (row, self.outer.example)]
            self.exclusions.append((sides[0], sides[1], "=" if names == problem.examples.key else "same"))
        if row.came_from and not self.rows and self._owner.previous:
            self.exclusions.append((row.identity(), self._owner.previous.identity(), "="))
            return None
        return self._is_same(row, row.came_from) if row.came_from else None

    def _is_visible(self, row: Row, arrival: Step, chain: tuple[Link, ...] = ()) -> Node | None:
        n_joins = len(self.joins)
        visible = super()._is_visible(row, arrival, chain)
        if late_links := [node for join in self.joins[n_joins:] for node in join.walk() if "instant" in node.meta]:
            # A row whose link is late can be hidden again once that is known, so it is joined for each cutoff.
            for node in late_links:
                del node.meta["instant"]  # the row does not wait for its link
            return nodes.all_of([visible, nodes.is_known(self.own_cutoff())])
        return visible

    def _or_if_example(self, visible: Node, row: Row) -> Node | None:
        if (is_example := self._is_example(row)) is not None:
            for node in (each for each in visible.find_all(exp.Binary) if "instant" in each.meta):
                then, *rest = node.meta["instant"]
                node.meta["instant"] = (nodes.when(is_example, exp.Null(), then), *rest)
        return super()._or_if_example(visible, row)

    def sources(self, expressions: Iterable[Node | None]) -> tuple[list[tuple[Node, bool, bool]], set[str]]:
        """The instants and the parameters that these expressions depend on, also through lookups."""
        joins = {join.this.alias_or_name: join.args["on"] for join in (*self.joins, *self.results) if join.side}
        waiting, instants, parameters = list(filter(None, expressions)), [], set()
        while waiting:
            for node in waiting.pop().walk():
                if isinstance(node, exp.Column):
                    waiting += [joins.pop(node.table)] if node.table in joins else []
                    parameters |= {node.name} if node.table == self.name else set()
                elif isinstance(node, exp.Binary) and "instant" in node.meta:
                    instants.append(node.meta["instant"])
        return instants, parameters - {CUTOFF}

    def visible(self) -> list[tuple[Node, bool, bool]]:
        """The instants that a row waits for."""
        return self.sources([*self.filters, *(join.args["on"] for join in self.joins if not join.side)])[0]

    def unshareable(self, attributes: Iterable[Attribute]) -> set[Attribute]:
        """Those that it cannot hold, as they change with the cutoff or the example in some other way."""
        owner, found = set(self.keys()), set()
        for attribute in attributes:
            compared = comparison_of(attribute)
            _, value = read = compared[0] if compared else attribute
            is_order = isinstance(value, Recency)
            instants, parameters = self.sources(self.recency_keys([]) if is_order else self.read([read])[0].values())
            has_inner_age = not isinstance(value, Age) and any(isinstance(term, Age) for term in walk(value))
            # A column is NULL until it is known. Anything else would have another value until then.
            can_wait = not any(isinstance(term, Aggregate | Holds | Recency) for term in walk(value))
            if (
                parameters - owner
                or has_inner_age
                or (instants and not can_wait)
                or (compared and not isinstance(value, Field))
            ):
                found.add(attribute)
        return found


def unshareable(outer: Scope, path: Path, attributes: Iterable[Attribute]) -> set[Attribute]:
    return SharedScope(outer, path).unshareable(attributes)


def history_query(
    outer: Scope, number: Node, path: Path, attributes: Sequence[Attribute], shared: bool
) -> HistoryQuery:
    """`outer` reads the examples, whose positions are in `number`."""
    statement, start = outer.statement, n_leading_lookups(outer.statement.problem, path)
    scope = SharedScope(outer, path) if shared else PathScope(outer, outer.example, path, start)
    recency = Attribute(len(path) - 1, Recency())
    compared = {each: sides for each in attributes if shared and (sides := comparison_of(each))}
    found, identity = scope.read(
        compared[each][0] if each in compared else each for each in attributes if each != recency
    )
    keys = list(dict.fromkeys(scope.recency_keys(identity) if recency in attributes else identity))
    columns = {attribute: f"a{i}" for i, attribute in enumerate(found)}
    fetched = {node: columns[attribute] for attribute, node in found.items()}
    order = {fetched.get(node, f"order{i}"): node for i, node in enumerate(keys)}
    per_row = {OWNER: nodes.column(scope.name, OWNER), **order, **{columns[each]: found[each] for each in found}}
    per_owner: dict[str, Node] = {OWNER: exp.Min(this=number)}
    per_example = {OWNER: nodes.over(exp.Min(this=number), list(scope.parameters))}
    names = [name for name, node in order.items() if node in identity]
    query = HistoryQuery(
        exp.Select(), exp.Select(), columns, list(order), names, recency if recency in attributes else None
    )
    if isinstance(scope, SharedScope):
        source = statement.problem.schema.table(path[start].source)
        n_keys = (
            len(path[start].shared) or 1 if path[start].is_match else len({*path[start].source_columns, *source.key})
        )
        query.is_shared, query.is_per_row = True, len(scope.keys()) <= n_keys
        per_row |= _note_times(scope, query, found)
        if statement.problem.cutoff:
            cutoff_type = statement.clock.cutoff_type
            per_owner[CUTOFF] = exp.Max(this=outer.cutoff())
            is_moment = cutoff_type.is_moment
            per_example[CUTOFF] = statement.dialect.micros(outer.cutoff(), cutoff_type) if is_moment else outer.cutoff()
        for inside, outside, operator in scope.exclusions:
            query.marks.append(mark := f"{MARK}{len(query.marks)}")
            per_row[mark] = _join_marks(scope, number, inside, outside, operator)
            per_example[mark] = nodes.over(exp.Min(this=number), outside)
        for _, own in compared.values():
            per_example[query.own.setdefault(own, f"own{len(query.own)}")] = read_field(outer, outer.example, own)
    scope.close(per_owner)
    query.rows = statement.finish(scope.select(per_row))
    joins, in_order = outer.joins_for(per_example.values()), [nodes.ordered(number)]
    query.examples = statement.finish_part(nodes.select(per_example, outer.source, joins=joins, order=in_order))
    return query


def _note_times(scope: SharedScope, query: HistoryQuery, found: dict[Attribute, Node]) -> dict[str, Node]:
    """Fills in when rows and values become known, and returns the columns that hold those times."""
    names: dict[Node, str] = {}

    def instants(noted: list[tuple[Node, bool, bool]]) -> list[Instant]:
        return list(dict.fromkeys(Instant(names.setdefault(node, f"time{len(names)}"), *rest) for node, *rest in noted))

    query.visible = instants(scope.visible())
    for attribute, node in found.items():
        if later := [each for each in instants(scope.sources([node])[0]) if each not in query.visible]:
            query.known[attribute] = later
        if isinstance(attribute.value, Age):
            query.by_day[attribute] = next(part.meta["by_day"] for part in node.find_all(exp.Sub) if part.meta)
    query.times = list(names.values())
    return {name: nodes.double(node) for node, name in names.items()}


def _join_marks(scope: PathScope, number: Node, inside: list[Node], outside: list[Node], operator: str) -> Node:
    """A row's mark: the position of the first example that must not see it."""
    outer, keys = scope.outer, {f"k{i}": node for i, node in enumerate(outside)}
    firsts = nodes.select(
        {**keys, "mark": exp.Min(this=number)}, outer.source, joins=outer.joins_for(outside), group=outside
    )
    marks = scope.statement.add("own", "rows", firsts)
    on = nodes.all_of(
        nodes.binary(node, operator, nodes.column(marks, key)) for node, key in zip(inside, keys, strict=True)
    )
    scope.results.append(nodes.join(nodes.relation(marks), on, left=True))
    return nodes.column(marks, "mark")


def rows_per_owner(rows: exp.Select, **more: Node) -> exp.Select:
    """`more` are further aggregates of the rows, which they call "t"."""
    owner = nodes.column("t", OWNER)
    return nodes.select({OWNER: owner, "n": nodes.count_rows(), **more}, nodes.subquery(rows, "t"), group=[owner])
