"""Finds the best split of each node from histograms.

A row has a gradient per output and one weight. A split's gain is the rise in sum(G^2) / (W + l2): that is the
fall in squared error, and a Newton step's gain in boosting. With `entropy`, gradients are class weights instead,
and the gain is the information gain, as in Tilde.
"""

import math

import numpy as np
from numba import njit

from sqlrel.learners.binning import MISSING

SQRT = -1.0  # as a share: the square root of the number of candidates
_ALL_CUTS = np.uint64(2**64 - 1)


@njit(cache=True, nogil=True, inline="always")
def _mix(seed: np.uint64) -> np.uint64:
    seed = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    seed = (seed ^ (seed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seed ^ (seed >> np.uint64(31))


@njit(cache=True, nogil=True, inline="always")
def _merit(gradient: float, weight: float, l2: float, entropy: bool, is_only_output: bool) -> float:
    """One output's part in the score of one side of a split."""
    if not entropy:
        return gradient * gradient / (weight + l2)
    part = gradient * math.log(gradient / weight) if gradient > 1e-12 * weight else 0.0
    rest = weight - gradient  # a single output stands for two classes
    return part + (rest * math.log(rest / weight) if is_only_output and rest > 1e-12 * weight else 0.0)


@njit(cache=True, nogil=True)
def _best_split(
    column: np.ndarray,
    n_bins: int,
    rows: np.ndarray,
    stats: np.ndarray,
    total: np.ndarray,
    min_rows: float,
    l2: float,
    histogram: np.ndarray,
    counts: np.ndarray,
    left: np.ndarray,
    open_cuts: np.uint64,
    entropy: bool,
) -> tuple[float, int, bool]:
    """The highest score over both sides, the last bin on the left, and where missing values go.

    `stats` is row by (weight, gradients...). `histogram` and `counts` are scratch, zero before and after.
    """
    width = stats.shape[1]
    if width == 2:  # flat arrays and unsigned indices spare the hottest loop its address arithmetic
        cells, pairs = histogram.ravel(), stats.ravel()
        for i in range(len(rows)):
            cell, pair = np.uint64(column[rows[i]]), np.uint64(2 * i)
            counts[cell] += 1
            cells[cell + cell] += pairs[pair]
            cells[cell + cell + np.uint64(1)] += pairs[pair + np.uint64(1)]
    else:
        for i in range(len(rows)):
            at = column[rows[i]]
            counts[at] += 1
            for k in range(width):
                histogram[at, k] += stats[i, k]
    best, best_bin, best_right = -np.inf, -1, False
    n_missing, n_left, previous = counts[MISSING], 0, -1
    left[:] = 0.0
    for at in range(n_bins):
        if counts[at] == 0:
            continue
        is_open = previous >= 0 and (open_cuts >> np.uint64(at & 63)) & np.uint64(1) != 0
        for missing_left in range((2 if n_missing else 1) if is_open else 0):
            n = n_left + missing_left * n_missing
            if n < min_rows or len(rows) - n < min_rows:
                continue
            weight = left[0] + missing_left * histogram[MISSING, 0]
            other = total[0] - weight
            if min(weight, other) <= 1e-12 * total[0]:
                continue
            score = 0.0
            for k in range(1, width):
                gradient = left[k] + missing_left * histogram[MISSING, k]
                score += _merit(gradient, weight, l2, entropy, width == 2)
                score += _merit(total[k] - gradient, other, l2, entropy, width == 2)
            if score > best:
                # Across bins that are empty here, cut in the middle. Unseen NULLs follow the heavier side.
                best, best_bin = score, (previous + at - 1) // 2
                best_right = missing_left == 0 if n_missing else other > weight
        n_left += counts[at]
        for k in range(width):
            left[k] += histogram[at, k]
            histogram[at, k] = 0.0
        counts[at], previous = 0, at
    counts[MISSING] = 0
    histogram[MISSING, :] = 0.0
    return best, best_bin, best_right


@njit(cache=True, nogil=True)
def find_splits(
    bins: np.ndarray,
    n_bins: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    spans: np.ndarray,
    candidates: np.ndarray,
    ranges: np.ndarray,
    range_starts: np.ndarray,
    seeds: np.ndarray,
    share: float,
    min_rows: float,
    l2: float,
    thinning: int,
    discount: float,
    entropy: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per node: the column to split on (-1 for none), the last bin on the left, where missing goes, and the gain.

    Node i has the rows in `spans[i]`, and the candidates in `ranges[range_starts[i] : range_starts[i + 1]]`.
    It tries a random share of them, and a few times as many while none splits it.
    """
    n_nodes, width = len(spans), stats.shape[1]
    columns, cuts = np.full(n_nodes, -1, np.int64), np.zeros(n_nodes, np.int64)
    missing_right, gains = np.zeros(n_nodes, np.bool_), np.zeros(n_nodes)
    histogram, counts = np.zeros((MISSING + 1, width)), np.zeros(MISSING + 1, np.int64)
    left, total = np.zeros(width), np.zeros(width)
    for node in range(n_nodes):
        mine, my_stats = rows[spans[node, 0] : spans[node, 1]], stats[spans[node, 0] : spans[node, 1]]
        total[:] = 0.0
        impurity = 0.0
        for i in range(len(mine)):
            for k in range(width):
                total[k] += my_stats[i, k]
                impurity += my_stats[i, k] ** 2 / max(my_stats[i, 0], 1e-300) if k else 0.0
        my_ranges = ranges[range_starts[node] : range_starts[node + 1]]
        n_candidates = (my_ranges[:, 1] - my_ranges[:, 0]).sum()
        squares = (total[1:] ** 2).sum()
        if (
            len(mine) < 2 * min_rows
            or not n_candidates
            or total[0] <= 0
            or squares / total[0] >= impurity * (1 - 1e-10)
        ):
            continue
        unsplit = 0.0
        for k in range(1, width):
            unsplit += _merit(total[k], total[0], l2, entropy, width == 2)
        wanted = math.ceil(math.sqrt(n_candidates) if share == SQRT else share * n_candidates)
        # A stride with no common factor visits the candidates in a scrambled order without listing them.
        position = np.int64(_mix(seeds[node]) % np.uint64(n_candidates))
        stride = np.int64(_mix(seeds[node] + np.uint64(1)) % np.uint64(n_candidates)) + 1
        while math.gcd(stride, n_candidates) != 1:
            stride += 1
        tie = 1e-12 * impurity
        for tried in range(min(n_candidates, 4 * wanted + 32)):
            if tried >= wanted and columns[node] >= 0:
                break
            position = (position + stride) % n_candidates
            offset, which = position, 0
            while offset >= my_ranges[which, 1] - my_ranges[which, 0]:
                offset -= my_ranges[which, 1] - my_ranges[which, 0]
                which += 1
            column = candidates[my_ranges[which, 0] + offset]
            open_cuts = _ALL_CUTS
            if n_bins[column] > 4:
                for draw in range(thinning):
                    open_cuts &= _mix(seeds[node] + np.uint64(2 + tried * thinning + draw))
            score, cut, right = _best_split(
                bins[column],
                n_bins[column],
                mine,
                my_stats,
                total,
                min_rows,
                l2,
                histogram,
                counts,
                left,
                open_cuts,
                entropy,
            )
            gain = (score - unsplit) * discount ** lengths[column]
            # Of equal splits the earliest column wins, as it is the simplest.
            if gain > gains[node] + tie or (gain > gains[node] - tie and column < columns[node]):
                columns[node], cuts[node], missing_right[node], gains[node] = column, cut, right, gain
    return columns, cuts, missing_right, gains


@njit(cache=True, nogil=True)
def partition(
    bins: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    spans: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    missing_right: np.ndarray,
) -> np.ndarray:
    """Moves each node's left rows to the front of its span, and returns the children's spans, left then right."""
    children = np.empty((2 * len(spans), 2), np.int64)
    for node in range(len(spans)):
        low, high = spans[node, 0], spans[node, 1]
        old_rows, old_stats = rows[low:high].copy(), stats[low:high].copy()
        column = bins[columns[node]]
        goes_right = np.empty(high - low, np.bool_)
        for i in range(high - low):
            at = column[old_rows[i]]
            goes_right[i] = missing_right[node] if at == MISSING else at > cuts[node]
        middle = high - goes_right.sum()
        next_left, next_right = low, middle
        for i in range(high - low):
            place = next_right if goes_right[i] else next_left
            next_right += goes_right[i]
            next_left += not goes_right[i]
            rows[place] = old_rows[i]
            for k in range(stats.shape[1]):
                stats[place, k] = old_stats[i, k]
        children[2 * node, 0], children[2 * node, 1] = low, middle
        children[2 * node + 1, 0], children[2 * node + 1, 1] = middle, high
    return children


@njit(cache=True, nogil=True)
def descend(
    bins: np.ndarray, column: np.ndarray, cut: np.ndarray, missing_right: np.ndarray, left: np.ndarray, root: int
) -> np.ndarray:
    """The leaf that each example reaches from a root."""
    leaves = np.empty(bins.shape[1], np.int64)
    for i in range(bins.shape[1]):
        node = root
        while column[node] >= 0:
            at = bins[column[node], i]
            node = left[node] + (missing_right[node] if at == MISSING else at > cut[node])
        leaves[i] = node
    return leaves


@njit(cache=True, nogil=True)
def root_gains(bins: np.ndarray, n_bins: np.ndarray, stats: np.ndarray, min_rows: float, l2: float) -> np.ndarray:
    """Per column, the gain of its best split of all examples."""
    width = stats.shape[1]
    histogram, counts = np.zeros((MISSING + 1, width)), np.zeros(MISSING + 1, np.int64)
    left, total, rows = np.zeros(width), stats.sum(axis=0), np.arange(len(stats)).astype(np.uint32)
    gains = np.zeros(len(bins))
    for j in range(len(bins)):
        score, _, _ = _best_split(
            bins[j], n_bins[j], rows, stats, total, min_rows, l2, histogram, counts, left, _ALL_CUTS, False
        )
        gains[j] = max(score - (total[1:] ** 2).sum() / (total[0] + l2), 0.0)
    return gains
