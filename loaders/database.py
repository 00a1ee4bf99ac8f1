"""Write tables to a DuckDB file with their keys declared."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from loaders.rawfile import LoadError
from loaders.table import Table


def write(tables: Iterable[Table], out: Path, overwrite: bool = False) -> None:
    """Write `tables`, parents first."""
    with creating(out, overwrite) as connection:
        for table in tables:
            connection.execute(_create(table))
            connection.register("new_rows", pa.table(table.columns))
            connection.execute(f'INSERT INTO "{table.name}" SELECT * FROM new_rows')
            connection.unregister("new_rows")


@contextmanager
def creating(out: Path, overwrite: bool) -> Iterator[Any]:
    """A connection to an empty database, which appears at `out` whole or not at all."""
    _check_destination(out, overwrite)
    try:
        with tempfile.TemporaryDirectory(prefix=".loading-", dir=out.parent) as scratch:
            draft = Path(scratch, "draft.duckdb")
            with duckdb.connect(str(draft)) as connection:
                yield connection
                connection.execute("CHECKPOINT")
            _check_destination(out, overwrite)  # It may have appeared during the load.
            draft.replace(out)
    except OSError as error:
        raise LoadError(f"{out}: cannot write: {error.strerror}") from None
    except duckdb.IOException as error:
        raise LoadError(f"{out}: cannot write: {error}") from None


def _check_destination(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise LoadError(f"{out} exists; pass --overwrite to replace it")
    log = Path(f"{out}.wal")
    if log.exists():  # DuckDB would replay the old file's log onto the new one.
        raise LoadError(f"{log} exists; close the program that is using {out.name}, or delete the log")


def _create(table: Table) -> str:
    parts = [f'"{name}" {kind}{"" if name in table.nullable else " NOT NULL"}' for name, kind in table.types.items()]
    if table.key:
        parts.append(f"PRIMARY KEY ({quoted(table.key)})")
    for name, parent in table.links.items():
        parts.append(f'FOREIGN KEY ("{name}") REFERENCES "{parent.name}" ({quoted(parent.key)})')
    return f'CREATE TABLE "{table.name}" ({", ".join(parts)})'


def quoted(columns: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)
