"""Links splits of binned columns into trees, and sends examples down them."""

import numpy as np

from sqlrel import kernels
from sqlrel.models.trees import LEAF
from sqlrel.trees.binning import MISSING
from sqlrel.trees.splitting import COLUMN, CUT, GAIN, MISSING_RIGHT


@kernels.kernel
def partition(
    bins: np.ndarray, rows: np.ndarray, stats: np.ndarray, spans: np.ndarray, found: np.ndarray
) -> np.ndarray:
    """Moves each split node's left rows to the front of its span, and returns the children's spans, left then right."""
    children, n_children = np.empty((2 * len(spans), 2), np.int64), 0
    width, flat = np.uint64(stats.shape[1]), stats.reshape(stats.size)
    for node in range(len(spans)):
        if found[node, COLUMN] < 0:
            continue
        low, high, column = np.uint64(spans[node, 0]), np.uint64(spans[node, 1]), bins[int(found[node, COLUMN])]
        last_left, last_right = int(found[node, CUT]), MISSING if found[node, MISSING_RIGHT] else MISSING - 1
        right_rows, right_stats = np.empty(high - low, np.uint32), np.empty((high - low) * width)
        middle, n_right = low, np.uint64(0)
        for i in range(low, high):  # writing every row to both sides spares a branch that cannot be predicted
            row = rows[i]
            rows[middle], right_rows[n_right] = row, row
            for k in range(width):
                flat[middle * width + k] = right_stats[n_right * width + k] = flat[i * width + k]
            goes_right = np.uint64((column[row] > last_left) & (column[row] <= last_right))
            middle, n_right = middle + np.uint64(1) - goes_right, n_right + goes_right
        for i in range(n_right):
            rows[middle + i] = right_rows[i]
        for i in range(n_right * width):
            flat[middle * width + i] = right_stats[i]
        children[n_children, 0], children[n_children, 1] = low, middle
        children[n_children + 1, 0], children[n_children + 1, 1] = middle, high
        n_children += 2
    return children[:n_children]


@kernels.kernel
def link_nodes(found: np.ndarray, n_roots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """From the splits found level after level: each node's column, cut, side for NULL, left child and gain."""
    n_nodes, most = n_roots, n_roots + 2 * len(found)
    column, cut, gain = np.zeros(most, np.int64), np.zeros(most, np.int64), np.zeros(most)
    missing_right, left = np.zeros(most, np.int64), np.zeros(most, np.int64)
    for node in range(most):
        column[node] = LEAF
        if node < len(found) and found[node, COLUMN] >= 0:
            column[node], cut[node], gain[node] = found[node, COLUMN], found[node, CUT], found[node, GAIN]
            missing_right[node], left[node] = found[node, MISSING_RIGHT], n_nodes
            n_nodes += 2
    return column[:n_nodes], cut[:n_nodes], missing_right[:n_nodes], left[:n_nodes], gain[:n_nodes]


@kernels.kernel
def extract_tree(
    column: np.ndarray, left: np.ndarray, value: np.ndarray, weight: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One root's nodes level by level, with their left children in that order, and their values and weights.

    Those of an inner node are its leaves' mean and sum.
    """
    nodes, children, n = np.empty(len(column), np.int64), np.empty(len(column), np.int64), 1
    nodes[0], at = root, 0
    while at < n:
        children[at] = 0
        if column[nodes[at]] != LEAF:
            nodes[n], nodes[n + 1], children[at] = left[nodes[at]], left[nodes[at]] + 1, n
            n += 2
        at += 1
    lefts, means, sums = np.empty(n, np.int64), np.empty((n, value.shape[1])), np.empty(n)
    for at in range(n - 1, -1, -1):
        a = lefts[at] = children[at]
        sums[at] = sums[a] + sums[a + 1] if a else weight[nodes[at]]
        for k in range(value.shape[1]):
            if a:
                means[at, k] = (means[a, k] * sums[a] + means[a + 1, k] * sums[a + 1]) / max(sums[at], 1e-300)
            else:
                means[at, k] = value[nodes[at], k]
    return nodes[:n], lefts, means, sums


@kernels.kernel
def descend(
    bins: np.ndarray,
    column: np.ndarray,
    cut: np.ndarray,
    missing_right: np.ndarray,
    left: np.ndarray,
    root: int,
    first: int,
    leaves: np.ndarray,
) -> None:
    """Fills in the leaves of the examples from `first` on. Many move a level at a time, so that loads overlap."""
    for start in range(0, len(leaves), 512):
        nodes, n_moved = leaves[start : start + 512], 1
        for i in range(len(nodes)):
            nodes[i] = root
        while n_moved:
            n_moved = 0
            for i in range(len(nodes)):
                node = np.uint64(nodes[i])
                if column[node] >= 0:
                    at = bins[np.uint64(column[node]), np.uint64(first + start + i)]
                    nodes[i] = left[node] + ((at > cut[node]) & ((at != MISSING) | missing_right[node]))
                    n_moved += 1


@kernels.kernel
def leaf_sums(
    leaves: np.ndarray, n_nodes: int, weights: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per node, the weight of its examples, and the weighted sum of each column of their values."""
    sizes, sums = np.zeros(n_nodes), np.zeros((n_nodes, values.shape[1]))
    for i in range(len(leaves)):
        leaf = np.uint64(leaves[i])
        sizes[leaf] += weights[i]
        for k in range(values.shape[1]):
            sums[leaf, k] += weights[i] * values[i, k]
    return sizes, sums
