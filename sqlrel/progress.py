"""Long jobs say how far they are; whoever shows progress listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(stage: str, done: int = 0, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(stage, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def within(job: str) -> Iterator[None]:
    """Names the larger job that the stages reported meanwhile belong to."""
    outer = _listener.get() or (lambda *_: None)
    with listening(lambda stage, done, total: outer(f"{job}: {stage[:1].lower()}{stage[1:]}", done, total)):
        yield
