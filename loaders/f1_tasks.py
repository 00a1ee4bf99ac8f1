"""RelBench's three rel-f1 driver tasks.

An example is a driver and a cutoff. Its target summarises the driver's rows in (cutoff, cutoff + window].
RelBench also asks for a row later than a year before the cutoff, which any row in the window satisfies.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from loaders.rawfile import Place
from loaders.table import Table

VALIDATION_START = datetime(2005, 1, 1)
TEST_START = datetime(2010, 1, 1)
EVALUATION_CUTOFFS = 40
FINISHED = 1


class DriverTask(NamedTuple):
    name: str
    source: str
    column: str
    days: int
    target_type: str
    target: Callable[[list[int]], float]


TASKS = (
    DriverTask("driver-dnf", "results", "statusId", 30, "INTEGER", lambda ids: int(set(ids) != {FINISHED})),
    DriverTask("driver-top3", "qualifying", "position", 30, "INTEGER", lambda places: int(min(places) <= 3)),
    DriverTask("driver-position", "results", "positionOrder", 60, "DOUBLE", fmean),
)


def task_tables(tables: Mapping[str, Table], raw: Path) -> Iterator[Table]:
    starts = tables["races"].columns["date"]
    for task in TASKS:
        window = timedelta(days=task.days)
        source = tables[task.source].columns
        rows = sorted(zip(source["date"], source["driverId"], source[task.column], strict=True))
        columns = f"split VARCHAR, driverId BIGINT, date TIMESTAMP, target {task.target_type}"
        table = Table(task.name, columns, "driverId, date", {"driverId": tables["drivers"]})
        place = Place(raw / f"{task.source}.csv", 1)
        for split, cutoff in _cutoffs(window, min(starts), max(starts)):
            first, last = (bisect_right(rows, time, key=itemgetter(0)) for time in (cutoff, cutoff + window))
            by_driver = defaultdict(list)
            for _, driver, value in rows[first:last]:
                by_driver[driver].append(value)
            for driver, values in sorted(by_driver.items()):
                table.add(place, split, driver, cutoff, task.target(values))
        yield table


def _cutoffs(window: timedelta, first: datetime, last: datetime) -> Iterator[tuple[str, datetime]]:
    """Cutoffs are a window apart, and no window reaches into the next split or past the data."""
    for steps in range((VALIDATION_START - first) // window, 0, -1):
        yield "train", VALIDATION_START - steps * window
    for split, start, end in (("val", VALIDATION_START, TEST_START), ("test", TEST_START, last)):
        for steps in range(min(EVALUATION_CUTOFFS, (end - start) // window)):
            yield split, start + steps * window
