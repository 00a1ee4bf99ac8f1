"""What the parts of the English wording share. Values nest in each other, so every part can ask for any value's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeGuard

from sqlrel.language.terms import Aggregate, Contains, Holds, Own, Test, Value


@dataclass(frozen=True)
class Voice(ABC):
    example: str  # what the example is called
    edition: int | None = None  # an older wording, for the column names of a model file that stores none
    names_size: bool = False  # where a bare bound would seem to be on another column

    @property
    def is_first_edition(self) -> bool:
        return self.edition == 1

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
