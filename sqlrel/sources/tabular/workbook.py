"""Copies a sheet of a workbook into a table."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from sqlrel.errors import SqlrelError
from sqlrel.sources.tabular.cells import cell_names, create_typed, drop_total_row, stage
from sqlrel.sources.tabular.header import HEAD_ROWS, TextRow, find_header
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sql import nodes

SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})

_BATCH_ROWS = 10_000


@contextmanager
def _opened(path: Path, origin: str) -> Iterator[Any]:
    try:
        import python_calamine
    except ImportError:
        raise SqlrelError(
            f'Reading {origin} needs the excel extra. In a clone of sqlrel, run: pip install ".[excel]"'
        ) from None
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            yield book
    except python_calamine.PasswordError:
        raise SqlrelError(f"Cannot read {origin}: it has a password. Save a copy without one.") from None
    except (python_calamine.CalamineError, OSError) as error:
        raise SqlrelError(f"Cannot read {origin}: it is cut short or is not a workbook ({error}).") from None


def sheet_names(path: Path, origin: str) -> list[str]:
    """The sheets that hold cells, not charts or nothing."""
    with _opened(path, origin) as book:
        from python_calamine import SheetTypeEnum

        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        return [name for name in names if book.get_sheet_by_name(name).start is not None]


def copy_sheet(path: Path, name: str, target: LoadedTable) -> None:
    with _opened(path, target.origin) as book:
        rows = book.get_sheet_by_name(name).iter_rows()
    first = list(islice(rows, HEAD_ROWS + (target.settings.header_row or 0)))
    header = find_header(target, [TextRow(n, n, list(map(_text, row))) for n, row in enumerate(first, 1)])
    body = chain(first[header.last :], rows)
    stored = cell_names(len(header.cells))
    batches, with_points = [], set()
    while batch := list(islice(body, _BATCH_ROWS)):
        columns = dict(zip(stored, zip(*batch, strict=True), strict=True))
        with_points |= {name for name, cells in columns.items() if any(map(_is_fraction, cells))}
        batches.append([pa.array([_text(cell) or None for cell in cells], pa.string()) for cells in columns.values()])
    layout = pa.schema([(name, pa.string()) for name in stored])
    cells = pa.Table.from_batches([pa.record_batch(arrays, layout) for arrays in batches], layout)
    registered = target.session.register(cells)
    staged = stage(target, nodes.relation(registered, "t"), len(stored))
    target.session.unregister(registered)
    drop_total_row(target, staged, len(stored))
    create_typed(target, staged, header.cells, with_points=with_points)


def _is_fraction(cell: object) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _text(cell: object) -> str:
    """A sheet's column may mix cell types, so cells are typed by column, like those of a CSV file."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    if isinstance(cell, datetime.timedelta):
        return _text(cell.total_seconds())
    return str(cell)
