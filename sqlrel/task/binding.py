"""Checks that a database still fits a model."""

from contextlib import suppress
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.schema.computed import as_held
from sqlrel.schema.layouts import held_in, outermost
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Origin, Table
from sqlrel.sql.features import Reads
from sqlrel.task.database import Database


def tables_read(problem: Problem, reads: Reads) -> set[str]:
    return {outermost(source).name for name, _ in reads.stored for source in problem.schema.table(name).sources}


def bind(problem: Problem, reads: Reads, db: Database) -> Problem:
    """The model's task, with the columns that it reads typed and stored as this database has them."""
    db.include({*(each.name for each in problem.entities.sources), *tables_read(problem, reads)})
    has_examples = problem.table in db.schema.table_names and not problem.question.entity
    schema = replace(problem.schema, tables=tuple(_laid_out(table, db) for table in problem.schema.tables))
    for name, column in sorted(reads.stored | {(problem.table, own) for own in reads.own if has_examples}):
        table = schema.table(name)
        try:
            if table.implied_by:
                table = replace(table, implied_by=tuple(_held_origin(each, db) for each in table.implied_by))
            else:
                table = table.with_column(as_held(table.column(column), held_in(db.schema, table)))
        except SqlrelError as error:
            if (name, column) not in reads.stored:
                continue  # X may bring it; if the stored table is scored, that says so
            raise SqlrelError(
                f"The database no longer fits the model. {error} Restore {name}.{column}, or learn the model again."
            ) from None
        schema = schema.with_table(table)
    samples = {table.name: table.sample for table in db.schema.tables}
    tables = tuple(replace(table, sample=samples.get(table.name)) for table in schema.tables)
    return replace(problem, schema=replace(schema, tables=tables))


def _held_origin(origin: Origin, db: Database) -> Origin:
    table = held_in(db.schema, origin.as_table())
    return replace(origin, column=as_held(origin.column, table), time=origin.time and as_held(origin.time, table))


def _laid_out(table: Table, db: Database) -> Table:
    """With this database's shards and documents. If it lacks the table, that is said where the model reads it."""
    if table.implied_by:
        origins = (replace(each, layout=_laid_out(each.as_table(), db).layout) for each in table.implied_by)
        return replace(table, implied_by=tuple(origins))
    if outermost(table).name.casefold() in map(str.casefold, db.schema.table_names):
        with suppress(SqlrelError):
            return replace(table, layout=held_in(db.schema, table).layout)
    return table


def scored_table(problem: Problem, db: Database, name: str) -> Table:
    """The database's table of that name, as the model reads it."""
    if problem.entities.implied_by and name.casefold() == problem.entities.name.casefold():
        return problem.candidates
    db.include([name])
    return problem.as_scored(db.schema.table(name))


def with_checked_keys(problem: Problem, reads: Reads, db: Database) -> Problem:
    """Refuses data whose keys have started to repeat, as that would multiply rows."""
    schema = problem.schema
    read = problem.stored_schema.keeping({table for table, _ in reads.stored})
    links = [link for link in read.links if all((link.to, name) in reads.stored for name in link.to_columns)]
    keyed = [t if all((t.name, name) in reads.stored for name in t.key) else replace(t, key=()) for t in read.tables]
    checked = db.check_keys(replace(read, tables=tuple(keyed), links=tuple(links)))
    for before, now in zip(keyed, checked.tables, strict=True):
        if now.key != before.key:
            raise SqlrelError(
                f"The database no longer fits the model: the key {now.name}({', '.join(before.key)}) now repeats. "
                "Remove the duplicates, or learn the model again."
            )
        schema = schema.with_table(replace(schema.table(now.name), null_keys=now.null_keys))
    return replace(problem, schema=schema)
