"""Finds the tables that a file or folder holds, and has each one copied."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlglot import exp

from sqlrel import progress
from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.sources.limits import check_size
from sqlrel.sources.tabular import delimited, parquet, workbook
from sqlrel.sources.tabular.target import Target
from sqlrel.sql import nodes


@dataclass(frozen=True)
class _Found:
    name: str
    origin: str
    copy: Callable[[Target], None]


def is_tabular(path: Path) -> bool:
    """Whether `copy_files` is the reader for this path, judged by its name."""
    return path.is_dir() or path.suffix.lower() in parquet.SUFFIXES | workbook.SUFFIXES or bool(delimited.stem(path))


def copy_files(session: Session, path: Path, settings: SchemaFile) -> None:
    """Makes a table per file, sheet or folder of parts. The faults of all tables are reported together."""
    described = {name.casefold(): entry for name, entry in settings.tables.items()}
    skipped = settings.skipped
    try:
        tables = _by_name(list(_find(path, skipped)), skipped)
    except OSError as error:
        raise SqlrelError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from None
    if not tables:
        raise SqlrelError(f"{path} holds no tables. Name a folder of CSV, TSV or Parquet files, or a workbook.")
    check_size(dict.fromkeys(tables.keys() - skipped, 0))
    faults = []
    for done, (folded, table) in enumerate(tables.items()):
        progress.report("Reading tables", done, len(tables))
        target = Target(session, table.name, table.origin, described.get(folded, TableSettings()))
        try:
            if folded in skipped:  # a stand-in, so that the schema file's entry still names a table
                target.create(nodes.select({"skipped": nodes.cast(exp.Null(), exp.DType.TEXT)}, None, limit=0))
            else:
                table.copy(target)
        except SqlrelError as error:
            faults.append(str(error))
    if faults:
        raise SqlrelError("\n".join(faults))
    progress.report("Reading tables", len(tables), len(tables))


def _find(path: Path, skipped: set[str]) -> Iterator[_Found]:
    is_folder_of_tables = path.is_dir() and not parquet.is_one_table(path)
    entries = sorted(path.iterdir()) if is_folder_of_tables else [path]
    for entry in entries:
        if is_folder_of_tables and entry.name.startswith((".", "~$")):  # hidden, or a lock file of Excel
            continue
        if parts := parquet.parts(entry):
            yield _Found(parquet.stem(entry.absolute()), str(entry), partial(parquet.copy_parts, entry, parts))
        elif entry.is_dir():
            continue
        elif name := delimited.stem(entry):
            may_be_prose = is_folder_of_tables and ".txt" in entry.name.lower()
            yield _Found(name, str(entry), partial(delimited.copy_file, entry, may_be_prose))
        elif entry.suffix.lower() in workbook.SUFFIXES:
            is_skipped = is_folder_of_tables and entry.stem.casefold() in skipped
            sheets = [entry.stem] if is_skipped else workbook.sheet_names(entry)
            for sheet in sheets:
                name = entry.stem if is_folder_of_tables and len(sheets) == 1 else sheet.strip()
                yield _Found(name, f"{entry}, sheet {sheet!r}", partial(workbook.copy_sheet, entry, sheet))


def _by_name(found: list[_Found], skipped: set[str]) -> dict[str, _Found]:
    tables: dict[str, _Found] = {}
    for table in found:
        name = unicodedata.normalize("NFC", table.name)  # macOS stores accents as separate characters
        if (other := tables.get(name.casefold())) and name.casefold() not in skipped:
            raise SqlrelError(f"{other.origin} and {table.origin} would both be table {name!r}. Rename or move one.")
        tables[name.casefold()] = _Found(name, table.origin, table.copy)
    return tables
