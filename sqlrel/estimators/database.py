"""`connect` and the database that it returns."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from sqlrel.engines.duckdb import Engine, file_engine
from sqlrel.errors import SqlrelError
from sqlrel.files import PathLike
from sqlrel.schema.file import SchemaFile, read_schema_file
from sqlrel.schema.merge import merge
from sqlrel.schema.tables import Schema
from sqlrel.sources.integrity import check_keys
from sqlrel.sources.snapshot import Snapshots
from sqlrel.sources.source import open_source


class Database:
    """A source and its schema. Make one with `connect`."""

    def __init__(
        self, engine: Engine, schema: Schema, settings: SchemaFile, limits: Mapping[str, str], file: Path | None
    ) -> None:
        self.schema = schema
        self._engine = engine
        self._settings = settings
        self._limits = limits
        self._file = file
        self._snapshots = Snapshots()
        self._checked: dict[Schema, tuple[object, Schema]] = {}

    def _check_keys(self, schema: Schema) -> Schema:
        """`check_keys`, run again only if the data may have changed."""
        version = self._engine.version()
        if schema not in self._checked or self._checked[schema][0] != version:
            with self._engine.session() as session:
                self._checked[schema] = version, check_keys(session, schema)
        return self._checked[schema][1]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Database":
        return self

    def __copy__(self) -> "Database":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        file = self._file or self._snapshots.take(self._engine, self.schema)
        return _reopen, (file, self.schema, self._settings, self._limits)

    def __repr__(self) -> str:
        return f"<sqlrel database: {len(self.schema.tables)} tables, {len(self.schema.links)} links>"


def _reopen(file: Path, schema: Schema, settings: SchemaFile, limits: Mapping[str, str]) -> Database:
    if not file.exists():
        raise SqlrelError(
            f"The pickled database {file} is gone. A pickle holds only a location or a temporary snapshot; "
            "to keep a model, use model.save() and sqlrel.load()."
        )
    return Database(file_engine(file, limits), schema, settings, limits, file)


def connect(
    source: Any, schema: PathLike | None = None, *, threads: int | None = None, memory_limit: str | None = None
) -> Database:
    """Opens a database for reading.

    `source` is a DuckDB file, an open DuckDB connection or a folder of Parquet files. `schema` is the path of a
    schema file. `threads` and `memory_limit` (such as "4GB") bound DuckDB.
    """
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise SqlrelError(f"threads must be a whole number of at least 1, not {threads!r}.")
    limits = {name: str(value) for name, value in (("threads", threads), ("memory_limit", memory_limit)) if value}
    settings = SchemaFile() if schema is None else read_schema_file(schema)
    opened = open_source(source, limits)
    return Database(opened.engine, merge(opened.declared, settings), settings, limits, opened.file)
