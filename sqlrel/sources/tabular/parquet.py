"""Copies a Parquet file, or a folder of part files, into a table."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from sqlrel.engines.scratch import ScratchFolder
from sqlrel.sources.limits import check_size
from sqlrel.sources.tabular.dates import declared_reading
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.values import Values, table_function, texts
from sqlrel.sql import nodes

SUFFIXES = frozenset({".parquet", ".pq"})

# These keep deleted and replaced rows in their files, and a log of which ones count.
_TABLE_FORMATS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    ".hoodie_partition_metadata*": "part of a Hudi table",
    "metadata/*.metadata.json": "an Iceberg table",
}


def stem(path: Path) -> str:
    return re.sub(r"(?i)(\.(snappy|gzip|gz|zstd|lz4))?\.(parquet|pq)$", "", path.name)


def table_format(folder: Path) -> str | None:
    return next((name for sign, name in _TABLE_FORMATS.items() if folder.is_dir() and any(folder.glob(sign))), None)


def is_one_table(folder: Path) -> bool:
    """Whether a folder is itself a table in parts, and not a folder of tables."""
    is_marked = folder.suffix.lower() in SUFFIXES or bool(table_format(folder))
    return is_marked or any("=" in entry.name and parts(entry) for entry in folder.glob("*/"))


def parts(path: Path) -> list[Path]:
    """The Parquet files at or below the path. Writers mark their own scratch files with a dot or an underscore."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    entries = (entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "_")))
    return [part for entry in entries if "=" in entry.name or not entry.is_dir() for part in parts(entry)]


def copy_parts(path: Path, files: list[Path], target: LoadedTable) -> None:
    if kind := table_format(path):
        raise target.refusal(
            f"it is {kind}, whose files include deleted and replaced rows. Export it as plain Parquet, "
            f"or set skip = true {target.section}."
        )
    names = _column_names(files[0], target)
    for file in files[1:]:
        if differing := set(names) ^ set(_column_names(file, target)):
            raise target.refusal(
                f"its files are not parts of one table: only one of {files[0].name} and {file.name} has the column "
                f"{min(differing)!r}. To leave the folder out, set skip = true {target.section}."
            )
    check_size({target.name: len(names)})
    is_partitioned = any(path not in (file, file.parent) for file in files)
    with _without_partitions_above(path.absolute(), is_partitioned, target) as root:
        source = table_function(
            "read_parquet",
            texts(glob.escape(str(root / file.relative_to(path))) for file in files),
            union_by_name=nodes.literal(True),  # else later parts are cast to the first one's types, and rounded
            hive_partitioning=nodes.literal(is_partitioned),
        )
        everything = exp.select(exp.Star()).from_(source)
        if target.settings.dates or target.settings.text:
            _create_converted(target, everything)
        else:
            target.create(everything)


@contextmanager
def _without_partitions_above(path: Path, is_partitioned: bool, target: LoadedTable) -> Iterator[Path]:
    """Another way to the table's folder, as DuckDB makes a column of every `name=value` in a file's whole path."""
    if not is_partitioned or "=" not in str(path):
        yield path
        return
    with ScratchFolder() as scratch:
        try:
            (scratch.path / "table").symlink_to(path, target_is_directory=True)
        except OSError:  # Windows lets few users make links
            raise target.refusal(
                "a folder above it is named like a partition. Move it to a path with no '='."
            ) from None
        yield scratch.path / "table"


def _create_converted(target: LoadedTable, everything: exp.Select) -> None:
    """Parquet has its types, so only the columns that the schema file lists change theirs."""
    names = target.session.fetch(everything.limit(0), target.context).column_names
    formats = target.date_formats(names)
    columns = nodes.columns_of("t", names)
    listed = [*formats, *target.spelled(target.settings.text, names)]
    as_text = columns | {name: nodes.cast(columns[name], exp.DType.TEXT) for name in listed}
    staged = target.session.materialise(nodes.select(as_text, nodes.subquery(everything, "t")), target.context)
    dates = {}
    for name, form in formats.items():
        values = Values(target, staged, name, name)
        values.clear_missing()
        dates[name] = declared_reading(values, form).value
    target.create(nodes.select(columns | dates, nodes.relation(staged, "t")))
    target.session.drop(staged)


def _column_names(file: Path, target: LoadedTable) -> list[str]:
    try:
        with file.open("rb") as stream:
            return pq.read_schema(stream).names
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or "it is cut short or is not Parquet. Copy or export it again"
        raise target.refusal(f"{file.name}: {reason}.") from None
