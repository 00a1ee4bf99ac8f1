"""The part of the language that a search may use."""

from dataclasses import dataclass

MAX_DEPTH = 6


@dataclass(frozen=True)
class Bias:
    max_depth: int = 2  # to-many steps in a clause
    rich: bool = True  # beyond the papers: windows, latest values, shares, comparisons with the example
    nested: bool = True  # aggregates inside aggregates
    n_thresholds: int = 14  # per numeric column of a condition
    breadth: float = 1.0  # a factor on how many far paths and columns are tried
