"""Read a published file as text, and say where it is wrong."""

import gzip
import zlib
from pathlib import Path
from typing import NamedTuple


class LoadError(Exception):
    """A fault in the input or the destination, which the user can mend."""


class Place(NamedTuple):
    path: Path
    line: int

    def error(self, message: str) -> LoadError:
        return LoadError(f"{self.path}:{self.line}: {message}")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, gzipped or not, with no byte order mark and with Unix line ends."""
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LoadError(f"{path}: damaged or truncated gzip file ({error})") from None
    except OSError as error:
        raise LoadError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Place(path, line).error("not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_complete(end: Place, found: int, published: int) -> None:
    """A file cut between two records still parses, so only its length shows the loss."""
    if found < published:
        raise end.error(f"truncated: {found:,} records, where the published file has {published:,}")
