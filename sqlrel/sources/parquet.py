"""Copies a folder of Parquet files into DuckDB, a table per file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from sqlrel import progress
from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError
from sqlrel.sql import nodes


def copy_rows(session: Session, name: str, rows: pa.Table | pa.RecordBatchReader, context: str) -> None:
    query = exp.select(exp.Star()).from_(nodes.relation(session.register(rows)))
    session.run(exp.Create(this=nodes.relation(name), kind="TABLE", expression=query), context)


def copy_folder(session: Session, folder: Path) -> None:
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() == ".parquet" and file.name[0] != ".")
    if not files:
        raise SqlrelError(f"The folder {folder} holds no .parquet files. Name the folder that holds the tables.")
    for done, file in enumerate(files):
        progress.report("Reading tables", done, len(files))
        try:
            rows = pq.read_table(file)
        except (OSError, pa.ArrowException) as error:
            raise SqlrelError(f"Cannot read {file} as Parquet: {error}") from None
        copy_rows(session, file.stem, rows, f"Cannot read {file}")
