"""Which planned dates a search may follow into the horizon. The rows that the target counts there are its answer."""

from dataclasses import replace

from sqlrel.language.paths import end_of, planned_dates
from sqlrel.language.terms import Coming, Path
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Table
from sqlrel.sql.labels.questions import target_of
from sqlrel.sql.labels.references import dated_by, end_table


def coming_dates(problem: Problem) -> dict[str, list[str]]:
    """By table. Rows that wait for a time of their own, as bookings do, can give no answer away."""
    dates = {table.name: planned_dates(problem, table) for table in problem.stored_schema.tables}
    answering = _read_by_target(problem) if any(dates.values()) else set()
    hidden = {name for name in answering & set(dates) if not problem.schema.table(name).has_unplanned_time}
    return {name: found for name, found in dates.items() if found and name not in hidden}


def ahead(problem: Problem, path: Path, date: str) -> Path:
    """The path to those of its rows whose planned date lies within the horizon."""
    table, horizon = end_of(problem, path), problem.question.horizon
    assert horizon
    has_others = any(each.kind is Kind.MOMENT and each.name != date for each in table.columns)
    return (*path[:-1], replace(path[-1], coming=Coming(date, horizon), has_other_dates=has_others))


def _read_by_target(problem: Problem) -> set[str]:
    """With the tables that those are views of, and the views of them all."""
    read = {table for name in problem.outcome for table, _ in problem.examples.column(name).origins}
    if problem.question.computes_label:
        target = target_of(problem)
        ways = [*(each.path for each in target.summaries), *(each.via for each in target.fields)]
        read |= {step.target for way in ways for step in way}
        dating = (end_table(problem, way) for each in target.summaries for way in dated_by(problem, each.path))
        read |= {table.name for table in dating if table.key != (table.time,)}  # a table of days says nothing
    read |= {name for table in problem.schema.tables if table.name in read for name in _origins(table)}
    return read | {table.name for table in problem.schema.tables if not read.isdisjoint(_origins(table))}


def _origins(table: Table) -> set[str]:
    return {name for column in table.columns for name, _ in column.origins}
