"""What the work under way may spend: threads, memory and time. Whoever starts the work sets the budget."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

_Result = TypeVar("_Result")
_MIN_STEPS_PER_THREAD = 300_000  # handing over fewer takes longer than running them
_uncounted_seconds = 0.0


def clock() -> float:
    """Seconds, without those that no time limit counts."""
    return monotonic() - _uncounted_seconds


def leave_uncounted(seconds: float) -> None:
    global _uncounted_seconds
    _uncounted_seconds += seconds


@dataclass(frozen=True)
class Budget:
    threads: int = 1
    memory: int = 2**32  # bytes for arrays, beside what the engine uses
    seconds: float = math.inf


@dataclass
class Spending:
    budget: Budget
    helpers: ThreadPoolExecutor | None = None
    started: float = field(default_factory=clock)
    was_cut_short: bool = False


_spending: ContextVar[Spending | None] = ContextVar("spending", default=None)


@contextmanager
def spending(budget: Budget) -> Iterator[Spending]:
    helpers = ThreadPoolExecutor(max(1, budget.threads - 1), "sqlrel")
    token = _spending.set(now := Spending(budget, helpers))
    try:
        yield now
    finally:
        _spending.reset(token)
        helpers.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C one may still be compiling


def _current() -> Spending:
    return _spending.get() or Spending(Budget())


def memory() -> int:
    return _current().budget.memory


def is_timed() -> bool:
    return math.isfinite(_current().budget.seconds)


def time_used() -> float:
    """As a share of the limit."""
    now = _current()
    return (clock() - now.started) / now.budget.seconds


def must_stop(share_of_time: float) -> bool:
    """Whether that share of the time is gone. Ask only with work left to do, as a yes is recorded."""
    is_late = time_used() > share_of_time
    _current().was_cut_short |= is_late
    return is_late


def in_parts(job: Callable[[int, int], _Result], n_items: int, n_steps: float, per_thread: int = 8) -> list[_Result]:
    """Calls `job(start, stop)` on ranges that cover the items, side by side if the whole has enough machine steps.

    The job must release the GIL to gain, and its results must not depend on where the ranges end. A thread that is
    done takes the next range, so several `per_thread` even out their work.
    """
    if n_steps < 2 * _MIN_STEPS_PER_THREAD or n_items < 2 or (now := _current()).budget.threads < 2:
        return [job(0, n_items)]
    assert now.helpers
    n_threads = int(min(now.budget.threads, n_items, n_steps // _MIN_STEPS_PER_THREAD))
    n_parts = min(n_items, n_threads * int(min(per_thread, n_steps // _MIN_STEPS_PER_THREAD // n_threads)))
    parts, results = list(range(n_parts)), {}
    waiting = iter(parts)  # shared, so that each part goes to one thread

    def work() -> None:
        for part in waiting:
            results[part] = job(n_items * part // n_parts, n_items * (part + 1) // n_parts)

    others = [now.helpers.submit(work) for _ in range(n_threads - 1)]
    try:
        work()
    finally:
        parts.clear()  # after an error or Ctrl-C, the others stop too
    for other in others:
        if not other.cancel():
            other.result()
    return [results[part] for part in range(n_parts)]
