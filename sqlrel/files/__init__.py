"""Reading and writing the user's files."""

import codecs
import io
import math
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from sqlrel.errors import SqlrelError
from sqlrel.files.full_disk import lack_of_room, no_room_for
from sqlrel.files.kinds import FileKind
from sqlrel.files.outputs import check_replaceable

PathLike = str | os.PathLike[str]

# A table holds too little prose to tell code pages apart, or to rank these by how they read. With next to nothing
# to score, charset-normalizer goes by a byte-order mark, and then takes the first that decodes the whole sample.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_detect = partial(from_bytes, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False)
_SAMPLE_BYTES = 1 << 23


def open_text(open_bytes: Callable[[], IO[bytes]], encoding: str | None = None) -> IO[str]:
    """A stream of text with plain line ends and no byte-order mark. Bytes that are not text raise UnicodeError."""
    if encoding is None:
        with open_bytes() as stream:
            sample = stream.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = sample[: (sample.rfind(b"\n") + 1) // 2 * 2]  # whole characters only
        if (found := _detect(sample, cp_isolation=_ENCODINGS).best()) is None:
            raise UnicodeError
        encoding = found.encoding
    return io.TextIOWrapper(open_bytes(), "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)


def read_text(path: PathLike, what: str) -> str:
    try:
        with open_text(lambda: Path(path).expanduser().open("rb")) as text:
            return text.read()
    except OSError as error:
        raise SqlrelError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SqlrelError(f"The {what} {path} is not text. Check the path, or save the file as UTF-8.") from None


@contextmanager
def replacing(path: PathLike, kind: FileKind | None = None) -> Iterator[Path]:
    """A draft to write to. It replaces `path` only once whole, so a failure leaves an older file intact.

    The older file must be of that `kind`. Without one, the caller answers for what is replaced.
    """
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        if kind:
            check_replaceable(Path(path), kind)
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            if target.is_file():
                _copy_access(target, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if reason := lack_of_room(error):
            raise no_room_for(path, reason) from None
        raise SqlrelError(f"Cannot write {path}: {error.strerror or error}.") from None


def _copy_access(older: Path, draft: Path) -> None:
    """Its owner, group, mode and access list, as far as this user may set them."""
    wanted = older.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, wanted.st_gid)
            os.chown(draft, wanted.st_uid, -1)
    shutil.copystat(older, draft)
    os.utime(draft)
    if draft.stat().st_gid != wanted.st_gid:  # the rights were meant for another group
        draft.chmod(stat.S_IMODE(wanted.st_mode) & ~stat.S_IRWXG)


def write_text(path: PathLike, text: str, kind: FileKind | None = FileKind.SCHEMA) -> None:
    with replacing(path, kind) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
