"""All that a learner knows of the database."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Protocol

from sqlrel import budget
from sqlrel.language.terms import Aggregate, Condition, Formula, Path, Value
from sqlrel.search.config import SEARCH
from sqlrel.trees.block import Block


class Space(Protocol):
    n_examples: int
    paths: list[Path]
    direct: Block  # the columns of the example and of the rows that it references

    @property
    def summaries(self) -> Block:
        """The aggregates with no conditions."""

    def by_category(self) -> Iterator[Block]:
        """Where a row is one measurement of some kind: the aggregates of each kind's values."""

    def over_time(self, feature: Value) -> list[Value]:
        """The feature with decay in place of its window, and over earlier windows."""

    def combinations(self, features: Sequence[Value]) -> list[Formula]:
        """Arithmetic between them, and with the example's own numbers."""

    def extensions(self, aggregate: Aggregate) -> list[Aggregate]:
        """The aggregate with one more link."""

    def conditions(self, aggregate: Aggregate) -> list[Condition]:
        """Its conditions, in an order that names do not decide."""

    def variants(self, aggregate: Aggregate) -> list[Aggregate]:
        """The aggregate with a threshold moved, a condition dropped, or another function."""

    def has_histogram(self, feature: Value) -> bool:
        """Whether one pass gives all the feature's refinements, so that they are cheap."""

    def evaluate(self, features: Sequence[Value]) -> Block: ...

    def refine(self, features: Sequence[Value], only_time: bool = False, shares: bool = True) -> Iterator[Block]:
        """Each feature with one more condition, in one or more blocks that name it as their parent."""


def in_time(blocks: Iterator[Block]) -> Iterator[Block]:
    """As many as can be computed before the search's time is up."""
    while not budget.must_stop(SEARCH.search_time) and (block := next(blocks, None)) is not None:
        yield block


def windowed(space: Space) -> Iterator[Block]:
    """The summaries of values over each window of time, where that is cheap."""
    summaries = map(space.summaries.feature, range(len(space.summaries)))
    measured = [each for each in summaries if isinstance(each, Aggregate) and each.of and _only_descends(each.path)]
    # A window changes the latest value only by hiding it, and leaves the first with little meaning.
    return space.refine(
        [each for each in measured if space.has_histogram(each) and each.function not in ("latest", "first")], True
    )


def _only_descends(path: Path) -> bool:
    """After its first to-many step. On other paths windows are left to the refinement of what proves useful."""
    return not any(before.up < after.up for before, after in pairwise(path))
