"""Links splits of binned columns into trees, and sends examples down them."""

import numpy as np

from sqlrel import kernels
from sqlrel.kernels import larger, smaller
from sqlrel.models.trees import LEAF
from sqlrel.trees.binning import MISSING
from sqlrel.trees.splitting import COLUMN, CUT, GAIN, MISSING_RIGHT


@kernels.kernel
def partition(
    bins: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    spans: np.ndarray,
    found: np.ndarray,
    right_rows: np.ndarray,
    right_stats: np.ndarray,
    children: np.ndarray,
) -> int:
    """Moves each split node's left rows to the front of its span. Fills in the children's spans, and counts them.

    `stats` is flat here. `right_rows` and `right_stats` are scratch, of the same sizes as `rows` and `stats`.
    """
    width, n_children = np.uint64(len(stats) // larger(len(rows), 1)), 0
    for node in range(len(spans)):
        if found[node, COLUMN] < 0:
            continue
        low, high, column = np.uint64(spans[node, 0]), np.uint64(spans[node, 1]), bins[np.int64(found[node, COLUMN])]
        last_left, last_right = np.int64(found[node, CUT]), MISSING if found[node, MISSING_RIGHT] else MISSING - 1
        middle = end = low
        for i in range(low, high):  # writing every row to both sides spares a branch that cannot be predicted
            row = rows[middle] = right_rows[end] = rows[i]
            if width == 2:
                a, b, c, one = middle * width, end * width, i * width, np.uint64(1)
                weight, gradient = stats[c], stats[c + one]
                stats[a], stats[a + one], right_stats[b], right_stats[b + one] = weight, gradient, weight, gradient
            else:
                for k in range(width):
                    stats[middle * width + k] = right_stats[end * width + k] = stats[i * width + k]
            goes_right = np.uint64((column[row] > last_left) & (column[row] <= last_right))
            middle, end = middle + np.uint64(1) - goes_right, end + goes_right
        for i in range(end - low):
            rows[middle + i] = right_rows[low + i]
        for i in range((end - low) * width):
            stats[middle * width + i] = right_stats[low * width + i]
        children[n_children, 0], children[n_children, 1] = low, middle
        children[n_children + 1, 0], children[n_children + 1, 1] = middle, high
        n_children += 2
    return n_children


def link_nodes(found: np.ndarray, n_roots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """From the splits found level after level: each node's column, cut, side for NULL, left child and gain."""
    [splits] = (found[:, COLUMN] >= 0).nonzero()
    n_nodes, found = n_roots + 2 * len(splits), found[splits]
    nodes, gain = np.zeros((4, n_nodes), np.int64), np.zeros(n_nodes)
    nodes[COLUMN] = LEAF
    nodes[:GAIN, splits], nodes[-1, splits] = found[:, :GAIN].T, np.arange(n_roots, n_nodes, 2)
    gain[splits] = found[:, GAIN]
    return nodes[COLUMN], nodes[CUT], nodes[MISSING_RIGHT], nodes[-1], gain


def extract_tree(
    column: np.ndarray, left: np.ndarray, value: np.ndarray, weight: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One root's nodes level by level, with their left children in that order, and their values and weights.

    Those of an inner node are its leaves' mean and sum.
    """
    found = np.empty(len(left), np.int64), np.empty(len(left), np.int64), np.empty(value.shape), np.empty(len(left))
    n = _extract_tree(column, left, value, weight, root, *found)
    nodes, lefts, means, sums = (each[:n].copy() for each in found)
    return nodes, lefts, means, sums


@kernels.kernel
def _extract_tree(
    column: np.ndarray,
    left: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
    root: int,
    nodes: np.ndarray,
    lefts: np.ndarray,
    means: np.ndarray,
    sums: np.ndarray,
) -> int:
    nodes[0], at, n = root, 0, 1
    while at < n:
        lefts[at] = 0
        if column[nodes[at]] != LEAF:
            nodes[n], nodes[n + 1], lefts[at] = left[nodes[at]], left[nodes[at]] + 1, n
            n += 2
        at += 1
    for at in range(n - 1, -1, -1):
        a = lefts[at]
        sums[at] = sums[a] + sums[a + 1] if a else weight[nodes[at]]
        for k in range(value.shape[1]):
            if a:
                means[at, k] = (means[a, k] * sums[a] + means[a + 1, k] * sums[a + 1]) / larger(sums[at], 1e-300)
            else:
                means[at, k] = value[nodes[at], k]
    return n


@kernels.kernel
def descend(
    bins: np.ndarray,
    column: np.ndarray,
    cut: np.ndarray,
    missing_right: np.ndarray,
    left: np.ndarray,
    first: int,
    nodes: np.ndarray,
) -> None:
    """Moves the examples from `first` on from their nodes to leaves. Many go a level at a time, so loads overlap."""
    for start in range(0, len(nodes), 512):
        n_moved = 1
        while n_moved:
            n_moved = 0
            for i in range(np.uint64(start), np.uint64(smaller(start + 512, len(nodes)))):
                node = np.uint64(nodes[i])
                if column[node] >= 0:
                    at = bins[np.uint64(column[node]), np.uint64(first) + i]
                    nodes[i] = left[node] + ((at > cut[node]) & ((at != MISSING) | missing_right[node]))
                    n_moved += 1


def leaf_sums(
    leaves: np.ndarray, n_nodes: int, weights: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per node, the weight of its examples, and the weighted sum of each column of their values."""
    sizes, sums = np.zeros(n_nodes), np.zeros((n_nodes, values.shape[1]))
    _add_to_leaves(leaves, weights, values, sizes, sums)
    return sizes, sums


@kernels.kernel
def _add_to_leaves(
    leaves: np.ndarray, weights: np.ndarray, values: np.ndarray, sizes: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(leaves)):
        leaf = np.uint64(leaves[i])
        sizes[leaf] += weights[i]
        for k in range(values.shape[1]):
            sums[leaf, k] += weights[i] * values[i, k]
