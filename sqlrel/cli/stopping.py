"""Ends a command promptly on Ctrl-C, SIGTERM or SIGHUP."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sqlrel.files import leftovers

_GRACE_SECONDS = 1.0
_CLEAR_PROGRESS = b"\r\x1b[2K\x1b[?25h"  # erases the line, and shows the cursor


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """A signal unwinds the command. Where compiled code delays or swallows that, the process ends without it."""
    with ExitStack() as stack:
        for number in leftovers.FATAL_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                previous = signal.signal(number, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, number, previous)
        # Python writes a signal's number to this socket at once, whatever the main thread is doing.
        listener, announcer = map(stack.enter_context, socket.socketpair())
        announcer.setblocking(False)
        unwound = threading.Event()
        watchdog = threading.Thread(target=_watch, args=(listener, unwound), daemon=True)
        watchdog.start()
        stack.callback(watchdog.join)
        stack.callback(announcer.shutdown, socket.SHUT_WR)
        stack.callback(unwound.set)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(announcer.fileno()))
        yield


def _watch(listener: socket.socket, unwound: threading.Event) -> None:
    while announced := listener.recv(1):
        if announced[0] in (signal.SIGINT, *leftovers.FATAL_SIGNALS):
            is_stuck = not unwound.wait(_GRACE_SECONDS)
            leftovers.remove_all()
            with suppress(OSError):
                if is_stuck and os.isatty(2):
                    os.write(2, _CLEAR_PROGRESS)
            os._exit(128 + announced[0])  # Python's own exit takes up to a second to unload the libraries
