"""Lets Ctrl-C through where compiled code would delay it or lose it."""

import _thread
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 0.01


@cache
def _worker(process_id: int) -> ThreadPoolExecutor:
    """One per process, as a fork has no threads. A new thread for each query would cost a millisecond."""
    return ThreadPoolExecutor(1, "sqlrel-query")


def interruptibly(call: Callable[[], T], cancel: Callable[[], object]) -> T:
    """What `call` returns. If a signal's handler raises meanwhile, the call is cancelled and that exception goes on."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():  # no handler can run here, or Python is exiting
        return call()
    outcome: Future[T] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

    try:
        _worker(os.getpid()).submit(work)  # its own future would be lost to a signal that came just now
        while not outcome.done():
            _wait_briefly(outcome)
    except BaseException:
        while not (outcome.cancel() or outcome.done()):
            cancel()  # again and again, as one that comes before the query starts is lost
            _wait_briefly(outcome)
        raise
    try:
        return outcome.result()
    finally:
        outcome = Future()  # an error's traceback would keep itself alive through the old one, and the data too


def _wait_briefly(outcome: Future[T]) -> None:
    with suppress(TimeoutError):
        outcome.exception(_POLL_SECONDS)


@contextmanager
def repeating_lost_interrupts() -> Iterator[None]:
    """Ctrl-C during a kernel's compilation lands in a callback from LLVM, where Python can only print and drop it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = sys.unraisablehook

    def repeat(lost: "sys.UnraisableHookArgs") -> None:
        if issubclass(lost.exc_type, KeyboardInterrupt):
            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main).start()  # at once, it would be lost here too
        else:
            previous(lost)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = previous
