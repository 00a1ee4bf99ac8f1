"""Which rows a model scores, and as of when."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from numbers import Real

from sqlglot import exp

from sqlrel.errors import SqlrelError, suggest
from sqlrel.export.present import present_cutoff
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import A_MOMENT
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.labels.questions import exists, passes_filter, time_columns
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import names_in, table_rows
from sqlrel.wording.identifiers import Names


@dataclass(frozen=True)
class CutoffParameter:
    """A cutoff that is given when the query is run."""

    words: str = "the cutoff that is the query's one parameter"
    placeholder: str | None = None  # by default the dialect's own

    def __str__(self) -> str:
        return self.words


Cutoff = str | int | float | date | CutoffParameter


def scored_rows(
    problem: Problem,
    table: Table,
    cutoff: Cutoff | None,
    names: Sequence[str],
    feature_reads: Collection[tuple[str, str]] = (),
) -> exp.Select:
    statement = Statement(problem)
    statement.feature_reads = feature_reads
    return statement.finish(select_scored(statement, table, cutoff, scored_columns(statement, table, cutoff, names)))


def select_scored(
    statement: Statement,
    table: Table,
    cutoff: Cutoff | None,
    columns: Mapping[str, Node],
    conditions: Sequence[Node | None] = (),
) -> exp.Select:
    """Columns of `table` as "t", for the rows that meet the conditions, exist by the cutoff and pass the filter."""
    problem = statement.problem

    def select(chosen: Mapping[str, Node], where: Node | None) -> exp.Select:
        read = names_in([*chosen.values(), where])
        return nodes.select(chosen, table_rows(statement.dialect, table, "t", read, statement.unportable), where=where)

    if not problem.question.entity and not problem.question.where:
        return select(columns, nodes.all_of(conditions))
    keys = problem.candidates.key if problem.question.entity else ()
    step, used = statement.reserve(table.stored_name, "candidates"), set(keys)
    scope = example_scope(statement, step, used)
    scope.entity = list(nodes.columns_of(step, keys).values()) if statement.dialect.pushes_keys else []
    passes = passes_filter(scope)
    scope.filters += [exists(scope), passes and passes.node]
    own, names = scored_columns(statement, table, cutoff, sorted(used)), Names(statement.dialect.max_name_length, used)
    held = {name: name if own.get(name) == node else names.unique(name) for name, node in columns.items()}
    where = nodes.all_of([*conditions, *(nodes.is_known(own[name]) for name in keys)])
    query = select(own | {held[name]: node for name, node in columns.items()}, where)
    statement.define(step, query, "The rows that could be scored", shared=True)
    return scope.select({name: nodes.column(step, held[name]) for name in columns})


def scored_columns(statement: Statement, table: Table, cutoff: Cutoff | None, names: Sequence[str]) -> dict[str, Node]:
    """These columns of `table` as "t", under the example table's names, with the cutoff replaced if one is given."""
    problem = statement.problem
    if cutoff is not None and problem.cutoff is None:
        raise SqlrelError("This model was learned without a cutoff, so it cannot score another moment.")

    def read(name: str) -> Node:
        if name == problem.cutoff and cutoff is not None:
            return _moment(statement, table, cutoff)
        if name == problem.computed_cutoff:
            return statement.computed_cutoff(read)
        return _read(statement.dialect, table.column(name), problem.examples.column(name).type)

    return {name: read(name) for name in names}


def usual_cutoff(problem: Problem, table: Table, cutoff: Cutoff | None) -> Cutoff | None:
    """Entities have no cutoff of their own, so they are scored as of now, unless another table gives them one."""
    if cutoff is not None or not problem.question.entity or names_a_column(table, problem.cutoff):
        return cutoff
    return "now"


def names_a_column(table: Table, cutoff: Cutoff | None) -> bool:
    return isinstance(cutoff, str) and cutoff.casefold() in map(str.casefold, table.column_names)


def _read(dialect: Dialect, column: Column, wanted: Type) -> Node:
    node = dialect.read(nodes.column("t", column.name), column)
    differs = column.type.is_moment and wanted.is_moment and column.type is not wanted
    return dialect.convert(node, column.type, wanted) if differs else node


def _moment(statement: Statement, table: Table, cutoff: Cutoff) -> Node:
    problem, dialect = statement.problem, statement.dialect
    wanted = problem.examples.column(problem.cutoff or "").type
    if isinstance(cutoff, CutoffParameter):
        return _given(statement, cutoff, wanted)
    if names_a_column(table, cutoff):
        column = table.column(str(cutoff))
        if (column.type.is_moment, column.type.is_number) != (wanted.is_moment, wanted.is_number):
            raise SqlrelError(f"The cutoff {column.name!r} is of type {column.type}, but the model's is a {wanted}.")
        return _read(dialect, column, wanted)
    try:
        if wanted.is_number:
            return _after_the_last_row(statement) if cutoff == "now" and problem.question.entity else _number(cutoff)
        if cutoff == "now":
            return present_cutoff(statement, wanted)
        moment = datetime.fromisoformat(cutoff.isoformat() if isinstance(cutoff, date) else cutoff)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        constant = "a number, as the model's is" if wanted.is_number else '"now", or a date such as 2024-01-31'
        raise SqlrelError(
            f"The cutoff {cutoff!r} must be {constant}, or a column of {table.name!r}; "
            f"{suggest(cutoff, table.column_names)}"
        ) from None
    in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return dialect.convert(dialect.timestamp(in_utc), Type.TIMESTAMP, wanted)


def _given(statement: Statement, cutoff: CutoffParameter, wanted: Type) -> Node:
    """It has a step of its own, as on some engines each mention would be another parameter."""
    dialect = statement.dialect
    given = exp.Var(this=cutoff.placeholder) if cutoff.placeholder else dialect.parameter(1)
    value = nodes.double(given) if wanted.is_number else dialect.timestamp_of(given)
    step = statement.once("given", "given", lambda: nodes.select({"cutoff": value}, None), "The cutoff", kept=True)
    moment = exp.Subquery(this=nodes.select({"cutoff": nodes.column(step, "cutoff")}, nodes.relation(step)))
    return moment if wanted.is_number else dialect.convert(moment, Type.TIMESTAMP, wanted)


def _after_the_last_row(statement: Statement) -> Node:
    """Where time is a number, only the data can say what time it is."""
    problem, lasts = statement.problem, list[Node]()
    for name, column in sorted(time_columns(problem, with_filter=True)):
        table = problem.schema.table(name)
        statement.reads.add((name, column))
        last = exp.Max(this=statement.dialect.read(nodes.column("dated", column), table.column(column)))
        lasts.append(
            exp.Subquery(this=nodes.select({"last": last}, table_rows(statement.dialect, table, "dated", [column])))
        )
    end = statement.dialect.greatest(lasts) if lasts[1:] else lasts[0]
    step = 1 if statement.clock.cutoff_type is Type.INTEGER else A_MOMENT
    return end if problem.inclusive else nodes.binary(end, "+", nodes.literal(step))


def _number(cutoff: Cutoff) -> Node:
    if not isinstance(cutoff, str | Real) or isinstance(cutoff, bool) or not math.isfinite(number := float(cutoff)):
        raise ValueError(cutoff)
    return nodes.literal(int(number) if number.is_integer() else number)
