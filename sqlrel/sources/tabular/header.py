"""Finds the row of column names among the first rows of a file or sheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlrel.errors import warn
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.values import MISSING

HEAD_ROWS = 200

_MAX_ROWS_ABOVE = 30
_NUMBER_OR_DATE = re.compile(r"[-+(\u2212$€£]*\d[-+\d.,:/TZ\s]*(?:[eE][-+]?\d+)?[)%$€£]*")


@dataclass(frozen=True)
class TextRow:
    number: int  # its first line, or its row of the sheet, counted from 1
    last: int  # a quoted line break makes a row span lines
    cells: Sequence[str]

    @cached_property
    def filled(self) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if cell.strip()}

    @cached_property
    def figures(self) -> set[int]:
        return {i for i in self.filled if _NUMBER_OR_DATE.fullmatch(self.cells[i].strip())}

    @cached_property
    def words(self) -> set[int]:
        return {i for i in self.filled - self.figures if self.cells[i].strip().lower() not in MISSING}


def find_header(target: LoadedTable, head: Sequence[TextRow]) -> TextRow:
    """The data starts after its `last` line. A table that has no header gets an empty one above its first row."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise target.empty()
    given = target.settings.header_row
    if given is False:
        return TextRow(0, 0, [""] * len(rows[0].cells))
    if given:
        if header := next((row for row in rows if row.number == given), None):
            return _with_units(target, header, rows)
        raise target.refusal(f"row {given} holds no column names. Correct header_row {target.section}.")
    at = _guess(rows)
    header, below = rows[at], rows[at + 1 :]
    if (like_data := header.figures or _recurring(header, below)) and not _heads_figures(header, below):
        raise target.refusal(
            f"row {header.number} may be data, not column names: it holds {header.cells[min(like_data)]!r}. "
            f"Set header_row to the number of the row of names, or to false if there is none, {target.section}."
        )
    if at:
        warn(
            f"{target.origin}: row {header.number} is taken as the column names, and the rows above it are left out. "
            f"To confirm or change that, set header_row {target.section}."
        )
    return _with_units(target, header, rows)


def _with_units(target: LoadedTable, header: TextRow, rows: Sequence[TextRow]) -> TextRow:
    """Extends the header over a next row that has nothing but words, each above a column of numbers or dates."""
    below = [row for row in rows if row.number > header.last]
    if len(below) < 2 or len(header.filled) < 2 or below[0].figures or not below[0].words:
        return header
    units, *data = below
    if not all(any(i in row.figures for row in data) and not any(i in row.words for row in data) for i in units.words):
        return header
    example = units.cells[min(units.words)]
    if re.search(r"(?<!m)\d", example):  # a code such as A1, unlike m2
        return header
    warn(f"{target.origin}: row {units.number} is taken for units, such as {example!r}, and left out.")
    return replace(header, last=units.last)


def _guess(rows: Sequence[TextRow]) -> int:
    """The first row that spans the table, unless a later one is clearly the one that names its columns."""
    used = set[int]().union(*(row.filled for row in rows))
    candidates = range(min(len(rows), _MAX_ROWS_ABOVE))

    def spans(row: TextRow) -> bool:
        lacks_only_index = used - row.filled == {0}  # pandas leaves the first column unnamed
        return 2 * len(row.filled) > len(used) or lacks_only_index

    first = next((at for at in candidates if spans(rows[at])), 0)
    for at in candidates[first + 1 :]:
        row, fullest_above = rows[at], max(len(above.filled) for above in rows[:at])
        is_set_apart = row.number > rows[at - 1].last + 1 and len(row.filled) == fullest_above
        stands_out = len(row.filled) > fullest_above or is_set_apart
        if stands_out and row.words == row.filled and _heads_figures(row, rows[at + 1 :]):
            return at
    return first


def _heads_figures(row: TextRow, below: Sequence[TextRow]) -> bool:
    """Whether the row has a word above a column of numbers or dates."""
    return any(sum(i in other.figures for other in below) > sum(i in other.words for other in below) for i in row.words)


def _recurring(row: TextRow, below: Sequence[TextRow]) -> set[int]:
    """The row's words that come again and again in their own columns, as they are or with other digits."""
    others = [other.cells for other in below if other.cells != row.cells]  # joined files repeat their header
    shapes = Counter((i, re.sub(r"\d", "0", cell)) for cells in others for i, cell in enumerate(cells))
    return {i for i in row.words if shapes[i, re.sub(r"\d", "0", row.cells[i])] > 1}


def column_names(target: LoadedTable, cells: Sequence[str]) -> list[str]:
    """Tidy names, which differ by more than letter case, as SQL needs."""
    given = [unicodedata.normalize("NFC", " ".join(cell.replace("\ufeff", "").split())) for cell in cells]
    reserved = {name.casefold() for name in given}
    names: dict[str, str] = {}
    for position, wanted in enumerate(given, 1):
        name = wanted or f"column_{position}"
        while name.casefold() in names or (name != wanted and name.casefold() in reserved):
            name = f"{name}_{position}"
        if wanted and name != wanted:
            warn(f"{target.origin} has several columns named {wanted!r}; column {position} is read as {name!r}.")
        names[name.casefold()] = name
    return list(names.values())
