"""The expressions that engines spell differently, as DuckDB spells them. Another dialect overrides its differences."""

from sqlglot import ErrorLevel, exp

from sqlrel.schema.tables import Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node

MICROS_PER_DAY = 86_400_000_000


class Dialect:
    name = "duckdb"
    max_name_length = 63  # PostgreSQL's, so that a feature has one name on every engine

    def text(self, statement: Node, pretty: bool = False) -> str:
        return statement.sql(self.name, copy=False, pretty=pretty, unsupported_level=ErrorLevel.RAISE)

    def number(self, node: Node, column: Column) -> Node:
        """A finite double, or NULL."""
        if column.type in (Type.INTEGER, Type.BOOLEAN):
            return nodes.double(node)
        value = nodes.double(node) if column.type is Type.REAL else nodes.try_double(node)
        return nodes.when(nodes.call("isfinite", value), value)

    def category(self, node: Node, column: Column) -> Node:
        """Text or a number that compares exactly."""
        if column.type is Type.BOOLEAN:
            return nodes.case([(node, nodes.literal("true")), (nodes.negate(node), nodes.literal("false"))])
        if column.type is Type.REAL:
            return self.number(node, column)
        return nodes.cast(node, exp.DType.TEXT) if column.type is Type.TEXT else node

    def key(self, node: Node, column: Column, other: Column) -> Node:
        """One side of a link, made comparable with the other: text is read as a number where it meets one."""
        if column.type is Type.TEXT and other.type.is_number:
            return exp.TryCast(this=node, to=exp.DataType.build("DECIMAL(38, 9)"))
        return node

    def micros(self, node: Node, type: Type) -> Node:
        """Whole microseconds since 1970 in UTC."""
        return nodes.call("epoch_us", node)

    def day_of_micros(self, micros: Node) -> Node:
        day = exp.Floor(this=nodes.divide(micros, nodes.literal(MICROS_PER_DAY)))
        return nodes.cast(day, exp.DType.BIGINT)

    def day(self, node: Node, type: Type) -> Node:
        """Whole days since 1970 in UTC."""
        return self.day_of_micros(self.micros(node, type))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        in_utc = nodes.call("make_timestamp", self.micros(node, type)) if type is Type.ZONED else node
        return nodes.call("isodow" if part == "weekday" else part, in_utc)

    def mode(self, value: Node) -> Node:
        """The commonest value, and of several the lowest."""
        return nodes.call("mode", exp.Order(this=value, expressions=[nodes.ordered(value)]))

    def latest(self, value: Node, recency: Node) -> Node:
        """The value that is not NULL and has the lowest recency."""
        return nodes.call("arg_min", value, recency)

    def stddev(self, value: Node) -> Node:
        return exp.StddevSamp(this=value)

    def slope(self, value: Node, time: Node) -> Node:
        return nodes.call("regr_slope", value, time)


DUCKDB = Dialect()
