"""A table as the schema describes it: with its computed columns, or as the values that imply it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import partial

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.schema.computed import row_filters
from sqlrel.schema.tables import Column, Computation, Computed, Constant, Layout, Origin, Table, TimeUnit, Type
from sqlrel.sql import nodes, stored_times
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.expressions import Translator, Typed, checked, typed_column
from sqlrel.sql.layouts import stored_rows
from sqlrel.sql.nodes import Node
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names

_INNER = "stored"


def table_rows(
    dialect: Dialect,
    table: Table,
    alias: str = "t",
    names: Iterable[str] | None = None,
    unportable: list[str] | None = None,
) -> exp.Table:
    """What to select these columns from, or all. It is the stored table itself unless one of them is computed."""
    rows = TableRows(dialect, table, alias, [] if unportable is None else unportable)
    for name in table.column_names if names is None else names:
        rows.column(name)
    return rows.source


def names_in(expressions: Iterable[Node | None], alias: str = "t") -> list[str]:
    """The columns of that alias which the expressions read."""
    return [
        each.name for node in filter(None, expressions) for each in node.find_all(exp.Column) if each.table == alias
    ]


class TableRows:
    """Its `source` becomes a subquery when first asked for a computed column, and lists only those asked for."""

    def __init__(self, dialect: Dialect, table: Table, alias: str, unportable: list[str]) -> None:
        self._dialect, self._table, self._alias, self._unportable = dialect, table, alias, unportable
        self._columns: dict[str, Node] = {}
        self._is_plain, self._is_whole = True, bool(table.implied_by)
        self.source = stored_rows(dialect, table, alias, ())
        if table.implied_by:
            self.replace(exp.Subquery(this=self._implied()))
        self._is_somebody = nodes.all_of(map(self._passes, filters := row_filters(table)))
        if filters:
            self.column(filters[0].inputs[0].name)

    def _passes(self, how: Computed) -> Node | None:
        [column] = how.inputs
        kept = self._read(replace(column, computed=how))
        return nodes.any_of([nodes.is_known(kept), nodes.is_null(self._read(column))])

    def replace(self, relation: Node) -> None:
        """Takes the rows from a relation that has every column already."""
        self._is_whole = True
        self.source.set("this", relation)
        self.source.set("db", None)

    def column(self, name: str) -> Node:
        column = self._table.column(name)
        if column.name not in self._columns and not self._is_whole:
            self._add(column.name, self._read(column) if column.computed else nodes.column(_INNER, column.name))
        return nodes.column(self._alias, column.name)

    def next_version(self) -> Node:
        """When the version after this one starts."""
        table, name = self._table, next_version_name(self._table)
        if name not in self._columns and not self._is_whole:
            assert table.versions and table.time
            start, *ties = (self._read(table.column(n)) for n in (table.time, table.versions.until, *table.key) if n)
            order = [nodes.ordered(start, nulls_first=True), *map(nodes.ordered, ties)]
            self._add(name, self._over_versions(nodes.call("lead", start), order, None))
        return nodes.column(self._alias, name)

    def first_version(self) -> Node:
        """When the first version of the same thing starts."""
        table, name = self._table, first_version_name(self._table)
        if name not in self._columns and not self._is_whole:
            start = self._read(table.column(table.time or ""))
            self._add(name, self._over_versions(exp.Min(this=start), [], start))
        return nodes.column(self._alias, name)

    def _over_versions(self, function: Node, order: list[exp.Ordered], alone: Node | None) -> Node:
        """A row with no identifier is a version of no other."""
        assert self._table.versions
        thing = [self._read(self._table.column(each)) for each in self._table.versions.of]
        return nodes.when(nodes.all_of(map(nodes.is_known, thing)), nodes.over(function, thing, order), alone)

    def _add(self, name: str, node: Node) -> None:
        self._columns[name] = node
        self._is_plain &= isinstance(node, exp.Column) and node.name == name
        if self._is_plain and self._table.layout == Layout():
            return
        source = self._stored(self._table, [*self._columns.values(), self._is_somebody])
        if self._is_plain:
            self.source.set("this", source.this)
            self.source.set("db", source.args.get("db"))
        else:
            self.source.set("this", exp.Subquery(this=nodes.select(self._columns, source, where=self._is_somebody)))
            self.source.set("db", None)

    def _stored(self, table: Table, reading: Iterable[Node | None]) -> exp.Table:
        names = names_in(reading, _INNER) if table.layout != Layout() else ()
        return stored_rows(self._dialect, table, _INNER, names)

    def _read(self, column: Column) -> Node:
        return read_stored(self._dialect, _INNER, self._unportable, column)

    def _implied(self) -> exp.Select:
        table = self._table
        [key], time = table.key, table.time

        def mentions(origin: Origin) -> exp.Select:
            columns = {key: self._read(origin.column)}
            if time and origin.time:
                then, given, wanted = self._read(origin.time), origin.time.type, table.column(time).type
                columns[time] = (
                    then if given is wanted or given.is_number else self._dialect.convert(then, given, wanted)
                )
            return nodes.select(columns, self._stored(origin.as_table(), columns.values()))

        value = nodes.column("mention", key)
        first = {time: exp.Min(this=nodes.column("mention", time))} if time else {}
        source = nodes.subquery(nodes.union_all(list(map(mentions, table.implied_by))), "mention")
        return nodes.select({key: value, **first}, source, where=nodes.is_known(value), group=[value])


def next_version_name(table: Table) -> str:
    return Names(MAX_NAME_LENGTH, table.column_names).unique("next_version")


def first_version_name(table: Table) -> str:
    return Names(MAX_NAME_LENGTH, table.column_names).unique("first_version")


def read_stored(dialect: Dialect, alias: str, unportable: list[str], column: Column) -> Node:
    """Any column, from the stored table under that alias."""
    if not column.computed:
        return dialect.read(nodes.column(alias, column.name), column)
    return compute(dialect, column, partial(read_stored, dialect, alias, unportable), unportable)


def compute(dialect: Dialect, column: Column, read: Callable[[Column], Node], unportable: list[str]) -> Node:
    """A computed column's value, from those of its inputs. Both are in the form that `Dialect.read` gives."""
    how = column.computed
    assert how
    if how.rule is Computation.SQL:
        node, found = derivation(dialect, column, read, unportable)
        if found is Type.OTHER and column.type.is_moment and not dialect.has_moments:
            raise SqlrelError(
                f"sqlrel cannot translate the derived time {column.name!r} for {dialect.title}. Use a view."
            )
        is_cast = found is not column.type and (column.type.is_number or column.type is Type.TEXT)
        return nodes.cast(node, nodes.SQL_TYPES[column.type]) if is_cast else nodes.operand(node)
    values = list(map(read, how.inputs))
    if how.rule is Computation.UNIT:
        return stored_times.from_number(dialect, values[0], how.inputs[0], TimeUnit(str(how.constants[0])))
    if how.rule is Computation.PARTS:
        return stored_times.from_parts(dialect, values, how.inputs)
    tested, type = typed_column(dialect, values[-1], replace(how.inputs[-1], kind=None))
    kept = tested if type.is_moment else values[0]
    if how.rule is Computation.ABOVE:
        limit = float(how.constants[0])
        if type.is_moment:
            return nodes.when(nodes.binary(dialect.micros(tested, type), ">", nodes.literal(round(limit * 1e6))), kept)
        return nodes.when(nodes.binary(tested, ">", nodes.literal(limit)), kept)
    is_among = exp.In(this=nodes.operand(tested), expressions=[_constant(dialect, c, type) for c in how.constants])
    if how.rule is Computation.WHERE:
        return nodes.when(is_among, values[0])
    return nodes.when(nodes.negate(is_among), kept)


def derivation(dialect: Dialect, column: Column, read: Callable[[Column], Node], unportable: list[str]) -> Typed:
    assert column.computed
    inputs = Table(column.name, column.computed.inputs)

    def read_input(node: exp.Column) -> Typed:
        return typed_column(dialect, read(inputs.column(node.name)), inputs.column(node.name))

    parsed = derived_expression(column.name, str(column.computed.constants[0]))
    return Translator(dialect, read_input, unportable).translate(parsed)


def derived_expression(name: str, text: str) -> Node:
    parsed = checked(text, f"The derived column {name} =")
    if parsed.find(exp.AggFunc, exp.Star):
        raise SqlrelError(f"The derived column {name} = {text!r} may read only its own row. Compute it in a view.")
    return parsed


def _constant(dialect: Dialect, value: Constant, type: Type) -> Node:
    return dialect.timestamp(datetime.fromisoformat(str(value))) if type.is_moment else dialect.constant(value)
