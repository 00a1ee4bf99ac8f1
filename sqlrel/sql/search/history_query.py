"""The query that joins a path once per owner, and the one that gives each example's owner.

In a history that is not shared, the cutoff is a part of the owner.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from sqlrel.language.inputs import comparison_of
from sqlrel.language.paths import column_of, n_leading_lookups
from sqlrel.language.terms import Age, Attribute, Field, Path, Recency
from sqlrel.language.visibility import Wait
from sqlrel.sql import nodes
from sqlrel.sql.compile.compiler import PathScope
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.compile.histories import CUTOFF, OWNER, Instant, SharedScope
from sqlrel.sql.compile.scope import Scope
from sqlrel.sql.nodes import Node

MARK = "mark"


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
        for inside, outside, operator in scope.marks:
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

    def instants(waits: Sequence[Wait]) -> list[Instant]:
        return scope.instants(waits, lambda then: names.setdefault(then, f"time{len(names)}"))

    query.visible = instants(scope.visibility.waits)
    for attribute in found:
        if later := instants(scope.visibility.awaited(attribute)):
            query.known[attribute] = later
        if isinstance(attribute.value, Age):
            column = column_of(scope.statement.problem, scope.path[attribute.position].target, attribute.value)
            query.by_day[attribute] = scope.statement.clock.by_day(column.type)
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
