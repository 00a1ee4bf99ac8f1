"""Boosting that credits a column with what its splits gain on examples that did not choose them."""

from functools import cached_property

import numpy as np

from sqlrel.learners.boosting import Booster
from sqlrel.models.trees import LEAF
from sqlrel.trees.growing import Grown
from sqlrel.trees.routing import leaf_sums

_PERIODS, _FEWEST_PERIODS = 40, 10
_IN_SAMPLE = 0.1  # of a column's credit, which orders the columns that gain nothing out of the bag


class OutOfBagBooster(Booster):
    """Each tree grows on some periods, and the others judge its splits.

    Examples that are close in time share their luck, such as one day's storm. A column that merely tells the days
    apart gains much on the examples that a tree has seen, and even on their neighbours, but nothing on other days.
    """

    @cached_property
    def _groups(self) -> np.ndarray:
        """Numbers for the examples that go into a bag together: by period, or with few cutoffs by entity."""
        times = self._labels.times
        if times is not None:
            seen = np.sort(times[self._weights > 0])
            periods, groups = np.unique(np.searchsorted(seen, times) * _PERIODS // len(seen), return_inverse=True)
            if len(periods) >= _FEWEST_PERIODS:
                return groups
        return self._labels.clusters

    @cached_property
    def _credit(self) -> np.ndarray:
        return np.zeros(len(self._pool))

    def add_tree(self, random: np.random.Generator) -> None:
        n_groups = int(self._groups.max()) + 1
        bag = self._weights * (random.permutation(n_groups) < self._row_share * n_groups)[self._groups]
        grown, leaves = self._grow(bag if bag.any() else self._weights, 1.0, random)
        self._judge(grown, leaves, bag)
        self._take_step(grown, leaves)

    def _judge(self, grown: Grown, leaves: np.ndarray, bag: np.ndarray) -> None:
        sides = (bag, self._weights - bag)
        sums = np.hstack([leaf_sums(leaves, len(grown.column), each, self._derivatives)[1] for each in sides])
        splits = np.flatnonzero(grown.column != LEAF)
        left = grown.left[splits]
        for node, child in zip(splits[::-1].tolist(), left[::-1].tolist(), strict=True):
            sums[node] = sums[child] + sums[child + 1]
        gradients, curvatures, unseen_gradients, _ = np.hsplit(sums, 4)
        steps = gradients / (curvatures.mean(axis=1, keepdims=True) + self._limits.l2)
        gains = (steps * unseen_gradients).sum(axis=1)
        np.add.at(self._credit, grown.column[splits], gains[left] + gains[left + 1] - gains[splits])

    def gains(self) -> np.ndarray:
        """As shares, which add up to at most 1."""
        in_sample, out_of_bag = (each / (each.sum() or 1) for each in (super().gains(), self._credit.clip(min=0)))
        return _IN_SAMPLE * in_sample + (1 - _IN_SAMPLE) * out_of_bag
