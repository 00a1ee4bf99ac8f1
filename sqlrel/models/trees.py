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

    def leaves_of(self, values: np.ndarray, examples: slice = slice(None)) -> np.ndarray:
        """The leaf that each example reaches. `values` is feature by example."""
        from sqlrel.models.walking import walk  # Numba is slow to import, and printing a model needs none

        first, end, _ = examples.indices(values.shape[1])
        leaves = np.zeros(end - first, dtype=np.int64)
        walk(self.feature, self.threshold, self.missing_right, self.left, values, first, leaves)
        return leaves
