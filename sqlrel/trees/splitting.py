"""Finds the best split of each node from histograms.

A row has a gradient per output and one weight. A split's gain is the rise in sum(G^2) / (W + l2): that is the
fall in squared error, and a Newton step's gain in boosting. With `entropy`, gradients are class weights instead,
and the gain is the information gain, as in Tilde.
"""

import math

import numpy as np

from sqlrel import budget, kernels
from sqlrel.trees.binning import MISSING
from sqlrel.trees.histograms import GROUP, accumulate, fill, lowest_bit, new_histograms

SQRT = -1.0  # as a share: the square root of the number of candidates
COLUMN, CUT, MISSING_RIGHT, GAIN, RANK = range(5)
NO_SPLIT, UNSPLITTABLE = -1, -2
N_STRIPES = 16
_ALL_CUTS = np.uint64(2**64 - 1)


@kernels.part
def mix(seed: np.uint64) -> np.uint64:
    seed = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    seed = (seed ^ (seed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seed ^ (seed >> np.uint64(31))


@kernels.part
def _side_score(gradient: float, weight: float, l2: float, entropy: bool, is_only_output: bool) -> float:
    """One output's part in the score of one side of a split."""
    if not entropy:
        return gradient * gradient / (weight + l2)
    part = gradient * math.log(gradient / weight) if gradient > 1e-12 * weight else 0.0
    rest = weight - gradient  # a single output stands for two classes
    return part + (rest * math.log(rest / weight) if is_only_output and rest > 1e-12 * weight else 0.0)


@kernels.part
def _best_cut(
    histogram: np.ndarray,
    n_bins: int,
    total: np.ndarray,
    min_rows: float,
    l2: float,
    open_cuts: np.uint64,
    entropy: bool,
) -> tuple[float, int, bool]:
    """The highest score over both sides, the last bin on the left, and where missing values go.

    `total` is the sum of the histogram's bins, which are left at zero. Bit i of `open_cuts` allows the cuts just
    under the bins i, 64 + i and so on.
    """
    width = len(total) - 1
    accumulate(histogram, n_bins)
    best, best_bin, best_right, n_missing = -np.inf, 0, False, histogram[MISSING, width]
    for first in range(0, n_bins, 64):
        remaining = open_cuts & (_ALL_CUTS >> np.uint64(max(first + 64 - n_bins, 0))) & ~np.uint64(first == 0)
        while remaining:
            at = first + lowest_bit(remaining) - 1
            below = np.uint64(at)
            remaining &= remaining - np.uint64(1)
            n_left = histogram[below, width]
            if n_left == 0 or histogram[below + np.uint64(1), width] == n_left:
                continue
            for missing_left in range(2 if n_missing else 1):
                n = n_left + missing_left * n_missing
                weight = histogram[below, 0] + missing_left * histogram[MISSING, 0]
                other = total[0] - weight
                if n < min_rows or total[width] - n < min_rows or min(weight, other) <= 1e-12 * total[0]:
                    continue
                score = 0.0
                for k in range(1, width):
                    gradient = histogram[below, k] + missing_left * histogram[MISSING, k]
                    score += _side_score(gradient, weight, l2, entropy, width == 2)
                    score += _side_score(total[k] - gradient, other, l2, entropy, width == 2)
                if score > best:  # unseen NULLs follow the heavier side
                    best, best_bin = score, at
                    best_right = missing_left == 0 if n_missing else other > weight
    last_filled = best_bin
    while last_filled and histogram[last_filled - 1, width] == histogram[best_bin, width]:
        last_filled -= 1
    cells, n_lanes = histogram.reshape(histogram.size), histogram.shape[1]
    for i in range(n_bins * n_lanes):
        cells[i] = 0.0
    for k in range(n_lanes):
        histogram[MISSING, k] = 0.0
    return best, (last_filled + best_bin) // 2, best_right  # across bins that are empty here, it cuts in the middle


@kernels.summing_part
def _sum_up(stats: np.ndarray, total: np.ndarray) -> float:
    """Fills in the sums and the number of rows, and returns the score if every row were on its own."""
    width, ceiling = stats.shape[1], 0.0
    for k in range(width):
        summed = 0.0
        for i in range(len(stats)):
            summed += stats[i, k]
        total[k] = summed
        for i in range(len(stats) if k else 0):
            ceiling += stats[i, k] * stats[i, k] / max(stats[i, 0], 1e-300)
    total[width] = len(stats)
    return ceiling


@kernels.kernel
def find_splits(
    spans: np.ndarray,
    bins: np.ndarray,
    n_bins: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    candidates: np.ndarray,
    ranges: np.ndarray,
    node_ranges: np.ndarray,
    seeds: np.ndarray,
    share: float,
    min_rows: float,
    l2: float,
    cut_halvings: int,
    discount: float,
    entropy: bool,
    first_stripe: int,
    end_stripe: int,
) -> np.ndarray:
    """Node by COLUMN, CUT (the last bin on the left), MISSING_RIGHT, GAIN and RANK.

    Node i has the rows in `spans[i]`, and the candidates in the `ranges` that `node_ranges[i]` spans, or that its only
    line does. It tries a random share of them, dealt into N_STRIPES so that threads can take some each; the highest
    RANK wins, and then the earliest COLUMN, as it is the simplest. With no stripes it tries up to a few times as many
    others, until one splits it. COLUMN is NO_SPLIT or UNSPLITTABLE where none does.
    """
    width = stats.shape[1]
    found, histograms = np.zeros((len(spans), 5)), new_histograms(width)
    total, columns = np.zeros(width + 1), np.zeros(GROUP, np.int64)
    for node in range(len(spans)):
        low, high = spans[node, 0], spans[node, 1]
        mine, my_stats, best = rows[low:high], stats[low:high], found[node]
        ceiling, n_candidates, squares, unsplit = _sum_up(my_stats, total), 0, 0.0, 0.0
        my_ranges = node_ranges[min(node, len(node_ranges) - 1)]
        for which in range(my_ranges[0], my_ranges[1]):
            n_candidates += ranges[which, 1] - ranges[which, 0]
        for k in range(1, width):
            squares += total[k] * total[k]
            unsplit += _side_score(total[k], total[0], l2, entropy, width == 2)
        is_pure = total[0] <= 0 or squares / total[0] >= ceiling * (1 - 1e-10)
        best[COLUMN] = UNSPLITTABLE if len(mine) < 2 * min_rows or not n_candidates or is_pure else NO_SPLIT
        if best[COLUMN] == UNSPLITTABLE:
            continue
        wanted = math.ceil(math.sqrt(n_candidates) if share == SQRT else share * n_candidates)
        is_retry = first_stripe == end_stripe
        begin, end = (wanted, min(n_candidates, 4 * wanted + 32)) if is_retry else (0, wanted)
        # A stride with no common factor visits the candidates in a scrambled order without listing them.
        origin = np.int64(mix(seeds[node]) % np.uint64(n_candidates))
        stride = np.int64(mix(seeds[node] + np.uint64(1)) % np.uint64(n_candidates)) + 1
        while math.gcd(stride, n_candidates) != 1:
            stride += 1
        for first in range(begin, end, GROUP):
            if best[COLUMN] >= 0 if is_retry else not first_stripe <= _stripe(first // GROUP) < end_stripe:
                continue
            size = min(GROUP, end - first)
            for i in range(size):
                offset, which = (origin + (first + i + 1) * stride) % n_candidates, my_ranges[0]
                while offset >= ranges[which, 1] - ranges[which, 0]:
                    offset -= ranges[which, 1] - ranges[which, 0]
                    which += 1
                columns[i] = candidates[ranges[which, 0] + offset]
            fill(histograms, bins, columns[:size], mine, my_stats)
            for i in range(size):
                column, open_cuts = columns[i], _ALL_CUTS
                for draw in range(cut_halvings if n_bins[column] > 4 else 0):
                    open_cuts &= mix(seeds[node] + np.uint64(2 + (first + i) * cut_halvings + draw))
                score, cut, right = _best_cut(histograms[i], n_bins[column], total, min_rows, l2, open_cuts, entropy)
                gain = (score - unsplit) * discount ** lengths[column]
                rank = np.floor(gain / (1e-12 * ceiling) + 0.37)  # gains that differ by rounding alone are equal
                if rank > best[RANK] or (rank == best[RANK] and column < best[COLUMN]):
                    best[COLUMN], best[CUT], best[MISSING_RIGHT] = column, cut, right
                    best[GAIN], best[RANK] = gain, rank
    return found


@kernels.part
def _stripe(group: int) -> int:
    """The number's last bits reversed, so that any range of stripes gets its share of even a few groups."""
    return (group & 1) << 3 | (group & 2) << 1 | (group & 4) >> 1 | (group & 8) >> 3


def root_gains(bins: np.ndarray, n_bins: np.ndarray, stats: np.ndarray, min_rows: float, l2: float) -> np.ndarray:
    """Per column, the gain of its best split of all examples."""

    def gains(start: int, stop: int) -> np.ndarray:
        return _root_gains(bins[start:stop], n_bins[start:stop], stats, float(min_rows), float(l2))

    return np.concatenate(budget.in_parts(gains, len(bins), bins.size))


@kernels.kernel
def _root_gains(bins: np.ndarray, n_bins: np.ndarray, stats: np.ndarray, min_rows: float, l2: float) -> np.ndarray:
    width = stats.shape[1]
    histograms, total = new_histograms(width), np.zeros(width + 1)
    rows, columns, gains = np.empty(len(stats), np.uint32), np.empty(len(bins), np.int64), np.zeros(len(bins))
    for i in range(len(rows)):
        rows[i] = i
    for j in range(len(bins)):
        columns[j] = j
    _sum_up(stats, total)
    unsplit = 0.0
    for k in range(1, width):
        unsplit += total[k] * total[k] / (total[0] + l2)
    for j in range(len(bins)):
        if j % GROUP == 0:
            fill(histograms, bins, columns[j : j + GROUP], rows, stats)
        score, _, _ = _best_cut(histograms[j % GROUP], n_bins[j], total, min_rows, l2, _ALL_CUTS, False)
        gains[j] = max(score - unsplit, 0.0)
    return gains
