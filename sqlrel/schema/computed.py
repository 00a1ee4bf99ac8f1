"""Adds to a schema what the database does not hold as such: computed columns, versions and implied entities."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.schema.layouts import with_fields_of
from sqlrel.schema.tables import (
    Column,
    Computation,
    Computed,
    Constant,
    Kind,
    Link,
    Origin,
    Schema,
    Table,
    TimeUnit,
    Type,
    Versions,
)

_MAX_NAME_BYTES = 60


def computed(rule: Computation, inputs: Iterable[Column], *constants: Constant) -> Computed:
    """Of its inputs it keeps only what says how to read them."""
    bare = (
        Column(c.name, c.type, c.kind if c.kind is Kind.NUMBER else None, storage=c.storage, computed=c.computed)
        for c in inputs
    )
    return Computed(rule, tuple(bare), constants)


def with_missing(table: Table, name: str, words: Sequence[Constant]) -> Table:
    """The column reads as NULL where it holds one of the words that its type can hold."""
    column = table.column(name)
    fitting = [each for word in words for each in _as_type(word, column.type)]
    return table.with_column(_filtered(column, Computation.MISSING, *fitting)) if fitting else table


def without_rows_of(table: Table, name: str, identifiers: Sequence[Constant]) -> Table:
    """These identifiers stand for nobody, so the table is read without their rows."""
    column = table.column(name)
    if not (fitting := [each for word in identifiers for each in _as_type(word, column.type)]):
        return table
    column = _filtered(column, Computation.MISSING, *fitting)
    assert column.computed
    marked = replace(column.computed, inputs=(replace(column.computed.inputs[0], kind=Kind.NONE),))
    return table.with_column(replace(column, computed=marked))


def row_filters(table: Table) -> list[Computed]:
    """What `without_rows_of` has set. The kind of their input tells them from values that merely read as missing."""
    rules = [column.computed for column in table.columns if column.computed]
    for how in rules:
        rules += [each.computed for each in how.inputs if each.computed]
    return list(
        dict.fromkeys(how for how in rules if how.rule is Computation.MISSING and how.inputs[0].kind is Kind.NONE)
    )


def with_expression(table: Table, wanted: str, type: Type, expression: exp.Expr) -> tuple[Table, str]:
    """Adds a derived column unless the table has it already, and names it."""
    inputs = [table.column(name) for name in sorted({each.name for each in expression.find_all(exp.Column)})]
    how = computed(Computation.SQL, inputs, expression.sql("duckdb"))
    if known := next((c.name for c in table.columns if c.computed and c.computed.constants == how.constants), None):
        return table, known
    added = Column(free_name(wanted, table.column_names), type, computed=how)
    return replace(table, columns=(*table.columns, added)), added.name


def without_placeholders(table: Table, name: str, limit: float) -> Table:
    """The column reads as NULL at or below the limit, which for a moment is in seconds since 1970."""
    return table.with_column(_filtered(table.column(name), Computation.ABOVE, limit))


def _filtered(column: Column, rule: Computation, *constants: Constant) -> Column:
    return replace(column, type=_unzoned(column.type), storage=None, computed=computed(rule, [column], *constants))


def _unzoned(type: Type) -> Type:
    """A computed moment is in UTC."""
    return Type.TIMESTAMP if type is Type.ZONED else type


def _as_type(word: Constant, type: Type) -> Iterator[Constant]:
    with suppress(ValueError, OverflowError):
        if type is Type.TEXT:
            yield str(word)
        elif type.is_moment and isinstance(word, str):
            yield datetime.fromisoformat(word).isoformat(" ")
        elif type.is_number:
            yield int(word) if float(word) == int(float(word)) and "." not in str(word) else float(word)


def with_unit(table: Table, name: str, unit: TimeUnit) -> Table:
    """A column of numbers reads as the moments that they stand for."""
    column = table.column(name)
    if column.type.is_moment:  # the source has read it as one already
        return table
    if not (column.type.is_number or column.type is Type.TEXT):
        raise SqlrelError(f"{table.name}.{column.name} is of type {column.type}, so it cannot count {unit}.")
    type = Type.DATE if unit in (TimeUnit.DAYS, TimeUnit.YYYYMMDD) else Type.TIMESTAMP
    kind, how = Kind.NONE if column.kind is Kind.NONE else None, computed(Computation.UNIT, [column], unit.value)
    return table.with_column(replace(column, type=type, kind=kind, storage=None, computed=how, unit=None))


def dated_by_parts(table: Table, names: Sequence[str]) -> Table:
    """Its time is put together from a date, or a year, a month and a day; and then perhaps a time of day."""
    parts = [table.column(name) for name in names]
    n_date_parts = 3 if len(parts) > 2 else 1
    day, clock = parts[:n_date_parts], parts[n_date_parts:]
    is_day = all(each.type.is_number for each in day) if day[1:] else day[0].type.is_moment
    if not is_day or clock[1:] or any(each.type not in (Type.TEXT, Type.OTHER) for each in clock):
        found = ", ".join(f"{each.name} is of type {each.type}" for each in parts)
        raise SqlrelError(
            f"The time of {table.name!r} must list a date, or a year, a month and a day as numbers, and then perhaps "
            f"a time of day such as 15:04; but {found}. Compute any other time under derived."
        )
    for part in (each for each in parts if not each.type.is_number):
        table = table.with_column(replace(part, kind=Kind.NONE))
    name = free_name("_".join(each.name for each in parts), table.column_names)
    time = Column(name, Type.TIMESTAMP if clock else Type.DATE, computed=computed(Computation.PARTS, parts))
    return replace(table, columns=(*table.columns, time), time=name)


def with_typed_reference(table: Table, name: str, type_column: str, value: Constant) -> tuple[Table, str]:
    """For a polymorphic link: adds a column that is the reference where the type has this value, and names it."""
    reference, selector = table.column(name), table.column(type_column)
    if selector.type not in (Type.TEXT, Type.INTEGER) or not (fitting := list(_as_type(value, selector.type))):
        raise SqlrelError(f"{table.name}.{selector.name} is of type {selector.type}, and cannot equal {value!r}.")
    how = computed(Computation.WHERE, [reference, selector], *fitting)
    if known := next((each.name for each in table.columns if each.computed == how), None):
        return table, known
    added = Column(free_name(f"{reference.name} ({value})", table.column_names), reference.type, computed=how)
    table = table.with_column(replace(reference, kind=reference.kind or Kind.NONE))
    return replace(table, columns=(*table.columns, added)), added.name


def stated_columns(table: Table, link: Link) -> tuple[tuple[str, ...], dict[str, Constant]]:
    """The link's columns as they are stored and, if it is polymorphic, the type for which it holds."""
    how = table.column(link.columns[0]).computed
    if not how or how.rule is not Computation.WHERE:
        return link.columns, {}
    return (how.inputs[0].name, *link.columns[1:]), {how.inputs[1].name: how.constants[0]}


def with_versions(table: Table, of: Sequence[str], start: str, end: str | None) -> Table:
    if end and table.column(end).type.is_moment != table.column(start).type.is_moment:
        raise SqlrelError(f"Of {table.name}.{start} and {end}, one is a number. Give its unit under time_units.")
    return replace(table, time=start, static=False, versions=Versions(table.spelled(of), end, counts_once=True))


def with_entity(schema: Schema, name: str, key: str, holders: Sequence[tuple[str, str]]) -> Schema:
    """Adds a table of the different values in these (table, column) pairs, and a link from each."""
    columns = [schema.table(table).column(column) for table, column in holders]
    for (table, _), column in zip(holders, columns, strict=True):
        is_alike = column.type is columns[0].type or (column.type.is_number and columns[0].type.is_number)
        if not is_alike or not (column.type.is_number or column.type is Type.TEXT):
            raise SqlrelError(
                f"{table}.{column.name} is of type {column.type}, but the columns that imply {name!r} must be all "
                "numbers or all text. Cast it under derived."
            )
    type = Type.REAL if any(each.type is Type.REAL for each in columns) else columns[0].type
    origins = tuple(_origin(schema.table(table), column) for table, column in holders)
    entity = Table(name, (Column(key, type),), (key,), static=True, implied_by=origins)
    links = [Link(table, (column,), name, (key,)) for table, column in holders]
    return replace(schema, tables=(*schema.tables, entity), links=(*schema.links, *links))


def _origin(table: Table, column: str, time: str | None = None) -> Origin:
    return Origin(table.name, table.namespace, table.column(column), table.column(time) if time else None, table.layout)


def with_first_sight(schema: Schema, name: str) -> Schema:
    """Dates an implied entity by the first row that names it, as until then nobody knows of it."""
    entity = schema.table(name)
    holders = [(schema.table(link.table), link.columns[0]) for link in schema.links if link.to == name]
    types = {_unzoned(table.column(table.time).type) if table.time else Type.OTHER for table, _ in holders}
    if not (all(each.is_moment for each in types) or all(each.is_number for each in types)):
        origins = tuple(_origin(table, column) for table, column in holders)
        return schema.with_table(replace(entity, static=False, implied_by=origins))
    type = next(iter(types)) if len(types) == 1 else Type.REAL if Type.REAL in types else Type.TIMESTAMP
    first = Column(free_name("first_seen", entity.column_names), type, computed=Computed(Computation.FIRST_SEEN, ()))
    origins = tuple(_origin(table, column, table.time) for table, column in holders)
    dated = replace(entity, columns=(*entity.columns, first), time=first.name, static=False, implied_by=origins)
    return schema.with_table(dated)


def as_held(column: Column, table: Table) -> Column:
    """A model's column, read from stored columns that are typed and stored as this table of a database has them."""
    if how := column.computed:
        return replace(column, computed=replace(how, inputs=tuple(as_held(each, table) for each in how.inputs)))
    found = table.as_stored().column(column.name)
    if found.type is not column.type and not (found.type.is_number and column.type.is_number):
        raise SqlrelError(f"{table.name}.{column.name} was of type {column.type}, and is now of type {found.type}.")
    return replace(column, type=found.type, storage=found.storage)


def shaped_like(table: Table, learned: Table) -> Table:
    """A database's table, read as a model reads one of that shape, whatever the schema file now says."""
    table = with_fields_of(table, learned)
    columns = {column.name.casefold(): column for column in table.columns}
    for column in learned.columns:
        if column.computed or columns.get(column.name.casefold(), column).computed:
            with suppress(SqlrelError):  # the table may hold the result itself, or the model may not need it
                columns[column.name.casefold()] = as_held(column, table)
    return replace(table, columns=tuple(columns.values()))


def each_once(table: Table) -> Table:
    """What a versioned table holds versions of."""
    assert table.versions
    [key] = table.versions.of
    column = Column(key, table.column(key).type)
    return Table(table.name, (column,), (key,), namespace=table.namespace, implied_by=(_origin(table, key),))


def free_name(wanted: str, taken: Iterable[str]) -> str:
    folded, short = set(map(str.casefold, taken)), wanted.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip()
    names = (short, *(f"{short}_{n}" for n in range(2, len(folded) + 2)))
    return next(name for name in names if name.casefold() not in folded)
