"""Drafts and scratch folders, listed so that they go even if the process ends without unwinding."""

import os
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path

# By default these end Python at once, past every `finally` and exit handler.
FATAL_SIGNALS = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))

_paths: set[Path] = set()


def track(path: Path) -> None:
    _paths.add(path)
    _replace_handlers(signal.SIG_DFL, _remove_all_and_die)


def remove(path: Path) -> None:
    """Does nothing to a path that this process does not track."""
    if path in _paths:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()
        _paths.discard(path)
    if not _paths:
        _replace_handlers(_remove_all_and_die, signal.SIG_DFL)


def remove_all() -> None:
    for path in list(_paths):
        remove(path)


def _remove_all_and_die(number: int, _: object) -> None:
    remove_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _replace_handlers(old: object, new: "signal._HANDLER") -> None:
    """A program's own handlers stay as they are."""
    if threading.current_thread() is threading.main_thread():
        for number in FATAL_SIGNALS:
            if signal.getsignal(number) is old:
                with suppress(ValueError):  # in an embedded interpreter
                    signal.signal(number, new)


def _disown() -> None:
    """A forked worker must not take its parent's data with it."""
    _paths.clear()
    _replace_handlers(_remove_all_and_die, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
