"""Copies Arrow rows into a table of DuckDB."""

import pyarrow as pa
from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.sql import nodes


def copy_rows(session: Session, name: str, rows: pa.Table | pa.RecordBatchReader, context: str) -> None:
    query = exp.select(exp.Star()).from_(nodes.relation(session.register(rows)))
    session.run(exp.Create(this=nodes.relation(name), kind="TABLE", expression=query), context)
