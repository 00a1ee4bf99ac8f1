"""Puts a task's times on one clock, where discovery found what their numbers count."""

from collections.abc import Collection
from dataclasses import replace

from sqlrel.schema.computed import with_unit
from sqlrel.schema.question import Question
from sqlrel.schema.tables import Column, Computation, Schema, Table, TimeUnit


def on_one_clock(
    schema: Schema, cutoff: Column | None, question: Question, kept: Collection[tuple[str, str]]
) -> Schema:
    """Numbers become moments only if they must be compared with other units, with dates or with lengths in days.

    `kept` are the columns that the task's own expressions read as numbers.
    """
    lengths = [each for each in (question.horizon, question.lookback, question.every) if each]
    counts_plainly = any(not each.unit for each in lengths) or (cutoff and not cutoff.unit)
    if counts_plainly and not (cutoff and cutoff.type.is_moment):
        return replace(schema, tables=tuple(map(_dated_by_year, schema.tables)))
    times = [table.column(table.time) for table in schema.tables if table.time] + ([cutoff] if cutoff else [])
    clocks = {each.unit for each in times if each.unit or each.type.is_moment}
    if not any(clocks) or not (lengths or (cutoff and len(clocks) > 1)):
        return schema
    units = {(table.name, each.name): each.unit for table in schema.tables for each in table.columns if each.unit}
    units = {place: unit for place, unit in units.items() if place not in kept}
    pairs = [((k.table, a), (k.to, b)) for k in schema.links for a, b in zip(k.columns, k.to_columns, strict=True)]
    while linked := {b: units[a] for pair in pairs for a, b in (pair, pair[::-1]) if a in units and b not in units}:
        units |= linked  # both ends of a link must stay comparable
    for (table, column), unit in units.items():
        schema = schema.with_table(_converted(schema.table(table), column, unit))
    return schema


def _converted(table: Table, name: str, unit: TimeUnit) -> Table:
    for column in table.columns:
        if column.late and (column.late.column or table.time) == name:
            late = replace(column.late, after=column.late.after * unit.seconds)
            table = table.with_column(replace(column, late=late))
    return with_unit(table, name, unit)


def _dated_by_year(table: Table) -> Table:
    """Beside a cutoff that is a plain number, a date in parts can only be compared by its year."""
    how = table.column(table.time).computed if table.time else None
    if not how or how.rule is not Computation.PARTS or not how.inputs[0].type.is_number:
        return table
    columns = tuple(column for column in table.columns if column.name != table.time)
    return replace(table, columns=columns, time=how.inputs[0].name)
