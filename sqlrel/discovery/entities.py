"""Finds the entities that no table lists once each: those held as versions, and those implied by a shared column."""

from sqlrel.discovery.names import Names
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Schema


def adopt(survey: Survey, schema: Schema) -> None:
    """Goes on with a schema that may have new tables or columns."""
    known = {name: table.column_names for name, table in survey.tables.items()}
    survey.tables.update({table.name: table for table in schema.tables})
    survey.set_links(schema.links)
    if any(known.get(table.name) != table.column_names for table in schema.tables):
        survey.names = Names(schema.tables, {table.name for table in survey.examined()})
