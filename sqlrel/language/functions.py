"""The aggregate functions. Each is some statistics of the selected rows, and a finisher that combines them.

The back ends and the SQL dialects compute statistics, never functions, so a new function is one entry here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol, TypeVar

from sqlrel.schema.tables import Kind

T = TypeVar("T")


class Statistic(StrEnum):
    """Of the selected rows whose value is known, each taken once however many ways the path reaches it."""

    COUNT = "count"
    INSTANCES = "instances"  # the exception: it counts every way
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    LATEST = "latest"
    FIRST = "first"  # in time
    MEDIAN = "median"  # of an even number, the mean of the middle two
    VARIANCE = "variance"  # of a sample
    SLOPE = "slope"  # of the least-squares line through time
    DISTINCT = "distinct"
    MODE = "mode"  # of several, the lowest


ENDS = (Statistic.LATEST, Statistic.FIRST)
PICKS = (Statistic.MIN, Statistic.MAX, *ENDS, Statistic.MODE)


class Arithmetic(Protocol[T]):
    """What a finisher may do. Arrays and SQL expressions each have their own."""

    def difference(self, left: T, right: T) -> T: ...

    def ratio(self, numerator: T, denominator: T) -> T:
        """NULL where the denominator is 0."""

    def less_one(self, value: T) -> T: ...

    def negative(self, value: T) -> T: ...

    def root(self, value: T) -> T: ...

    def is_positive(self, value: T) -> T:
        """1 or 0."""


def _as_it_is(_: Arithmetic[T], statistic: T) -> T:
    return statistic


def _usual_gap(do: Arithmetic[T], oldest: T, newest: T, n: T) -> T:
    return do.ratio(do.difference(oldest, newest), do.less_one(n))


def _overdue(do: Arithmetic[T], oldest: T, newest: T, n: T) -> T:
    return do.ratio(newest, _usual_gap(do, oldest, newest, n))


@dataclass(frozen=True)
class Function:
    name: str
    phrase: str  # with {rows} and {value} to fill in
    statistics: tuple[Statistic, ...]
    finish: Callable[..., Any] = _as_it_is  # takes an `Arithmetic`, and then the statistics
    takes: tuple[Kind, ...] = ()  # the kinds of value that it aggregates; none if it only counts rows
    empty: int | None = None  # its value over no rows
    whole: bool = False  # always a whole number
    grows: bool = False  # never falls when a row is added
    in_papers: bool = True  # whether language="papers" has it
    max_lookups: int = 1  # a search offers it for columns that are at most this many links away from the row

    @property
    def picks(self) -> bool:
        """Whether it returns one of its inputs, and so has their kind."""
        return self.finish is _as_it_is and self.statistics[0] in PICKS

    @property
    def timed(self) -> bool:
        """Whether it needs rows with a time of their own."""
        return not {*ENDS, Statistic.SLOPE}.isdisjoint(self.statistics)


_NUMBER, _CATEGORY, _ANY = (Kind.NUMBER,), (Kind.CATEGORY,), (Kind.NUMBER, Kind.CATEGORY)
_COUNTING: dict[str, Any] = {"empty": 0, "whole": True, "grows": True}
_OF_AGES: dict[str, Any] = {"takes": (Kind.MOMENT,), "in_papers": False}  # they aggregate an `Age`
_S = Statistic

FUNCTIONS = {
    function.name: function
    for function in (
        Function("exists", "has {rows}", (_S.COUNT,), lambda do, n: do.is_positive(n), **_COUNTING),
        Function("count", "number of {rows}", (_S.COUNT,), **_COUNTING),
        Function("instances", "number of {rows}", (_S.INSTANCES,), empty=0, whole=True),
        Function("count_distinct", "number of different {value} among {rows}", (_S.DISTINCT,), takes=_ANY, **_COUNTING),
        Function("sum", "total {value} of {rows}", (_S.SUM,), takes=_NUMBER, empty=0),
        Function(
            "avg",
            "average {value} of {rows}",
            (_S.SUM, _S.COUNT),
            lambda do, total, n: do.ratio(total, n),
            takes=_NUMBER,
            max_lookups=2,
        ),
        Function("min", "lowest {value} of {rows}", (_S.MIN,), takes=_NUMBER),
        Function("max", "highest {value} of {rows}", (_S.MAX,), takes=_NUMBER, grows=True),
        Function("mode", "commonest {value} of {rows}", (_S.MODE,), takes=_CATEGORY),
        Function(
            "stddev",
            "standard deviation of {value} of {rows}",
            (_S.VARIANCE,),
            lambda do, variance: do.root(variance),
            takes=_NUMBER,
            in_papers=False,
            max_lookups=0,
        ),
        Function("latest", "latest {value} of {rows}", (_S.LATEST,), takes=_ANY, in_papers=False),
        Function("first", "first {value} of {rows}", (_S.FIRST,), takes=_ANY, in_papers=False, max_lookups=0),
        Function("median", "median {value} of {rows}", (_S.MEDIAN,), takes=_NUMBER, in_papers=False, max_lookups=0),
        Function("gap", "average {value} between {rows}", (_S.MAX, _S.MIN, _S.COUNT), _usual_gap, **_OF_AGES),
        Function(
            "overdue",
            "time since the latest of {rows}, relative to their usual gap",
            (_S.MAX, _S.MIN, _S.COUNT),
            _overdue,
            **_OF_AGES,
        ),
        Function("until", "{value} until the next of {rows}", (_S.MAX,), lambda do, age: do.negative(age), **_OF_AGES),
        Function("trend", "trend in {value} of {rows}", (_S.SLOPE,), takes=_NUMBER, in_papers=False, max_lookups=0),
    )
}
