"""PostgreSQL 14 and later, whose EXTRACT is exact."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.schema.question import Length
from sqlrel.schema.tables import SCORED_AT, Cleaning, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects import postgres_blocks as blocks
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.duckdb import Duckdb
from sqlrel.sql.dialects.expressions import NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects, ScoreTable
from sqlrel.sql.nodes import Node, binary, call, literal

_IN_POSTGRES = "(SELECT oid FROM pg_namespace WHERE nspname = coalesce({schema}, current_schema()))"
_DUCKDB = Duckdb()  # it took its zones and intervals from PostgreSQL
_HAS = "EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '{}')"
_OWNERS = f"""
SELECT relname AS name, CASE relkind
  WHEN 'v' THEN strpos(pg_get_viewdef(c.oid), '{MARK}') > 0
  WHEN 'r' THEN NOT {_HAS.format(SCORED_ON)}
    AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND strpos(indexrelid::regclass::text, '{MARK}') > 0)
  ELSE FALSE END AS is_ours,
  {_HAS.format(SCORED_AT)} AS has_scores
FROM pg_class AS c
WHERE relnamespace = {_IN_POSTGRES}
  AND relname IN ({{names}})
UNION ALL
SELECT proname, strpos(prosrc, '{MARK}') > 0, FALSE FROM pg_proc
WHERE pronamespace = {_IN_POSTGRES}
  AND proname = {{refresher}}
"""


class Postgres(Dialect):
    name = "postgres"
    title = "PostgreSQL"
    has_arrays = True
    max_columns = 1600
    materialises = False
    rounds_to_even = True
    pushes_keys = True
    two_pass = frozenset()
    compares_stored_times = True
    # Behind a pooler, a setting of the session would pass to the next client.
    begin = ("BEGIN", "SET LOCAL jit = off; SET LOCAL lock_timeout = '30s'")
    checks_views = True
    wants_indexes = True
    advice = "Run it with SET jit = off: compiling it takes longer than running it."

    def string(self, text: str) -> str | None:
        if "\0" in text:
            raise SqlrelError(f"PostgreSQL's text cannot hold the value {text!r}. Clean it, and learn the model again.")
        if set(text).isdisjoint("\\\r\n"):
            return None
        # This form means the same whatever standard_conforming_strings says.
        return "E'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n").replace("\r", "\\r") + "'"

    def parameter(self, number: int) -> Node:
        return exp.Var(this=f"${number}")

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

    def nth(self, numbers: str, position: Node) -> Node:
        return exp.Tag(prefix=f"('{{{numbers}}}'::float8[])[", this=position, postfix="]")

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

    def text_length(self, text: Node) -> Node:
        return call("length", text)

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

    def first_of_month(self, year: Node, month: Node) -> Node:
        return call("make_date", *(nodes.cast(n, exp.DType.INT) for n in (year, month)), literal(1))

    def is_time_of_day(self, text: Node) -> Node:
        return exp.RegexpLike(this=text, expression=literal(TIME_OF_DAY_PATTERN))

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast(text, exp.DType.TIMESTAMP)

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        return _DUCKDB.convert(node, given, wanted)

    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        return _DUCKDB.shifted(node, type, length)

    def mode(self, value: Node) -> Node:
        return exp.WithinGroup(this=call("mode"), expression=exp.Order(expressions=[nodes.ordered(value)]))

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

    # Deployment

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        return self.filled(_OWNERS, schema, names, refresher)

    def finds_schema(self, schema: str) -> str:
        return f"SELECT 1 FROM pg_namespace WHERE nspname = {self.text_literal(schema)}"

    def create_schema(self, schema: str) -> list[str]:
        # It asks for the right to create a schema before it looks whether there is one.
        [statement], exists = super().create_schema(schema), f"EXISTS ({self.finds_schema(schema)})"
        return ["DO " + blocks.dollar_quoted(f"BEGIN\n  IF NOT {exists} THEN\n    {statement};\n  END IF;\nEND")]

    def create_view(self, name: str, schema: str | None, body: str, temporary: bool = False) -> list[str]:
        view = self.quoted(name, schema)
        return [blocks.replace_view(view, self.text_literal(view), body)]

    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        guard = (
            f"DECLARE refusal text := ({self.refusal(objects)});\n"
            "BEGIN\n  IF refusal IS NOT NULL THEN RAISE EXCEPTION '%', refusal; END IF;\nEND"
        )
        return ["BEGIN", f"DO {blocks.dollar_quoted(guard)}", *statements, "COMMIT"]

    def refresh(self, table: ScoreTable) -> str:
        """A materialised view would keep the view under it from being replaced, and could not turn `jit` off."""
        return f"CALL {table.beside(table.refresher)}()"

    def store(self, table: ScoreTable) -> list[str]:
        return [*self._definitions(table), self.refresh(table)]

    def store_live(self, table: ScoreTable, ask: Callable[[str], object]) -> tuple[list[str], list[str]]:
        """Replacing a view locks its readers out until the end, so the scores are computed first."""
        draft = table.beside(table.draft)
        afterwards = [*self._definitions(table), *_refill(table, f"SELECT *, now() FROM {draft}")]
        return [f"CREATE UNLOGGED TABLE {draft} AS {table.body}"], [*afterwards, f"DROP TABLE {draft}"]

    def _definitions(self, table: ScoreTable) -> list[str]:
        name, view = map(self.text_literal, (table.sql_name, table.beside(table.view)))
        create = [f"CREATE TABLE {table.sql_name} AS {table.rows()} WITH NO DATA", table.index()]
        refill = "".join(f"  {statement};\n" for statement in _refill(table, table.rows(by_name=True)))
        procedure, body = f"{table.beside(table.refresher)}()", f"BEGIN -- {MARK}\n{refill}END"
        return [
            blocks.shape_table(table.sql_name, name, view, create),
            blocks.replace_procedure(procedure, self.text_literal(procedure), body),
        ]

    def dbt_view(self) -> dict[str, object]:
        # Otherwise its readers would get past row-level security.
        return {"post_hook": f"DO $$ BEGIN {blocks.as_invoker('{{ this }}')} END $$"}

    def dbt_history(self, run: str | None, keys: Sequence[str], asked_by: Sequence[str]) -> dict[str, object]:
        return super().dbt_history(run, keys, asked_by) | self.dbt_indexes(asked_by)

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        # Before version 16, nothing tells whether a cast will fail.
        text = nodes.cast(text, exp.DType.TEXT)
        is_document = exp.RegexpLike(this=text, expression=literal("^[[:space:]]*([{].*[}]|[[].*])[[:space:]]*$"))
        return nodes.when(is_document, nodes.cast_as(text, "JSONB"))

    def as_json(self, value: Node) -> Node:
        return call("to_jsonb", value)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        return call("jsonb_extract_path", document, *map(literal, keys))

    def scalar(self, document: Node) -> Node:
        is_nested = exp.In(this=call("jsonb_typeof", document), expressions=[literal("object"), literal("array")])
        return nodes.when(nodes.negate(is_nested), exp.Tag(prefix="(", this=document, postfix=" #>> '{}')"))

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        array = nodes.when(binary(call("jsonb_typeof", document), "=", literal("array")), document)
        source = exp.Table(this=call("jsonb_array_elements", array), alias=exp.TableAlias(this=nodes.name(alias)))
        return nodes.column(alias, "value"), exp.Join(this=source, kind="CROSS")


def _refill(table: ScoreTable, rows: str) -> list[str]:
    return [
        f"LOCK TABLE {table.sql_name} IN EXCLUSIVE MODE",  # another refresh waits, but readers do not
        f"DELETE FROM {table.sql_name}",
        f"INSERT INTO {table.sql_name} ({table.all_columns}) {rows}",
    ]


def _collated(node: Node, collation: str) -> Node:
    bare = node.this if isinstance(node, exp.Collate) else node
    return exp.Collate(this=bare, expression=nodes.name(collation))


def _extract(part: str, node: Node) -> Node:
    return exp.Extract(this=exp.Var(this=part), expression=node)
