"""Turns the tables that a source declares into those that are learned from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from sqlrel.engines import duckdb
from sqlrel.engines.base import Session
from sqlrel.errors import warn
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Layout, Link, Schema, Table
from sqlrel.sources.reshaping.documents import Keys
from sqlrel.sources.reshaping.nested import Unnesting, entry_of
from sqlrel.sources.reshaping.periods import families
from sqlrel.sources.reshaping.shards import united
from sqlrel.sql import nodes
from sqlrel.sql.layouts import stored_rows

_N_NAMED = 20


@dataclass(frozen=True)
class Reshaped:
    schema: Schema
    unused: Mapping[tuple[str, str, Keys], str]  # by table, column and the keys inside it: why nothing is read there
    closed: frozenset[str] = field(compare=False)  # views, shards and wholes that naming them would open, case-folded

    def may_open(self, name: str) -> bool:
        return str(name).casefold() in self.closed


def reshaped(
    session: Session, declared: Schema, settings: SchemaFile, named: Collection[str], are_files: bool
) -> Reshaped:
    """Shards that are `named`, or in the schema file, stay apart. Only views that are named are looked into."""
    parents = (link.to for entry in settings.tables.values() for link in entry.links or ())
    wanted = set(map(str.casefold, (*named, *settings.tables, *parents))) - settings.skipped
    schema = _with_shards_united(session, declared, wanted, settings.skipped, are_files)
    unnesting = Unnesting(session, settings, {*declared.table_names, *schema.table_names, *schema.left_out})
    tables: list[Table] = []
    for table in schema.tables:
        is_closed = table.repeats_others and table.name.casefold() not in wanted
        tables += [table] if is_closed or table.name.casefold() in settings.skipped else unnesting.tables(table)
    views = (table.name for table in schema.tables if table.repeats_others)
    hidden = {*declared.table_names, *families(declared.table_names)} - set(schema.table_names)
    closed = frozenset(map(str.casefold, (*views, *hidden))) - wanted
    return Reshaped(replace(schema, tables=tuple(tables)), unnesting.unused, closed)


def _with_shards_united(
    session: Session, schema: Schema, wanted: set[str], skipped: set[str], are_files: bool
) -> Schema:
    for name, periods in families(n for n in schema.table_names if n.casefold() not in skipped).items():
        parts = [schema.table(each.table) for each in periods]
        names = {part.name for part in parts}
        is_needed = any(link.to in names for link in schema.links) or any(part.repeats_others for part in parts)
        is_named = not wanted.isdisjoint(map(str.casefold, names))
        if (
            is_needed
            or (is_named and name.casefold() not in wanted)
            or not (parts[1:] or name.casefold() in {*wanted, *skipped})
        ):
            continue
        if name.casefold() in skipped:
            table: Table | None = replace(parts[0], name=name)
        else:
            table = united(session, name, periods, parts, casts=are_files)
        if table:
            table = _stored_as_one(session, table) if are_files and table.layout.shards else table
            links = tuple(_renamed(link, names, name) for link in schema.links)
            kept = (each for each in schema.tables if each.name not in names or each.name.casefold() in wanted)
            schema = replace(schema, tables=(*kept, table), links=links)
    return schema


def _renamed(link: Link, shards: set[str], name: str) -> Link:
    return replace(link, table=name) if link.table in shards else link


def _stored_as_one(session: Session, table: Table) -> Table:
    """Files are loaded into one table, so that SQL need not name each."""
    assert isinstance(session, duckdb.Session)
    dating = table.layout.shard_date or ""
    rows = nodes.everything(stored_rows(session.dialect, table, "t", [*table.column_names, dating]))
    create = exp.Create(this=nodes.stored(table), kind="TABLE", expression=rows, exists=True)
    session.run(create, f"Cannot read the shards of {table.name!r} as one table")
    return replace(table, layout=Layout(shard_date=dating))


def warn_of_unused(found: Reshaped, schema: Schema, settings: SchemaFile) -> None:
    """Names what cannot be read, unless it is ignored or the finished schema has found a use for it."""
    labels = []
    for (name, column, keys), reason in found.unused.items():
        entry = entry_of(settings, name)
        is_read = name in schema.table_names and schema.table(name).computed_from([column])
        if not is_read and column.casefold() not in map(str.casefold, entry.ignore):
            labels.append(f"{'.'.join((name, column, *keys))} ({reason})")
    if labels:
        more = f" and {len(labels) - _N_NAMED:,} more" if labels[_N_NAMED:] else ""
        warn(
            f"Left out, as sqlrel cannot learn from them: {', '.join(labels[:_N_NAMED])}{more}. "
            "Convert a column in a view to use it, or list it under ignore to silence this."
        )
