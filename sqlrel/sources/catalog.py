"""Reads the tables, views, keys and links that a DuckDB database declares."""

import sqlglot
from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.schema.tables import Column, Link, Schema, Type
from sqlrel.sources.generated import generated_in, with_generated
from sqlrel.sources.lineage import with_origins
from sqlrel.sources.reader import assemble, full_name

_TYPES = {
    **{f"{sign}{size}": Type.INTEGER for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")},
    **dict.fromkeys(("HUGEINT", "UHUGEINT"), Type.INTEGER),
    **dict.fromkeys(("FLOAT", "DOUBLE", "DECIMAL"), Type.REAL),
    **dict.fromkeys(("VARCHAR", "ENUM", "UUID"), Type.TEXT),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), Type.TIMESTAMP),
    "TIMESTAMP WITH TIME ZONE": Type.ZONED,
    "BOOLEAN": Type.BOOLEAN,
    "DATE": Type.DATE,
}

_HERE = "database_name IN (current_database(), 'temp') AND NOT starts_with({name}, '__sqlrel_')"
_NAMESPACE = "CASE WHEN database_name <> 'temp' AND schema_name <> current_schema() THEN schema_name END"
_COLUMNS = f"""
    SELECT {_NAMESPACE}, table_name, column_name, data_type FROM duckdb_columns()
    WHERE NOT internal AND {_HERE.format(name="table_name")}
    QUALIFY rank() OVER (PARTITION BY {_NAMESPACE}, table_name ORDER BY database_name <> 'temp') = 1
    ORDER BY column_index"""
_CONSTRAINTS = f"""
    SELECT {_NAMESPACE}, table_name, constraint_type, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {_HERE.format(name="table_name")}"""
_GENERATED = f"""
    SELECT {_NAMESPACE}, table_name, sql FROM duckdb_tables()
    WHERE contains(sql, 'GENERATED ALWAYS') AND {_HERE.format(name="table_name")}"""
_VIEWS = (
    f"SELECT {_NAMESPACE}, view_name, sql FROM duckdb_views() WHERE NOT internal AND {_HERE.format(name='view_name')}"
)


def type_of(duckdb_type: str) -> Type:
    return Type.OTHER if duckdb_type.endswith("]") else _TYPES.get(duckdb_type.split("(")[0], Type.OTHER)


def _query(text: str) -> exp.Query:
    return sqlglot.parse_one(text, dialect="duckdb", into=exp.Select)


def read_catalog(session: Session) -> Schema:
    columns = [(at, table, Column(name, type_of(kind))) for at, table, name, kind in session.rows(_query(_COLUMNS))]
    bare = assemble(columns, {}, ())
    keys, links = {}, []
    for namespace, name, kind, names, parent_name, parent_names in session.rows(_query(_CONSTRAINTS)):
        table = bare.table(full_name(namespace, name))
        if kind == "PRIMARY KEY":
            keys[table.name] = table.spelled(names)
        elif kind == "FOREIGN KEY":
            parent = bare.table(full_name(namespace, parent_name))
            links.append(Link(table.name, table.spelled(names), parent.name, parent.spelled(parent_names)))
    views = {full_name(namespace, name): text for namespace, name, text in session.rows(_query(_VIEWS)) if text}
    generated = {
        full_name(at, name): generated_in(text, "duckdb") for at, name, text in session.rows(_query(_GENERATED))
    }
    return with_origins(with_generated(assemble(columns, keys, links), generated, "duckdb"), views, "duckdb")
