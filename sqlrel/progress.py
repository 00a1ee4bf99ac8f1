"""Long jobs say how far they are. Whoever shows progress listens; with no listener it goes to the "sqlrel" log."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]

_LOG_SECONDS = 5  # between two lines on one stage
_MIN_OBSERVED_SECONDS = 0.5  # a shorter time tells too little of the rate


class TimeLeft:
    """Estimates the time that a stage has left from its rate so far. Stages may take turns, and may recur."""

    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, int]] = {}  # the time, and what was done by then
        self._latest: dict[str, tuple[int, int]] = {}

    def seconds_left(self, stage: str, done: int, total: int | None, now: float) -> float | None:
        if not total:
            return None
        last_done, last_total = self._latest.get(stage, (0, 0))
        if done == 0 or done < last_done or total != last_total:
            self._starts[stage] = now, done
        self._latest[stage] = done, total
        started, done_before = self._starts[stage]
        if not done_before < done < total or now - started < _MIN_OBSERVED_SECONDS:
            return None
        return (now - started) / (done - done_before) * (total - done)


def describe(stage: str, done: int, total: int | None, seconds_left: float | None) -> str:
    text = stage + (f": {done:,} of {total:,}" if total else f": {done:,}" if done else "")
    if seconds_left is None:
        return text
    left = f"{max(1, math.ceil(seconds_left))} s" if seconds_left < 90 else f"{round(seconds_left / 60)} min"
    return f"{text}, about {left} left"


class _Log:
    def __init__(self) -> None:
        self._logger, self._forecast = logging.getLogger("sqlrel"), TimeLeft()
        self._logged_at: dict[str, float] = {}

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if self._logger.isEnabledFor(logging.INFO):
            now = time.monotonic()
            left = self._forecast.seconds_left(stage, done, total, now)
            if now - self._logged_at.get(stage, -math.inf) >= _LOG_SECONDS:
                self._logged_at[stage] = now
                self._logger.info(describe(stage, done, total, left))

    def announce(self, stage: str) -> None:
        if stage not in self._logged_at:
            self._logged_at[stage] = time.monotonic()
            self._logger.warning(stage)


_log = _Log()
_listener: ContextVar[Listener] = ContextVar("listener", default=_log)


def report(stage: str, done: int = 0, total: int | None = None) -> None:
    _listener.get()(stage, done, total)


def announce(stage: str) -> None:
    """For a wait that would look like a hang. With no listener it is logged once, as a warning, which Python shows."""
    if _listener.get() is _log:
        _log.announce(stage)
    else:
        report(stage)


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
    outer = _listener.get()
    with listening(lambda stage, done, total: outer(f"{job}: {stage[:1].lower()}{stage[1:]}", done, total)):
        yield
