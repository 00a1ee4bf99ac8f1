"""Stops a learner's search once its share of the time limit is gone."""

from collections.abc import Iterator

from sqlrel import budget
from sqlrel.search.config import LIMITS
from sqlrel.trees.block import Block


def in_time(blocks: Iterator[Block]) -> Iterator[Block]:
    """As many as can be computed before the search's time is up."""
    while not budget.must_stop(LIMITS.search_time) and (block := next(blocks, None)) is not None:
        yield block
