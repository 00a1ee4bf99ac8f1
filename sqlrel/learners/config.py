"""How far the forest and the miner refine."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Breadth:
    # The forest refines the features that the most examples are under: one for every second tree, within these limits.
    refined_per_level: int = 6
    costly_per_level: int = 1  # of those with no histogram
    fewest_refined: int = 12
    refined_examples: int = 200_000  # features refined, times examples

    # The miner
    mined_per_level: tuple[int, int] = (16, 400)  # clauses that are refined further
    mined_examples: int = 300_000  # those clauses, times examples
    costly_mined: int = 4  # of those with no histogram
    own_thresholds: int = 30


BREADTH = Breadth()
