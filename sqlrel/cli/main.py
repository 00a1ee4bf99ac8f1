"""The `sqlrel` command: how it starts and how it ends."""

import _thread
import atexit
import gc
import io
import os
import signal
import sys
import threading

from sqlrel.errors import SqlrelError

# SQL trees die young, but at Python's default they live to set off full collections, a tenth of a small fit's time.
_OBJECTS_PER_COLLECTION = 50_000
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_RETRY_SECONDS = 0.01
_received: list[int] = []


def main(arguments: list[str] | None = None) -> None:
    """With `arguments` it runs inside another program, and so leaves the process's settings alone."""
    if arguments is None:
        exit_on_signals()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # or the exit takes half a second to collect the libraries' objects
        _allow_any_character()
    # Imported here, so that Ctrl-C during the imports is quiet too.
    from sqlrel.cli.app import app
    from sqlrel.files.full_disk import lack_of_room, no_room_for

    try:
        try:
            app(arguments, prog_name="sqlrel")
        except Exception:
            if _received:  # DuckDB turns the exit into an error of its own
                sys.exit(128 + _received[0])
            raise
        finally:
            sys.stdout.flush()  # at exit, a failure would be only a notice
    except SqlrelError as error:
        _fail(error)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        _discard_output()
        sys.exit(1)
    except OSError as error:
        # From standard output, or from what libraries write, such as Numba's cache. Our own files explain themselves.
        if not (reason := lack_of_room(error)):
            raise
        _discard_output()
        _fail(no_room_for(error.filename or "the output", reason))


def _allow_any_character() -> None:
    """A file or a pipe gets UTF-8, as an escape would change exported SQL. A terminal shows what it can."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def _fail(error: SqlrelError) -> None:
    from sqlrel.cli.console import say

    say(f"error: {error}", error=True)
    sys.exit(2)


def _discard_output() -> None:
    """Or Python would try to write it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def exit_on_signals() -> None:
    """Makes Ctrl-C, SIGTERM and SIGHUP unwind a command, which removes its drafts and temporary folders."""
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _exit)
    sys.unraisablehook = _repeat_lost_exit


def _exit(number: int, _: object) -> None:
    _received.append(number)
    sys.exit(128 + number)


def _repeat_lost_exit(lost: "sys.UnraisableHookArgs") -> None:
    """While a kernel compiles, the exit may land in a callback from LLVM, where Python can only print and drop it."""
    if isinstance(lost.exc_value, SystemExit) and isinstance(status := lost.exc_value.code, int):
        threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [status - 128]).start()  # now, it would be lost again
    else:
        sys.__unraisablehook__(lost)
