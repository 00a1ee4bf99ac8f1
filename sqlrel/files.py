"""Reading and writing the user's files."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from sqlrel.errors import SqlrelError

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, what: str) -> str:
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise SqlrelError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    # Western text is too short to tell its code page from a dozen others, so only these compete.
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None:
        raise SqlrelError(f"The {what} {path} is not text. Check the path, or save the file as UTF-8.")
    return str(decoded)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft to write to. It replaces `path` only once whole, so a failure leaves an older file intact."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SqlrelError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
