"""What happens while kernels are compiled, as only the first fit after installing does.

It is announced, the clock stops for it, and a second core compiles the kernels that the fit needs last.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from time import monotonic

from numba.core import event

from sqlrel import budget, progress

_STAGE = "Compiling kernels, once after installing"
_WARM_UP = ("-P", "-m", "sqlrel.trees.warm_up")  # -P keeps the working folder's modules out of it


class _Watcher(event.Listener):
    """Numba compiles one function at a time in a process, with those that it calls inside it."""

    def __init__(self) -> None:
        self.n_fits, self._started = 0, list[float]()
        self.may_warm_up = False
        self._helper: subprocess.Popen[bytes] | None = None

    def on_start(self, _: event.Event) -> None:
        if not self._started:
            progress.announce(_STAGE)
        self._started.append(monotonic())
        if self.may_warm_up and not self._helper:
            self._start_helper()

    def on_end(self, _: event.Event) -> None:
        if self._started:
            started = self._started.pop()
            budget.leave_uncounted(0 if self._started else monotonic() - started)

    def _start_helper(self) -> None:
        """Nothing waits for it: the fit loads what it finds in the cache by then, and compiles the rest itself."""
        quiet = subprocess.DEVNULL
        with suppress(OSError):
            self._helper = subprocess.Popen([sys.executable, *_WARM_UP], stdin=quiet, stdout=quiet, stderr=quiet)

    def stop_helper(self) -> None:
        helper, self._helper, self.may_warm_up = self._helper, None, False
        if helper:
            helper.kill()
            helper.wait()


_watcher, _lock = _Watcher(), Lock()


@contextmanager
def watching_compilation(warm_up: bool = False) -> Iterator[None]:
    """Fits that run side by side share one watcher, so that no second is left out twice."""
    with _lock:
        _watcher.n_fits += 1
        # In a frozen program, the executable is that program and not Python.
        _watcher.may_warm_up |= warm_up and bool(sys.executable) and not hasattr(sys, "frozen")
        if _watcher.n_fits == 1:
            event.register("numba:compile", _watcher)
    try:
        yield
    finally:
        with _lock:
            _watcher.n_fits -= 1
            if not _watcher.n_fits:
                event.unregister("numba:compile", _watcher)
                _watcher.stop_helper()
