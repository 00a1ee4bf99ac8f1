"""Joins each table of an array's items to its parent, once that has its key, links and time."""

import re
from dataclasses import replace

from sqlrel.engines.base import Session
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.layouts import carrying
from sqlrel.schema.tables import CopiedShare, Kind, Link, Schema, Table
from sqlrel.sources.reshaping.nested import entry_of
from sqlrel.sql import nodes
from sqlrel.sql.tables import table_rows

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[Dd]$")
_FEW = 0.1


def with_items_linked(session: Session, schema: Schema, settings: SchemaFile) -> Schema:
    """Items link to their row by its key. If it has none, each item repeats the row's links and time."""
    for name in sorted((each.name for each in schema.tables if each.layout.parent), key=len):  # parents come first
        items = schema.table(name)
        assert items.layout.parent
        parent = schema.table(items.layout.parent.name)
        # A schema file may have named some of the parent's columns, before it was known which are late.
        fields = {each.name for each in items.layout.fields}
        late = [c.name for c in parent.columns if c.late and c.name in items.column_names and c.name not in fields]
        items = carrying(replace(items, columns=tuple(c for c in items.columns if c.name not in late)), parent, late)
        is_stated = entry_of(settings, name).time is not None
        if items.time and not is_stated and _is_before_parent(session, items, parent):
            items = replace(items, time=None)
        if parent.key and not parent.layout.parent:
            links = [Link(name, parent.key, parent.name, parent.key)]
            items = _unused(carrying(items, parent, parent.key), parent.key)
            sample = parent.sample and CopiedShare(parent.sample.share, None, (*links,), (*links,))
        else:
            links = [replace(link, table=name) for link in schema.links_from(parent.name)]
            identifiers = [each for each in parent.column_names if _IDENTIFIER.search(each)]
            names = [*(each for link in links for each in link.columns), *identifiers]
            is_undated = not (items.time or items.static)
            time = [parent.time] if is_undated and parent.time else []
            items = _unused(carrying(items, parent, [*names, *time]), (*names,))
            items = replace(items, time=parent.time, static=parent.static) if is_undated else items
            items = replace(items, uncounted=bool(parent.versions))  # each version would count
            sample = parent.sample and renamed_sample(parent.sample, name)
        schema = replace(schema.with_table(replace(items, sample=sample)), links=(*schema.links, *links))
    return schema


def renamed_sample(sample: CopiedShare, table: str) -> CopiedShare:
    owners, found = (tuple(replace(link, table=table) for link in each) for each in (sample.owners, sample.found))
    return replace(sample, owners=owners, found=found)


def _unused(table: Table, names: tuple[str, ...]) -> Table:
    for column in map(table.column, names):
        table = table.with_column(replace(column, kind=Kind.NONE))
    return table


def _is_before_parent(session: Session, items: Table, parent: Table) -> bool:
    """A date before the row's own, such as a product's release, does not say when the item was added."""
    if not (items.time and parent.time) or items.time == parent.time:
        return False
    both, dialect = carrying(items, parent, [parent.time]), session.dialect
    columns = [both.column(items.time), both.column(parent.time)]
    if not all(each.type.is_moment for each in columns):
        return True
    own, others = (dialect.day(dialect.read(nodes.column("t", each.name), each), each.type) for each in columns)
    share = nodes.call("avg", nodes.double(nodes.indicator(nodes.binary(own, "<", others))))
    source = table_rows(dialect, both, "t", [items.time, parent.time])
    return (session.rows(nodes.select({"share": share}, source), f"Cannot read {items.name!r}")[0][0] or 0) > _FEW
