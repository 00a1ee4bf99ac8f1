"""Lays a schema file's settings over what a database declares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.schema.file import Delay, LinkSettings, SchemaFile, TableSettings
from sqlrel.schema.tables import Kind, Late, Link, Schema, Table, Type


def merge(declared: Schema, file: SchemaFile) -> Schema:
    """The schema to learn with. All the file's faults are reported together, one per table or link."""
    faults: list[str] = []

    @contextmanager
    def noting_faults() -> Iterator[None]:
        try:
            yield
        except SqlrelError as error:
            faults.append(f"{file.name}: {error}")

    schema = declared
    described: dict[str, TableSettings] = {}
    for name, settings in file.tables.items():
        with noting_faults():
            table = schema.table(name)
            schema = schema.with_table(table if settings.skip else _apply(table, settings, file))
            described[table.name] = settings
    if not faults:  # links default to keys, so a fault above would echo here
        for name, settings in described.items():
            for entry in () if settings.skip else settings.links or ():
                with noting_faults():
                    schema = _add_link(schema, declared, schema.table(name), entry)
    if faults:
        raise SqlrelError("\n".join(faults))
    return schema.keeping({name for name in schema.table_names if not described.get(name, TableSettings()).skip})


def _apply(table: Table, settings: TableSettings, file: SchemaFile) -> Table:
    if settings.key is not None:
        table = replace(table, key=table.spelled(settings.key))
    if settings.time is False:
        table = replace(table, time=None, static=True)
    elif isinstance(settings.time, str):
        table = replace(table, time=time_column(table, settings.time, "time"))
    if settings.symmetric:
        table = replace(table, symmetric=_symmetric(table, settings.symmetric))
    if both := set(table.spelled(settings.categorical)) & set(table.spelled(settings.numeric)):
        raise SqlrelError(f"{table.name}.{min(both)} is listed as both categorical and numeric; keep one.")
    listed = ((Kind.CATEGORY, settings.categorical), (Kind.NUMBER, settings.numeric), (Kind.NONE, settings.ignore))
    for kind, names in listed:
        for column in map(table.column, names):
            if kind is not Kind.NONE and (column.type.is_moment or column.type is Type.OTHER):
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


def _add_link(schema: Schema, declared: Schema, table: Table, entry: LinkSettings) -> Schema:
    parent = schema.table(entry.to)
    columns = table.spelled(entry.columns)
    to_columns = parent.spelled(entry.to_columns or parent.key)
    link = Link(table.name, columns, parent.name, to_columns, entry.at_cutoff)
    if not to_columns:
        raise SqlrelError(f"{table.name} links to {parent.name}, which has no key. Give it one, or set to_columns.")
    if len(columns) != len(to_columns):
        raise SqlrelError(f"The link {link} needs as many columns on one side as on the other; set to_columns.")
    overridden = [old for old in declared.links_from(table.name) if set(old.columns) == set(columns)]
    return replace(schema, links=(*(old for old in schema.links if old not in overridden), link))
