"""When one way to compute features is cheaper than another. None of these changes a feature's values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    shared_cutoffs: float = 4.0  # of one owner, from which its examples share one history
    shared_rows: int = 200_000  # that they would otherwise join, from which a search shares them
    joined_per_cutoff: int = 1_600  # rows per example, up to which what cannot be shared is still computed
    long_history: tuple[int, int] = (1_000_000, 256)  # a floor and rows per example, past which exports share too
    sweep_cost: float = 3.0  # times those cutoffs, to compute given features; estimated on the synthetic shop
    sharing_examples: int = 25_000  # fits share their joins up to here; with more, each searches a sample of its own
    shared_part: float = 0.45  # of all those fits' examples: for fewer, a query of their own is cheaper
    keeping_examples: int = 40_000  # up to which a fit's histories serve a sample faster than a new join would
    rows_memory: float = 0.5  # the share of the memory for joined rows
    kept_joins_memory: float = 0.05  # for those that a fit keeps, and for those that outlast it


COSTS = Costs()
