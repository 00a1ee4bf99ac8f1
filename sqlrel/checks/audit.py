"""Runs the audit's checks in order, for a task or for a whole database."""

from dataclasses import replace
from warnings import catch_warnings

import numpy as np
import pandas as pd

from sqlrel.checks.changes import check_last_changes, check_overwritten
from sqlrel.checks.clocks import check_clocks
from sqlrel.checks.context import Cutoffs, Scene
from sqlrel.checks.ends import check_ends
from sqlrel.checks.gaps import check_undated, unused_tables
from sqlrel.checks.totals import check_guessed_time, check_totals
from sqlrel.discovery.survey import is_view
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.findings import Finding, Severity, collecting
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Schema, Table
from sqlrel.sources.integrity import check_keys, warn_of_unmatched_rows
from sqlrel.sql.expressions import parse
from sqlrel.sql.labels.target import columns_read


def audit_task(session: Session, problem: Problem, file: SchemaFile) -> tuple[Problem, list[Finding]]:
    """The task without what would leak. With no cutoff, nothing is the future."""
    if not problem.cutoff:
        return problem, []
    question, schema = problem.question, problem.stored_schema
    is_stored = not question.entity and not problem.computed_cutoff
    listed = tuple(pd.Timestamp(each).timestamp() if isinstance(each, str) else each for each in question.cutoffs)
    filtered, labelled = _names_in(question.where), _names_in(problem.target if question.computes_label else None)
    column = problem.cutoff if is_stored else None
    cutoffs = Cutoffs(
        problem.entities.name, column, problem.has_calendar, listed, problem.inclusive, filtered | labelled
    )
    scene = _audit(session, schema, file, cutoffs)
    amended = problem.schema
    for table in scene.schema.tables:
        whole = amended.table(table.name)  # with a computed cutoff, which the audit does not see
        time = whole.time if table.time == schema.table(table.name).time else table.time
        columns = {column.name: column for column in (*whole.columns, *table.columns)}
        amended = amended.with_table(replace(whole, columns=tuple(columns.values()), time=time))
    check_undated(scene, map(amended.table, schema.table_names))
    return replace(problem, schema=amended), [_with_filter(found, filtered) for found in scene.findings]


def audit_database(session: Session, schema: Schema, file: SchemaFile) -> list[Finding]:
    """What a task with early cutoffs would be told. Its refusal is only one more finding here."""
    with collecting() as found, catch_warnings(action="ignore", category=SqlrelWarning):
        try:
            check_keys(session, schema, {})
            warn_of_unmatched_rows(session, schema, cutoff=("", ""))  # any cutoff, so that NULL times are counted
        except SqlrelError as error:
            found.append(Finding("refusal", Severity.WARNING, str(error)))
    linked = {name for link in schema.links for name in (link.table, link.to)}
    schema = schema.keeping({table.name for table in schema.tables if not is_view(table)})  # a view may be slow to run
    if len(schema.tables) > 1:
        found += unused_tables([name for name in schema.table_names if name not in linked], None)
    if any(table.time for table in schema.tables):
        scene = _audit(session, schema, file, Cutoffs())
        check_undated(scene, scene.schema.tables)
        found += scene.findings
    return found


def trusted_columns(schema: Schema, file: SchemaFile) -> set[tuple[str, str]]:
    return {(table.name, name) for table in schema.tables for name in table.spelled(_entry(file, table).trusted)}


def _entry(file: SchemaFile, table: Table) -> TableSettings:
    entries = (entry for name, entry in file.tables.items() if name.casefold() == table.name.casefold())
    return file.tables.get(table.name) or next(entries, TableSettings())


@np.errstate(invalid="ignore")  # "never" is an infinite time
def _audit(session: Session, schema: Schema, file: SchemaFile, cutoffs: Cutoffs) -> Scene:
    scene, tables = (
        Scene(session, schema, trusted_columns(schema, file), cutoffs),
        [each for each in schema.tables if not each.implied_by],
    )
    for table in tables:
        check_clocks(scene, table)
    for table in tables:
        if _entry(file, table).time is None:
            check_guessed_time(scene, table)
    tables = [scene.schema.table(table.name) for table in tables]
    for table in tables:
        check_totals(scene, table)
        check_last_changes(scene, table)
        check_ends(scene, table)
    hidden = {
        (table.name, column.name): found
        for table in tables
        for column in table.columns
        for found in scene.findings
        if found.kind in ("last_change", "all_time_total", "follows_end")
        and found.columns == (f"{table.name}.{column.name}",)
    }
    for table in tables:
        for column in scene.open_columns(table):
            if found := next((hidden[origin] for origin in column.origins if origin in hidden), None):
                scene.hide(found.kind, table, column.name, f"is computed from {found.columns[0]}", "If that is safe")
        check_overwritten(scene, table)
    return scene


def _names_in(expression: str | None) -> frozenset[str]:
    parsed = parse(expression) if expression else None
    return frozenset(map(str.casefold, columns_read(parsed) if parsed else ()))


def _with_filter(found: Finding, filtered: frozenset[str]) -> Finding:
    """Keeping a column from the features does not mend a choice of examples that rests on it."""
    is_read = any(column.casefold().endswith(f".{name}") for column in found.columns for name in filtered)
    if not is_read or found.kind not in ("last_change", "all_time_total", "follows_end", "numeric_time"):
        return found
    evidence = f"{found.evidence} So its filter chooses the examples by their future, which may leak."
    return replace(found, severity=Severity.LEAK, evidence=evidence)
