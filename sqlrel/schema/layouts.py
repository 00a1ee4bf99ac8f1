"""What follows for a schema where columns are nested in others, and tables are the items of arrays."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import ITEM, Column, Kind, Layout, Nested, Schema, Table, Type

Place = tuple[str, str]  # a table and a column


def outermost(table: Table) -> Table:
    """The table that holds it, if it is one of items."""
    return outermost(table.layout.parent) if table.layout.parent else table


def as_parent(table: Table) -> Table:
    """All that a layout needs to know of it."""
    return Table(table.name, (), namespace=table.namespace, layout=table.layout)


def carrying(items: Table, parent: Table, names: Iterable[str]) -> Table:
    """The table of items with these columns of its parent too, and all that they need."""
    waiting, added = list(names), dict[str, Column]()
    while waiting:
        column = parent.column(waiting.pop(0))
        if column.name not in {*added, *items.column_names}:
            added[column.name] = replace(column, generated_from=())
            waiting += [name for name in column.inputs if column.computed and name in parent.column_names]
            waiting += [column.late.column] if column.late and column.late.column else []
    return replace(items, columns=(*items.columns, *added.values()))


def with_settings_of_documents(table: Table, ignored: Collection[str]) -> Table:
    """What is said of a column holds for the fields in it."""
    for nested in (each for each in table.layout.fields if each.document.name != ITEM):
        document, column = table.column(nested.document.name), table.column(nested.name)
        kind = Kind.NONE if document.name in ignored else column.kind
        late = column.late or (document.late if document.late and document.late.column != column.name else None)
        table = table.with_column(replace(column, kind=kind, late=late, planned=column.planned or document.planned))
    return table


def nested_readings(schema: Schema) -> Iterator[tuple[Place, Place]]:
    """Each column that is a part or a copy of another, and that other."""
    for table in schema.tables:
        layout, own = table.layout, {each.name for each in table.layout.fields}
        yield from (((table.name, each.name), (table.name, each.document.name)) for each in layout.fields)
        if layout.parent and layout.array:
            for name in (*table.column_names, ITEM):
                yield (table.name, name), (layout.parent.name, layout.array.document.name)
                if name not in {*own, ITEM}:
                    yield (table.name, name), (layout.parent.name, name)


def comes_with_parent(schema: Schema, table: Table) -> bool:
    """Whether its rows are items of rows that a cutoff can hide, or that need no hiding."""
    links = schema.links_from(table.name)
    if not table.layout.parent or not any(link.to == table.layout.parent.name for link in links):
        return bool(table.layout.parent) and any(_lends_time(schema, table, link.to) for link in links)
    parent = schema.table(table.layout.parent.name)
    is_alone = not links[1:] and not schema.links_from(parent.name)
    return bool(parent.time) or parent.static or is_alone or comes_with_parent(schema, parent)


def _lends_time(schema: Schema, table: Table, name: str) -> bool:
    """Items in items that have no key link to the row that holds both."""
    return name == outermost(table).name and bool(schema.table(name).time or schema.table(name).static)


def with_fields_of(table: Table, learned: Table) -> Table:
    """A database's table with a model's fields, whichever keys its documents have now."""
    fields, columns = {each.name: each for each in table.layout.fields}, {each.name: each for each in table.columns}
    if (dating := table.layout.shard_date) in learned.column_names and dating:
        columns.setdefault(dating, Column(dating, Type.DATE))
    for wanted in learned.layout.fields:
        is_flat = wanted.name in columns and wanted.name not in fields and wanted.document.name not in columns
        if not is_flat and (found := _as_held(wanted, table)):
            before = fields.get(wanted.name)
            fields[wanted.name] = found
            if before is None or before.type is not found.type:
                columns[wanted.name] = Column(wanted.name, found.type)
    # A model of flat rows finds its columns in documents, by their whole paths.
    own = {each.name for each in learned.layout.fields}
    paths = {"_".join((each.document.name, *each.keys)): each for each in table.layout.fields}
    for column in (each for each in learned.as_stored().columns if each.name in paths and each.name not in own):
        found = paths[column.name]
        if column.name not in columns or found.name == column.name:
            type = column.type if {column.type, found.type} == {Type.ZONED, Type.TIMESTAMP} else found.type
            fields[column.name] = replace(found, name=column.name, type=type)
            columns[column.name] = replace(columns[found.name], name=column.name, type=type)
    return replace(table, columns=tuple(columns.values()), layout=replace(table.layout, fields=tuple(fields.values())))


def _as_held(wanted: Nested, table: Table) -> Nested | None:
    """None if the table lacks the document. What no struct declares is read as JSON, where an absent key is NULL."""
    name = wanted.document.name.casefold()
    for each in (each for each in table.layout.fields if each.document.name.casefold() == name):
        is_alike = each.type is wanted.type or (each.type.is_number and wanted.type.is_number)
        if each.keys == wanted.keys and is_alike:
            return replace(each, name=wanted.name)
    if name == ITEM:
        return replace(wanted, declared=None) if table.layout.array else None
    documents = (each for each in table.as_stored().columns if each.name.casefold() == name)
    return next((replace(wanted, document=as_document(each), declared=None) for each in documents), None)


def as_document(column: Column) -> Column:
    return Column(column.name, column.type, storage=column.storage)


def held_in(schema: Schema, learned: Table) -> Table:
    """A model's table as this database has it. Its items are found even if every array there is empty."""
    layout = learned.layout
    found = schema.table(learned.name) if learned.name in schema.table_names or not layout.parent else None
    if not (layout.parent and layout.array) or (found and not found.layout.parent):
        assert found
        return with_fields_of(found, learned)
    parent = held_in(schema, layout.parent)
    if not (array := _as_held(layout.array, parent)):
        raise SqlrelError(f"Table {parent.name!r} has no column {layout.array.document.name!r}.")
    known = found.layout if found else Layout()
    if known.array and (known.array.document.name, known.array.keys) == (array.document.name, array.keys):
        array = known.array
    own = {each.name for each in layout.fields}
    columns = tuple(each for each in parent.as_stored().columns if each.name not in own)
    fields = tuple(each for each in known.fields if each.name in own and array is known.array)
    columns += tuple(Column(each.name, each.type) for each in fields)
    bare = Table(learned.name, columns, namespace=learned.namespace)
    return with_fields_of(replace(bare, layout=Layout(fields, parent=as_parent(parent), array=array)), learned)
