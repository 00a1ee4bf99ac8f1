"""Rules as trees, and trees as rules."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sqlrel.language.ranges import Range, side_of, simplified
from sqlrel.language.terms import Value
from sqlrel.models.trees import LEAF, Tree


class Branch(NamedTuple):
    """One side of a split."""

    feature: int
    threshold: float
    missing_right: bool
    right: bool

    def holds(self, values: np.ndarray) -> np.ndarray:
        """`values` is feature by example."""
        value = values[self.feature]
        return np.where(np.isnan(value), self.missing_right, value > self.threshold) == self.right

    def range(self, features: Sequence[Value]) -> Range:
        return side_of(features[self.feature], self.threshold, self.right, self.missing_right)


def branch_at(tree: Tree, node: int, right: bool) -> Branch:
    return Branch(int(tree.feature[node]), float(tree.threshold[node]), bool(tree.missing_right[node]), right)


def leaf_rules(features: Sequence[Value], tree: Tree) -> Iterator[tuple[int, tuple[Range, ...]]]:
    """Each leaf, and the simplest conditions that lead to it."""
    waiting: list[tuple[int, tuple[Range, ...]]] = [(0, ())]
    while waiting:
        node, path = waiting.pop()
        if tree.feature[node] == LEAF:
            yield node, simplified(path)
            continue
        for right in (False, True):
            waiting.append((int(tree.left[node]) + right, (*path, branch_at(tree, node, right).range(features))))


def rule_tree(branches: Sequence[Branch], amount: np.ndarray, values: np.ndarray) -> Tree:
    """A chain of splits that gives `amount` where all branches hold, and else 0. `values` supplies the weights."""
    n = 2 * len(branches) + 1
    feature, threshold, missing_right = np.full(n, LEAF), np.zeros(n), np.zeros(n, dtype=bool)
    left, value, weight = np.zeros(n, dtype=np.int64), np.zeros((n, len(amount))), np.zeros(n)
    reached, chain = np.ones(values.shape[1], dtype=bool), [0]
    weight[0] = len(reached)
    for depth, branch in enumerate(branches):
        node, first = chain[-1], 2 * depth + 1
        feature[node], threshold[node], missing_right[node], left[node] = *branch[:3], first
        reached &= branch.holds(values)
        chain.append(first + branch.right)
        weight[chain[-1]] = reached.sum()
        weight[first + (not branch.right)] = weight[node] - reached.sum()
    value[chain] = np.outer(reached.sum() / np.maximum(weight[chain], 1), amount)
    value[chain[-1]] = amount
    return Tree(feature, threshold, missing_right, left, value, weight)


def rule_of(features: Sequence[Value], tree: Tree) -> tuple[int, tuple[Range, ...]]:
    """The one leaf of a rule's tree that gives something, and its conditions."""
    return max(leaf_rules(features, tree), key=lambda leaf: math.hypot(*tree.value[leaf[0]]))
