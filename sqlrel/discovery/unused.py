"""Names each column that no feature can read, with the reason."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from sqlrel.discovery.decisions import Discovery, Topic, shortened
from sqlrel.discovery.profile import Profiler
from sqlrel.discovery.survey import is_view
from sqlrel.engines.base import Session
from sqlrel.findings import Finding, Severity
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Schema, Table, Type

_N_NAMED = 8


class Unused(StrEnum):
    LEAK = "would leak"
    OUTCOME = "part of the outcome"
    NOT_REACHED = "table not reached"
    UNREADABLE = "unreadable type"
    IDENTIFIER = "identifier"
    EMPTY = "no values"
    CONSTANT = "constant"
    IGNORED = "ignored"


class UnusedColumn(NamedTuple):
    table: str
    column: str
    reason: Unused


def unused_columns(
    session: Session, discovery: Discovery, problem: Problem | None = None, findings: Iterable[Finding] = ()
) -> list[UnusedColumn]:
    """In any task, or in this one, whose audit found these. Keys, links and times are in use."""
    profile, schema = Profiler(session), problem.stored_schema if problem else discovery.schema
    leaks = {name for found in findings if found.severity is Severity.HANDLED for name in found.columns}
    identifiers = {
        (each.table, *each.columns)
        for each in discovery.decisions
        if each.topic is Topic.KIND and each.value == "identifier"
    }
    structural, read = _structural(schema), set(schema.table_names)

    structural |= {(problem.table, problem.cutoff)} if problem and problem.cutoff else set()

    def reasons(table: Table) -> Iterator[tuple[str, Unused]]:
        columns = [column for column in table.columns if (table.name, column.name) not in structural]
        for column in (each for each in columns if each.kind is Kind.NONE or each.type is Type.OTHER):
            if f"{table.name}.{column.name}" in leaks:
                yield column.name, Unused.LEAK
            elif problem and table.name == problem.table and column.name in problem.outcome:
                yield column.name, Unused.OUTCOME
            elif column.type is Type.OTHER:
                yield column.name, Unused.UNREADABLE
            else:
                yield column.name, Unused.IDENTIFIER if (table.name, column.name) in identifiers else Unused.IGNORED
        if not is_view(table):  # a view may be slow to run
            suspects = profile.constants(table, [each for each in columns if each.kind is not Kind.NONE])
            for name, n in profile.constants(table, list(map(table.column, suspects)), is_exact=True).items():
                if n in (0, profile.n_rows(table)):  # else it tells whether a value is missing
                    yield name, Unused.CONSTANT if n else Unused.EMPTY

    found = []
    for table in (each for each in discovery.schema.tables if not each.implied_by):
        if table.name in read and (problem or not is_view(table)):
            why = dict(reasons(schema.table(table.name)))
            found += [UnusedColumn(table.name, name, why[name]) for name in table.column_names if name in why]
        elif not is_view(table):
            found += [UnusedColumn(table.name, name, Unused.NOT_REACHED) for name in table.as_stored().column_names]
    profile.drop_temporary_tables()
    return found


def _structural(schema: Schema) -> set[tuple[str, str]]:
    ends = [end for link in schema.links for end in ((link.table, link.columns), (link.to, link.to_columns))]
    for table in schema.tables:
        ends.append(
            (table.name, (*table.key, *filter(None, [table.time]), *(table.versions.of if table.versions else ())))
        )
    return {
        (table, each)
        for table, names in ends
        for name in names
        for each in (name, *schema.table(table).column(name).inputs)
    }


def summary(unused: Iterable[Sequence[str]]) -> list[str]:
    """From rows of a table, a column and a reason: a line for each reason, with the first few names."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for table, column, reason in unused:
        names[reason][table if reason == Unused.NOT_REACHED else f"{table}.{column}"] = None
    return [
        f"{reason.capitalize()}: {shortened(list(names[reason]), _N_NAMED)}." for reason in Unused if reason in names
    ]
