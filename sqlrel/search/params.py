"""The settings of boosted trees, from what the user asked for and the number of examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sqlrel.language.terms import Value
from sqlrel.search.config import TUNING
from sqlrel.trees.boosting import BoostingParams
from sqlrel.trees.growing import TreeParams
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss


@dataclass(frozen=True)
class TreeOptions:
    """What is None follows from the data."""

    n_rounds: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    min_rows: int | None = None
    step: float = 1.0  # as in `Effort`
    directions: Mapping[Value, int] = field(default_factory=dict)

    def final(self, labels: Labels, loss: Loss) -> BoostingParams:
        """More examples bear deeper trees and finer cuts, and need longer steps."""
        n, n_outputs = labels.targets.shape
        is_number = not isinstance(loss, LogLoss)
        size, class_bits = np.log10(n), int(np.log2(n_outputs))
        # The classes share each tree, so it needs more leaves to tell more of them apart.
        depth = round(np.interp(size, (4, 5.5), TUNING.depths)) + class_bits + is_number
        limits = TreeParams(
            self.max_depth or min(depth, max(TUNING.depths[1] + 1, class_bits + 2)),
            self.min_rows or int(np.clip(min(np.sqrt(n), n / n_outputs) / 4, 1, TUNING.leaf_examples[is_number])),
            l2=min(TUNING.l2, n / 40) / n_outputs,
            cut_halvings=round(np.interp(size, (4, 5), (3, 0))),
            discount=TUNING.discount,
        )
        rate = self.learning_rate or self.step * float(np.interp(size, (3, 4, 5.5), TUNING.learning_rates))
        return BoostingParams(rate, limits, TUNING.tried[1], self.directions)

    def quick(self, labels: Labels, loss: Loss) -> BoostingParams:
        """For trees that are there to compare features: fewer, each with a closer look."""
        limits = self.final(labels, loss).limits
        return BoostingParams(
            self.step * TUNING.quick_rate,
            replace(limits, cut_halvings=min(limits.cut_halvings, 1)),
            TUNING.tried[0],
            self.directions,
        )

    def choosing(self, labels: Labels, loss: Loss) -> BoostingParams:
        """Every node tries every column, so that none is paid for only because a better one was not drawn."""
        quick = self.quick(labels, loss)
        return replace(quick, limits=replace(quick.limits, cut_halvings=0), tried=np.inf)

    def n_trees(self, at_usual_steps: float) -> int:
        return max(1, round(at_usual_steps / self.step))

    def rounds(self, n_quick: int | None, n_seen: int, labels: Labels, loss: Loss) -> int:
        """From the best number of quick trees on `n_seen` examples. More examples bear more trees."""
        fewest, usual, most = map(self.n_trees, TUNING.rounds)
        if self.n_rounds or n_quick is None:
            return self.n_rounds or usual
        slower = self.step * TUNING.quick_rate / self.final(labels, loss).learning_rate
        return int(np.clip(TUNING.more_rounds * (len(labels) / n_seen) ** 0.25 * slower * n_quick, fewest, most))
