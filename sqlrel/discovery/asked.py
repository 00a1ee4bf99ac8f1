"""Examines an entity that no table is named for, and that only a question implies."""

from dataclasses import replace

from sqlglot import exp

from sqlrel.discovery.advice import put
from sqlrel.discovery.keys import is_named_for_table
from sqlrel.discovery.placeholders import without_placeholder_ids
from sqlrel.discovery.survey import Survey
from sqlrel.discovery.tenants import possible_tenant
from sqlrel.engines.base import Session
from sqlrel.errors import warn
from sqlrel.schema.computed import free_name, with_entity, with_expression
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Link, Schema, Table, Type
from sqlrel.sql import nodes


def examine_entity(session: Session, schema: Schema, settings: SchemaFile, name: str) -> Schema:
    """Its identifier may be unique only within a tenant, or may be a placeholder."""
    present = {each.casefold() for each in schema.table_names}
    entries = {table: entry for table, entry in settings.tables.items() if table.casefold() in present}
    survey = Survey(session, schema, replace(settings, tables=entries))
    links = [link for link in schema.links if link.to == name]
    if listing := _scoped_listing(survey, links):
        return _scoped(schema, schema.table(name), listing)
    schema, notes = without_placeholder_ids(survey.profile, schema, settings, links)
    for message in [*(note.message for note in notes), *filter(None, (_doubt(survey, link) for link in links))]:
        warn(message)
    survey.profile.drop_temporary_tables()
    return schema


def _scoped_listing(survey: Survey, links: list[Link]) -> Link | None:
    """A link of several columns to a table that lists these very things, as customers does for customer."""
    for link in links:
        for other in (each for each in survey.links[link.table] if set(link.columns) < set(each.columns)):
            parent = survey.tables[other.to]
            column = parent.column(other.to_columns[other.columns.index(link.columns[0])])
            if is_named_for_table(survey, parent, column) and not any(
                parent.column(each).type.is_moment for each in other.to_columns
            ):
                return other
    return None


def _scoped(schema: Schema, entity: Table, listing: Link) -> Schema:
    """The entity is implied by all the parts of that key, joined into one text."""
    alike = [link for link in schema.links if (link.to, link.to_columns) == (listing.to, listing.to_columns)]
    schema = schema.keeping(set(schema.table_names) - {entity.name})
    key = free_name("_".join(listing.to_columns), (name for table in schema.tables for name in table.column_names))
    holders = []
    for name, columns in [(listing.to, listing.to_columns), *((link.table, link.columns) for link in alike)]:
        table, column = with_expression(schema.table(name), key, Type.TEXT, _joined(schema.table(name), columns))
        schema = schema.with_table(table)
        holders.append((name, column))
    return with_entity(schema, entity.name, key, holders)


def _joined(table: Table, names: tuple[str, ...]) -> exp.Expr:
    def spelled(name: str) -> exp.Expr:
        column = exp.Column(this=nodes.name(name))
        is_real = table.column(name).type is Type.REAL  # 7.0 must meet 7
        return nodes.cast(nodes.cast(column, exp.DType.BIGINT) if is_real else column, exp.DType.TEXT)

    joined, *rest = map(spelled, names)
    for part in rest:
        joined = exp.DPipe(this=exp.DPipe(this=joined, expression=nodes.literal("/")), expression=part)
    return joined


def _doubt(survey: Survey, link: Link) -> str | None:
    """A chain's shops may number their own receipts and still share their customers. No value tells which."""
    table, [name] = survey.tables[link.table], link.columns
    if table.versions or not (key := possible_tenant(survey, table, table.column(name))):
        return None
    derived = {"member": _joined(table, (key[0], name)).sql("duckdb")}
    return (
        f"{table.name}.{key[1]} starts anew in each {key[0]}, but one {name} is taken for the same {link.to} in all of "
        f"them. If it starts anew too, {put(table.name, derived=derived)} Then ask about member."
    )
