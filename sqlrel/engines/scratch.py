"""A private temporary folder for copies of the user's data."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from sqlrel.errors import SqlrelError


class ScratchFolder:
    """It is removed at the end of a `with` block, when this object is collected, or when Python exits.

    A `TemporaryDirectory` would warn in the last two cases, and go with a forked worker.
    """

    def __init__(self) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix="sqlrel-"))
        except OSError as error:
            place = f" in {Path(error.filename).parent}" if error.filename else ""
            raise SqlrelError(
                f"Cannot make a temporary folder{place}: {error.strerror}. "
                "Free some space, or set the environment variable TMPDIR to a writable folder with room."
            ) from None
        self._remove = weakref.finalize(self, _remove, self.path, os.getpid())

    def __enter__(self) -> "ScratchFolder":
        return self

    def __exit__(self, *_: object) -> None:
        self._remove()


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
