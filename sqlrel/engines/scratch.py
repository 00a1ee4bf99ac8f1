"""A private temporary folder for copies of the user's data."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path


class ScratchFolder:
    """It is removed at the end of a `with` block, when this object is collected, or when Python exits."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="sqlrel-"))
        self._remove = weakref.finalize(self, _remove, self.path, os.getpid())

    def __enter__(self) -> "ScratchFolder":
        return self

    def __exit__(self, *_: object) -> None:
        self._remove()


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker must not take its parent's data with it
        shutil.rmtree(path, ignore_errors=True)
