"""Lays a schema file's settings over what a database declares."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import combinations

from sqlrel.errors import SqlrelError
from sqlrel.schema.file import Delay, LinkSettings, SchemaFile, TableSettings
from sqlrel.schema.tables import Kind, Late, Link, Schema, Table, Type


def merge_tables(declared: Schema, file: SchemaFile) -> Schema:
    """Applies all but the file's links, which may point at keys that are still to be guessed."""
    tables = {table.name: table for table in declared.tables}
    with _reporting_together(file) as noting_fault:
        for name, settings in file.tables.items():
            with noting_fault():
                table = declared.table(name)
                if settings.skip:
                    tables.pop(table.name, None)
                elif table.name in tables:
                    tables[table.name] = _apply(tables[table.name], settings, file)
    links = tuple(link for link in declared.links if link.table in tables and link.to in tables)
    return replace(declared, tables=tuple(tables.values()), links=links)


def merge_links(schema: Schema, file: SchemaFile) -> Schema:
    """Adds the file's links. Each replaces any that the database declares on the same columns."""
    links, overridden = [], set()
    with _reporting_together(file) as noting_fault:
        for name, settings in table_settings(schema, file).items():
            for entry in settings.links or ():
                with noting_fault():
                    overridden.add((name, frozenset(schema.table(name).spelled(entry.columns))))
                    if entry.to in schema.table_names or entry.to.casefold() not in file.skipped:
                        links.append(_link(schema, schema.table(name), entry))
    kept = (link for link in schema.links if (link.table, frozenset(link.columns)) not in overridden)
    return replace(schema, links=(*kept, *links))


def table_settings(schema: Schema, file: SchemaFile) -> dict[str, TableSettings]:
    """The file's entries for the tables that it keeps, under their stored names."""
    return {schema.table(name).name: settings for name, settings in file.tables.items() if not settings.skip}


@contextmanager
def _reporting_together(file: SchemaFile) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Gathers a fault per table or link into one error."""
    faults: list[str] = []

    @contextmanager
    def noting_fault() -> Iterator[None]:
        try:
            yield
        except SqlrelError as error:
            faults.append(f"{file.name}: {error}")

    yield noting_fault
    if faults:
        raise SqlrelError("\n".join(faults))


def _apply(table: Table, settings: TableSettings, file: SchemaFile) -> Table:
    if settings.key is not None:
        table = replace(table, key=table.spelled(settings.key))
    if settings.time is False:
        table = replace(table, time=None, static=True)
    elif isinstance(settings.time, str):
        table = replace(table, time=time_column(table, settings.time, "time"))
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


def _link(schema: Schema, table: Table, entry: LinkSettings) -> Link:
    parent = schema.table(entry.to)
    columns = table.spelled(entry.columns)
    to_columns = parent.spelled(entry.to_columns or parent.key)
    link = Link(table.name, columns, parent.name, to_columns, entry.at_cutoff)
    if not to_columns:
        raise SqlrelError(f"{table.name} links to {parent.name}, which has no key. Give it one, or set to_columns.")
    if len(columns) != len(to_columns):
        raise SqlrelError(f"The link {link} needs as many columns on one side as on the other; set to_columns.")
    return link
