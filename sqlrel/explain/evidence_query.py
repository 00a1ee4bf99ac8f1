"""The SELECT that returns the rows behind one example's value of a feature."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.language.inputs import attributes_of, branches_of
from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.ranges import selects_within
from sqlrel.language.terms import (
    Aggregate,
    Attribute,
    Day,
    Decay,
    Earlier,
    Field,
    Formula,
    Holds,
    Path,
    Ratio,
    Recency,
    Season,
    UserFeature,
    Value,
    Weight,
    aggregates_in,
    columns_in,
)
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Kind, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.compiler import PathScope
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.compile.functions import JoinedRows, selected_value
from sqlrel.sql.compile.scope import NestedScope, Row, Scope, example_scope
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.features import feature_columns
from sqlrel.sql.labels.questions import entity_row, peers_of, settled_outcomes, target_of
from sqlrel.sql.labels.user_features import all_history, definition_of
from sqlrel.sql.labels.windows import Timing, Window, rows_in_window
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.wording.english import describe
from sqlrel.wording.identifiers import Names
from sqlrel.wording.matches import step_label
from sqlrel.wording.rates import rate_in
from sqlrel.wording.shrinkage import without_shrinkage


@dataclass(frozen=True)
class EvidenceQuery:
    select: exp.Select
    table: str  # whose rows it returns
    measure: str | None = None  # the column that is aggregated or read; None where rows are just counted
    part: str | None = None  # for a ratio, the column that is 1 in the rows of the numerator
    age: str | None = None  # for a rate, the column with each row's time to the cutoff


def evidence_query(problem: Problem, dialect: Dialect, example: Mapping[str, object], feature: Value) -> EvidenceQuery:
    """`example` holds the example's own values, which the query spells out, as the row need not be stored."""
    statement = Statement(problem, dialect, readable=True)
    name = statement.reserve("the", "example")
    own = {key: _constant(dialect, problem.examples.column(key), value) for key, value in example.items()}
    statement.define(name, nodes.select(own or {"one": nodes.literal(1)}, None), "The example")
    scope = example_scope(statement, name)
    while isinstance(feature, Holds):
        feature = feature.test.value
    feature = without_shrinkage(feature) or feature  # the prior rows are not in the database
    if isinstance(feature, Aggregate):
        return _aggregated(scope, feature, None)
    if isinstance(feature, Earlier):
        return _peers(scope, feature) if feature.via else _earlier_rows(scope, feature)
    if isinstance(feature, UserFeature) and (definition := definition_of(problem, feature.name)).summaries:
        rows, row, value = rows_in_window(scope, entity_row(scope), definition, all_history(scope))
        return _rows_with(rows, row, "value", value)
    if isinstance(feature, Weight) and isinstance(feature.of, Aggregate):
        return _aggregated(scope, feature.of, None)
    if not isinstance(feature, Ratio):
        return _looked_up(scope, feature, list(example))
    part, whole = feature.numerator, feature.denominator
    if rate_in(feature):  # the first row starts the time even if it has no value to add
        return _aggregated(scope, whole, None, [part], total=part)
    if isinstance(whole.of, Decay) and whole.of.if_known:  # a weighted average
        return _aggregated(scope, part, None, [whole])
    if (part.function, branches_of(part)) != (whole.function, branches_of(whole)) or not selects_within(part, whole):
        raise SqlrelError(
            f"The two sides of '{feature}' count different things. "
            "Ask for the evidence of feature.numerator and of feature.denominator."
        )
    return _aggregated(scope, whole, part)


def parts_shown(feature: Value) -> list[Value]:
    """The values in a feature's one row of evidence. A season in a formula is one number, with its own evidence."""
    if isinstance(feature, Season):
        return [each for year in zip(feature.then, feature.before, strict=True) for each in year]
    if not isinstance(feature, Formula):
        return [feature]
    sides = (feature.left, feature.right)
    return [each for side in sides for each in ([side] if isinstance(side, Season) else parts_shown(side))]


def _constant(dialect: Dialect, column: Column, value: object) -> Node:
    if value is None:
        return nodes.cast(exp.Null(), nodes.SQL_TYPES.get(column.type, exp.DType.TEXT))
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        return dialect.convert(dialect.timestamp(in_utc), Type.TIMESTAMP, column.type)
    if isinstance(value, bytes):
        return nodes.call("unhex", nodes.literal(value.hex()))
    if isinstance(value, float) and value - value:  # NaN or infinite, which has no literal
        return _constant(dialect, column, None)
    if column.type is Type.INTEGER and not isinstance(value, float):
        return nodes.literal(int(str(value)))
    return nodes.literal(value if isinstance(value, int | float) else str(value))


def _shown_columns(problem: Problem, table: Table) -> list[str]:
    """What identifies a row, and what a feature may read. That leaves out ignored and outcome columns."""
    links = (name for link in problem.schema.links_from(table.name) for name in link.columns)
    structure = {*links, *(table.key if len(table.key) == 1 else ()), table.time}
    structure -= set(problem.outcome if table.name == problem.table else ())
    return [column.name for column in table.columns if column.kind is not Kind.NONE or column.name in structure]


def _as_known(scope: Scope, row: Row, name: str) -> Node:
    """A column in its own type, and NULL while it is not known."""
    column = row.table.column(name)
    if column.kind is Kind.NUMBER and column.type is not Type.INTEGER:
        return read_field(scope, row, Field(name))
    shown = scope.statement.dialect.shown(row.raw(name), column.type)
    return nodes.when(scope.is_known(row, name), shown)


def _looked_up(scope: Scope, feature: Value, own: list[str]) -> EvidenceQuery:
    """The one row that holds the value: the example's own, or one that it references. A formula shows its operands."""
    problem, operands = scope.statement.problem, parts_shown(feature)
    read = [column for each in operands if not any(aggregates_in(each)) for column in columns_in(each)]
    owners = {column.via for column in read}
    via = owners.pop() if len(owners) == 1 and not any(aggregates_in(feature)) else ()
    row = scope.look_up(scope.example, via)
    if via:
        shown = _shown_columns(problem, row.table)
        scope.filters.append(nodes.is_known(row.raw(via[-1].target_columns[0])))
    else:
        wanted = (*problem.example_identity, problem.cutoff, *(each.column for each in read if not each.via))
        shown = [name for name in own if name in wanted]
    columns = {name: _as_known(scope, row, name) for name in shown}
    if isinstance(feature, Field) and feature.column in columns:
        measure = feature.column
    else:
        headings = _Headings(scope.statement.dialect, columns)
        hidden = [each for each in operands if not (isinstance(each, Field) and each.via == via)]
        values = {headings.unique(_heading(problem, each)): each for each in dict.fromkeys([*hidden, feature])}
        columns, measure = columns | feature_columns(scope, values), list(values)[-1]
    return EvidenceQuery(scope.statement.finish(scope.select(columns)), row.table.name, measure)


def _peers(outer: Scope, feature: Earlier) -> EvidenceQuery:
    """The entities whose outcomes are averaged."""
    scope, peer = peers_of(outer, feature.via)
    [outcome] = settled_outcomes(scope, peer, [feature])
    return _rows_with(scope, peer, "outcome", outcome)


def _earlier_rows(outer: Scope, feature: Earlier) -> EvidenceQuery:
    """The rows that the target's first aggregate took in over those horizons."""
    problem, entity = outer.statement.problem, entity_row(outer)
    if not target_of(problem).summaries:
        return _rows_with(outer, entity, "outcome", settled_outcomes(outer, entity, [feature])[0])
    timing = Timing(outer.cutoff(), problem.question.horizon, [Window(-feature.n_horizons, 0, -feature.n_horizons)])
    scope, row, value = rows_in_window(outer, entity, target_of(problem), timing)
    return _rows_with(scope, row, "value", value)


def _rows_with(scope: Scope, row: Row, heading: str, value: Node) -> EvidenceQuery:
    columns = {name: _as_known(scope, row, name) for name in _shown_columns(scope.statement.problem, row.table)}
    columns[measure := _Headings(scope.statement.dialect, columns).unique(heading)] = value
    scope.filters.append(nodes.is_known(value))
    rows = scope.statement.add(row.table.name, "rows", scope.select(columns), "The rows that are taken in")
    if isinstance(scope, NestedScope):
        scope.close()
    outputs = nodes.columns_of(rows, columns)
    query = nodes.select(outputs, nodes.relation(rows), order=[nodes.ordered(each) for each in outputs.values()])
    return EvidenceQuery(scope.statement.finish(query), row.table.name, measure)


class _Headings(Names):
    """Wording as column names, cut only where the engine has a limit."""

    def __init__(self, dialect: Dialect, taken: Iterable[str]) -> None:
        super().__init__(dialect.max_name_length if dialect.limits_names else sys.maxsize, taken)
        self._dialect = dialect

    def unique(self, wanted: str) -> str:
        return self._dialect.column_name(super().unique(wanted))


def _heading(problem: Problem, value: Value) -> str:
    return describe(value, problem.table) + " as a day number" * isinstance(value, Day)


def _owner(path: Path, position: int) -> str:
    """What starts the heading of a column from an earlier row of the path: "order: ", or "bond 2: "."""
    tables = [step.target for step in path]
    number = f" {tables[: position + 1].count(tables[position])}" * (tables.count(tables[position]) > 1)
    return f"{tables[position]}{number}: " * (position < len(path) - 1)


def _aggregated(
    outer: Scope,
    aggregate: Aggregate,
    part: Aggregate | None,
    beside: Sequence[Aggregate] = (),
    total: Aggregate | None = None,
) -> EvidenceQuery:
    """The rows of `aggregate`, with the columns that those `beside` it read. A rate's `total` is one of those."""
    statement, path = outer.statement, aggregate.path
    problem, last = statement.problem, len(path) - 1
    needed = [each for side in (aggregate, part, *beside) if side for each in attributes_of(problem, side)]
    start = min([n_leading_lookups(problem, path), *(each.position for each in needed)])
    scope = PathScope(outer, outer.example, path, start)
    table = scope.rows[last].table
    columns = {name: _as_known(scope, scope.rows[last], name) for name in _shown_columns(problem, table)}
    names = _Headings(statement.dialect, columns)
    counts_instances = aggregate.function == "instances"
    for position, row in scope.rows.items():
        if counts_instances and position < last and not path[position].up:
            for name in (name for name in _shown_columns(problem, row.table) if name in row.table.key):
                columns[names.unique(_owner(path, position) + name)] = _as_known(scope, row, name)
    attributes, identity = scope.read(needed)
    scope.close()

    shown, held, headings = list(columns), {}, {}
    for attribute, node in attributes.items():
        position, value = attribute
        if position == last and isinstance(value, Field) and not value.via and value.column in columns:
            headings[attribute] = value.column
            held[attribute] = value.column if node == columns[value.column] else names.unique(f"{value.column} as read")
        else:
            shown.append(names.unique(_owner(path, position) + _heading(problem, value)))
            held[attribute] = headings[attribute] = shown[-1]
        columns[held[attribute]] = node
    row_ids = {names.unique("row"): node for node in (() if counts_instances else identity)}
    way = " > ".join([problem.table, *map(step_label, path)])
    visible = statement.dialect.computed_once(scope.select({**columns, **row_ids}))
    joined = JoinedRows(
        statement.add(table.name, "rows", visible, f"The visible rows along {way}"), (), held, (*row_ids,)
    )

    outputs = nodes.columns_of(joined.name, shown)
    measure = headings[aggregate.measure] if aggregate.measure else None
    if branches_of(aggregate):
        outputs[measure := names.unique("instances")] = selected_value(joined, aggregate, problem.inclusive)
    flag = names.unique("in share") if part else None
    if part and flag:
        in_part = nodes.indicator(joined.satisfies(part.conditions, problem.inclusive))
        by_row = list(nodes.columns_of(joined.name, joined.identity).values())
        outputs[flag] = nodes.over(exp.Max(this=in_part), by_row) if by_row else in_part
    order = _leading_order(problem, aggregate, headings)
    order |= {name: False for name in shown if name not in order}
    select = _each_row_once(statement, joined, aggregate, outputs, order, names.unique("joined row"))
    if total:
        return EvidenceQuery(
            statement.finish(select), table.name, total.measure and headings[total.measure], age=measure
        )
    return EvidenceQuery(statement.finish(select), table.name, measure, flag)


def _leading_order(problem: Problem, aggregate: Aggregate, headings: Mapping[Attribute, str]) -> dict[str, bool]:
    """The columns that put the deciding row first, or else the latest or the next, each with whether it descends."""
    order = {}
    if aggregate.measure and aggregate.function in ("min", "max"):
        order[headings[aggregate.measure]] = aggregate.function == "max"
    if recency := headings.get(Attribute(len(aggregate.clause) - 1, Recency())):
        order[recency] = aggregate.function == "first"
    table = problem.schema.table(aggregate.path[-1].target)
    if (coming := aggregate.path[-1].coming) and coming.column in _shown_columns(problem, table):
        order[coming.column] = False
    if table.time and table.time in _shown_columns(problem, table):
        order.setdefault(table.time, True)
    return order


def _each_row_once(
    statement: Statement,
    joined: JoinedRows,
    aggregate: Aggregate,
    outputs: dict[str, Node],
    order: Mapping[str, bool],
    place: str,
) -> exp.Select:
    """The joined rows that the aggregate takes in. Of several to one row, it keeps the one whose value is used."""
    source, value = joined.name, joined.read(aggregate.measure) if aggregate.measure else None
    where = nodes.all_of(
        [joined.satisfies(aggregate.conditions, statement.problem.inclusive), value and nodes.is_known(value)]
    )

    def ordering() -> list[exp.Ordered]:
        return [nodes.ordered(nodes.column(source, name), descending) for name, descending in order.items()]

    if joined.identity:
        preferred = [nodes.ordered(value, descending=True)] if value else []
        number = nodes.over(
            exp.RowNumber(), list(nodes.columns_of(source, joined.identity).values()), preferred + ordering()
        )
        numbered = nodes.select({**outputs, place: number}, nodes.relation(source), where=where)
        source = statement.add(source, "counted", numbered, "The rows that count, and the joined rows for each")
        outputs = nodes.columns_of(source, outputs)
        where = nodes.binary(nodes.column(source, place), "=", nodes.literal(1))
    return nodes.select(outputs or {"one": nodes.literal(1)}, nodes.relation(source), where=where, order=ordering())
