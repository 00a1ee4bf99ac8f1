"""Says how to bring in a file that is not read."""

from dataclasses import dataclass
from pathlib import Path

_NOT_DATA = (
    "md rst pdf doc docx rtf html htm css toml yaml yml ini cfg lock py pyc r ipynb js sh bat png jpg jpeg gif svg "
    "wal crc md5 sha256 readme license licence copying notice changelog makefile"
)
_ADVICE = {
    "sql dump bak": "Load the dump into a database, and connect to that.",
    "duckdb db sqlite sqlite3 db3": "Connect to that database itself, or export its tables as CSV or Parquet.",
    "zip tar tgz gz bz2 xz zst 7z rar": "Unpack it, and put its files in the folder.",
    "json": "If it has one object on each line, rename it to end in .jsonl.",
    "dat data log": "If it is delimited text, rename it to end in .csv; the schema file can name its delimiter.",
}
_OTHERWISE = "Export it as CSV, Parquet or JSON Lines."
SUB_FOLDER = "Move its files up into the folder, or connect to it alone."


@dataclass(frozen=True, order=True)
class Unread:
    name: str  # within the folder; a sub-folder's ends in a slash
    advice: str


def _kind(path: Path) -> str:
    return path.name.lower().rpartition(".")[2]


def may_hold_data(path: Path) -> bool:
    return _kind(path) not in _NOT_DATA.split() and not path.name.startswith((".", "_")) and path.is_file()


def advice_for(path: Path) -> str:
    return next((advice for kinds, advice in _ADVICE.items() if _kind(path) in kinds.split()), _OTHERWISE)
