"""Makes a column of each value in a struct or in JSON, and a table of the items of each array."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import dropwhile

import pyarrow as pa

from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.computed import free_name
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.layouts import as_document, as_parent
from sqlrel.schema.tables import ITEM, Column, Kind, Layout, Nested, Table, Type
from sqlrel.sources.reader import full_name
from sqlrel.sources.reshaping.documents import MAX_DEPTH, MAX_KEYS, Keys, holding_json, places_in, sample_of, typed
from sqlrel.sql import nodes
from sqlrel.sql.layouts import stored_rows

_MAX_FIELDS = 500  # in one table
_MAX_ARRAY_DEPTH = 2
_TYPES = {
    Type.INTEGER: (pa.types.is_integer,),
    Type.REAL: (pa.types.is_floating, pa.types.is_decimal),
    Type.BOOLEAN: (pa.types.is_boolean,),
    Type.TEXT: (pa.types.is_string, pa.types.is_large_string, pa.types.is_dictionary),
    Type.DATE: (pa.types.is_date,),
    Type.TIMESTAMP: (pa.types.is_timestamp,),
}
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


@dataclass
class Unnesting:
    """`unused` gets the reason for each column, or part of one, that nothing can be read from."""

    session: Session
    settings: SchemaFile
    taken: set[str]  # the names of tables
    unused: dict[tuple[str, str, Keys], str] = field(default_factory=dict)

    def tables(self, table: Table) -> list[Table]:
        """The table with its nested columns, and then the tables of its arrays."""
        entry = entry_of(self.settings, table.name)
        as_given = set(map(str.casefold, (*entry.text, *entry.categorical, *entry.free_text, *table.key)))
        texts = [c.name for c in table.columns if c.type is Type.TEXT and c.name.casefold() not in as_given]
        others = [c.name for c in table.columns if c.type is Type.OTHER]
        try:
            json = holding_json(self.session, table, texts, _context(table))
            types = self._types(table, others)
            documents = [as_document(c) for c in table.columns if c.name in json or c.name in types]
            return self._unnested(table, [(each, types.get(each.name)) for each in documents], set(), 0)
        except SqlrelError as error:
            self.unused |= {(table.name, name, ()): str(error).rstrip(".") for name in others}
            return [table]

    def _types(self, table: Table, names: list[str]) -> dict[str, pa.DataType]:
        if not names:
            return {}
        query = nodes.select(
            {f"c{i}": nodes.column("t", name) for i, name in enumerate(names)},
            stored_rows(self.session.dialect, table, "t", names),
            limit=0,
        )
        return dict(zip(names, self.session.fetch(query, _context(table)).schema.types, strict=True))

    def _unnested(
        self, table: Table, documents: list[tuple[Column, pa.DataType | None]], reserved: set[str], depth: int
    ) -> list[Table]:
        """`reserved` has the names of the columns above, which a table of items may come to repeat."""
        found = [each for document, kind in documents for each in self._places(table, document, (), kind)]
        arrays = [(nested, kind) for nested, kind in found if nested.type is Type.OTHER]
        scalars = [nested for nested, _ in found if nested.type is not Type.OTHER]
        for each in scalars[_MAX_FIELDS:]:
            self._leave_out(table, each.document, (), f"its fields past the table's first {_MAX_FIELDS}")
        scalars = scalars[:_MAX_FIELDS]
        as_text = set(map(str.casefold, entry_of(self.settings, table.name).text))
        scalars = self._named(table, scalars, reserved)
        untyped = [each for each in scalars if not each.declared and each.name.casefold() not in as_text]
        fields = {each.name: each for each in (*scalars, *typed(self.session, table, untyped, _context(table)))}
        kept = [each for each in fields.values() if not self._is_read_already(table, each)]
        table = _with_fields(table, kept, {nested.document.name for nested, _ in found})
        below = (each for array, kind in arrays for each in self._items(table, array, kind, reserved, depth + 1))
        return [table, *below]

    def _is_read_already(self, table: Table, nested: Nested) -> bool:
        """Whether it is the text behind a date or a number that JSON Lines has given a column of its own."""
        name = "_".join((nested.document.name, *nested.keys))
        later = list(dropwhile(lambda each: each != nested.document.name, table.column_names))[1:]
        if nested.type is not Type.TEXT or name not in later or table.column(name).type is Type.TEXT:
            return False
        both = _with_fields(table, [nested], set())
        known = (nodes.call("count", nodes.column("t", each)) for each in (name, nested.name))
        source = stored_rows(self.session.dialect, both, "t", [name, nested.name])
        [(n_read, n_texts)] = self.session.rows(nodes.select(dict(zip("ab", known, strict=True)), source))
        return bool(nested.keys and not nested.declared and n_read <= n_texts)

    def _named(self, table: Table, fields: list[Nested], reserved: set[str]) -> list[Nested]:
        taken, named = {*reserved, *table.column_names, ITEM}, []
        array = table.layout.array
        for each in fields:
            name = _words(table, each) or "value"
            if array and name.casefold() in map(str.casefold, reserved):
                name = f"{array.name}_{name}"
            named.append(replace(each, name=free_name(name.strip() or "value", taken)))
            taken.add(named[-1].name)
        return named

    def _items(
        self, parent: Table, array: Nested, kind: pa.DataType | None, reserved: set[str], depth: int
    ) -> list[Table]:
        if depth > _MAX_ARRAY_DEPTH:
            self._leave_out(parent, array.document, array.keys, f"arrays nested over {_MAX_ARRAY_DEPTH} deep")
            return []
        if array.document.name.casefold() in map(str.casefold, entry_of(self.settings, parent.name).late):
            self._leave_out(parent, array.document, array.keys, "an array that is late")
            return []
        words = _words(parent, array) or "items"
        beside = [name.removeprefix(full_name(parent.namespace, " ")[:-1]) for name in self.taken]
        name = full_name(parent.namespace, free_name(f"{parent.stored_name}_{words}", beside))
        self.taken.add(name)
        layout = Layout(parent=as_parent(parent), array=replace(array, name=words))
        items = Table(name, (), namespace=parent.namespace, layout=layout)
        tables = self._unnested(items, [(Column(ITEM, Type.OTHER), kind)], {*reserved, *parent.column_names}, depth)
        if not tables[0].columns:  # its items hold nothing but arrays, or nothing at all
            tables[0] = _with_fields(tables[0], [Nested("value", Column(ITEM, Type.OTHER), (), Type.TEXT)], set())
        if parent.repeats_others:
            shown = parent.columns[0] if parent.layout.array else parent.column(array.document.name)
            tables = [replace(t, columns=tuple(_showing(c, shown) for c in t.columns)) for t in tables]
        return tables

    def _places(
        self, table: Table, document: Column, keys: Keys, kind: pa.DataType | None
    ) -> Iterator[tuple[Nested, pa.DataType | None]]:
        """The scalars, and the arrays with the type of their items, in a value of that type. None stands for JSON."""
        is_item = document.name == ITEM
        if kind is None or pa.types.is_map(kind) or _is_json(kind, bool(keys) or is_item):
            here = Nested("", document, keys, Type.OTHER)
            for place, held in places_in(sample_of(self.session, table, here, _context(table)), keys):
                if not isinstance(held, Type):
                    self._leave_out(table, document, place, held)
                elif place or is_item or held is Type.OTHER or document.type is not Type.TEXT:
                    yield Nested("", document, place, held), None
        elif pa.types.is_struct(kind) and (kind.num_fields > MAX_KEYS or len(keys) >= MAX_DEPTH):
            reason = f"over {MAX_KEYS} fields" if len(keys) < MAX_DEPTH else f"nested over {MAX_DEPTH} deep"
            self._leave_out(table, document, keys, reason)
        elif pa.types.is_struct(kind):
            for member in sorted(kind, key=lambda each: each.name):
                yield from self._places(table, document, (*keys, member.name), member.type)
        elif any(test(kind) for test in _LISTS):
            yield Nested("", document, keys, Type.OTHER, Type.OTHER), kind.value_type
        elif (keys or is_item) and (
            type := next((t for t, tests in _TYPES.items() if any(f(kind) for f in tests)), None)
        ):
            declared = Type.ZONED if type is Type.TIMESTAMP and kind.tz else type
            yield Nested("", document, keys, type, declared), None
        else:
            self._leave_out(table, document, keys, _described(kind))

    def _leave_out(self, table: Table, document: Column, keys: Keys, reason: str) -> None:
        if document.name == ITEM and table.layout.parent and table.layout.array:
            array = table.layout.array
            self._leave_out(table.layout.parent, array.document, (*array.keys, *keys), reason)
        else:
            self.unused[table.name, document.name, keys] = reason


def _words(table: Table, nested: Nested) -> str:
    """A loader marks its own columns with an underscore. If there are no others, the document is the row itself."""
    own = set(table.column_names) - {each.name for each in table.layout.fields} - {table.layout.shard_date}
    is_row = bool(table.layout.array) or (bool(nested.keys) and all(name.startswith("_") for name in own))
    return "_".join(nested.keys if is_row else (nested.document.name, *nested.keys))


def _is_json(kind: pa.DataType, is_inside: bool) -> bool:
    """DuckDB's JSON comes as text. Spark's VARIANT comes as a struct of bytes."""
    is_variant = pa.types.is_struct(kind) and {each.name for each in kind} == {"value", "metadata"}
    if is_variant and all(pa.types.is_binary(each.type) or pa.types.is_large_binary(each.type) for each in kind):
        return True
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return getattr(kind, "extension_name", "") in ("arrow.json", "arrow.parquet.variant") or (is_text and not is_inside)


def _described(kind: pa.DataType) -> str:
    words = {pa.types.is_time: "a time of day", pa.types.is_interval: "an interval", pa.types.is_null: "always empty"}
    words |= {pa.types.is_duration: "an interval", pa.types.is_binary: "binary", pa.types.is_large_binary: "binary"}
    return next((word for test, word in words.items() if test(kind)), str(kind)[:60])


def _with_fields(table: Table, fields: list[Nested], documents: set[str]) -> Table:
    """A document stays, for what names it, but only its parts are learned from."""
    own = {c.name: replace(c, kind=Kind.NONE) if c.name in documents else c for c in table.columns}
    added = [_showing(Column(each.name, each.type), own.get(each.document.name)) for each in fields]
    return replace(table, columns=(*own.values(), *added), layout=replace(table.layout, fields=tuple(fields)))


def _showing(column: Column, document: Column | None) -> Column:
    """A part of a view's column reads all that the whole does."""
    if document is None:
        return column
    return replace(column, origins=document.origins, dependencies=document.dependencies)


def _context(table: Table) -> str:
    return f"Cannot look into {table.name!r}"


def entry_of(settings: SchemaFile, table: str) -> TableSettings:
    return next(
        (each for name, each in settings.tables.items() if name.casefold() == table.casefold()), TableSettings()
    )
