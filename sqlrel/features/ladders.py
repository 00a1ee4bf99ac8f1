"""The conditions that a path's rows may be tested by, a ladder per attribute."""

from dataclasses import dataclass
from enum import Enum

from sqlrel.language.terms import Condition, Test


class Shape(Enum):
    EACH = "each"  # tests that exclude one another
    WINDOWS = "windows"  # each test includes those before it
    THRESHOLDS = "thresholds"  # "at most" each constant and "over" the last; the other "over" tests follow from them


@dataclass(frozen=True)
class Ladder:
    """Tests on one attribute. A row is in the bin of the first that it passes."""

    position: int
    tests: list[Test]
    shape: Shape

    def conditions(self) -> list[Condition]:
        tests = self.tests
        if self.shape is Shape.THRESHOLDS:
            tests = [*tests[:-1], *(Test(test.value, ">", test.operand) for test in tests[:-1])]
        return [Condition(self.position, test) for test in tests]


def timed(ladders: list[Ladder]) -> list[Ladder]:
    return [ladder for ladder in ladders if ladder.shape is Shape.WINDOWS]
