"""SQLite has no types for time, so a moment is read as microseconds since 1970."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlglot import exp

from sqlrel.schema.question import Length
from sqlrel.schema.tables import SCORED_AT, Cleaning, Column, Storage, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects, ScoreTable
from sqlrel.sql.nodes import Node, binary, call, literal

_JULIAN_EPOCH = 2440587.5
_MILLION = 1_000_000
_FORMATS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "weekday": "%w"}
_OWNERS = f"""
SELECT name, CASE type
  WHEN 'table' THEN NOT instr(sql, '{SCORED_ON}')
    AND name IN (SELECT tbl_name FROM sqlite_master WHERE type = 'index' AND instr(name, '{MARK}'))
  ELSE instr(sql, '{MARK}') > 0 END AS is_ours,
  type = 'table' AND instr(sql, '{SCORED_AT}') > 0 AS has_scores
FROM sqlite_master
WHERE type <> 'trigger' AND name COLLATE NOCASE IN ({{names}}, {{refresher}})
"""
_ADDITIONS = f"""
SELECT name, sql AS restoring FROM sqlite_master
WHERE type IN ('index', 'trigger') AND tbl_name COLLATE NOCASE IN ({{names}}) AND NOT instr(name, '{MARK}')
UNION ALL
SELECT c.name, NULL FROM sqlite_master AS t, pragma_table_xinfo(iif(t.type = 'table', t.name, NULL)) AS c
WHERE t.name IN ({{names}}) AND c.cid > (SELECT cid FROM pragma_table_xinfo(t.name) WHERE name = '{SCORED_AT}')
"""


class Sqlite(Dialect):
    name = "sqlite"
    title = "SQLite"
    max_columns = 2000
    max_joins = 63
    max_case_depth = 10  # its parser's stack is short
    underrates_groups = True
    materialises = True  # which also makes all steps agree on what "now" is
    limits_names = False
    has_moments = False
    has_schemas = False
    begin = ("BEGIN",)
    wants_indexes = True

    def string(self, text: str) -> str | None:
        # Its shell drops a carriage return at the end of a line, and an editor may add one.
        return f"CAST(x'{text.encode().hex()}' AS TEXT)" if set(text) & set("\0\r\n") else None

    def parameter(self, number: int) -> Node:
        return exp.Var(this=f"?{number}")

    def computed_once(self, query: exp.Select) -> exp.Select:
        query.set("limit", exp.Limit(expression=literal(-1)))
        query.set("offset", exp.Offset(expression=literal(0)))
        return query

    def read(self, stored: Node, column: Column) -> Node:
        if column.computed:
            return stored
        if column.type.is_moment:
            if self.storage(column):
                return self._millis(self.cleaned(stored, column))
            return self._micros_of_text(stored, column.type)
        if column.type is Type.TEXT:
            text = self.cleaned(stored, column)
            return exp.Collate(this=text, expression=exp.Var(this="BINARY"))
        if column.type is Type.BOOLEAN:
            usual = [exp.If(this=literal(n), true=literal(n)) for n in (0, 1)]  # far quicker than looking for words
            return exp.Case(this=stored, ifs=usual, default=self._as(Cleaning.TRUTH, stored, column))
        return self.cleaned(stored, column)

    def _as(self, rule: Cleaning, stored: Node, column: Column) -> Node:
        return self._clean(replace(column, storage=Storage(self.name, "", rule)), stored)

    def _seconds(self, text: Node) -> Node:
        """Right to a few hundredths of a millisecond."""
        return binary(binary(call("julianday", text), "-", self.real(_JULIAN_EPOCH)), "*", literal(86400))

    def _millis(self, text: Node) -> Node:
        return binary(_whole(binary(self._seconds(text), "*", literal(1000))), "*", literal(1000))

    def _micros_of_text(self, text: Node, type: Type) -> Node:
        """SQLite's own functions stop at milliseconds, so the fraction of a second is read apart."""
        if type is Type.DATE:
            return self._millis(call("date", text))
        has_fraction = binary(call("substr", text, literal(20), literal(1)), "=", literal("."))
        fraction = nodes.double(call("substr", text, literal(20)))
        whole = binary(_whole(binary(self._seconds(text), "-", fraction)), "*", literal(_MILLION))
        exact = binary(whole, "+", _whole(binary(fraction, "*", literal(_MILLION))))
        return nodes.when(has_fraction, exact, binary(call("unixepoch", text), "*", literal(_MILLION)))

    def number(self, node: Node, column: Column) -> Node:
        if column.type.is_number and not self.storage(column):
            # Any column can hold text, and an import leaves '' where a number is missing.
            number = self._as(Cleaning.NUMBER, node, replace(column, type=Type.REAL))
            return self.finite(number) if column.type is Type.REAL else number
        return super().number(node, column)

    def finite(self, value: Node) -> Node:
        if not isinstance(value, exp.Case) or value.this or value.args.get("default") or value.args["ifs"][1:]:
            return super().finite(value)
        is_number, number = value.args["ifs"][0].this, value.args["ifs"][0].args["true"]
        is_finite = binary(exp.Abs(this=number), "<=", self.real(sys.float_info.max))
        return nodes.when(nodes.all_of([is_number, is_finite]), number)  # one test, as SQLite shares no expressions

    def category(self, node: Node, column: Column) -> Node:
        if column.type is not Type.BOOLEAN:
            return super().category(node, column)
        words = [exp.If(this=literal(n), true=literal(word)) for n, word in ((0, "true"), (1, "false"))]
        return exp.Case(this=nodes.negate(node), ifs=words)

    def indexed(self, name: Node, column: Column) -> Node:
        return exp.Collate(this=name, expression=exp.Var(this="BINARY")) if column.type is Type.TEXT else name

    def parse(self, text: Node, to: str) -> Node:
        return self._as(Cleaning.NUMBER, text, Column("", Type.REAL if to == nodes.DOUBLE else Type.INTEGER))

    def as_text(self, node: Node) -> Node:
        return nodes.cast(node, exp.DType.TEXT)

    def text_length(self, text: Node) -> Node:
        return call("length", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("instr", text, part), ">", literal(0))

    def translate(self, text: Node, old: str, new: str) -> Node:
        # A call for each letter would overflow its parser's stack, and its `lower` knows just A to Z.
        return self.replace_each(call("lower", text), (pair for pair in zip(old, new, strict=True) if pair[1] == " "))

    def search(self, step: Node, on: Node | None) -> exp.Join:
        # This fixes the order. Otherwise it may take the step for tiny, and scan the other side for each of its rows.
        return exp.Join(this=step, on=on, kind="CROSS")

    def searchable(self, constants: exp.Select, is_text: bool) -> exp.Select:
        # Constants have no affinity, and an index on them would not serve a comparison with a value that has one.
        first = constants.selects[0]
        first.set("this", nodes.cast_as(first.this, "TEXT" if is_text else "NUMERIC"))
        return self.computed_once(constants)

    def micros(self, node: Node, type: Type) -> Node:
        return node

    def from_micros(self, micros: Node) -> Node:
        return nodes.operand(micros)

    def first_of_month(self, year: Node, month: Node) -> Node:
        seconds = call("strftime", literal("%s"), call("printf", literal("%04d-%02d-01"), year, month))
        return nodes.when(nodes.is_known(year), binary(seconds, "*", literal(_MILLION)))

    def is_time_of_day(self, text: Node) -> Node:
        # Its own reading also takes whole dates, the hour 24 and a zone.
        tests = [call("glob", literal("[0-2][0-9]:*[0-9]"), text), binary(text, "<", literal("24"))]
        tests += [nodes.negate(call("glob", literal("*[^0-9:.]*"), text))]
        return exp.And(this=nodes.all_of(tests), expression=nodes.is_known(call("time", text)))

    def day_of_micros(self, micros: Node) -> Node:
        # Not every build has floor. Division rounds towards 0, so it counts from before the year 1.
        shifted = binary(micros, "+", literal(_MILLION * MICROS_PER_DAY))
        days = exp.Div(this=exp.Paren(this=shifted), expression=literal(MICROS_PER_DAY), typed=True)
        return binary(days, "-", literal(_MILLION))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        number = nodes.cast(self._formatted(_FORMATS[part], node), exp.DType.INT)
        return nodes.coalesce(exp.Nullif(this=number, expression=literal(0)), 7) if part == "weekday" else number

    def _formatted(self, form: str, micros: Node) -> Node:
        midnight = binary(self.day_of_micros(micros), "*", literal(MICROS_PER_DAY))
        # Whole milliseconds, or the last moment of a day would be rounded into the next.
        rest = exp.Mod(this=exp.Paren(this=binary(micros, "-", midnight)), expression=literal(1000))
        seconds = nodes.divide(binary(micros, "-", rest), literal(_MILLION))
        return call("strftime", literal(form), seconds, literal("unixepoch"))

    def stamp(self, type: Type = Type.ZONED) -> Node:
        # By way of microseconds it would take three lines.
        return call("date" if type is Type.DATE else "datetime", literal("now"))

    def now(self) -> Node:
        return self._millis(literal("now"))

    def timestamp(self, moment: datetime) -> Node:
        return literal((moment - datetime(1970, 1, 1)) // timedelta(microseconds=1))

    def timestamp_of(self, text: Node) -> Node:
        return self._micros_of_text(text, Type.TIMESTAMP)

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        return binary(self.day_of_micros(node), "*", literal(MICROS_PER_DAY)) if wanted is Type.DATE else node

    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        if not length.months:
            return binary(node, "+", literal(round(length.seconds * _MILLION)))
        # Left to itself, SQLite runs from 31 January over into March.
        ways = [(), (f"{length.months:+} months",), ("start of month", f"{length.months + 1:+} months", "-1 day")]
        today, *later = (call("julianday", self._formatted("%Y-%m-%d", node), *map(literal, way)) for way in ways)
        return binary(node, "+", binary(_whole(binary(self.least(later), "-", today)), "*", literal(MICROS_PER_DAY)))

    def shown(self, node: Node, type: Type) -> Node:
        if not type.is_moment:
            return node
        return self._formatted("%Y-%m-%d" if type is Type.DATE else "%Y-%m-%d %H:%M:%f", node)

    def greatest(self, values: list[Node]) -> Node:
        return call("max", *values)

    def least(self, values: list[Node]) -> Node:
        return call("min", *values)

    def rows(self, rows: Sequence[list[Node]], alias: str) -> Node:
        relation = super().rows(rows, alias)
        relation.args["alias"].set("columns", None)  # it takes no names, and those are its own choice
        return relation

    # Deployment

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        return self.filled(_OWNERS, schema, names, refresher)

    def additions(self, schema: str | None, names: Sequence[str]) -> str | None:
        return self.filled(_ADDITIONS, schema, names)

    def create_view(self, name: str, schema: str | None, body: str, temporary: bool = False) -> list[str]:
        return [f"DROP VIEW IF EXISTS {self.quoted(name)}", f"CREATE VIEW {self.quoted(name)} AS {body}"]

    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        """Its shell goes on after an error, so the check comes last, and undoes the whole transaction."""
        refusal, made = self.refusal(objects), map(self.quoted, objects.names)
        checks = (
            'CONSTRAINT "An object of one of these names, or an addition to it, was not made by sqlrel. '
            'Choose another prefix, or use --apply"\n'
            "    CHECK (NOT is_over OR refusal IS NULL),\n"
            '  CONSTRAINT "A statement failed, so nothing was changed" CHECK (NOT is_over OR is_made)'
        )
        # A view that cannot run is refused only when it is read.
        run = " AND ".join(f"NOT EXISTS (SELECT * FROM (SELECT * FROM {name} LIMIT 0))" for name in made)
        return [
            "BEGIN",
            f"CREATE TEMPORARY TABLE {MARK} (\n  refusal, is_made DEFAULT 0, is_over DEFAULT 0,\n  {checks}\n)",
            f"INSERT INTO {MARK} (refusal) SELECT ({refusal})",
            *statements,
            f"UPDATE {MARK} SET is_made = {run}",
            f"UPDATE OR ROLLBACK {MARK} SET is_over = 1",
            f"DROP TABLE IF EXISTS temp.{MARK}",
            "COMMIT",
        ]

    def refresh(self, table: ScoreTable) -> str:
        """It has no procedures, but a view's trigger runs as one statement."""
        return f"INSERT INTO {table.beside(table.refresher)} DEFAULT VALUES"

    def store(self, table: ScoreTable) -> list[str]:
        name, refresher = table.sql_name, table.beside(table.refresher)
        body = f"BEGIN\n  DELETE FROM {name};\n  INSERT INTO {name} {table.rows(by_name=True)};\nEND"
        return [
            f"DROP TABLE IF EXISTS {name}",
            f"CREATE TABLE {name} AS {table.rows()}",
            table.index(),
            f"DROP VIEW IF EXISTS {refresher}",
            f"CREATE VIEW {refresher} AS SELECT NULL AS {MARK}",
            f"CREATE TRIGGER {refresher} INSTEAD OF INSERT ON {refresher} {body}",
        ]

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        return nodes.when(call("json_valid", text), text)

    def as_json(self, value: Node) -> Node:
        return self.parsed_json(value)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        if all(key.isascii() and key.replace("_", "").isalnum() for key in keys):
            return exp.Paren(this=exp.JSONExtract(this=document, expression=literal(".".join(["$", *keys]))))
        # A path can hold no quote, and misses a key that the document spells with escapes.
        for key in keys:
            source = exp.Table(this=call("json_each", document), alias=exp.TableAlias(this=nodes.name("member")))
            is_wanted = binary(nodes.column("member", "key"), "=", literal(key))
            document = exp.Subquery(this=nodes.select({"found": self._entry("member")}, source, where=is_wanted))
        return document

    def _entry(self, alias: str) -> Node:
        kind, value = nodes.column(alias, "type"), nodes.column(alias, "value")
        is_word = exp.In(this=kind, expressions=[literal("true"), literal("false")])
        return nodes.when(is_word, kind, call("json_quote", value))

    def scalar(self, document: Node) -> Node:
        is_string = exp.Glob(this=document, expression=literal('"*'))
        is_bare = exp.Glob(this=document, expression=literal("[-0-9tf]*"))
        return nodes.case([(is_string, call("json_extract", document, literal("$"))), (is_bare, document)])

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        source = exp.Table(this=call("json_each", document), alias=exp.TableAlias(this=nodes.name(alias)))
        is_item = binary(call("typeof", nodes.column(alias, "key")), "=", literal("integer"))
        return self._entry(alias), nodes.join(source, is_item)

    def moment_in(self, text: Node, type: Type) -> Node:
        is_moment = exp.Glob(this=text, expression=literal("[1-9][0-9][0-9][0-9]-[0-1][0-9]-[0-3][0-9]*"))
        if type is Type.DATE:
            return nodes.when(is_moment, call("substr", text, literal(1), literal(10)))
        # SQLite reads an offset only as +02:00.
        plain = call("replace", text, literal("UTC"), literal("Z"))
        with_colon = [call("substr", text, literal(1), binary(call("length", text), "-", literal(2))), literal(":")]
        forms = {
            "*:*[+-][0-9][0-9]": self.concat([text, literal(":00")]),
            "*:*[+-][0-9][0-9][0-9][0-9]": self.concat([*with_colon, call("substr", text, literal(-2))]),
        }
        branches = [(exp.Glob(this=text, expression=literal(form)), mended) for form, mended in forms.items()]
        return nodes.when(is_moment, nodes.case(branches, plain))


def _whole(number: Node) -> Node:
    return nodes.cast(call("round", number), exp.DType.INT)
