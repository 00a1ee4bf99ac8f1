"""Makes Ctrl-C, SIGTERM and SIGHUP unwind a command, which removes its drafts and temporary folders."""

import _thread
import gc
import signal
import sys
import threading

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_RETRY_SECONDS = 0.01


def exit_on_signals() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _exit)
    sys.unraisablehook = _repeat_lost_exit


def _exit(number: int, _: object) -> None:
    gc.freeze()  # or Python's exit takes up to a second to collect the libraries' objects
    sys.exit(128 + number)


def _repeat_lost_exit(lost: "sys.UnraisableHookArgs") -> None:
    """While a kernel compiles, the exit may land in a callback from LLVM, where Python can only print and drop it."""
    if isinstance(lost.exc_value, SystemExit) and isinstance(status := lost.exc_value.code, int):
        threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [status - 128]).start()  # now, it would be lost again
    else:
        sys.__unraisablehook__(lost)
