"""Reads PostgreSQL. It asks pg_catalog, as information_schema hides keys from a role with only SELECT."""

import re
from collections.abc import Generator, Mapping
from dataclasses import replace
from functools import cached_property
from importlib import import_module

import pyarrow as pa
from pyarrow import csv
from sqlglot import exp

from sqlrel.schema.tables import Cleaning, Column, Link, Schema, Storage, Table, Type
from sqlrel.sources.cleaning import between
from sqlrel.sources.generated import by_table, with_generated
from sqlrel.sources.reader import INT64_MAX, Catalog, Hints, Reader, assemble, full_name, retyped
from sqlrel.sql import nodes

_BYTES_PER_BATCH = 8 << 20

# What a NUMERIC needs: a double holds it, a 64-bit integer, a 128-bit one, or no integer at all.
_SHORT, _LONG, _WIDE, _INEXACT = range(4)

_TYPES: dict[str, tuple[Type, Cleaning | None]] = {
    **dict.fromkeys(("smallint", "integer", "bigint"), (Type.INTEGER, None)),
    **dict.fromkeys(("double precision", "numeric"), (Type.REAL, None)),
    **dict.fromkeys(("text", "character varying"), (Type.TEXT, None)),
    **dict.fromkeys(("character", "bpchar", '"char"', "name", "citext", "enum"), (Type.TEXT, Cleaning.TEXT)),
    **dict.fromkeys(("uuid", "inet", "cidr", "macaddr"), (Type.TEXT, Cleaning.TEXT)),
    "real": (Type.REAL, Cleaning.DOUBLE),
    "money": (Type.REAL, Cleaning.MONEY),
    "boolean": (Type.BOOLEAN, None),
    "date": (Type.DATE, Cleaning.CALENDAR),
    "timestamp without time zone": (Type.TIMESTAMP, Cleaning.CALENDAR),
    "timestamp with time zone": (Type.ZONED, Cleaning.CALENDAR),
}

# SET LOCAL ends with the transaction, so a pooled connection goes back as it came.
# Compiling the catalog queries just in time takes many times longer than running them.
_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3;
    SET LOCAL standard_conforming_strings = on; SET LOCAL lock_timeout = '30s'; SET LOCAL jit = off"""

_RELATIONS = """
    SELECT c.oid, nullif(n.nspname, current_schema()), c.relname, c.relkind::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
      AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')"""

_COLUMNS = """
    WITH RECURSIVE base AS (
        SELECT oid, oid AS base, -1 AS modifier FROM pg_type WHERE typtype <> 'd'
        UNION ALL
        SELECT t.oid, base.base, greatest(t.typtypmod, base.modifier)
        FROM pg_type t JOIN base ON t.typbasetype = base.oid)
    SELECT a.attrelid, a.attnum, a.attname,
           CASE WHEN t.typtype = 'e' THEN 'enum' WHEN t.typtype = 'c' THEN 'composite'
                WHEN t.typname = 'citext' THEN 'citext'
                ELSE format_type(t.oid, nullif(greatest(a.atttypmod, base.modifier), -1)) END,
           has_column_privilege(a.attrelid, a.attnum, 'SELECT')
    FROM pg_attribute a JOIN base ON base.oid = a.atttypid JOIN pg_type t ON t.oid = base.base
    WHERE a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attrelid, a.attnum"""

_CONSTRAINTS = "SELECT conrelid, conkey, confrelid, confkey FROM pg_constraint WHERE contype IN ('p', 'f')"

_GENERATED = """
    SELECT attrelid, attname, pg_get_expr(adbin, adrelid)
    FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attgenerated <> ''"""

_INHERITANCE = "SELECT inhrelid, inhparent FROM pg_inherits ORDER BY inhseqno DESC"


class PostgresReader(Reader):
    dialect = "postgres"

    def begin(self) -> None:
        self.rows(_BEGIN)

    def catalog(self) -> Catalog:
        relations = {oid: (namespace, name, kind) for oid, namespace, name, kind in self.rows(_RELATIONS)}
        names = {oid: full_name(namespace, name) for oid, (namespace, name, _) in relations.items()}
        listed = [row for row in self.rows(_COLUMNS) if row[0] in relations]
        attributes = {(oid, number): name for oid, number, name, _, _ in listed}
        keys, links = {}, []
        for oid, numbers, parent, parent_numbers in self.rows(_CONSTRAINTS):
            if oid not in names:
                continue
            own = tuple(attributes[oid, number] for number in numbers)
            if not parent:
                keys[names[oid]] = own
            elif parent in names:
                links.append(Link(names[oid], own, names[parent], tuple(attributes[parent, n] for n in parent_numbers)))
        columns = (
            (relations[oid][0], relations[oid][1], _column(name, declared))
            for oid, _, name, declared, allowed in listed
            if allowed
        )
        self._views = {names[oid]: oid for oid, (_, _, kind) in relations.items() if kind in "vm"}
        foreign = frozenset(names[oid] for oid, (_, _, kind) in relations.items() if kind == "f")
        generated = by_table((names[oid], name, text) for oid, name, text in self.rows(_GENERATED) if oid in names)
        schema = with_generated(assemble(columns, keys, links), generated, self.dialect)
        # A table's rows include those of the tables that inherit from it, so each of those is a view of it.
        pairs = [(names.get(heir), names.get(parent)) for heir, parent in self.rows(_INHERITANCE)]
        self._parents = {h: schema.table(p) for h, p in pairs if h in schema.table_names and p in schema.table_names}
        return Catalog(_with_links_of_parts(schema, self._parents), frozenset({*self._views, *self._parents}), foreign)

    def definition(self, view: Table) -> str | None:
        if parent := self._parents.get(view.name):
            inherited = nodes.columns_of("t", (name for name in view.column_names if name in parent.column_names))
            shown = {name: inherited.get(name, exp.Null()) for name in view.column_names}
            return self.text(nodes.select(shown, nodes.stored(parent, "t")))
        source = nodes.call("pg_get_viewdef", nodes.literal(self._views[view.name]))
        return self.rows(nodes.select({"sql": source}, None))[0][0]

    def settle(self, table: Table, hints: Hints) -> Table:
        # Doubles would merge long whole numbers, which are usually identifiers.
        doubtful = [column.name for column in table.columns if _may_be_long(column)]
        lengths = self.summarise(table, {name: _length_class(nodes.column("t", name)) for name in doubtful})
        for column in table.columns:
            length = lengths.get(column.name)
            if length in (_LONG, _WIDE):
                table = table.with_column(retyped(column, Type.INTEGER, Cleaning.NOT_NAN, wide=length == _WIDE))
            elif length == _INEXACT:
                table = table.with_column(retyped(column, Type.REAL, None))
            elif column.name in hints.joining and column.storage and column.storage.declared == "bytea":
                table = table.with_column(retyped(column, Type.TEXT, Cleaning.HEX))
        return table

    def hides_rows(self, table: Table) -> bool:
        # With row_security off, the server refuses a query that a policy would filter, even behind a view.
        if not self._has_policies:
            return False
        self.rows("SAVEPOINT policies; SET LOCAL row_security = off")
        try:
            self.touch(table)
        except import_module("psycopg.errors").InsufficientPrivilege:
            return True
        finally:
            self.rows("ROLLBACK TO policies; RELEASE policies")
        return False

    @cached_property
    def _has_policies(self) -> bool:
        return bool(self.rows("SELECT 1 FROM pg_class WHERE relrowsecurity LIMIT 1"))

    def batches(self, query: exp.Select) -> Generator[pa.Table, None, None]:
        names = [f"c{i}" for i in range(len(query.expressions))]
        header = ",".join(names).encode() + b"\n"  # so that a value that starts with a BOM keeps it
        with self.connection.cursor().copy(f"COPY ({self.text(query)}) TO STDOUT (FORMAT csv)") as copy:
            lines = bytearray(header)
            for line in copy:
                lines += line
                if len(lines) > _BYTES_PER_BATCH:
                    yield _parse(lines, names)
                    lines = bytearray(header)
            yield _parse(lines, names)


def _with_links_of_parts(schema: Schema, parents: Mapping[str, Table]) -> Schema:
    """An heir with no column of its own is a partition. Foreign keys are declared on those, and hold for the whole."""

    def whole(name: str) -> str:
        is_part = name in parents and set(schema.table(name).column_names) <= set(parents[name].column_names)
        return whole(parents[name].name) if is_part else name

    return replace(schema, links=tuple(replace(link, table=whole(link.table)) for link in schema.links))


def _column(name: str, declared: str) -> Column:
    kind, cleaning = _TYPES.get(re.sub(r"\(.*\)", "", declared), (Type.OTHER, None))
    if re.fullmatch(r"numeric\(\d+,0\)", declared):
        kind, cleaning = Type.INTEGER, Cleaning.NOT_NAN
    return Column(name, kind, storage=Storage("postgres", declared, cleaning))


def _may_be_long(column: Column) -> bool:
    digits = re.fullmatch(r"numeric(?:\((\d+),0\))?", column.storage.declared if column.storage else "")
    return digits is not None and int(digits[1] or 1000) > 18


def _length_class(stored: nodes.Node) -> nodes.Node:
    value = exp.Nullif(this=stored, expression=nodes.literal("NaN"))
    branches = [
        (nodes.is_null(value), _SHORT),
        (nodes.binary(value, "<>", nodes.call("trunc", value)), _INEXACT),
        (between(value, -(2**53), 2**53), _SHORT),
        (between(value, -INT64_MAX, INT64_MAX), _LONG),
        (between(value, 1 - 10**38, 10**38 - 1), _WIDE),
    ]
    return exp.Max(this=nodes.case([(test, nodes.literal(n)) for test, n in branches], nodes.literal(_INEXACT)))


def _parse(lines: bytearray, names: list[str]) -> pa.Table:
    return csv.read_csv(
        pa.BufferReader(lines),
        csv.ReadOptions(block_size=len(lines) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
