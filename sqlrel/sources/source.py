"""Tells what kind of source the user gave, and opens it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlrel.engines.duckdb import Connection, Engine, borrowed_engine, file_engine, memory_engine
from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.tables import Schema
from sqlrel.sources.catalog import read_catalog
from sqlrel.sources.parquet import copy_folder


@dataclass(frozen=True)
class Source:
    engine: Engine
    declared: Schema
    file: Path | None = None  # a DuckDB file that another process can open for itself


def open_source(source: object, limits: Mapping[str, str]) -> Source:
    file = None
    if isinstance(source, Connection):
        if limits:
            raise SqlrelError("threads and memory_limit of an open connection are its owner's: SET them on it.")
        engine = borrowed_engine(source)
    elif not isinstance(source, str | os.PathLike):
        raise SqlrelError(f"Cannot connect to a {type(source).__name__}. Give a path or an open DuckDB connection.")
    elif (path := Path(source).expanduser()).is_dir():
        engine = memory_engine(limits)
        with engine.session() as session:
            copy_folder(session, path)
    elif path.is_file():
        file = path.resolve()
        engine = file_engine(file, limits)
    else:
        beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise SqlrelError(
            f"There is no file or folder {source}; {suggest(path.name, beside) if beside else 'check the path.'}"
        )
    with engine.session() as session:
        return Source(engine, read_catalog(session), file)
