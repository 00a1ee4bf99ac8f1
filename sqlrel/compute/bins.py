"""The conditions that a path's rows may be tested by, as bins: one pass over the rows then answers them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from sqlrel.language.terms import Attribute, Condition, Test

NO_BIN, EVERY_ROW = 0, 1


class Shape(Enum):
    EACH = "each"  # tests that exclude one another
    WINDOWS = "windows"  # each test includes those before it
    THRESHOLDS = "thresholds"  # "at most" each constant and "over" the last; the other "over" tests follow from them


@dataclass(frozen=True, eq=False)
class Bins:
    """Tests on one attribute. A row is in the bin of the first that it passes."""

    position: int
    tests: list[Test]
    shape: Shape

    @property
    def attribute(self) -> Attribute:
        return Condition(self.position, self.tests[0]).attribute

    @cached_property
    def conditions(self) -> list[Condition]:
        tests = self.tests
        if self.shape is Shape.THRESHOLDS:
            tests = [*tests[:-1], *(Test(test.value, ">", test.operand) for test in tests[:-1])]
        return [Condition(self.position, test) for test in tests]


class Histogram:
    """The bins of several attributes under one numbering. A result has a row for no condition, then one for each."""

    def __init__(self, parts: Sequence[Bins]) -> None:
        self.parts = list(parts)
        self.conditions = [condition for bins in parts for condition in bins.conditions]
        self.first_bins = np.cumsum([EVERY_ROW + 1, *(len(bins.tests) for bins in parts)])
        self.n_bins = int(self.first_bins[-1])

    @cached_property
    def roll_ups(self) -> tuple[np.ndarray, np.ndarray]:
        """How to add up bins, first for rows that are in one bin per attribute, and then for those that span several.

        The path reaches the latter in several ways. Such a row is under a threshold if its lowest bin is, and over one
        if its highest is, which is numbered `n_bins` further on.
        """
        return self._roll_up(0), self._roll_up(self.n_bins)

    def _roll_up(self, highest: int) -> np.ndarray:
        """In the order to fill them: a row of the result, its last bin, and the row that has its other bins or -1."""
        entries, row = [(0, EVERY_ROW, -1)], 1
        for bins, first in zip(self.parts, self.first_bins.tolist(), strict=False):
            n, is_ordered = len(bins.tests) - (bins.shape is Shape.THRESHOLDS), bins.shape is not Shape.EACH
            entries += [(row + i, first + i, row + i - 1 if i and is_ordered else -1) for i in range(n)]
            row += n
            if bins.shape is Shape.THRESHOLDS:
                entries += [
                    (row + i, highest + first + i + 1, row + i + 1 if i < n - 1 else -1) for i in range(n)[::-1]
                ]
                row += n
        return np.array(entries, dtype=np.int64)


UNREFINED = Histogram([])
