"""Spark SQL, with ANSI mode on or off."""

from datetime import datetime

from sqlglot import exp

from sqlrel.schema.question import Length
from sqlrel.schema.tables import Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MICROS_PER_DAY, NUMBER_PATTERN, Foreign
from sqlrel.sql.nodes import Node, binary, call, literal

_EPOCH = datetime(1970, 1, 1)
_NAIVE = "TIMESTAMP_NTZ"


def _try_cast(node: Node, to: str) -> Node:
    return exp.TryCast(this=node, to=exp.DataType.build(to), safe=True)  # without `safe`, sqlglot prints CAST


class Spark(Foreign):
    name = "spark"
    title = "Spark"
    shares_rows = False
    max_steps = 9  # it goes over the whole query again for each step in a chain, but not for a subquery
    max_written_splits = 200  # it takes minutes to compile a few thousand

    def string(self, text: str) -> str | None:
        # Spark replaces ${name} anywhere in a query's text, before it parses that.
        return self.text(literal(text)).replace("${", "$\\{") if "${" in text else None

    def identifier(self, name: exp.Identifier | exp.Column) -> str | None:
        return f"IDENTIFIER({self.string(self.text(name))})" if "${" in name.name else None

    def parameter(self, number: int) -> Node:
        return exp.Var(this="?")

    def read(self, stored: Node, column: Column) -> Node:
        if column.type is Type.TIMESTAMP:
            return nodes.cast_as(stored, _NAIVE)  # many tables hold it as a TIMESTAMP in the session's zone
        return nodes.cast(stored, exp.DType.TEXT) if column.type is Type.TEXT else stored  # which drops a collation

    def key(self, node: Node, column: Column, other: Column) -> Node:
        # Spark pads the shorter of two CHAR columns to compare them, but not once they have been read as text.
        return call("rtrim", node) if column.is_padded and other.is_padded else super().key(node, column, other)

    def parse(self, text: Node, to: str) -> Node:
        pattern = literal(NUMBER_PATTERN.replace("[[:space:]]", r"\s"))  # alone, the cast would read '1d' and '1f'
        return nodes.when(call("regexp_like", text, pattern), _try_cast(text, to))

    def try_double(self, node: Node) -> Node:
        return _try_cast(nodes.cast(node, exp.DType.TEXT), nodes.DOUBLE)  # from some types, even trying is an error

    def hash(self, values: list[Node]) -> Node:
        return call("xxhash64", *values)

    def record(self, values: list[Node]) -> Node:
        return call("struct", *values)

    def each_word(self, text: Node) -> Node | None:
        return exp.Explode(this=call("array_distinct", call("split", text, literal(" "))))

    def micros(self, node: Node, type: Type) -> Node:
        if type is Type.ZONED:
            return call("unix_micros", node)
        if type is Type.DATE:
            return binary(self.day(node, type), "*", literal(MICROS_PER_DAY))
        # timestampdiff would go through the session's zone, where some hours do not exist.
        seconds = nodes.cast_as(binary(node, "-", self.timestamp(_EPOCH)), "DECIMAL(20, 6)")
        return nodes.cast(binary(seconds, "*", literal(1_000_000)), exp.DType.BIGINT)

    def from_micros(self, micros: Node) -> Node:
        since = nodes.cast_as(binary(micros, "*", exp.Literal.number("0.000001")), "INTERVAL SECOND")
        return nodes.operand(binary(self.timestamp(_EPOCH), "+", since))

    def day(self, node: Node, type: Type) -> Node:
        if type is Type.ZONED:
            return super().day(node, type)
        return call("unix_date", nodes.cast(node, exp.DType.DATE))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        number = call(part, self.convert(node, type, Type.TIMESTAMP))
        return binary(number, "+", literal(1)) if part == "weekday" else number

    def timestamp(self, moment: datetime) -> Node:
        return nodes.cast_as(literal(moment.isoformat(" ")), _NAIVE)

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        if given is wanted:
            return node
        if wanted is Type.ZONED:
            return call("timestamp_micros", self.micros(node, given))
        if given is Type.ZONED:
            node = self.from_micros(self.micros(node, given))
        return nodes.cast_as(node, "DATE" if wanted is Type.DATE else _NAIVE)

    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        interval = nodes.cast_as(exp.Literal.number(f"{length.seconds:.6f}"), "INTERVAL SECOND")
        if length.months:
            interval = call("make_ym_interval", literal(0), literal(length.months))
        return binary(self.convert(node, type, Type.TIMESTAMP), "+", interval)

    def count_distinct(self, value: Node) -> Node:
        # For each COUNT(DISTINCT), Spark would pass another copy of every row through all the other aggregates.
        return call("size", call("collect_set", value))

    def median(self, value: Node) -> Node:
        return call("median", nodes.double(value))

    def latest(self, value: Node, recency: Node) -> Node:
        return call("min_by", value, nodes.when(nodes.is_known(value), recency))
