"""The `sqlrel` command: how it starts and how it ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sqlrel.errors import SqlrelError


def main(arguments: list[str] | None = None) -> None:
    try:
        # Imported here, so that Ctrl-C during the imports is quiet too.
        from sqlrel.cli.app import app
        from sqlrel.cli.console import say
        from sqlrel.cli.stopping import stopping_promptly

        with stopping_promptly(), _explaining_a_full_disk():
            app(arguments, prog_name="sqlrel")
    except SqlrelError as error:
        say(f"error: {error}", error=True)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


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
