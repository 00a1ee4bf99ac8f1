"""Turns what was found into a schema file for the user to edit."""

from collections import defaultdict
from dataclasses import replace

from sqlrel.discovery.advice import link_entry
from sqlrel.discovery.decisions import Decision, Discovery, Topic
from sqlrel.discovery.survey import is_view
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.tables import Computation, Kind, Schema, Table, TimeUnit
from sqlrel.schema.writer import schema_file_text

_HEADING = (
    "A schema file for sqlrel. Check each guess, edit freely, and pass the file with --schema.",
    "Columns under categorical, numeric, free_text or ignore are used so, and the others as their type suggests.",
    "skip = true leaves a table out.",
)
_LISTS = {Kind.CATEGORY: "categorical", Kind.NUMBER: "numeric", Kind.TEXT: "free_text", Kind.NONE: "ignore"}
_OPTIONS = {Topic.KEY: "key", Topic.LINK: "links", Topic.TIME: "time"}
_UNDATED = 'No time. Set time = "COLUMN" if one says when a row became known, or time = false if rows never change.'


def draft_schema_file(discovery: Discovery, given: SchemaFile) -> str:
    """All that the given file says, and each guess with its evidence. It reads back as the same schema."""
    schema = discovery.schema
    stored = {name.casefold(): name for name in schema.table_names}
    entries = {
        name if name in schema.table_names else stored.get(name.casefold(), name): settings
        for name, settings in given.tables.items()
    }
    guesses: dict[str, list[Decision]] = defaultdict(list)
    for decision in discovery.decisions:
        if decision.guessed:
            guesses[decision.table].append(decision)
    comments: dict[tuple[str, str], list[str]] = defaultdict(list)
    for ambiguity in discovery.ambiguities:
        comments[ambiguity.table, "key"].append(f"CHECK: {ambiguity.message}")
    for table in schema.tables:
        if table.implied_by:
            entries.setdefault(table.name, TableSettings(implied_by=table.key[0]))
            comments[table.name, "implied_by"] += [f"guessed: {each.evidence}" for each in guesses[table.name]]
            continue
        # An entry would make a view part of every task.
        if is_view(table) and table.name not in entries and not guesses[table.name]:
            continue
        entries[table.name] = _completed(schema, table, entries.get(table.name, TableSettings()), guesses[table.name])
        for decision in guesses[table.name]:
            option = _OPTIONS.get(decision.topic) or _list_of(table, decision)
            comments[table.name, option].append(f"guessed, {', '.join(decision.columns)}: {decision.evidence}")
        if not (table.time or table.static) and any(column.type.is_moment for column in table.columns):
            comments[table.name, "time"].append(_UNDATED)
    return schema_file_text(replace(given, tables=entries), _HEADING, comments)


def _list_of(table: Table, decision: Decision) -> str:
    kind = table.column(decision.columns[0]).kind
    return _LISTS[kind] if kind else "time_units"


def _completed(schema: Schema, table: Table, given: TableSettings, guesses: list[Decision]) -> TableSettings:
    settings = replace(given, key=table.key)
    derived = {
        c.name: str(c.computed.constants[0]) for c in table.columns if c.computed and c.computed.rule is Computation.SQL
    }
    stated = {name.casefold() for name in given.derived}
    added = {name: text for name, text in derived.items() if name.casefold() not in stated}
    settings = replace(settings, derived={**given.derived, **added})
    how = table.column(table.time).computed if table.time else None
    if versions := table.versions:
        settings = replace(settings, time=None, versions_of=versions.of, valid_from=table.time, valid_to=versions.until)
    elif how and how.rule is Computation.PARTS:
        settings = replace(settings, time=tuple(part.name for part in how.inputs))
    elif table.time:
        settings = replace(settings, time=table.time)
    if given.links is None:
        settings = replace(settings, links=tuple(link_entry(schema, link) for link in schema.links_from(table.name)))
    for decision in guesses:
        if decision.topic is not Topic.KIND:
            continue
        if (option := _list_of(table, decision)) == "time_units":
            settings = replace(settings, time_units={**settings.time_units, decision.columns[0]: TimeUnit.YYYYMMDD})
        else:
            settings = replace(settings, **{option: (*getattr(settings, option), *decision.columns)})  # type: ignore[arg-type]
    return settings
