"""Compiles values of the language to SQL: one grouped pass per path, joined back to the rows that asked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from sqlglot import exp

from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import column_of, n_leading_lookups, repeats_rows, shared_fields, tie_breakers
from sqlrel.language.terms import (
    Age,
    Aggregate,
    AsNumber,
    Attribute,
    Calendar,
    Contains,
    Day,
    Decay,
    Earlier,
    Elapsed,
    Field,
    Formula,
    Holds,
    Own,
    Path,
    Ratio,
    Recency,
    Season,
    Step,
    TextLength,
    UserFeature,
    Value,
    Weight,
    Words,
    aggregates_in,
)
from sqlrel.language.visibility import column_waits
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.compile import weights
from sqlrel.sql.compile.arithmetic import arithmetic, worked_out
from sqlrel.sql.compile.fields import read_calendar, read_decay, read_elapsed, read_field
from sqlrel.sql.compile.functions import JoinedRows, aggregate_rows, compare, or_empty
from sqlrel.sql.compile.narrowing import longest_windows
from sqlrel.sql.compile.scope import NestedScope, Row, Scope
from sqlrel.sql.nodes import Node


def compile_values(
    scope: Scope, row: Row, values: Sequence[Value], joined: Mapping[Value, Node] | None = None
) -> list[Node]:
    """An expression for each value of the row. The joins that they need are added, but for those already `joined`."""
    problem, results = scope.statement.problem, dict(joined or {})
    groups: dict[tuple[Path, int], list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys(each for value in values for each in aggregates_in(value) if each not in results):
        positions = [each.position for each in attributes_of(problem, aggregate)]
        groups[aggregate.path, min([n_leading_lookups(problem, aggregate.path), *positions])].append(aggregate)
    for (path, start), aggregates in groups.items():
        results |= _join_aggregates(PathScope(scope, row, path, start), aggregates)
    return [_expression(scope, row, value, results) for value in values]


def _expression(scope: Scope, row: Row, value: Value, joined: dict[Value, Node]) -> Node:
    """`joined` has the aggregates, and takes in each weight, so that its table is joined once."""
    dialect, part = scope.statement.dialect, partial(_expression, scope, row, joined=joined)
    match value:
        case Field() | Age() | Day():
            return read_field(scope, row, value)
        case Calendar():
            return read_calendar(scope, value)
        case Aggregate() | Earlier() | UserFeature():
            return joined[value]
        case Formula() | Season():
            return worked_out(value, part)
        case Elapsed():
            return read_elapsed(scope, row, value)
        case Decay(_, _, if_known):
            return nodes.when(nodes.is_known(part(if_known)) if if_known else None, read_decay(scope, row, value))
        case TextLength(text):
            return nodes.double(dialect.text_length(part(text)))
        case AsNumber(text):
            return dialect.number(part(text), column_of(scope.statement.problem, row.table.name, text))
        case Contains():
            return weights.contains(scope, row, value)
        case Weight(of, table):
            if value not in joined and isinstance(of, Words):
                joined[value] = weights.weight_of_words(scope, row, of, table)
            elif value not in joined:
                joined[value] = weights.weight_of_category(scope, part(of), table)
            return joined[value]
        case Ratio(numerator, denominator, _, 0):
            return nodes.divide(joined[numerator], joined[denominator])
        case Ratio(numerator, denominator, prior, n):
            total = arithmetic(joined[numerator], "+", dialect.real(prior * n))
            return nodes.divide(total, nodes.binary(joined[denominator], "+", nodes.literal(n)))
        case Holds(test):
            own = None
            if isinstance(operand := test.operand, Own):
                own = scope.from_example(lambda outermost: read_field(outermost, outermost.example, operand.field))
            tested = part(test.value)
            return nodes.indicator(compare(tested, test, scope.statement.problem.inclusive, own))
    raise ValueError(f"{value!r} has no meaning here")


class PathScope(NestedScope):
    """The rows along a path. Its first `start` steps are lookups, made outside so that their rows share the work."""

    def __init__(self, outer: Scope, row: Row, path: Path, start: int, per_entity: bool = True) -> None:
        row = outer.look_up(row, path[:start])
        # What many examples share whatever their cutoff is worth computing once, even if no filter then reaches it.
        is_timed = any(step.target in outer.statement.problem.timed_tables for step in path[start:])
        is_common = path[start].is_match or (row.place.is_common and not is_timed)
        super().__init__(outer, row, path[-1].target, per_entity and not is_common)
        self.path = path
        self.rows: dict[int, Row] = {}
        row = self.start
        for name in path[start].source_columns:
            self.require(row.raw(name))
        for position, step in list(enumerate(path))[start:]:
            row = self.rows[position] = self._match(step) if step.is_match else self.follow(row, step)

    def _match(self, step: Step) -> Row:
        """Joins the visible rows that have the example's values. Those are parameters, so examples share the work.

        The rows and their lookups come first, so an engine that joins in the written order meets only equalities.
        """
        problem, shared = self.statement.problem, shared_fields(step)
        keys, (matched, self.source) = self.source, self.open(self.start.place.after(step))
        ways, rows = [matched.place.along(theirs.via) for theirs, _ in shared], [matched]
        for place in dict.fromkeys(each for way in ways for each in way[1:]):
            assert place.arrival and place.previous
            row, source = self.open(place)
            rows.append(row)
            self.joins.append(nodes.join(source, self.links(row)))
            self.statement.search(self.reached[place.previous].table, place.arrival.source_columns)  # to come back by
        held = [(self.reached[way[-1]], theirs.column, own) for way, (theirs, own) in zip(ways, shared, strict=True)]
        self.joins.append(nodes.join(keys, nodes.all_of(self._shares(*each) for each in held)))
        if not shared:  # all examples have one owner, and it needs a key
            self.require(self.parameter(nodes.indicator(nodes.is_known(self.outer.cutoff())), "everyone"))
        for row in rows:
            names = tuple(name for holder, name, _ in held if holder is row)
            self.statement.search(row.table, names)
            waits = (wait for name in names for wait in column_waits(problem, row.place, name))
            self.filters += [self.may_link(row), self.is_visible(row), self.have_passed(waits)]
        return matched

    def _shares(self, row: Row, name: str, own: Field) -> Node | None:
        problem, dialect, column = self.statement.problem, self.statement.dialect, row.table.column(name)
        value, category = read_field(self.outer, self.outer.example, own), dialect.category(row.raw(name), column)
        if column.type is Type.TEXT and (digest := dialect.digest(value)):
            key, wanted = self.require(self.parameter(digest, "own")), self.carry(value)
            has_key = nodes.binary(dialect.digest(category) or category, "=", key)
        else:
            has_key, wanted = None, self.require(self.parameter(value, "own"))
        if not row.stored:
            return has_key or nodes.binary(category, "=", wanted)
        own_column = column_of(problem, problem.table, own)
        return nodes.all_of([dialect.finds_category(row.stored(name), column, wanted, own_column), has_key])

    def read(self, attributes: Iterable[Attribute]) -> tuple[dict[Attribute, Node], list[Node]]:
        """Each attribute's expression, and the last row's identity where the path can repeat it."""
        wanted = list(dict.fromkeys(attributes))
        last = len(self.path) - 1
        recency = Attribute(last, Recency())
        found: dict[Attribute, Node] = {}
        for position, row in self.rows.items():
            here = [attribute for attribute in wanted if attribute.position == position and attribute != recency]
            found.update(zip(here, compile_values(self, row, [each.value for each in here]), strict=True))
        identity = self.rows[last].identity() if repeats_rows(self.statement.problem, self.path) else []
        if recency in wanted:
            order = [nodes.ordered(node, descending=True) for node in self.recency_keys(identity)]
            # Built last, as it must be partitioned by every parameter that the other attributes ask for.
            rank = exp.DenseRank() if identity else exp.RowNumber()
            found[recency] = nodes.over(rank, list(self.keys().values()), order)
        return {attribute: found[attribute] for attribute in wanted}, identity

    def recency_keys(self, identity: list[Node]) -> list[Node]:
        """Ties in time go to the higher key, or with no key to the higher values of the columns known by then."""
        row = self.rows[len(self.path) - 1]
        table = row.table
        if table.symmetric:
            tie_break = row.identity()
        elif table.key and not table.null_keys:
            as_text = self.statement.dialect.as_text  # which sorts by bytes, whatever the column's collation
            tie_break = [as_text(row.raw(k)) if table.column(k).type is Type.TEXT else row.raw(k) for k in table.key]
        else:
            tie_break = [
                read_field(self, row, each) for each in tie_breakers(table, self.statement.used_columns(table))
            ]
        return [row.raw(table.time or ""), *tie_break, *identity]


def _join_aggregates(scope: PathScope, aggregates: Sequence[Aggregate]) -> dict[Value, Node]:
    statement, subject = scope.statement, scope.path[-1].target
    windows = longest_windows(statement.problem, aggregates)
    ages, _ = scope.read(each.attribute for each in windows)
    scope.filters.append(nodes.any_of(compare(ages[w.attribute], w.test, statement.problem.inclusive) for w in windows))
    attributes, identity = scope.read(each for a in aggregates for each in attributes_of(statement.problem, a))
    scope.close()
    rows = {f"row{i + 1}": node for i, node in enumerate(identity)}
    taken = [*scope.keys(), *rows]
    columns = dict(zip(attributes, statement.column_names([a.value for a in attributes], "a", taken), strict=True))
    query = scope.select({**scope.keys(), **rows, **{columns[each]: node for each, node in attributes.items()}})
    way = " > ".join([scope.path[0].source, *(step.target for step in scope.path)])
    relation = statement.add(subject, "rows", statement.dialect.computed_once(query), f"The rows along {way}")
    joined_rows = JoinedRows(relation, tuple(scope.keys()), columns, tuple(rows))
    named = dict(zip(statement.column_names(aggregates, "v", [*taken, *columns.values()]), aggregates, strict=True))
    totals = statement.described(statement.merged(aggregate_rows(statement, joined_rows, named), relation), named)
    grouped = statement.add(subject, "totals", totals, f"The aggregates along {way}")
    scope.join_back(grouped)
    return {aggregate: or_empty(nodes.column(grouped, name), aggregate) for name, aggregate in named.items()}
