"""Copies a CSV file, or other delimited text, into a table."""

import csv
import glob
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from sqlglot import exp

from sqlrel.engines.scratch import ScratchFolder
from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.file import TableSettings
from sqlrel.sources.tabular import text
from sqlrel.sources.tabular.cells import cell_names, create_typed, drop_total_row, stage
from sqlrel.sources.tabular.header import HEAD_ROWS, TextRow, find_header
from sqlrel.sources.tabular.layout import parsed_delimiter, rewritten
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.values import table_function
from sqlrel.sql import nodes

SUFFIXES = "csv|tsv|tab|psv|txt|asc"

_DELIMITERS = "\t;|,"  # on a tie the first wins: a comma is the likeliest to be part of a value
_BLANK_LINE = re.compile(r"\n[ \t\x1a]+(?=\n|\Z)")


def copy_file(path: Path, may_be_prose: bool, target: LoadedTable) -> None:
    settings = target.settings
    with ScratchFolder() as scratch:
        body = scratch.path / "body.csv"
        with text.reading(path, target) as stream:
            raw = list(islice(stream, HEAD_ROWS + (settings.header_row or 0)))
            if raw and "\0" in raw[0]:  # a binary file, or UTF-16 without its byte-order mark
                raise UnicodeError
            lines = [rewritten(line, settings) for line in raw]
            given = parsed_delimiter(settings)
            delimiter, head = (given, _rows(lines, given)) if given else _split(lines, settings.header_row)
            if not given and _usual_width(head) < 2 and not _is_one_column(head, may_be_prose, target):
                return
            header = find_header(target, head)
            text.write_copy("".join(raw[header.last :]), stream, body, target, partial(_for_duckdb, settings))
        named = max(header.filled, default=0) + 1
        width = max(named, min(len(header.cells), _usual_width(head)))
        try:
            staged = stage(target, _read_csv(body, delimiter, width), width)
        except SqlrelError as error:
            if not (line := re.search(r"CSV Error on Line: (\d+)", str(error))):
                raise
            raise target.refusal(
                f"row {int(line[1]) + header.last} does not have {width} fields separated by "
                f"{settings.delimiter or delimiter!r}, or a quote in it is not closed. {_remedy(body, target)}"
            ) from None
    drop_total_row(target, staged, width)
    create_typed(target, staged, header.cells[:width], usual_mark="." if delimiter == "," else None)


def _is_one_column(head: list[TextRow], may_be_prose: bool, target: LoadedTable) -> bool:
    """Whether to read a file in which none of the usual delimiters was found."""
    advice = f'set delimiter {target.section}: " " for spaces, "::" or the like for other marks, or "," for none.'
    if may_be_prose and target.settings.header_row is None:
        warn(f"{target.origin} is left out, as it has no columns. If it is a table, {advice}")
        return False
    gaps = Counter(len(re.findall(r"\s+|::|[~^\x01\x1f]+", "".join(row.cells).strip())) for row in head if row.filled)
    if len(gaps) == 1 and 0 not in gaps:
        warn(f"{target.origin} is read as one column. To split it or to confirm that, {advice}")
    return True


def _remedy(body: Path, target: LoadedTable) -> str:
    with body.open(encoding="utf-8") as lines:
        if not target.settings.escape and any('\\"' in line for line in lines):
            return f"The file has quotes after a backslash. If that escapes them, set escape = '\\' {target.section}."
    return "If the file is cut short, copy it again; else correct or delete that row."


def _split(lines: list[str], header_row: int | None) -> tuple[str, list[TextRow]]:
    """The delimiter that cuts most rows into the same number of fields, and those rows."""
    if lines and (hint := re.fullmatch(r'"?sep=([^"\n])"?\W*', lines[0])):  # Excel's way to name it
        return hint[1], _rows(["\n", *lines[1:]], hint[1])

    def regularity(delimiter: str) -> tuple[int, int]:
        rows = [row for row in _rows(lines, delimiter) if row.number >= (header_row or 0)]
        if header_row and rows and len(rows[0].cells) < 2:
            return 0, 0
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(((n, width) for width, n in widths.items()), default=(0, 0))

    delimiter = max(_DELIMITERS, key=regularity)
    if regularity(delimiter) == (0, 0):  # one column, whose values may hold decimal commas
        delimiter = "\t" if any("," in line for line in lines) else ","
    return delimiter, _rows(lines, delimiter)


def _rows(lines: list[str], delimiter: str) -> list[TextRow]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[TextRow] = []
    with suppress(csv.Error):  # a huge field ends the sample, not the file
        for cells in reader:
            rows.append(TextRow(rows[-1].last + 1 if rows else 1, reader.line_num, cells))
    return rows


def _usual_width(rows: list[TextRow]) -> int:
    widths = Counter(len(row.cells) for row in rows if row.filled)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _for_duckdb(settings: TableSettings, lines: str) -> str:
    """Its strict parser allows nothing on a blank line."""
    return _BLANK_LINE.sub("\n", f"\n{rewritten(lines, settings)}")[1:]


def _read_csv(body: Path, delimiter: str, width: int) -> exp.Table:
    """Nothing is left to DuckDB's own detection, which judges by a sample and drops rows that it takes for notes."""
    fields = [exp.PropertyEQ(this=nodes.name(name), expression=nodes.literal("VARCHAR")) for name in cell_names(width)]
    options: dict[str, nodes.Scalar] = {"delim": delimiter, "quote": '"', "escape": '"', "comment": ""}
    options |= {"auto_detect": False, "header": False, "allow_quoted_nulls": False, "hive_partitioning": False}
    return table_function(
        "read_csv",
        nodes.literal(glob.escape(str(body))),
        columns=exp.Struct(expressions=fields),
        **{option: nodes.literal(value) for option, value in options.items()},
    )
