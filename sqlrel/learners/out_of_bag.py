"""Boosting that credits a column with what its splits gain on examples that did not choose them."""

from functools import cached_property

import numpy as np

from sqlrel.models.trees import LEAF
from sqlrel.trees.boosting import Booster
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
    def _sums(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each tree, its leaves' derivatives in the bag and out of it."""
        return []

    def add_tree(self, random: np.random.Generator) -> None:
        n_groups = int(self._groups.max()) + 1
        bag = self._weights * (random.permutation(n_groups) < self._row_share * n_groups).take(self._groups)
        grown, leaves = self._grow(bag if bag.any() else self._weights, 1.0, random)
        n_seen, seen = leaf_sums(leaves, len(grown.column), bag, self._derivatives)
        n_unseen, unseen = leaf_sums(leaves, len(grown.column), self._weights - bag, self._derivatives)
        self._sums.append((seen, unseen))
        self._take_step(grown, leaves, n_seen + n_unseen, seen + unseen)

    def _credit(self) -> np.ndarray:
        """By column, for all trees at once."""
        if not self.trees:
            return np.zeros(len(self._pool))
        trees = [each.grown for each in self.trees]
        starts = np.cumsum([0, *(len(tree.column) for tree in trees[:-1])])
        column = np.concatenate([tree.column for tree in trees])
        splits = np.flatnonzero(column != LEAF)
        left = np.concatenate([tree.left + start for tree, start in zip(trees, starts, strict=True)])[splits]
        sums = np.hstack([np.concatenate(side) for side in zip(*self._sums, strict=True)])
        for _ in range(self._limits.max_depth):
            sums[splits] = sums[left] + sums[left + 1]
        gradients, curvatures, unseen_gradients, _ = np.hsplit(sums, 4)
        steps = gradients / (curvatures.mean(axis=1, keepdims=True) + self._limits.l2)
        gains = (steps * unseen_gradients).sum(axis=1)
        return np.bincount(column[splits], gains[left] + gains[left + 1] - gains[splits], len(self._pool))

    def gains(self) -> np.ndarray:
        """As shares, which add up to at most 1."""
        in_sample, out_of_bag = (each / (each.sum() or 1) for each in (super().gains(), self._credit().clip(min=0)))
        return _IN_SAMPLE * in_sample + (1 - _IN_SAMPLE) * out_of_bag
