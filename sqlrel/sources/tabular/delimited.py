"""Copies a CSV file, or other delimited text, into a table."""

import csv
import glob
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
from sqlglot import exp

from sqlrel import progress
from sqlrel.engines.scratch import ScratchFolder
from sqlrel.errors import SqlrelError, warn
from sqlrel.files import open_text
from sqlrel.files.full_disk import lack_of_room, no_room_for_scratch
from sqlrel.sources.tabular.cells import cell_names, create_typed, stage
from sqlrel.sources.tabular.header import HEAD_ROWS, Row, find_header
from sqlrel.sources.tabular.target import Target
from sqlrel.sources.tabular.values import table_function
from sqlrel.sql import nodes

_NAME = re.compile(r"(?is)(.+)\.(?:csv|tsv|tab|psv|txt|asc)(?:\.(?:gz|bz2|xz|zst|zip))?")
_DELIMITERS = "\t;|,"  # on a tie the first wins: a comma is the likeliest to be part of a value
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BLANK_LINE = re.compile(r"\n[ \t\x1a]+(?=\n|\Z)")
_BLOCK_CHARACTERS = 1 << 22


def stem(path: Path) -> str | None:
    """The table's name, if the file's name is one of delimited text."""
    match = _NAME.fullmatch(path.name)
    return match[1] if match else None


def copy_file(path: Path, may_be_prose: bool, target: Target) -> None:
    with ScratchFolder() as scratch:
        body = scratch.path / "body.csv"
        with _reading(path, target) as text:
            lines = list(islice(text, HEAD_ROWS + (target.settings.header_row or 0)))
            if lines and "\0" in lines[0]:  # a binary file, or UTF-16 without its byte-order mark
                raise UnicodeError
            delimiter, head = _split(lines, target.settings.header_row)
            if may_be_prose and target.settings.header_row is None and _usual_width(head) < 2:
                warn(f"{path} is left out, as it has no columns. If it is a table, set header_row {target.section}.")
                return
            header = find_header(target, head)
            _write_body("".join(lines[header.last :]), text, body, target)
        named = max(header.filled, default=0) + 1
        width = max(named, min(len(header.cells), _usual_width(head)))
        try:
            staged = stage(target, _read_csv(body, delimiter, width), width)
        except SqlrelError as error:
            if not (line := re.search(r"CSV Error on Line: (\d+)", str(error))):
                raise
            raise target.refusal(
                f"row {int(line[1]) + header.last} does not have {width} fields separated by {delimiter!r}, or a quote "
                "in it is not closed. If the file is cut short, copy it again; else correct or delete that row."
            ) from None
    create_typed(target, staged, header.cells[:width], usual_mark="." if delimiter == "," else None)


@contextmanager
def _reading(path: Path, target: Target) -> Iterator[IO[str]]:
    try:
        with open_text(partial(_open_bytes, path), target.settings.encoding) as text:
            yield text
    except UnicodeError:
        raise target.refusal(
            f"it is not text in {target.settings.encoding or 'one known encoding'}. Save it as UTF-8, or name its "
            f'encoding, such as encoding = "cp1252", {target.section}.'
        ) from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        if full := lack_of_room(error):  # from writing the clean copy
            raise no_room_for_scratch(full) from None
        reason = getattr(error, "strerror", None) or "it is cut short or damaged. Copy or export it again"
        raise target.refusal(f"{reason}.") from None


def _open_bytes(path: Path) -> IO[bytes]:
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(path)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX/") and name[-1] != "/"]
            if len(members) != 1 or archive.getinfo(members[0]).flag_bits & 1:
                raise SqlrelError(f"{path} must hold one file, with no password. Unpack it first.")
            return archive.open(members[0])
    return pa.CompressedInputStream(path.open("rb"), _CODECS[suffix]) if suffix in _CODECS else path.open("rb")


def _split(lines: list[str], header_row: int | None) -> tuple[str, list[Row]]:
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


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    with suppress(csv.Error):  # a huge field ends the sample, not the file
        for cells in reader:
            rows.append(Row(rows[-1].last + 1 if rows else 1, reader.line_num, cells))
    return rows


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if row.filled)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _write_body(block: str, rest: IO[str], body: Path, target: Target) -> None:
    """DuckDB's strict parser needs UTF-8, one kind of line end, and nothing on a blank line."""
    with body.open("w", encoding="utf-8", newline="") as copy:
        while block := block + rest.read(_BLOCK_CHARACTERS) + rest.readline():
            copy.write(_BLANK_LINE.sub("\n", f"\n{block}")[1:])
            progress.report(f"Reading {target.name} (MB)", copy.tell() // 1_000_000)
            block = ""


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
