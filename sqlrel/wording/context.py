"""What the parts of the English wording share. Values nest in each other, so every part can ask for any value's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeGuard

from sqlrel.language.terms import Aggregate, Contains, Holds, Own, Test, Value

# Columns are named after their features' wording. A model keeps the edition that it was fitted with, so a change that
# would rename a column needs a new edition.
FIRST_WORDING, WORDING = 1, 2


@dataclass(frozen=True)
class Voice(ABC):
    example: str  # what the example is called
    edition: int = WORDING
    names_size: bool = False  # where a bare bound would seem to be on another column
    is_name: bool = False  # of a column, whose words must stay as they are

    @property
    def is_first_edition(self) -> bool:
        return self.edition == FIRST_WORDING

    @abstractmethod
    def value(self, value: Value) -> str: ...


def is_yes_or_no(value: Value) -> bool:
    return isinstance(value, Holds | Contains) or (isinstance(value, Aggregate) and value.function == "exists")


def counts_rows(value: Value) -> TypeGuard[Aggregate]:
    return isinstance(value, Aggregate) and value.function in ("exists", "count", "instances") and value.of is None


def is_bound(test: Test) -> bool:
    return test.operator in (">", "<=") and not isinstance(test.operand, Own)


def bounds_a_count(test: Test) -> bool:
    return counts_rows(test.value) and isinstance(test.operand, int | float)
