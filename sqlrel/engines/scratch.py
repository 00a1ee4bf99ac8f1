"""A private temporary folder for copies of the user's data."""

import tempfile
import weakref
from pathlib import Path

from sqlrel.errors import SqlrelError
from sqlrel.files import leftovers


class ScratchFolder:
    """It is removed at the end of a `with` block, when this object is collected, or when the process ends."""

    def __init__(self) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix="sqlrel-"))
        except OSError as error:
            place = f" in {Path(error.filename).parent}" if error.filename else ""
            raise SqlrelError(
                f"Cannot make a temporary folder{place}: {error.strerror}. "
                "Free some space, or set the environment variable TMPDIR to a writable folder with room."
            ) from None
        leftovers.track(self.path)
        self._remove = weakref.finalize(self, leftovers.remove, self.path)

    def __enter__(self) -> "ScratchFolder":
        return self

    def __exit__(self, *_: object) -> None:
        self._remove()
