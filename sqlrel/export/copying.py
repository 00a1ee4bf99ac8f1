"""Copies what a model reads from a warehouse, or a sample of its entities, so that Python can score the same rows."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from sqlrel.engines.duckdb import memory_engine
from sqlrel.export.scoring import Scorer
from sqlrel.export.targets import Opened
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Column, Link, Schema, Table, Type
from sqlrel.sources.sampling import Sampler, with_samples
from sqlrel.sources.source import Source
from sqlrel.sources.transfer import copy_table
from sqlrel.sources.warehouses import reader_for
from sqlrel.sources.warehouses.base import OpenReader
from sqlrel.sql import nodes


class Copier:
    """It goes by the model's own tables, keys and links, and so needs no catalog."""

    def __init__(self, place: Opened, scorer: Scorer, scored: Table, home: str | None) -> None:
        self._reader = reader = reader_for(place.connection, place.dialect.name)
        reader.sql, reader.home, self._scored = place.dialect, home, scored
        tables, self._sizes = list[Table](), dict[str, int]()
        for table in _tables_read(scorer, scored):
            with reader.explaining(f"Cannot read {table.name!r} in {reader}"):
                self._sizes[table.name] = int(reader.summarise(table, {"n": nodes.count_rows()})["n"])
                tables.append(_as_held(reader, table))
        self._schema = Schema(tuple(tables), tuple(_links(scorer.model.problem.schema, Schema(tuple(tables)))))
        self.n_rows = sum(self._sizes.values())

    def copy(self, max_rows: int) -> Source:
        reader, schema, plan = self._reader, self._schema, None
        sampler = Sampler(reader, schema, self._sizes)
        with reader.explaining(f"Cannot read {reader}"), memory_engine({}) as engine, engine.session() as session:
            if self.n_rows > max_rows:
                holders = [(each.table, each.column.stored[0].name) for each in self._scored.implied_by]
                plan = sampler.plan(self._scored.name, holders, max_rows)
            for table in schema.tables:
                where = sampler.condition(plan, table.name) if plan else None
                copy_table(session, table, reader.copy(table, where), None if where else self._sizes[table.name])
            tables = (with_samples(session, schema, plan) if plan else schema).tables
            return Source(engine, Schema(tuple(replace(each, key=()) for each in tables)), SchemaFile())


def _tables_read(scorer: Scorer, scored: Table) -> list[Table]:
    """With the stored columns that are needed. A scored table may be identified by any of its own."""
    schema, tables, columns = scorer.model.problem.schema, dict[str, Table](), dict[str, dict[str, Column]]()
    read = [(schema.table(table), name) for table, name in sorted(scorer.reads.stored)]
    for table, name in [*read, *((scored, name) for name in scored.column_names)]:
        for source in table.sources:
            if not table.implied_by or source.name not in tables:
                tables[source.name] = source
            for column in source.columns if table.implied_by else [table.column(name)]:
                columns.setdefault(source.name, {}).update({each.name: _plain(each) for each in column.stored})
    return [
        Table(name, tuple(columns[name].values()), each.key, namespace=each.namespace) for name, each in tables.items()
    ]


def _plain(column: Column) -> Column:
    return Column(column.name, column.type, storage=column.storage)


def _as_held(reader: OpenReader, table: Table) -> Table:
    """Without the columns that it lacks here, as a table to score lacks the target."""
    with closing(reader.connection.cursor()) as cursor:
        cursor.execute(reader.text(nodes.limited(nodes.everything(nodes.stored(table)), 0)))
        cursor.fetchall()
        held = {each[0].casefold() for each in cursor.description or ()}
    kept = [
        each for each in table.columns if each.type is not Type.OTHER and (each.name.casefold() in held or not held)
    ]
    has_key = set(table.key) <= {each.name for each in kept}
    return replace(table, columns=tuple(kept), key=table.key if has_key else ())


def _links(model: Schema, copied: Schema) -> Iterator[Link]:
    """The model's links between the copied tables, by their stored columns."""

    def stored(table: str, names: tuple[str, ...]) -> tuple[str, ...]:
        found = tuple(each.name for name in names for each in model.table(table).column(name).stored)
        is_copied = table in copied.table_names and set(found) <= set(copied.table(table).column_names)
        return found if is_copied and len(found) == len(names) else ()

    for link in model.links:
        if (columns := stored(link.table, link.columns)) and (to_columns := stored(link.to, link.to_columns)):
            yield Link(link.table, columns, link.to, to_columns)
