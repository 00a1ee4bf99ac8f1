"""Load a data set that is already a Parquet file per table, declaring the keys and links of its schema file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from loaders.database import creating, quoted
from loaders.rawfile import LoadError

SCHEMAS = Path(__file__).resolve().parents[1] / "schemas"

Settings = Mapping[str, Any]


def load_parquet(dataset: str, rows: Mapping[str, int], raw: Path, out: Path, overwrite: bool) -> None:
    """`rows` has each file's path in `raw`, without its suffix, and its number of rows. Parents come first."""
    tables = tomllib.loads((SCHEMAS / f"{dataset}.toml").read_text("utf-8"))["tables"]
    with creating(out, overwrite) as connection:
        for name, expected in rows.items():
            file = raw / f"{name}.parquet"
            connection.register("new_rows", _read(file, tables[file.stem], expected))
            try:
                connection.execute(_create(connection, file.stem, tables))
                connection.execute(f'INSERT INTO "{file.stem}" FROM new_rows')
            except (duckdb.ConstraintException, duckdb.BinderException, duckdb.ConversionException) as error:
                raise LoadError(f"{file}: {str(error).splitlines()[0]}") from None
            connection.unregister("new_rows")


def _read(file: Path, settings: Settings, expected: int) -> pa.Table:
    try:
        with file.open("rb") as stream:
            rows = pq.ParquetFile(stream).read()
    except (OSError, pa.ArrowException) as error:
        raise LoadError(f"{file}: {getattr(error, 'strerror', None) or 'damaged, or not a Parquet file'}") from None
    named = [settings.get(option) for option in ("key", "time", "categorical", "numeric", "ignore", "late")]
    named += [link["columns"] for link in settings["links"]]
    if missing := [column for each in named for column in _listed(each) if column not in rows.column_names]:
        raise LoadError(f"{file}: expected a column {missing[0]}")
    if len(rows) < expected:
        raise LoadError(f"{file}: truncated: {len(rows):,} rows, where the data set has {expected:,}")
    return rows


def _create(connection: Any, table: str, tables: Mapping[str, Settings]) -> str:
    parts = [f'"{name}" {kind}' for name, kind, *_ in connection.sql("DESCRIBE new_rows").fetchall()]
    if key := _listed(tables[table].get("key")):
        parts.append(f"PRIMARY KEY ({quoted(key)})")
    for link in tables[table]["links"]:
        columns, parent = quoted(_listed(link["columns"])), link["to"]
        parent_key = quoted(_listed(tables[parent]["key"]))
        if parent != table and _can_be_enforced(connection, columns, f'SELECT {parent_key} FROM "{parent}"'):
            parts.append(f'FOREIGN KEY ({columns}) REFERENCES "{parent}" ({parent_key})')
    return f'CREATE TABLE "{table}" ({", ".join(parts)})'


def _can_be_enforced(connection: Any, columns: str, parent_keys: str) -> bool:
    """DuckDB refuses a link that dangles or joins two types, so the schema file alone states those."""
    references = f"FROM (SELECT {columns} FROM new_rows) WHERE COLUMNS(*) IS NOT NULL"
    if connection.sql(references).dtypes != connection.sql(parent_keys).dtypes:
        return False
    return not connection.sql(f"{references} EXCEPT {parent_keys} LIMIT 1").fetchall()


def _listed(columns: Any) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())
