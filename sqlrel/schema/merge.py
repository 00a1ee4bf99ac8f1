"""Lays a schema file's settings over what a database declares."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import combinations

from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema import computed, layouts
from sqlrel.schema.file import Delay, LinkSettings, SchemaFile, TableSettings
from sqlrel.schema.tables import Kind, Late, Link, Schema, Table, Type

_MAX_FAULTS = 10

Derive = Callable[[Table, str, str], Table]  # adds a column, given its name and its SQL


def merge_tables(declared: Schema, file: SchemaFile, derive: Derive | None = None) -> Schema:
    """Applies all but the file's links, which may point at keys that are still to be guessed."""
    tables = {table.name: table for table in declared.tables}
    with _reporting_together(file) as noting_fault:
        for name, settings in file.tables.items():
            with noting_fault():
                if settings.implied_by:
                    if name.casefold() in map(str.casefold, tables):
                        raise SqlrelError(f"The database has a table {name!r}. Give the implied one another name.")
                    if settings != TableSettings(settings.implied_by, skip=settings.skip):
                        raise SqlrelError(f"{name!r} has no rows to describe. Keep only implied_by under it.")
                    continue
                table = declared.table(name)
                if settings.skip:
                    tables.pop(table.name, None)
                elif table.name in tables:
                    table = _with_parents_columns(declared, tables[table.name], settings)
                    table = _apply(_with_computed(table, settings, derive), settings, file)
                    tables[table.name] = layouts.with_settings_of_documents(table, table.spelled(settings.ignore))
        tables = {name: table for name, table in tables.items() if not _is_withheld(table, declared, file)}
    links = tuple(link for link in declared.links if link.table in tables and link.to in tables)
    return replace(declared, tables=tuple(tables.values()), links=links)


def _with_parents_columns(declared: Schema, table: Table, settings: TableSettings) -> Table:
    """A table of items gets those columns of the rows above it that its entry names, as a drafted one does."""
    said, above = repr(settings), table
    while above.layout.parent:
        above = declared.table(above.layout.parent.name)
        named = [name for name in above.column_names if re.search(rf"(?<!\w){re.escape(name)}(?![\w=])", said)]
        table = layouts.carrying(table, above, named)
    return table


def _is_withheld(table: Table, declared: Schema, file: SchemaFile) -> bool:
    """Whether its rows are the items of a table that is skipped, or of a column that is ignored or late."""
    if not (table.layout.parent and table.layout.array):
        return False
    parent = declared.table(table.layout.parent.name)
    entries = (each for name, each in file.tables.items() if name.casefold() == parent.name.casefold())
    entry = next(entries, TableSettings())
    is_listed = table.layout.array.document.name.casefold() in map(str.casefold, (*entry.ignore, *entry.late))
    return entry.skip or is_listed or _is_withheld(parent, declared, file)


def merge_links(schema: Schema, file: SchemaFile) -> Schema:
    """Adds the file's links. Each replaces any that the database declares on the same columns."""
    links, overridden = [], set()
    holders = {name.casefold(): list[tuple[str, str]]() for name in file.implied}
    with _reporting_together(file) as noting_fault:
        for name, settings in table_settings(schema, file).items():
            for entry in settings.links or ():
                with noting_fault():
                    overridden.add((name, frozenset(schema.table(name).spelled(entry.columns))))
                    table, columns = _referencing(schema.table(name), entry)
                    schema = schema.with_table(table)
                    if entry.to.casefold() in holders:
                        if columns[1:]:
                            raise SqlrelError(f"{name} must link to the implied {entry.to!r} by one column.")
                        holders[entry.to.casefold()].append((name, columns[0]))
                    elif entry.to in schema.table_names or entry.to.casefold() not in file.skipped:
                        links.append(_link(schema, name, columns, entry))
        kept = (link for link in schema.links if (link.table, frozenset(link.columns)) not in overridden)
        schema = replace(schema, links=(*kept, *links))
        for name, settings in file.tables.items():
            if settings.implied_by and not settings.skip:
                with noting_fault():
                    schema = _with_implied(schema, name, settings.implied_by, holders[name.casefold()])
    return schema


def holders_of(schema: Schema, column: str) -> list[tuple[str, str]]:
    """The tables that have a column of this name which is in no link, with its spelling there. Views are not run."""
    linked = {(link.table, *link.columns) for link in schema.links}
    return [
        (table.name, each.name)
        for table in schema.tables
        if not table.implied_by and not table.repeats_others
        for each in table.columns
        if each.name.casefold() == column.casefold() and (table.name, each.name) not in linked
    ]


def identifier_pattern(name: str) -> re.Pattern[str]:
    """Matches the letters, in lower case, of a column that is named as the identifier of such things."""
    noun = re.sub(r"[\W_]", "", name).casefold()
    nouns = "|".join({noun, noun.removesuffix("s"), noun.removesuffix("es"), re.sub("ies$", "y", noun)})
    return re.compile(f"{noun}|({nouns})(id|uuid|key|no|number|code)")


def implying_column(schema: Schema, name: str) -> str | None:
    """For a name that is no table's, the column that identifies such things: customer_id for customers."""
    if name.casefold() in map(str.casefold, (*schema.table_names, *schema.left_out)):
        return None
    pattern = identifier_pattern(name)
    names = sorted(
        {each for table in schema.tables for each in table.column_names}, key=lambda each: (each != name, each)
    )
    return next((each for each in names if pattern.fullmatch(re.sub(r"[\W_]", "", each).casefold())), None)


def _with_implied(schema: Schema, name: str, column: str, linking: list[tuple[str, str]]) -> Schema:
    if not (holders := sorted({*linking, *holders_of(schema, column)})):
        known = {each for table in schema.tables for each in table.column_names} - {column}
        raise SqlrelError(f"No table has an unlinked column {column!r} to imply {name!r}; {suggest(column, known)}")
    key = next((each for _, each in holders if each.casefold() == column.casefold()), column)
    return computed.with_entity(schema, name, key, holders)


def table_settings(schema: Schema, file: SchemaFile) -> dict[str, TableSettings]:
    """The file's entries for the tables that it keeps, under their stored names."""
    stored = {name: each for name, each in file.tables.items() if not each.skip and not each.implied_by}
    return {schema.table(name).name: settings for name, settings in stored.items()}


@contextmanager
def _reporting_together(file: SchemaFile) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Gathers a fault per table or link into one error."""
    faults: list[str] = []

    @contextmanager
    def noting_fault() -> Iterator[None]:
        try:
            yield
        except SqlrelError as error:
            if len(faults) == _MAX_FAULTS:
                raise SqlrelError("\n".join([*faults, "There are more faults; fix these first."])) from None
            faults.append(f"{file.name}: {error}")

    yield noting_fault
    if faults:
        raise SqlrelError("\n".join(faults))


def _with_computed(table: Table, settings: TableSettings, derive: Derive | None) -> Table:
    """Words that mean missing come first, then units, and then the derived columns, which see both."""
    for name in table.column_names if isinstance(settings.missing, tuple) else settings.missing:
        if words := settings.missing_in(name):
            table = computed.with_missing(table, name, words)
    for name, unit in settings.time_units.items():
        table = computed.with_unit(table, name, unit)
    numeric = set(map(str.casefold, settings.numeric))
    for name, text in settings.derived.items():
        assert derive
        for column in (each for each in table.columns if each.name.casefold() in numeric):
            table = table.with_column(replace(column, kind=Kind.NUMBER))
        table = derive(table, name, text)
    for entry in (each for each in settings.links or () if each.where):
        table, _ = _referencing(table, entry)
    return computed.dated_by_parts(table, settings.time) if isinstance(settings.time, tuple) else table


def _versioned(table: Table, settings: TableSettings) -> Table:
    if not (settings.versions_of and settings.valid_from):
        raise SqlrelError(
            f'A versioned table needs both versions_of = "COLUMN", which says what each row of {table.name!r} is a '
            'version of, and valid_from = "COLUMN".'
        )
    start = time_column(table, settings.valid_from, "start of a version")
    if settings.time is not None and table.time != start:
        raise SqlrelError(f"The versions in {table.name!r} are dated by valid_from. Take out time.")
    end = settings.valid_to and time_column(table, settings.valid_to, "end of a version")
    return computed.with_versions(table, settings.versions_of, start, end)


def _apply(table: Table, settings: TableSettings, file: SchemaFile) -> Table:
    if settings.key is not None:
        table = replace(table, key=table.spelled(settings.key))
    if settings.time is False:
        table = replace(table, time=None, static=True)
    elif isinstance(settings.time, str):
        table = replace(table, time=time_column(table, settings.time, "time"))
    if settings.versions_of or settings.valid_from or settings.valid_to:
        table = _versioned(table, settings)
    if settings.symmetric:
        table = replace(table, symmetric=_symmetric(table, settings.symmetric))
    uses = {"categorical": settings.categorical, "numeric": settings.numeric, "free_text": settings.free_text}
    for one, other in combinations(uses, 2):
        if both := set(table.spelled(uses[one])) & set(table.spelled(uses[other])):
            raise SqlrelError(f"{table.name}.{min(both)} is listed as both {one} and {other}; keep one.")
    for kind, names in zip(
        (Kind.CATEGORY, Kind.NUMBER, Kind.TEXT, Kind.NONE), (*uses.values(), settings.ignore), strict=True
    ):
        for column in map(table.column, names):
            is_unfit = (
                column.type is not Type.TEXT
                if kind is Kind.TEXT
                else column.type.is_moment or column.type is Type.OTHER
            )
            if kind is not Kind.NONE and is_unfit:
                raise SqlrelError(f"{table.name}.{column.name} is of type {column.type}, and cannot be a {kind}.")
            table = table.with_column(replace(column, kind=kind))
    ignored = {name for name in table.spelled(settings.ignore) if table.column(name).type is not Type.OTHER}
    for column in (each for each in table.columns if each.kind is None and ignored.intersection(each.generated_from)):
        table = table.with_column(replace(column, kind=Kind.NONE))
    table.spelled(settings.trusted)
    for column in map(table.column, settings.planned):
        table = table.with_column(replace(column, planned=True))
    for name, entry in settings.late.items():
        table = table.with_column(replace(table.column(name), late=_late(table, name, entry, file)))
    return table


def time_column(table: Table, name: str, role: str) -> str:
    column = table.column(name)
    if not (column.type.is_moment or column.type.is_number):
        raise SqlrelError(
            f"{table.name}.{column.name} cannot be the {role}: it is of type {column.type}. "
            "Use a date, a timestamp or a number, or cast the column in a view."
        )
    return column.name


def _symmetric(table: Table, names: tuple[str, ...]) -> tuple[str, ...]:
    pair = table.spelled(names)
    if len(set(pair)) != 2 or len(pair) != 2 or len({table.column(name).type for name in pair}) != 1:
        raise SqlrelError(f"symmetric in {table.name!r} must list two columns of one type, the two ends of a row.")
    return pair


def _late(table: Table, name: str, entry: str | Delay, file: SchemaFile) -> Late:
    if isinstance(entry, str):
        return Late(column=time_column(table, entry, f"time at which {name} becomes known"))
    is_task_table = (file.task.table or "").casefold() == table.name.casefold()
    time = table.time or (file.task.cutoff if is_task_table else None)
    if not isinstance(time, str):
        raise SqlrelError(f'{table.name}.{name} is late "after" its row\'s time; give the table one: time = "...".')
    if entry.has_unit != table.column(time).type.is_moment:
        spelling = "a plain number, such as after = 1" if entry.has_unit else 'a unit, such as after = "7 days"'
        raise SqlrelError(f"{table.name}.{time} is of type {table.column(time).type}, so {name} needs {spelling}.")
    return Late(after=entry.amount)


def _referencing(table: Table, entry: LinkSettings) -> tuple[Table, tuple[str, ...]]:
    first, *rest = table.spelled(entry.columns)
    for type_column, value in entry.where.items():
        table, first = computed.with_typed_reference(table, first, type_column, value)
    return table, (first, *rest)


def _link(schema: Schema, name: str, columns: tuple[str, ...], entry: LinkSettings) -> Link:
    table, parent = schema.table(name), schema.table(entry.to)
    # A link to a versioned table means the thing itself, unless it is named for the key of one version.
    names_a_version = [*map(str.casefold, columns)] == [*map(str.casefold, parent.key)]
    usual = parent.versions.of if parent.versions and not names_a_version else parent.key
    to_columns = parent.spelled(entry.to_columns or usual)
    link = Link(table.name, columns, parent.name, to_columns, entry.at_cutoff)
    if not to_columns:
        raise SqlrelError(f"{table.name} links to {parent.name}, which has no key. Give it one, or set to_columns.")
    if len(columns) != len(to_columns):
        raise SqlrelError(f"The link {link} needs as many columns on one side as on the other; set to_columns.")
    return link
