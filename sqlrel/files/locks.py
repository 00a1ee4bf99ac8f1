"""Reads a database file without unlocking it.

On Unix, closing a file drops every lock that the process holds on it, even one taken through another descriptor.
"""

import os
from contextlib import suppress
from pathlib import Path

_DESCRIPTORS = Path("/dev/fd")


def first_bytes(path: Path, n: int) -> bytes:
    """They are read through a descriptor that is already open, if there is one."""
    wanted = path.stat()
    for entry in _DESCRIPTORS.glob("[0-9]*"):
        with suppress(OSError):  # it has been closed since, or is not for reading
            if os.path.samestat(os.fstat(int(entry.name)), wanted):
                return os.pread(int(entry.name), n, 0)
    with path.open("rb") as file:
        return file.read(n)
