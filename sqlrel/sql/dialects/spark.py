"""Spark SQL, with ANSI mode on or off."""

from collections.abc import Sequence
from datetime import datetime

from sqlglot import exp

from sqlrel.schema.question import Length
from sqlrel.schema.tables import Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects import spark_blocks as blocks
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, Objects, ScoreTable
from sqlrel.sql.nodes import Node, binary, call, literal

_EPOCH = datetime(1970, 1, 1)
_NAIVE = "TIMESTAMP_NTZ"


def _try_cast(node: Node, to: str) -> Node:
    return exp.TryCast(this=node, to=exp.DataType.build(to), safe=True)  # without `safe`, sqlglot prints CAST


class Spark(Dialect):
    name = "spark"
    title = "Spark"
    two_pass = frozenset()
    limits_names = False
    shares_rows = False
    correlates = False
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

    def text_length(self, text: Node) -> Node:
        return call("length", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("instr", text, part), ">", literal(0))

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

    def first_of_month(self, year: Node, month: Node) -> Node:
        return call("make_date", *(nodes.cast(n, exp.DType.INT) for n in (year, month)), literal(1))

    def is_time_of_day(self, text: Node) -> Node:
        return exp.RegexpLike(this=text, expression=literal(TIME_OF_DAY_PATTERN))

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast_as(text, _NAIVE)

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

    def mode(self, value: Node) -> Node:
        return exp.WithinGroup(this=call("mode"), expression=exp.Order(expressions=[nodes.ordered(value)]))

    def median(self, value: Node) -> Node:
        return call("median", nodes.double(value))

    def latest(self, value: Node, recency: Node) -> Node:
        return call("min_by", value, nodes.when(nodes.is_known(value), recency))

    # Deployment

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        raise NotImplementedError  # its SQL cannot read the catalog, so a session is asked in Python

    def record_views(self, objects: Objects, temporary: bool = False) -> list[str]:
        return [blocks.list_views(self, objects, temporary)]

    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        guards = [blocks.guard_table(objects.table.sql_name)] if objects.table else []
        return [blocks.guard_views(self, objects), *guards, *statements]

    def refresh(self, table: ScoreTable) -> str:
        """INSERT OVERWRITE would delete the files first, and so lose the scores if it failed."""
        draft = table.beside(table.draft)
        return (
            f"BEGIN DROP TABLE IF EXISTS {draft}; "
            f"CREATE TABLE {draft} TBLPROPERTIES ('{MARK}' = 'true') AS {table.rows()}; "
            f"{blocks.guard_table(table.sql_name)}; "
            f"{blocks.swap_table(table.sql_name, draft, table.beside(table.old))} END"
        )

    def store(self, table: ScoreTable) -> list[str]:
        return [self.refresh(table)]

    def dbt_history(self, run: str | None, keys: Sequence[str], asked_by: Sequence[str]) -> dict[str, object]:
        # On a Databricks warehouse, insert_overwrite would empty the whole table.
        return self.dbt_merge(run, keys) | {"file_format": "delta"}

    # Nested values

    has_structs = True

    def parsed_json(self, text: Node) -> Node:
        return call("try_parse_json", text)

    def as_json(self, value: Node) -> Node:
        clock = "yyyy-MM-dd HH:mm:ss.SSSSSS"
        formats = ("timestampFormat", f"{clock}XXX", "timestampNTZFormat", clock)
        return self.parsed_json(call("to_json", value, call("map", *map(literal, formats))))

    def json_text(self, document: Node) -> Node:
        return call("to_json", document)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        for key in keys:  # a path could not hold every key
            members = call("try_variant_get", document, literal("$"), literal("map<string, variant>"))
            document = call("try_element_at", members, literal(key))
        return document

    def scalar(self, document: Node) -> Node:
        is_nested = call("regexp_like", call("schema_of_variant", document), literal("^(OBJECT|ARRAY)"))
        return nodes.when(nodes.negate(is_nested), call("try_variant_get", document, literal("$"), literal("string")))

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        return exp.Explode(this=call("try_variant_get", document, literal("$"), literal("array<variant>"))), None

    def struct_field(self, struct: Node, name: str) -> Node:
        return exp.Bracket(this=struct, expressions=[literal(name)])
