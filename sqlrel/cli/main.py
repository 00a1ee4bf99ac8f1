"""The `sqlrel` command: how it starts and how it ends."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sqlrel.cli.stopping import exit_on_signals
from sqlrel.errors import SqlrelError

# SQL trees die young, but at Python's default they live to set off full collections, a tenth of a small fit's time.
_OBJECTS_PER_COLLECTION = 50_000


def main(arguments: list[str] | None = None) -> None:
    """With `arguments` it runs inside another program, and so leaves the process's settings alone."""
    if arguments is None:
        exit_on_signals()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # Imported here, so that Ctrl-C during the imports is quiet too.
    from sqlrel.cli.app import app
    from sqlrel.cli.console import say

    try:
        with _explaining_a_full_disk():
            app(arguments, prog_name="sqlrel")
    except SqlrelError as error:
        say(f"error: {error}", error=True)
        sys.exit(2)


@contextmanager
def _explaining_a_full_disk() -> Iterator[None]:
    """For standard output, and for what libraries write, such as Numba's cache. Our own files explain themselves."""
    from sqlrel.files.full_disk import lack_of_room, no_room_for

    try:
        try:
            yield
        finally:
            sys.stdout.flush()  # at exit, a failure would be only a notice
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        _discard_output()
        sys.exit(1)
    except OSError as error:
        if not (reason := lack_of_room(error)):
            raise
        _discard_output()
        raise no_room_for(error.filename or "the output", reason) from None


def _discard_output() -> None:
    """Or Python would try to write it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
