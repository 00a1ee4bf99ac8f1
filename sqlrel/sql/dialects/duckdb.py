"""DuckDB, in which sqlrel learns, and which the other engines must agree with."""

import json
from collections.abc import Sequence

from sqlglot import exp

from sqlrel.schema.question import Length
from sqlrel.schema.tables import SCORED_AT, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects, ScoreTable
from sqlrel.sql.nodes import Node
from sqlrel.sql.self_joins import separate_readings

_ROOT = nodes.literal("$")
_INTERVAL_UNITS = ("months", "days", "seconds", "microseconds")
_IN_DUCKDB = "database_name = current_database() AND lower(schema_name) = lower(coalesce({schema}, current_schema()))"
_OWNERS = f"""
SELECT view_name AS name, contains(sql, '{MARK}') AS is_ours, FALSE AS has_scores FROM duckdb_views()
WHERE {_IN_DUCKDB}
  AND view_name COLLATE NOCASE IN ({{names}})
UNION ALL
SELECT table_name, NOT contains(sql, '{SCORED_ON}')
  AND table_oid IN (SELECT table_oid FROM duckdb_indexes() WHERE contains(index_name, '{MARK}')),
  contains(sql, '{SCORED_AT}')
FROM duckdb_tables()
WHERE {_IN_DUCKDB}
  AND table_name COLLATE NOCASE IN ({{names}})
"""
_ADDITIONS = f"""
SELECT index_name AS name, sql AS restoring FROM duckdb_indexes()
WHERE {_IN_DUCKDB} AND table_name IN ({{names}}) AND NOT contains(index_name, '{MARK}')
UNION ALL
SELECT 'comment on ' || name, format('COMMENT ON {{{{}}}} "{{{{}}}}"."{{{{}}}}" IS ''{{{{}}}}''',
  kind, replace(schema_name, '"', '""'), replace(name, '"', '""'), replace(comment, '''', ''''''))
FROM (
  SELECT 'TABLE' AS kind, database_name, schema_name, table_name AS name, comment FROM duckdb_tables()
  UNION ALL SELECT 'VIEW', database_name, schema_name, view_name, comment FROM duckdb_views())
WHERE {_IN_DUCKDB} AND name IN ({{names}}) AND comment <> ''
UNION ALL
SELECT column_name, NULL FROM duckdb_columns()
WHERE {_IN_DUCKDB} AND table_name IN ({{names}})
QUALIFY column_index > max(column_index) FILTER (column_name = '{SCORED_AT}') OVER (PARTITION BY table_name)
"""


class Duckdb(Dialect):
    name = "duckdb"
    title = "DuckDB"
    has_arrays = True
    two_pass = frozenset()
    conditional = "IF"
    limits_names = False
    is_native = True
    has_structs = True
    looks_beside_views = True
    usual_home = "main"
    current_schema = "SELECT current_schema()"
    begin = ("BEGIN",)
    checks_views = True

    def parameter(self, number: int) -> Node:
        return exp.Var(this=f"${number}")

    def arranged(self, query: exp.Select) -> exp.Select:
        separate_readings(query)
        return query

    def read(self, stored: Node, column: Column) -> Node:
        return nodes.cast(stored, exp.DType.TIMESTAMP) if column.type is Type.TIMESTAMP else stored

    def nth(self, numbers: str, position: Node) -> Node:
        # One text is parsed far sooner than a list of many literals.
        return nodes.call("list_extract", nodes.cast_as(nodes.literal(f"[{numbers}]"), "DOUBLE[]"), position)

    def finite(self, value: Node) -> Node:
        return nodes.when(nodes.call("isfinite", value), value)

    def parse(self, text: Node, to: str) -> Node:
        is_plain = nodes.negate(nodes.call("contains", text, nodes.literal("_")))  # DuckDB alone reads 1_000
        return nodes.when(is_plain, exp.TryCast(this=text, to=exp.DataType.build(to)))

    def as_text(self, node: Node) -> Node:
        return exp.Paren(this=exp.Collate(this=nodes.cast(node, exp.DType.TEXT), expression=nodes.name("C")))

    def try_double(self, node: Node) -> Node:
        return nodes.try_double(node)

    def hash(self, values: list[Node]) -> Node:
        return nodes.call("hash", *values)

    def record(self, values: list[Node]) -> Node:
        return nodes.call("row", *values)

    def text_length(self, text: Node) -> Node:
        return nodes.call("length", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return nodes.binary(nodes.call("instr", text, part), ">", nodes.literal(0))

    def may_have_word(self, text: Node, word: str) -> Node | None:
        return self.has_part(nodes.call("lower", text), nodes.call("lower", nodes.literal(word)))

    def packed(self, values: Sequence[str | int | float]) -> Node | None:
        listed = nodes.cast_as(nodes.literal(json.dumps(list(map(str, values)))), "JSON")
        column = exp.Explode(this=nodes.cast_as(listed, "TEXT[]"))
        if isinstance(values[0], str):
            return column
        return nodes.cast(
            column, exp.DType.INT128 if all(isinstance(each, int) for each in values) else exp.DType.DOUBLE
        )

    def each_word(self, text: Node) -> Node | None:
        return exp.Explode(this=nodes.call("list_distinct", nodes.call("string_split", text, nodes.literal(" "))))

    def finds_category(self, stored: Node, column: Column, value: Node, other: Column) -> Node:
        return nodes.binary(self.category(self.read(stored, column), column), "=", value)

    def micros(self, node: Node, type: Type) -> Node:
        # Left as it is, a timestamp in whole seconds would be cast to nanoseconds, which end in 2262.
        return nodes.call("epoch_us", nodes.cast(node, exp.DType.TIMESTAMP) if type is Type.TIMESTAMP else node)

    def from_micros(self, micros: Node) -> Node:
        return nodes.call("make_timestamp", micros)

    def first_of_month(self, year: Node, month: Node) -> Node:
        return nodes.call("make_date", *(nodes.cast(n, exp.DType.INT) for n in (year, month)), nodes.literal(1))

    def is_time_of_day(self, text: Node) -> Node:
        return exp.RegexpLike(this=text, expression=nodes.literal(TIME_OF_DAY_PATTERN))

    def finite_moment(self, node: Node) -> Node:
        return nodes.when(nodes.call("isfinite", node), node)

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        in_utc = nodes.call("make_timestamp", self.micros(node, type)) if type is Type.ZONED else node
        return nodes.call("isodow" if part == "weekday" else part, in_utc)

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast(text, exp.DType.TIMESTAMP)

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        if given is Type.ZONED and wanted is not Type.ZONED:
            node = nodes.call("timezone", nodes.literal("UTC"), node)
        elif wanted is Type.ZONED and given is not Type.ZONED:
            return nodes.call("timezone", nodes.literal("UTC"), nodes.cast(node, exp.DType.TIMESTAMP))
        return nodes.cast(node, exp.DType.DATE) if wanted is Type.DATE else node

    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        days, micros = divmod(abs(round(length.seconds * 1e6)), MICROS_PER_DAY)
        amounts = zip((abs(length.months), days, *divmod(micros, 1_000_000)), _INTERVAL_UNITS, strict=True)
        text = " ".join(f"{amount} {unit}" for amount, unit in amounts if amount) or "0 days"
        interval = nodes.cast_as(nodes.literal(text), "INTERVAL")
        return nodes.binary(self.convert(node, type, Type.TIMESTAMP), "-" if length.amount < 0 else "+", interval)

    def mode(self, value: Node) -> Node:
        return nodes.call("mode", exp.Order(this=value, expressions=[nodes.ordered(value)]))

    def latest(self, value: Node, recency: Node) -> Node:
        return nodes.call("arg_min", value, recency)

    def median(self, value: Node) -> Node:
        # DuckDB 2.0's median can return one of the middle two where a query has several.
        return nodes.call("quantile_cont", nodes.double(value), exp.Literal.number("0.5"))

    # Deployment

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        return self.filled(_OWNERS, schema, names, refresher)

    def additions(self, schema: str | None, names: Sequence[str]) -> str | None:
        return self.filled(_ADDITIONS, schema, names)

    def finds_schema(self, schema: str) -> str:
        return self.filled(f"SELECT 1 FROM duckdb_schemas() WHERE {_IN_DUCKDB}", schema)

    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        return ["BEGIN", f"SELECT error(message) AS refusal FROM ({self.refusal(objects)})", *statements, "COMMIT"]

    def refusals(self, objects: Objects) -> list[str]:
        wrong_home = "These views would read the schema main, which is not the current one. Use --apply, or USE main."
        elsewhere = f"SELECT '{wrong_home}' WHERE current_schema() <> 'main'"
        return super().refusals(objects) + [elsewhere] * objects.assumes_home

    def refresh(self, table: ScoreTable) -> str:
        # CREATE OR REPLACE would lose the index. No row matches; ON FALSE would say so too, but in quadratic time.
        return (
            f"MERGE INTO {table.sql_name} AS t USING ({table.rows()}) AS s "
            f"ON t.{SCORED_AT} = s.{SCORED_AT} + INTERVAL 1 YEAR "
            "WHEN NOT MATCHED BY SOURCE THEN DELETE WHEN NOT MATCHED THEN INSERT BY NAME"
        )

    def store(self, table: ScoreTable) -> list[str]:
        return [f"CREATE OR REPLACE TABLE {table.sql_name} AS {table.rows()}", table.index()]

    def dbt_history(self, run: str | None, keys: Sequence[str], asked_by: Sequence[str]) -> dict[str, object]:
        return super().dbt_history(run, keys, asked_by) | self.dbt_indexes(asked_by)

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        return exp.Tag(prefix="TRY_CAST(", this=text, postfix=" AS JSON)")

    def as_json(self, value: Node) -> Node:
        return self.parsed_json(value)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        pointer = "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in keys)
        return nodes.call("json_extract", document, nodes.literal(pointer))

    def scalar(self, document: Node) -> Node:
        return nodes.call("json_extract_string", nodes.call("json_value", document, _ROOT), _ROOT)

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        return exp.Explode(this=nodes.call("json_extract", document, nodes.literal("$[*]"))), None

    def struct_field(self, struct: Node, name: str) -> Node:
        return nodes.call("struct_extract", struct, nodes.literal(name))
