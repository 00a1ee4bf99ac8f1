"""The `sqlrel` command: how it starts and how it ends."""

import signal
import sys

from sqlrel.errors import SqlrelError


def main(arguments: list[str] | None = None) -> None:
    # Exiting through Python, as for Ctrl-C, removes scratch files and drafts.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        # Imported here, so that Ctrl-C during the imports is quiet too.
        from sqlrel.cli.app import app
        from sqlrel.cli.console import say

        app(arguments, prog_name="sqlrel")
    except SqlrelError as error:
        say(f"error: {error}", error=True)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
