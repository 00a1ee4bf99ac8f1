"""Checks that a database still fits a model."""

from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table
from sqlrel.sql.features import Reads
from sqlrel.task.database import Database


def bind(problem: Problem, reads: Reads, db: Database) -> Problem:
    """The model's task, with the columns that it reads typed and stored as this database has them."""
    db._include({problem.entities.name, *(table for table, _ in reads.stored)})
    has_examples = problem.table in db.schema.table_names and not problem.question.entity
    schema = problem.schema
    for name, column in sorted(reads.stored | {(problem.table, own) for own in reads.own if has_examples}):
        try:
            found = db.schema.table(name)
            table = schema.table(name)
            matched = _matched(table, table.column(column), found.column(column))
        except SqlrelError as error:
            if (name, column) not in reads.stored:
                continue  # X may bring it; if the stored table is scored, that says so
            raise SqlrelError(
                f"The database no longer fits the model. {error} Restore {name}.{column}, or learn the model again."
            ) from None
        schema = schema.with_table(table.with_column(matched))
    return replace(problem, schema=schema)


def _matched(table: Table, known: Column, found: Column) -> Column:
    if found.type is not known.type and not (found.type.is_number and known.type.is_number):
        raise SqlrelError(f"{table.name}.{known.name} was of type {known.type}, and is now of type {found.type}.")
    return replace(known, type=found.type, storage=found.storage)


def with_checked_keys(problem: Problem, reads: Reads, db: Database) -> Problem:
    """Refuses data whose keys have started to repeat, as that would multiply rows."""
    schema = problem.schema
    read = problem.stored_schema.keeping({table for table, _ in reads.stored})
    links = [link for link in read.links if all((link.to, name) in reads.stored for name in link.to_columns)]
    keyed = [t if all((t.name, name) in reads.stored for name in t.key) else replace(t, key=()) for t in read.tables]
    checked = db._check_keys(replace(read, tables=tuple(keyed), links=tuple(links)))
    for before, now in zip(keyed, checked.tables, strict=True):
        if now.key != before.key:
            raise SqlrelError(
                f"The database no longer fits the model: the key {now.name}({', '.join(before.key)}) now repeats. "
                "Remove the duplicates, or learn the model again."
            )
        schema = schema.with_table(replace(schema.table(now.name), null_keys=now.null_keys))
    return replace(problem, schema=schema)
