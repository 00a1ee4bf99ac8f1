"""Runs the audit's checks in order, for a task or for a whole database."""

from dataclasses import replace
from warnings import catch_warnings

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.checks.changes import check_last_changes, check_overwritten
from sqlrel.checks.clocks import check_clocks
from sqlrel.checks.context import AuditContext, Cutoffs
from sqlrel.checks.ends import check_ends
from sqlrel.checks.gaps import check_undated, unused_tables
from sqlrel.checks.label_copies import check_label_copies
from sqlrel.checks.later_values import check_later_values
from sqlrel.checks.row_times import check_guessed_time, check_periods, check_zones
from sqlrel.checks.texts import check_quoted_dates
from sqlrel.discovery.survey import is_view
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.findings import Finding, Severity, collecting
from sqlrel.language.paths import planned_dates
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Schema, Table
from sqlrel.sources.integrity import check_keys, warn_of_unmatched_rows
from sqlrel.sql.expressions import parse
from sqlrel.sql.labels.questions import time_columns
from sqlrel.sql.labels.target import columns_read


def audit_task(session: Session, problem: Problem, file: SchemaFile) -> tuple[Problem, list[Finding]]:
    """The task without what would leak. With no cutoff nothing is the future, and only a copy of the label leaks."""
    schema, question = problem.stored_schema, problem.question
    context = AuditContext(session, schema, trusted_columns(schema, file), _cutoffs(problem))
    if problem.target and not question.entity and not question.computes_label:
        check_label_copies(context, problem.target)
    if problem.cutoff:
        _check_times(context, file)
        tables = [table for table in context.schema.tables if not _is_dated_by_cutoff(problem, table)]
        check_undated(context, tables, [table.name for table in tables if planned_dates(problem, table)])
    _refuse_a_filter_on_the_future(context, problem)
    return replace(problem, schema=_with_amendments(problem, context.schema)), context.findings


def audit_database(session: Session, schema: Schema, file: SchemaFile) -> list[Finding]:
    """What a task with early cutoffs would be told. Its refusal is only one more finding here."""
    with collecting() as found, catch_warnings(action="ignore", category=SqlrelWarning):
        try:
            check_keys(session, schema, {})
            warn_of_unmatched_rows(session, schema, cutoff=("", ""))  # any cutoff, so that NULL times are counted
        except SqlrelError as error:
            found.append(Finding("refusal", Severity.WARNING, str(error)))
    linked = {name for link in schema.links for name in (link.table, link.to)}
    planned = {table.name for table in schema.tables if any(column.planned for column in table.columns)}
    schema = schema.keeping({table.name for table in schema.tables if not is_view(table)})  # a view may be slow to run
    if len(schema.tables) > 1:
        found += unused_tables([name for name in schema.table_names if name not in linked | planned], None)
    if any(table.time for table in schema.tables):
        context = AuditContext(session, schema, trusted_columns(schema, file), Cutoffs())
        _check_times(context, file)
        check_undated(context, context.schema.tables)
        found += context.findings
    return found


def trusted_columns(schema: Schema, file: SchemaFile) -> set[tuple[str, str]]:
    return {(table.name, name) for table in schema.tables for name in table.spelled(_entry(file, table).trusted)}


def _entry(file: SchemaFile, table: Table) -> TableSettings:
    entries = (entry for name, entry in file.tables.items() if name.casefold() == table.name.casefold())
    return file.tables.get(table.name) or next(entries, TableSettings())


def _cutoffs(problem: Problem) -> Cutoffs:
    question, examples = problem.question, problem.entities.name
    if not problem.cutoff:
        return Cutoffs(examples)
    is_stored = not question.entity and not problem.computed_cutoff
    return Cutoffs(
        examples,
        problem.cutoff if is_stored else None,
        problem.has_calendar,
        tuple(pd.Timestamp(each).timestamp() if isinstance(each, str) else each for each in question.cutoffs),
        problem.inclusive,
        _names_in(question.where) | _names_in(problem.target if question.computes_label else None),
        frozenset(time_columns(problem, True) if question.computes_label else ()),
        problem.examples.column(problem.cutoff).type,
    )


@np.errstate(invalid="ignore", divide="ignore")  # "never" is an infinite time, and no rows have no average
def _check_times(context: AuditContext, file: SchemaFile) -> None:
    def stored() -> list[Table]:
        return [each for each in context.schema.tables if not each.implied_by]

    for table in stored():
        check_clocks(context, table)
    for table in stored():
        if _entry(file, table).time is None:
            check_guessed_time(context, table)
    for table in context.schema.tables:
        check_later_values(context, table)
    for table in stored():
        check_last_changes(context, table)
        check_ends(context, table)
        check_quoted_dates(context, table)
        check_overwritten(context, table)
    for table in stored():
        for column in context.open_columns(table):
            if origin := next((each for each in column.origins if each in context.hidden), None):
                evidence = f"is computed from {'.'.join(origin)}"
                context.hide(context.hidden[origin], table, column.name, evidence, "If that is safe")
    # These date rows anew, which the samples do not follow, and so they come last.
    for table in stored():
        check_periods(context, table, is_guessed=_entry(file, table).time is None)
        if context.cutoffs.column and context.schema.table(table.name).time == table.time:
            check_zones(context, table)


def _is_dated_by_cutoff(problem: Problem, table: Table) -> bool:
    """By a computed one, which the audit does not see."""
    return table.name == problem.table and problem.examples.time == problem.computed_cutoff is not None


def _with_amendments(problem: Problem, audited: Schema) -> Schema:
    """The audit sees only what the database stores: no generated examples, and no computed cutoff."""
    schema, stored = problem.schema, problem.stored_schema
    for table in audited.tables:
        whole = schema.table(table.name)
        time = whole.time if table.time == stored.table(table.name).time else table.time
        columns = {column.name: column for column in (*whole.columns, *table.columns)}
        schema = schema.with_table(replace(table, columns=tuple(columns.values()), time=time))
    return replace(schema, links=tuple(set(schema.links) - (set(stored.links) - set(audited.links))))


def _names_in(expression: str | None) -> frozenset[str]:
    parsed = parse(expression) if expression else None
    return frozenset(map(str.casefold, columns_read(parsed) if parsed else ()))


def _refuse_a_filter_on_the_future(context: AuditContext, problem: Problem) -> None:
    """Keeping a column from the features does not mend a choice of examples that rests on it."""
    if not problem.question.where or not (parsed := parse(problem.question.where)):
        return
    tables = {
        name.casefold() for name in (problem.entities.name, *(each.table for each in parsed.find_all(exp.Column)))
    }
    for (table, name), kind in context.hidden.items():
        if table.casefold() in tables and name.casefold() in _names_in(problem.question.where):
            found = next(each for each in context.findings if each.kind == kind and f"{table}.{name}" in each.columns)
            evidence = found.evidence.rpartition(". ")[0]
            raise SqlrelError(
                f"The filter reads {table}.{name}, and so would choose the examples by their future. Filter by dated "
                f'rows instead, as with "count(TABLE.*) > 0". {replace(found, evidence=f"{evidence}.")}'
            )
