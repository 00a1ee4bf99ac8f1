"""Reading and writing the user's files."""

import json
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlrel.errors import SqlrelError
from sqlrel.files.full_disk import lack_of_room, no_room_for
from sqlrel.files.kinds import FileKind
from sqlrel.files.outputs import check_replaceable

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, what: str) -> str:
    """From UTF-8 or UTF-16, with plain line ends."""
    try:
        content = Path(path).expanduser().read_bytes()
        return re.sub("\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise SqlrelError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SqlrelError(f"The {what} {path} is not text in Unicode. Check the path, or save it as UTF-8.") from None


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
