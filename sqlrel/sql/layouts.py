"""Reads shards as one table, nested values as columns, and the items of arrays as rows, all in place."""

from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from sqlrel.schema.tables import ITEM, Layout, Nested, Shard, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node

_HELD = "held"
_MAX_UNION = 200  # SQLite takes 500 terms, and DuckDB's parser nests them


def stored_rows(dialect: Dialect, table: Table, alias: str, names: Iterable[str] = ()) -> exp.Table:
    """What has these columns as if they were stored. It is the stored table itself where that has them."""
    wanted = dict.fromkeys(names)
    fields = [each for each in table.layout.fields if each.name in wanted]
    if not fields:
        return _rows(dialect, table, alias, list(wanted))
    plain = [name for name in wanted if name not in {each.name for each in fields}]
    source = _rows(dialect, table, _HELD, list(dict.fromkeys([*plain, *(each.document.name for each in fields)])))
    values = {each.name: _value(dialect, table.layout, each) for each in fields}
    rows = nodes.select(nodes.columns_of(_HELD, plain) | values, source)
    # Reading a text as a number or a time names it many times, so that comes in a step of its own.
    spelled = [each for each in fields if not _is_declared(dialect, table.layout, each) and each.type is not Type.TEXT]
    if typed := {each.name: _typed(dialect, nodes.column(_HELD, each.name), each.type) for each in spelled}:
        rows = nodes.select(nodes.columns_of(_HELD, wanted) | typed, nodes.subquery(rows, _HELD))
    return _as_table(rows, alias)


def documents(dialect: Dialect, table: Table, nested: Nested) -> tuple[Node, exp.Table]:
    """The JSON at that place in each row, and what to select it from."""
    return _json(dialect, table.layout, nested), _rows(dialect, table, _HELD, [nested.document.name])


def _as_table(query: exp.Query, alias: str) -> exp.Table:
    return exp.Table(this=exp.Subquery(this=query), alias=exp.TableAlias(this=nodes.name(alias)))


def _some(columns: Mapping[str, Node]) -> Mapping[str, Node]:
    return columns or {"one": nodes.literal(1)}


def _rows(dialect: Dialect, table: Table, alias: str, names: Sequence[str]) -> exp.Table:
    layout = table.layout
    if layout.parent and layout.array:
        carried = [name for name in names if name != ITEM]
        source = stored_rows(dialect, layout.parent, _HELD, [*carried, layout.array.document.name])
        item: Node
        if _is_declared(dialect, layout.parent.layout, layout.array):
            item, join = exp.Explode(this=_declared(dialect, layout.array)), None
        else:
            item, join = dialect.items(_json(dialect, layout.parent.layout, layout.array), "item")
        columns = nodes.columns_of(_HELD, carried) | {ITEM: item}
        return _as_table(nodes.select(columns, source, joins=[join] if join else []), alias)
    if not layout.shards:
        return nodes.stored(table, alias)
    # Some engines take a column's type from the first terms.
    parts: list[exp.Query] = [_shard(table, each, names) for each in sorted(layout.shards, key=lambda s: len(s.lacks))]
    while len(parts) > _MAX_UNION:
        groups = (parts[start : start + _MAX_UNION] for start in range(0, len(parts), _MAX_UNION))
        parts = [nodes.everything(nodes.subquery(nodes.union_all(group), "shards")) for group in groups]
    return _as_table(nodes.union_all(parts), alias)


def _shard(table: Table, shard: Shard, names: Sequence[str]) -> exp.Select:
    columns = {name: exp.Null() if name in shard.lacks else nodes.column("shard", name) for name in names}
    if (dating := table.layout.shard_date) in columns and dating:
        columns[dating] = nodes.cast(nodes.literal(shard.last_day), exp.DType.DATE)
    stored = Table(shard.name, (), namespace=table.namespace)
    return nodes.select(_some(columns), nodes.stored(stored, "shard"))


def _is_declared(dialect: Dialect, layout: Layout, nested: Nested) -> bool:
    return dialect.has_structs and nested.declared is not None and not _is_json_item(dialect, layout, nested)


def _is_json_item(dialect: Dialect, layout: Layout, nested: Nested) -> bool:
    if nested.document.name != ITEM or not (layout.parent and layout.array):
        return False
    return not _is_declared(dialect, layout.parent.layout, layout.array)


def _declared(dialect: Dialect, nested: Nested) -> Node:
    value = nodes.column(_HELD, nested.document.name)
    for key in nested.keys:
        value = dialect.struct_field(value, key)
    return value


def _json(dialect: Dialect, layout: Layout, nested: Nested) -> Node:
    column = nested.document
    stored = nodes.column(_HELD, column.name)
    if _is_json_item(dialect, layout, nested):
        document = stored
    elif column.type is Type.TEXT:
        document = dialect.parsed_json(stored)
    elif dialect.is_native or dialect.storage(column) or dialect.has_structs:
        document = dialect.as_json(stored)
    else:  # it was learned from elsewhere, and here it may be text
        document = dialect.as_json(stored)
        document = exp.Coalesce(this=dialect.parsed_json(dialect.scalar(document)), expressions=[document])
    return dialect.member(document, nested.keys) if nested.keys else document


def _value(dialect: Dialect, layout: Layout, nested: Nested) -> Node:
    if not _is_declared(dialect, layout, nested):
        return dialect.scalar(_json(dialect, layout, nested))
    assert nested.declared
    value = _declared(dialect, nested)
    return value if nested.declared is nested.type else dialect.convert(value, nested.declared, nested.type)


def _typed(dialect: Dialect, text: Node, type: Type) -> Node:
    """Text that does not fit the type gives NULL."""
    if type is Type.BOOLEAN:
        words = [exp.If(this=nodes.literal(str(each).lower()), true=nodes.literal(each)) for each in (True, False)]
        return exp.Case(this=nodes.call("lower", text), ifs=words)
    if type is Type.INTEGER:
        return nodes.cast(dialect.parse(text, nodes.DECIMAL), exp.DType.BIGINT)
    if type is Type.REAL:
        return dialect.parse(text, nodes.DOUBLE)
    if type is Type.ZONED:
        return dialect.convert(dialect.moment_in(text, Type.TIMESTAMP), Type.TIMESTAMP, type)
    return dialect.moment_in(text, type)
