"""Recognises a write that failed for want of room, and words the way out."""

import errno
import os
import tempfile

from sqlrel.errors import SqlrelError

_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def lack_of_room(error: BaseException) -> str | None:
    """The system's words for it, if that is what went wrong. DuckDB and Arrow give only these words, no number."""
    return next((words for words in map(os.strerror, _NUMBERS) if words in str(error)), None)


def no_room_for(place: object, reason: str) -> SqlrelError:
    return SqlrelError(f"Cannot write {place}: {reason}. Free some space on that disk, or write to another.")


def no_room_for_scratch(reason: str) -> SqlrelError:
    return SqlrelError(
        f"Cannot write temporary files in {tempfile.gettempdir()}: {reason}. "
        "Free some space there, or set the environment variable TMPDIR to a folder on a larger disk."
    )
