"""Tells what a file holds, so that an output replaces only an earlier one of its own kind."""

import re
from enum import Enum
from pathlib import Path

from sqlrel.files.locks import first_bytes

_SAMPLE_BYTES = 1 << 16


class FileKind(Enum):
    MODEL = "a model"
    SCHEMA = "a schema file"
    SQL = "SQL"
    REPORT = "an HTML page"
    CSV = "a CSV table"
    PARQUET = "a Parquet table"
    DATABASE = "a database"
    OTHER = "something else"


# What a file holds outweighs its name. The first that matches decides.
_STARTS = (
    (rb"SQLite format 3\0|.{8}DUCK", FileKind.DATABASE),
    (rb"PAR1", FileKind.PARQUET),
    (rb".*\0", FileKind.OTHER),
    (rb'\s*\{.*"format_version"', FileKind.MODEL),
    (rb'\s*(\[\s*)?\{\s*["}]', FileKind.OTHER),
    (rb"(?i)\s*<(!doctype html|html)", FileKind.REPORT),
    (rb".*\n\s*-- Written by sqlrel for ", FileKind.SQL),
)
_SUFFIXES = {
    ".toml": FileKind.SCHEMA,
    ".sql": FileKind.SQL,
    ".html": FileKind.REPORT,
    ".csv": FileKind.CSV,
    ".parquet": FileKind.PARQUET,
}
_SCHEMA_TABLE = re.compile(rb"^\[(task\]|tables\.)", re.MULTILINE)


def kind_of(file: Path) -> FileKind | None:
    """None if there is nothing to lose: the file is missing or empty."""
    if not file.exists():
        return None
    if not file.is_file():
        return FileKind.OTHER
    if not (start := first_bytes(file, _SAMPLE_BYTES).removeprefix(b"\xef\xbb\xbf")):
        return None
    if found := next((kind for pattern, kind in _STARTS if re.match(pattern, start, re.DOTALL)), None):
        return found
    if file.suffix.lower() == ".json":  # other JSON is data, but what is not even JSON is a damaged model
        return FileKind.OTHER if start.lstrip().startswith((b"[", b"{")) else FileKind.MODEL
    return _SUFFIXES.get(file.suffix.lower(), FileKind.SCHEMA if _SCHEMA_TABLE.search(start) else FileKind.OTHER)
