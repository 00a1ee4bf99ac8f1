"""Times work inside a measured process. It needs only the standard library, as the peers' environments import it."""

import json
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field


@dataclass
class Cost:
    """Seconds. `cpu` includes finished child processes, and `parts` says what it went to."""

    cpu: float = 0.0
    wall: float = 0.0
    queries: int | None = None
    parts: dict[str, float] = field(default_factory=dict)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def timing() -> Iterator[Cost]:
    cost, cpu, wall = Cost(), time.process_time() + children_cpu(), time.perf_counter()
    yield cost
    cost.cpu, cost.wall = time.process_time() + children_cpu() - cpu, time.perf_counter() - wall


def hand_back(score: float, cost: Cost, **more: object) -> None:
    """Prints the result as the line that `benchmarks.processes.measure` reads."""
    print(json.dumps({"score": float(score), **asdict(cost), **more}), flush=True)
