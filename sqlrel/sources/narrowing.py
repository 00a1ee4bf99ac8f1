"""Leaves out what cannot be copied, from a schema and from the schema file that describes it."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from sqlrel.errors import SqlrelError, resolve_name, warn
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.tables import Column, Schema, Type
from sqlrel.sources.reader import Catalog, assemble, is_nested


def described_tables(settings: SchemaFile, catalog: Catalog) -> dict[str, TableSettings]:
    """The file's entries by their tables' stored names. A misspelled table is refused before any row is read."""
    known, missing = [*catalog.schema.table_names, *catalog.broken], f"{settings.name}: The database has no table"
    described = {}
    for name, entry in ((name, entry) for name, entry in settings.tables.items() if not entry.implied_by):
        links = entry.links and tuple(link for link in entry.links if link.to.casefold() not in settings.implied)
        for link in () if entry.skip else links or ():
            resolve_name(link.to, catalog.schema.table_names, missing)
        described[resolve_name(name, known, missing)] = replace(entry, links=links)
    return described


def without_unreadable(schema: Schema, described: Mapping[str, TableSettings]) -> Schema:
    """Drops columns of unsupported types, with the keys and links on them, and names those not already ignored."""
    kept, dropped = [], []
    for table in schema.tables:
        ignored = {name.casefold() for name in described.get(table.name, TableSettings()).ignore}
        spellings = Counter(column.name.lower() for column in table.columns)
        for column in table.columns:
            # DuckDB takes names that differ only in case for one name.
            has_twin = spellings[column.name.lower()] > 1
            is_readable = column.type is not Type.OTHER or (is_nested(column) and column.name.casefold() not in ignored)
            if is_readable and column.name and not has_twin:
                kept.append((table.namespace, table.stored_name, column))
            elif column.name.casefold() not in ignored:
                dropped.append(f"{table.name}.{column.name} ({_reason(column, has_twin)})")
    if dropped:
        warn(
            f"Left out, as sqlrel cannot learn from them: {', '.join(dropped)}. "
            "Convert a column in a view to use it, or list it under ignore to silence this."
        )
    narrow = assemble(kept, {table.name: table.key for table in schema.tables}, schema.links)
    for link in sorted(set(schema.links) - set(narrow.links)):
        warn(f"The link {link} is not used, as one of its columns is left out.")
    if not narrow.tables:
        raise SqlrelError("There is no table to read. Name a view with table= (--table), or skip fewer tables.")
    return narrow


def without_ignored(schema: Schema, described: Mapping[str, TableSettings], settings: SchemaFile) -> Schema:
    """Drops the ignored columns that nothing else needs: no key, link, generated column or other line of the file."""
    unlisted = {name: replace(entry, ignore=()) for name, entry in settings.tables.items()}
    mentions, kept = f"{settings.task} {unlisted}".casefold(), []
    joining = {(link.table, name) for link in schema.links for name in link.columns}
    joining |= {(link.to, name) for link in schema.links for name in link.to_columns}
    for table in schema.tables:
        ignored = {name.casefold() for name in described.get(table.name, TableSettings()).ignore}
        needed = {*table.key, *(name for column in table.columns for name in column.generated_from)}
        for column in table.columns:
            name = column.name.casefold()
            is_needed = column.name in needed or (table.name, column.name) in joining
            if name not in ignored or is_needed or re.search(rf"(?<!\w){re.escape(name)}(?![\w=])", mentions):
                kept.append((table.namespace, table.stored_name, column))
    return assemble(kept, {table.name: table.key for table in schema.tables}, schema.links)


def _reason(column: Column, has_twin: bool) -> str:
    if has_twin:
        return "another name differs only in letter case"
    assert column.storage
    return (column.storage.declared or "blob") if column.name else "it has no name"


def narrowed(settings: SchemaFile, catalog: Catalog, chosen: Schema, copied: Schema) -> SchemaFile:
    """The file without its entries for tables that were not copied, or `ignore` entries for columns that were not."""

    def is_kept(parent: str) -> bool:
        return parent.casefold() in settings.implied or catalog.schema.table(parent).name in copied.table_names

    names, tables = set(copied.table_names), {}
    for given, entry in settings.tables.items():
        if entry.implied_by:
            tables[given] = entry
        elif (name := resolve_name(given, [*catalog.schema.table_names, *catalog.broken], "")) in names:
            gone = {c.casefold() for c in set(chosen.table(name).column_names) - set(copied.table(name).column_names)}
            links = entry.links and tuple(k for k in entry.links if is_kept(k.to))
            tables[name] = replace(
                entry, links=links, ignore=tuple(c for c in entry.ignore if c.casefold() not in gone)
            )
    return replace(settings, tables=tables)
