"""How much of the suite runs: `make test` and `make test-external` take a sample, and `make test-full` everything."""

import os

IS_FULL = bool(os.environ.get("SQLREL_FULL"))


def seeds(first, n):
    """All n in the full run, and otherwise a quarter."""
    return range(first, first + (n if IS_FULL else -(-n // 4)))
