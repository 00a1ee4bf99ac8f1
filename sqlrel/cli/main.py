"""The `sqlrel` command: how it starts and how it ends."""

import sys

from sqlrel.errors import SqlrelError


def main(arguments: list[str] | None = None) -> None:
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
