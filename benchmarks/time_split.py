"""Counts sqlrel's queries and splits its CPU time by sampling stacks, with no help from the package. Linux only."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from unittest import mock

from benchmarks.meter import Cost, timing
from sqlrel.engines.duckdb import Session

ENGINE, OTHER = "engine", "other"
# A sample goes to the innermost frame that is in one of these packages.
_PACKAGES = {
    "sqlglot.": "SQL building",
    "sqlrel.sql.": "SQL building",
    "sqlrel.engines.": ENGINE,
    "sqlrel.compute.": "features in memory",
    "sqlrel.search.": "features in memory",
    "sqlrel.trees.": "tree growing",
    "sqlrel.learners.": "tree growing",
}
PARTS = (*dict.fromkeys(_PACKAGES.values()), OTHER)

_DOORS = ("run", "fetch", "rows", "stream")
_WAITS = {("threading", "wait"), ("concurrent.futures.thread", "_worker")}
_SAMPLE_SECONDS = 0.005
# Python's default of 5 ms would hold most samples back until the next query or kernel, and so credit those.
_SWITCH_SECONDS = 0.0002


def _part(frame: FrameType | None) -> str | None:
    while frame:
        module = frame.f_globals.get("__name__", "")
        for package, part in _PACKAGES.items():
            if module.startswith(package):
                return part
        frame = frame.f_back
    return None


def _is_working(frame: FrameType | None) -> bool:
    return frame is not None and (frame.f_globals.get("__name__"), frame.f_code.co_name) not in _WAITS


def _cpu_of(thread: threading.Thread) -> float:
    # The id of the thread's CPU clock. Unlike pthread_getcpuclockid, it is safe once the thread has ended.
    return time.clock_gettime((~(thread.native_id or 0) << 3) | 6)


class _Sampler(threading.Thread):
    """Gives the CPU time that each Python thread used since the last sample to the part that it is in now."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.seconds: Counter[str] = Counter()
        self.stopping = threading.Event()
        self.own_seconds = 0.0
        self._seen = {thread: _cpu_of(thread) for thread in threading.enumerate()}

    def run(self) -> None:
        main = threading.main_thread()
        while not self.stopping.wait(_SAMPLE_SECONDS):
            frames = sys._current_frames()
            for thread in threading.enumerate():
                # A waiting thread's time is kept for when it is next seen at work.
                if thread is not self and thread.native_id and _is_working(frames.get(thread.ident)):
                    part = _part(frames[thread.ident]) or _part(frames[main.ident]) or OTHER
                    with suppress(OSError):
                        now = _cpu_of(thread)
                        self.seconds[part] += now - self._seen.get(thread, 0.0)
                        self._seen[thread] = now
            del frames  # or their arrays would outlive their functions
        self.own_seconds = time.thread_time()


@contextmanager
def profiling() -> Iterator[Cost]:
    """`timing`, with the queries and the parts filled in. The sampler's own CPU time is left out."""
    doors: list[str] = []

    def counted(name: str) -> object:
        door = getattr(Session, name)
        return lambda *arguments, **options: doors.append(name) or door(*arguments, **options)

    with ExitStack() as stack:
        for name in filter(vars(Session).__contains__, _DOORS):
            stack.enter_context(mock.patch.object(Session, name, counted(name)))
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        cost = stack.enter_context(timing())
        sampler = _Sampler()
        sampler.start()
        stack.callback(sampler.join)
        stack.callback(sampler.stopping.set)
        yield cost
    cost.cpu -= sampler.own_seconds
    cost.queries, cost.parts = len(doors), {part: sampler.seconds[part] for part in PARTS}
    cost.parts[ENGINE] += max(0.0, cost.cpu - sampler.seconds.total())  # DuckDB's threads run no Python
