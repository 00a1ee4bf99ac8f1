"""Gives views the links and kinds of the columns that they show, without running them."""

from dataclasses import replace

from sqlrel.discovery.names import Marker
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Column, Kind, Link, Table


def inherit_in_views(survey: Survey) -> tuple[Link, ...]:
    """Sets the kinds in views that were not examined, and returns the links that such views would have."""
    examined = {table.name for table in survey.examined()}
    links = []
    for view in [table for table in survey.tables.values() if table.name not in examined]:
        for column in view.columns:
            shown = [
                (survey.tables[table], name)
                for table, name in column.origins
                if table in examined and _shows(survey, view, column, table, name)
            ]
            targets = {target for origin in shown for target in _targets(survey, *origin)}
            if len(targets) == 1:
                [(parent, to_column)] = targets
                links.append(Link(view.name, (column.name,), parent, (to_column,)))
            kinds = {table.column(name).kind for table, name in shown}
            kind = kinds.pop() if len(kinds) == 1 else None
            if kind is None and column.type.is_number and survey.name(view, column.name).marker is Marker.ID:
                kind = Kind.NONE
            if column.kind is None and kind is not None:
                survey.tables[view.name] = survey.tables[view.name].with_column(replace(column, kind=kind))
    return tuple(sorted(links))


def _shows(survey: Survey, view: Table, column: Column, table: str, name: str) -> bool:
    """Whether the view's column is that column, perhaps renamed, and not something computed from it."""
    is_id = survey.name(view, column.name).marker is Marker.ID
    is_same_type = survey.tables[table].column(name).type is column.type
    # A key under its table's name, as in "account.id AS account", is one too.
    names_a_parent = any(
        column.name.casefold() in (to.casefold(), to.casefold().removesuffix("s"))
        for to, _ in _targets(survey, survey.tables[table], name)
    )
    return is_same_type and (is_id or names_a_parent or name.casefold() == column.name.casefold())


def _targets(survey: Survey, table: Table, name: str) -> list[tuple[str, str]]:
    if table.key == (name,):
        return [(table.name, name)]
    return [(link.to, link.to_columns[0]) for link in survey.links[table.name] if link.columns == (name,)]
