"""Completes a schema with what the names and the data suggest."""

from collections.abc import Iterator

from sqlrel.discovery.advice import open_questions
from sqlrel.discovery.appended import date_resent_rows, guess_appended_versions
from sqlrel.discovery.composite_links import guess_composite_links
from sqlrel.discovery.decisions import Decision, Discovery, Topic
from sqlrel.discovery.implied import guess_implied_entities
from sqlrel.discovery.keys import guess_keys, prefer_referenced_keys
from sqlrel.discovery.kinds import guess_kinds, guess_serials
from sqlrel.discovery.links import guess_links
from sqlrel.discovery.placeholders import without_placeholder_ids
from sqlrel.discovery.ranges import guess_links_by_range
from sqlrel.discovery.spellings import fold_links
from sqlrel.discovery.stored_times import guess_units
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.discovery.tenants import guess_tenants
from sqlrel.discovery.times import guess_times
from sqlrel.discovery.versions import guess_versions
from sqlrel.discovery.views import inherit_in_views
from sqlrel.engines.base import Session
from sqlrel.schema.computed import stated_columns
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.merge import merge_links
from sqlrel.schema.tables import Column, Kind, Link, Schema, Table, Type

_IN_FILE = "in the schema file"
_IN_DATABASE = "in the database"


def discover(session: Session, schema: Schema, settings: SchemaFile) -> Discovery:
    """Guesses what neither the database nor the schema file says. The whole calling order is:

        discovery = discover(session, merge_tables(declared, settings), settings)

    Keys are guessed first and the file's links merged next, so that they can point at a guessed key; then come
    links, entities, times and kinds. The result of `merge` serves as `schema` too, where the file needs no such key.
    A task takes its schema from `discovery.schema_for(table, cutoff, target_columns)`.
    """
    survey = Survey(session, schema, settings)
    database_has_links = any(not _is_in_file(survey, link) for link in schema.links)
    guess_keys(survey)
    survey.adopt(merge_links(survey.schema, settings))
    guess_links(survey, database_has_links)
    guess_composite_links(survey, database_has_links)
    guess_units(survey)
    guess_versions(survey)
    guess_appended_versions(survey, passed_over=guess_tenants(survey))
    if not database_has_links:
        guess_links_by_range(survey)
    prefer_referenced_keys(survey)
    guess_implied_entities(survey, database_has_links)
    guess_times(survey)
    date_resent_rows(survey)
    guess_kinds(survey)
    view_links = inherit_in_views(survey)
    survey.profile.drop_temporary_tables()
    return Discovery(survey.schema, _decisions(survey), tuple(sorted(open_questions(survey))), view_links)


def examine_identifiers(session: Session, discovery: Discovery, settings: SchemaFile) -> Discovery:
    """Finds placeholders, row numbers and links that are spelled loosely.

    No declaration rules these out, so this reads every table. It is a step of its own, which scoring does not need.
    """
    survey = Survey(session, discovery.schema, settings)
    survey.guessed += [found for found in discovery.decisions if found.guessed]
    links = [link for link in discovery.schema.links if not is_view(survey.tables[link.table])]
    guess_serials(survey)
    schema, notes = without_placeholder_ids(survey.profile, survey.schema, settings, links)
    survey.adopt(schema)
    fold_links(survey)
    inherit_in_views(survey)
    survey.profile.drop_temporary_tables()
    ambiguities = tuple(sorted({*discovery.ambiguities, *open_questions(survey), *notes}))
    return Discovery(survey.schema, _decisions(survey), ambiguities, discovery.view_links)


def _is_in_file(survey: Survey, link: Link) -> bool:
    table = survey.tables[link.table]
    columns, _ = stated_columns(table, link)
    is_listed = any(table.spelled(entry.columns) == columns for entry in survey.settings(table).links or ())
    return is_listed or bool(survey.tables[link.to].implied_by)


def _decisions(survey: Survey) -> tuple[Decision, ...]:
    """The guesses, and for all the rest where it comes from."""
    guessed = {_identity(found): found for found in survey.guessed}
    referenced = {(link.to, name) for link in survey.schema.links for name in link.to_columns}
    return tuple(
        guessed.get(_identity(found), found)
        for table in survey.tables.values()
        for found in _as_given(survey, table, referenced)
    )


def _identity(found: Decision) -> tuple[object, ...]:
    """One column may have links to several tables."""
    return found.table, found.topic, found.columns, found.value if found.topic is Topic.LINK else None


def _as_given(survey: Survey, table: Table, referenced: set[tuple[str, str]]) -> Iterator[Decision]:
    settings, links = survey.settings(table), sorted(survey.links[table.name])
    if table.key:
        is_stated = settings.key is not None or table.implied_by
        yield Decision(table.name, Topic.KEY, table.key, False, _IN_FILE if is_stated else _IN_DATABASE)
    for link in links:
        yield Decision.of_link(link, False, _IN_FILE if _is_in_file(survey, link) else _IN_DATABASE)
    if table.time or table.static:
        basis = "an implied entity has no rows of its own" if table.implied_by else _IN_FILE
        yield Decision(table.name, Topic.TIME, (table.time,) if table.time else (), False, basis)
    linking = {name for link in links for name in link.columns}
    listed = set(table.spelled((*settings.categorical, *settings.numeric, *settings.free_text, *settings.ignore)))
    for column in table.columns:
        joins = column.name in linking or table.key == (column.name,) or (table.name, column.name) in referenced
        kind, evidence = _given_kind(column, joins)
        yield Decision(
            table.name, Topic.KIND, (column.name,), False, _IN_FILE if column.name in listed else evidence, kind
        )


def _given_kind(column: Column, joins: bool) -> tuple[str, str]:
    if column.kind is not None:
        return "ignored" if column.kind is Kind.NONE else column.kind.value, "as the column that it shows"
    if joins:
        return "identifier", "a key or a link"
    if column.type is Type.OTHER:
        return "ignored", "its type is not supported"
    return "date" if column.type.is_moment else "number" if column.type.is_number else "category", "by its type"
