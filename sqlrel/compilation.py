"""Says that kernels are being compiled, which only the first fit after installing does, and stops the clock for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic

from numba.core import event

from sqlrel import budget, progress

_STAGE = "Compiling kernels, once after installing"


class _Watcher(event.Listener):
    """Numba compiles one function at a time, with those that it calls inside it."""

    def __init__(self) -> None:
        self.n_fits, self._started = 0, list[float]()

    def on_start(self, _: event.Event) -> None:
        if not self._started:
            progress.announce(_STAGE)
        self._started.append(monotonic())

    def on_end(self, _: event.Event) -> None:
        if self._started:
            started = self._started.pop()
            budget.leave_uncounted(0 if self._started else monotonic() - started)


_watcher, _lock = _Watcher(), Lock()


@contextmanager
def watching_compilation() -> Iterator[None]:
    """Fits that run side by side share one watcher, so that no second is left out twice."""
    with _lock:
        _watcher.n_fits += 1
        if _watcher.n_fits == 1:
            event.register("numba:compile", _watcher)
    try:
        yield
    finally:
        with _lock:
            _watcher.n_fits -= 1
            if not _watcher.n_fits:
                event.unregister("numba:compile", _watcher)
