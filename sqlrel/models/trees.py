"""A decision tree as arrays."""

from dataclasses import dataclass

import numpy as np

LEAF = -1


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root, and children come after their parent. A value over the threshold goes right."""

    feature: np.ndarray  # per node, an index into the model's features, or LEAF
    threshold: np.ndarray
    missing_right: np.ndarray  # where NULL goes
    left: np.ndarray  # the right child is left + 1
    value: np.ndarray  # node by output; at an inner node, the mean of its leaves
    weight: np.ndarray  # of the training examples that reached the node

    def leaves_of(self, values: np.ndarray) -> np.ndarray:
        """The leaf that each example reaches. `values` is feature by example."""
        node = np.zeros(values.shape[1], dtype=np.intp)
        moving = np.arange(values.shape[1] if self.feature[0] != LEAF else 0)
        while len(moving):
            at = node[moving]
            value = values[self.feature[at], moving]
            node[moving] = self.left[at] + np.where(np.isnan(value), self.missing_right[at], value > self.threshold[at])
            moving = moving[self.feature[node[moving]] != LEAF]
        return node
