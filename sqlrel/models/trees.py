"""A decision tree as arrays."""

from dataclasses import dataclass

import numpy as np

from sqlrel import kernels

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
        first, end, _ = examples.indices(values.shape[1])
        leaves = np.zeros(end - first, dtype=np.int64)
        _walk(self.feature, self.threshold, self.missing_right, self.left, values, first, leaves)
        return leaves


@kernels.kernel
def _walk(
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_right: np.ndarray,
    left: np.ndarray,
    values: np.ndarray,
    first: int,
    nodes: np.ndarray,
) -> None:
    """All move a level at a time, so that their loads overlap."""
    n_moved = 1
    while n_moved:
        n_moved = 0
        for i in range(len(nodes)):
            node = np.uint64(nodes[i])
            if feature[node] != LEAF:
                value = values[np.uint64(feature[node]), np.uint64(first + i)]
                nodes[i] = left[node] + ((value > threshold[node]) | ((value != value) & missing_right[node]))
                n_moved += 1
