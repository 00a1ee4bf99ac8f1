"""The kernel that takes examples down a tree."""

import numpy as np

from sqlrel import kernels


@kernels.kernel
def walk(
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
            if feature[node] >= 0:  # a leaf has no feature
                value = values[np.uint64(feature[node]), np.uint64(first + i)]
                nodes[i] = left[node] + ((value > threshold[node]) | ((value != value) & missing_right[node]))
                n_moved += 1
