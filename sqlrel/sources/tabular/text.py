"""Opens a text file, packed or not, for the readers of delimited text and JSON Lines."""

import codecs
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from sqlrel import progress
from sqlrel.errors import SqlrelError
from sqlrel.files.full_disk import lack_of_room, no_room_for_scratch
from sqlrel.sources.tabular.target import LoadedTable

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BLOCK_CHARACTERS = 1 << 22


def stem(path: Path, suffixes: str) -> str | None:
    """The table's name, if the file's name ends in one of the suffixes, which are separated by `|`."""
    match = re.fullmatch(rf"(?is)(.+)\.(?:{suffixes})(?:\.(?:gz|bz2|xz|zst|zip))?", path.name)
    return match[1] if match else None


@contextmanager
def unpacking(origin: object) -> Iterator[None]:
    """Explains the errors of reading a file, and of writing a temporary copy of it."""
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        if full := lack_of_room(error):
            raise no_room_for_scratch(full) from None
        reason = getattr(error, "strerror", None) or "it is cut short or damaged. Copy or export it again"
        raise SqlrelError(f"Cannot read {origin}: {reason}.") from None
    except RuntimeError as error:  # how zipfile meets a password, or a method of packing that it lacks
        if not re.search("encrypt|compression", str(error)):
            raise
        raise SqlrelError(
            f"Cannot read {origin}: it has a password, or is packed in an unusual way. Unpack it first."
        ) from None


@contextmanager
def reading(path: Path, target: LoadedTable) -> Iterator[IO[str]]:
    try:
        with unpacking(target.origin), io.TextIOWrapper(_open_bytes(path), _encoding(path, target)) as text:
            yield text
    except UnicodeError:
        raise target.refusal(
            f"it is not text in {target.settings.encoding or 'UTF-8 or UTF-16'}. Save it as UTF-8, or name its code "
            f'page {target.section}: encoding = "cp1252" for Western Europe and the Americas, "cp1250" for Central '
            'Europe, "cp1251" for Cyrillic, "cp932" for Japanese, and so on.'
        ) from None


def _encoding(path: Path, target: LoadedTable) -> str:
    """A file's first bytes show which form of Unicode it is in. Nothing in it shows a code page."""
    if (stated := target.settings.encoding) and codecs.lookup(stated).name != "utf-8":
        return stated
    with _open_bytes(path) as stream:
        return json.detect_encoding(stream.read(4))


def _open_bytes(path: Path) -> IO[bytes]:
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(path)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(names := members(archive)) != 1:
                raise SqlrelError(f"{path} is named as one table, but holds {len(names)} files. Unpack it first.")
            return archive.open(names[0])
    return pa.CompressedInputStream(path.open("rb"), _CODECS[suffix]) if suffix in _CODECS else path.open("rb")


def members(archive: zipfile.ZipFile) -> list[str]:
    """Its files, without the twins that macOS adds."""
    return [name for name in archive.namelist() if not name.startswith("__MACOSX/") and not name.endswith("/")]


def write_copy(start: str, rest: IO[str], copy: Path, target: LoadedTable, tidy: Callable[[str], str] = str) -> None:
    """DuckDB's parsers need UTF-8 and one kind of line end. `tidy` is given whole lines."""
    with copy.open("w", encoding="utf-8", newline="") as stream:
        while block := start + rest.read(_BLOCK_CHARACTERS) + rest.readline():
            stream.write(tidy(block))
            progress.report(f"Reading {target.name} (MB)", stream.tell() // 1_000_000)
            start = ""
