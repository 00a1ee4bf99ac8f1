"""PostgreSQL 14 and later, whose EXTRACT is exact."""

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import Cleaning, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import NUMBER_PATTERN, Foreign
from sqlrel.sql.nodes import Node, binary, call, literal


class Postgres(Foreign):
    name = "postgres"
    title = "PostgreSQL"
    max_columns = 1600
    materialises = False
    rounds_to_even = True
    pushes_keys = True

    def string(self, text: str) -> str | None:
        if "\0" in text:
            raise SqlrelError(f"PostgreSQL's text cannot hold the value {text!r}. Clean it, and learn the model again.")
        if set(text).isdisjoint("\\\r\n"):
            return None
        # This form means the same whatever standard_conforming_strings says.
        return "E'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n").replace("\r", "\\r") + "'"

    def computed_once(self, query: exp.Select) -> exp.Select:
        # Unlike OFFSET 0, a constant order still lets a filter on the key through.
        query.set("order", exp.Order(expressions=[nodes.ordered(nodes.cast(exp.Null(), exp.DType.INT))]))
        return query

    def read(self, stored: Node, column: Column) -> Node:
        return _collated(self._plain(stored, column), "C") if column.type is Type.TEXT else self._plain(stored, column)

    def _plain(self, stored: Node, column: Column) -> Node:
        if column.type is Type.TEXT and not self.storage(column):
            return nodes.cast(stored, exp.DType.TEXT)  # it may be an enum, a UUID or padded
        return self.cleaned(stored, column)

    def real(self, number: float) -> Node:
        return literal(number)

    def number(self, node: Node, column: Column) -> Node:
        return super().number(nodes.cast(node, exp.DType.INT) if column.type is Type.BOOLEAN else node, column)

    def parse(self, text: Node, to: str) -> Node:
        exact = nodes.cast(text, exp.DType.DECIMAL)
        size, limit = exp.Abs(this=exact), "1.7976931348623157e308" if to == nodes.DOUBLE else "1e29"
        ranges = [
            (binary(size, "<", exp.Literal.number("1e-323")), literal(0)),
            (binary(size, "<", exp.Literal.number(limit)), exp.Cast(this=exact, to=exp.DataType.build(to))),
        ]
        # An identifier such as 12e345678 would overflow even NUMERIC.
        pattern = NUMBER_PATTERN.replace("[eE][+-]?[0-9]+", "[eE][+-]?0*[0-9]{1,3}")
        return nodes.when(exp.RegexpLike(this=text, expression=literal(pattern)), nodes.case(ranges))

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("strpos", text, part), ">", literal(0))

    def finds(self, stored: Node, column: Column, value: Node, other: Column) -> Node:
        mine, theirs = self.storage(column), self.storage(other)
        if mine and theirs and mine.declared == theirs.declared:
            if mine.declared == "uuid":
                return binary(stored, "=", nodes.cast(value, exp.DType.UUID))
            if mine.cleaning is Cleaning.HEX:
                return binary(stored, "=", call("decode", value, literal("hex")))
            if mine.declared.startswith("character("):
                return binary(stored, "=", nodes.cast(_collated(value, "default"), exp.DType.BPCHAR))
            if mine.cleaning in (Cleaning.NOT_NAN, Cleaning.CALENDAR):
                return binary(stored, "=", value)  # what cleaning would remove is not in the value either
        if column.type is Type.TEXT and other.type is Type.TEXT:
            # A database's default collation is always exact about equality, and is the one that indexes have.
            return binary(self._plain(stored, column), "=", _collated(value, "default"))
        return super().finds(stored, column, value, other)

    def same(self, left: Node, right: Node) -> Node:
        # IS NOT DISTINCT FROM can be neither hashed nor merged.
        return binary(exp.Array(expressions=[left]), "=", exp.Array(expressions=[right]))

    def micros(self, node: Node, type: Type) -> Node:
        return nodes.cast(binary(_extract("epoch", node), "*", literal(1_000_000)), exp.DType.BIGINT)

    def from_micros(self, micros: Node) -> Node:
        since = binary(micros, "*", nodes.cast_as(literal("1 microsecond"), "INTERVAL"))
        return nodes.operand(binary(nodes.cast(literal("1970-01-01"), exp.DType.TIMESTAMP), "+", since))

    def day(self, node: Node, type: Type) -> Node:
        return binary(self.convert(node, type, Type.DATE), "-", nodes.cast(literal("1970-01-01"), exp.DType.DATE))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        in_utc = nodes.cast(self.convert(node, type, Type.TIMESTAMP), exp.DType.TIMESTAMP)
        return _extract("isodow" if part == "weekday" else part, in_utc)

    def latest(self, value: Node, recency: Node) -> Node:
        in_order = call("array_agg", exp.Order(this=value, expressions=[nodes.ordered(recency)]))
        known = exp.Filter(this=in_order, expression=exp.Where(this=nodes.is_known(value)))
        return exp.Tag(prefix="(", this=known, postfix=")[1]")

    def median(self, value: Node) -> Node:
        in_order = exp.Order(expressions=[nodes.ordered(nodes.double(value))])
        return exp.WithinGroup(this=call("percentile_cont", literal(0.5)), expression=in_order)

    def variance(self, value: Node) -> Node:
        # Its rounding leaves a little above 0 where all values are equal.
        varies = nodes.indicator(binary(exp.Min(this=value), "<", exp.Max(this=value)))
        return binary(super().variance(value), "*", varies)


def _collated(node: Node, collation: str) -> Node:
    bare = node.this if isinstance(node, exp.Collate) else node
    return exp.Collate(this=bare, expression=nodes.name(collation))


def _extract(part: str, node: Node) -> Node:
    return exp.Extract(this=exp.Var(this=part), expression=node)
