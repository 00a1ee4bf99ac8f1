"""Copies a Parquet file, or a folder of part files, into a table."""

import glob
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from sqlrel.sources.tabular.target import Target
from sqlrel.sources.tabular.values import table_function, texts
from sqlrel.sql import nodes

SUFFIXES = frozenset({".parquet", ".pq"})


def stem(path: Path) -> str:
    return re.sub(r"(?i)(\.(snappy|gzip|gz|zstd|lz4))?\.(parquet|pq)$", "", path.name)


def parts(path: Path) -> list[Path]:
    """The Parquet files at or below the path. Writers mark their own scratch files with a dot or an underscore."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    entries = (entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "_")))
    return [part for entry in entries if "=" in entry.name or not entry.is_dir() for part in parts(entry)]


def copy_parts(path: Path, files: list[Path], target: Target) -> None:
    if (path / "_delta_log").is_dir():
        raise target.refusal("it is a Delta table, whose files include deleted rows. Export it as plain Parquet.")
    names = _column_names(files[0], target)
    for file in files[1:]:
        if differing := set(names) ^ set(_column_names(file, target)):
            raise target.refusal(
                f"its files are not parts of one table: only one of {files[0].name} and {file.name} has the column "
                f"{min(differing)!r}. To leave the folder out, set skip = true {target.section}."
            )
    source = table_function(
        "read_parquet",
        texts(glob.escape(str(file.absolute())) for file in files),
        union_by_name=nodes.literal(True),  # else later parts are cast to the first one's types, and rounded
        hive_partitioning=nodes.literal(any(path not in (file, file.parent) for file in files)),
    )
    target.create(exp.select(exp.Star()).from_(source))


def _column_names(file: Path, target: Target) -> list[str]:
    try:
        with file.open("rb") as stream:
            return pq.read_schema(stream).names
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or "it is cut short or is not Parquet. Copy or export it again"
        raise target.refusal(f"{file.name}: {reason}.") from None
