"""Finds the tables that a file or folder holds, and has each one copied."""

import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from sqlrel import progress
from sqlrel.engines.duckdb import Session
from sqlrel.engines.scratch import ScratchFolder
from sqlrel.errors import SqlrelError
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.sources.limits import check_size
from sqlrel.sources.reshaping.periods import families
from sqlrel.sources.tabular import delimited, json_lines, parquet, text, workbook
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.unread import SUB_FOLDER, Unread, advice_for, may_hold_data
from sqlrel.sql import nodes


@dataclass(frozen=True)
class _Found:
    name: str
    origin: str
    copy: Callable[[LoadedTable], None]
    spare: Unread | None = None  # set if it gives way to another file of its name


def is_tabular(path: Path) -> bool:
    """Whether `copy_files` is the reader for this path, judged by its name."""
    return path.is_dir() or path.suffix.lower() in {".zip", *parquet.SUFFIXES, *workbook.SUFFIXES} or _is_text(path)


def _is_text(path: Path) -> bool:
    return bool(text.stem(path, f"{delimited.SUFFIXES}|{json_lines.SUFFIXES}"))


def copy_files(session: Session, path: Path, settings: SchemaFile) -> tuple[Unread, ...]:
    """Makes a table per file, sheet or folder of parts, and returns what else may hold data."""
    if path.suffix.lower() != ".zip" or path.is_dir() or _is_text(path):
        return _copy_tables(session, path, path, settings)
    with ScratchFolder() as scratch:
        folder = scratch.path / path.stem
        with text.unpacking(path), zipfile.ZipFile(path) as archive:
            folder.mkdir()
            archive.extractall(folder, text.members(archive))
        shown = path
        while len(entries := _entries(folder)) == 1 and entries[0].is_dir() and not parquet.is_one_table(folder):
            folder, shown = entries[0], shown / entries[0].name
        return _copy_tables(session, folder, shown, settings)


def _copy_tables(session: Session, path: Path, shown: Path, settings: SchemaFile) -> tuple[Unread, ...]:
    """Messages call the path `shown`. The faults of all tables are reported together."""
    described = {name.casefold(): entry for name, entry in settings.tables.items()}
    skipped = settings.skipped
    try:
        tables, unread = _by_name(list(_find(path, shown, skipped)), skipped)
    except OSError as error:
        raise SqlrelError(f"Cannot read {error.filename or shown}: {error.strerror or error}.") from None
    if not tables:
        first = "".join(f" {each.name} is not read. {each.advice}" for each in unread[:1])
        raise SqlrelError(f"{shown} holds no tables: no CSV, TSV, Parquet or JSON Lines file, and no workbook.{first}")
    for whole, periods in families(tables).items():  # what is said of a table holds for its shards
        if whole in described:
            shards = [each.table for each in periods if each.table not in described]
            described |= dict.fromkeys(shards, described[whole])
            skipped |= set(shards if whole in skipped else ())
    check_size(dict.fromkeys(tables.keys() - skipped, 0))
    faults = []
    for done, (folded, table) in enumerate(tables.items()):
        progress.report("Reading tables", done, len(tables))
        target = LoadedTable(session, table.name, table.origin, described.get(folded, TableSettings()))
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
    return tuple(unread)


def _entries(folder: Path) -> list[Path]:
    """Without hidden files, and the lock files of Excel."""
    return [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith((".", "~$"))]


def _find(path: Path, shown: Path, skipped: set[str]) -> Iterator[_Found | Unread]:
    is_folder_of_tables = path.is_dir() and not parquet.is_one_table(path)
    for entry in _entries(path) if is_folder_of_tables else [path]:
        origin = str(shown / entry.relative_to(path))
        if (parts := parquet.parts(entry)) or parquet.table_format(entry):
            yield _Found(parquet.stem(entry.absolute()), origin, partial(parquet.copy_parts, entry, parts))
        elif entry.is_dir():
            if entry.name.casefold() not in skipped and any(map(may_hold_data, entry.rglob("*"))):
                yield Unread(f"{entry.name}/", SUB_FOLDER)
        elif name := text.stem(entry, delimited.SUFFIXES):
            may_be_prose = is_folder_of_tables and ".txt" in entry.name.lower()
            yield _Found(name, origin, partial(delimited.copy_file, entry, may_be_prose))
        elif name := text.stem(entry, json_lines.SUFFIXES):
            spare = Unread(entry.name, "Another file gives a table of that name. To read both, rename one.")
            yield _Found(name, origin, partial(json_lines.copy_file, entry), spare)
        elif entry.suffix.lower() in workbook.SUFFIXES:
            is_skipped = is_folder_of_tables and entry.stem.casefold() in skipped
            sheets = [entry.stem] if is_skipped else workbook.sheet_names(entry, origin)
            for sheet in sheets:
                name = entry.stem if is_folder_of_tables and len(sheets) == 1 else sheet.strip()
                yield _Found(name, f"{origin}, sheet {sheet!r}", partial(workbook.copy_sheet, entry, sheet))
        elif may_hold_data(entry):
            yield Unread(entry.name, advice_for(entry))


def _by_name(found: list[_Found | Unread], skipped: set[str]) -> tuple[dict[str, _Found], list[Unread]]:
    tables: dict[str, _Found] = {}
    unread = [each for each in found if isinstance(each, Unread)]
    for table in sorted((each for each in found if isinstance(each, _Found)), key=lambda each: bool(each.spare)):
        name = unicodedata.normalize("NFC", table.name)  # macOS stores accents as separate characters
        if not (other := tables.get(name.casefold())) or name.casefold() in skipped:
            tables[name.casefold()] = replace(table, name=name)
        elif table.spare:
            unread.append(table.spare)
        else:
            raise SqlrelError(f"{other.origin} and {table.origin} would both be table {name!r}. Rename or move one.")
    return tables, sorted(unread)
