"""Finds the best split of each node from histograms.

A row has a gradient per output and one weight. A split's gain is the rise in sum(G^2) / (W + l2): that is the
fall in squared error, and a Newton step's gain in boosting. With `entropy`, gradients are class weights instead,
and the gain is the information gain, as in Tilde.
"""

import math
import threading

import numpy as np

from sqlrel import budget, kernels
from sqlrel.kernels import larger, smaller
from sqlrel.trees.binning import MISSING
from sqlrel.trees.histograms import GROUP, accumulate, fill, lowest_bit, new_histograms

SQRT = -1.0  # as a share: the square root of the number of candidates
COLUMN, CUT, MISSING_RIGHT, GAIN, RANK = range(5)
NO_SPLIT, UNSPLITTABLE = -1, -2
N_STRIPES = 16
_ALL_CUTS = np.uint64(2**64 - 1)
_kept = threading.local()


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
    direction: np.int64,
) -> tuple[float, int, bool]:
    """The highest score over both sides, the last bin on the left, and where missing values go.

    `total` is the sum of the histogram's bins, which are left at zero. Bit i of `open_cuts` allows the cuts just
    under the bins i, 64 + i and so on. With a `direction`, the first output must move that way from left to right.
    """
    width, n_lanes = len(total) - 1, larger(len(total), 4)
    accumulate(histogram, n_bins, n_lanes)
    missing = MISSING * n_lanes
    best, best_bin, best_right, n_missing = -np.inf, 0, False, histogram[missing + width]
    for first in range(0, n_bins, 64):
        remaining = open_cuts & (_ALL_CUTS >> np.uint64(larger(first + 64 - n_bins, 0))) & ~np.uint64(first == 0)
        while remaining:
            at = first + lowest_bit(remaining) - 1
            remaining &= remaining - np.uint64(1)
            below = at * n_lanes
            n_left = histogram[np.uint64(below + width)]
            if n_left == 0 or histogram[np.uint64(below + n_lanes + width)] == n_left:
                continue
            for missing_left in range(2 if n_missing else 1):
                n = n_left + missing_left * n_missing
                weight = histogram[np.uint64(below)] + missing_left * histogram[missing]
                other = total[0] - weight
                if (smaller(n, total[width] - n) < min_rows) | (smaller(weight, other) <= 1e-12 * total[0]):
                    continue
                if direction:
                    gradient = histogram[np.uint64(below + 1)] + missing_left * histogram[np.uint64(missing + 1)]
                    if direction * ((total[1] - gradient) * weight - gradient * other) <= 0:
                        continue
                score = 0.0
                for k in range(1, width):
                    gradient = histogram[np.uint64(below + k)] + missing_left * histogram[np.uint64(missing + k)]
                    score += _side_score(gradient, weight, l2, entropy, width == 2)
                    score += _side_score(total[k] - gradient, other, l2, entropy, width == 2)
                if score > best:  # unseen NULLs follow the heavier side
                    best, best_bin = score, at
                    best_right = missing_left == 0 if n_missing else other > weight
    last_filled = best_bin
    while last_filled and histogram[(last_filled - 1) * n_lanes + width] == histogram[best_bin * n_lanes + width]:
        last_filled -= 1
    for i in range(np.uint64(n_bins * n_lanes)):
        histogram[i] = 0.0
    for i in range(np.uint64(missing), np.uint64(missing + n_lanes)):
        histogram[i] = 0.0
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
            ceiling += stats[i, k] * stats[i, k] / larger(stats[i, 0], 1e-300)
    total[width] = len(stats)
    return ceiling


def workspace(width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """This thread's scratch arrays: histograms, which the kernels leave at zero, a node's totals, and some columns."""
    if getattr(_kept, "width", None) != width:
        _kept.arrays, _kept.width = (new_histograms(width), np.empty(width + 1), np.empty(GROUP, np.int64)), width
    return _kept.arrays


@kernels.kernel
def find_splits(
    spans: np.ndarray,
    bins: np.ndarray,
    n_bins: np.ndarray,
    discounts: np.ndarray,
    charges: np.ndarray,
    directions: np.ndarray,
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
    entropy: bool,
    first_stripe: int,
    end_stripe: int,
    histograms: np.ndarray,
    total: np.ndarray,
    columns: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fills `found`, which starts as zeros: node by COLUMN, CUT (the last bin on the left), MISSING_RIGHT, GAIN, RANK.

    Node i has the rows in `spans[i]`, and the candidates in the `ranges` that `node_ranges[i]` spans, or that its only
    line does. It tries a random share of them, dealt into N_STRIPES so that threads can take some each; the highest
    RANK wins, and then the earliest COLUMN, as it is the simplest. If none splits it, a call with all stripes or with
    none goes on to a few times as many others, until one does. COLUMN is NO_SPLIT or UNSPLITTABLE where none does.
    """
    width = stats.shape[1]
    for node in range(len(spans)):
        low, high = spans[node, 0], spans[node, 1]
        mine, my_stats, best = rows[low:high], stats[low:high], found[node]
        ceiling, n_candidates, squares, unsplit = _sum_up(my_stats, total), 0, 0.0, 0.0
        my_ranges = node_ranges[smaller(node, len(node_ranges) - 1)]
        for which in range(my_ranges[0], my_ranges[1]):
            n_candidates += ranges[which, 1] - ranges[which, 0]
        for k in range(1, width):
            squares += total[k] * total[k]
            unsplit += _side_score(total[k], total[0], l2, entropy, width == 2)
        is_pure = (total[0] <= 0) | (squares / total[0] >= ceiling * (1 - 1e-10))
        if (high - low < 2 * min_rows) | (n_candidates == 0) | is_pure:
            best[COLUMN] = UNSPLITTABLE
            continue
        best[COLUMN] = NO_SPLIT
        wanted = math.ceil(math.sqrt(n_candidates) if share == SQRT else share * n_candidates)
        most = wanted if (end_stripe - first_stripe) % N_STRIPES else smaller(n_candidates, 4 * wanted + 32)
        # A stride with no common factor visits the candidates in a scrambled order without listing them.
        origin = np.int64(mix(seeds[node]) % np.uint64(n_candidates))
        stride = np.int64(mix(seeds[node] + np.uint64(1)) % np.uint64(n_candidates)) + 1
        while math.gcd(stride, n_candidates) != 1:
            stride += 1
        end = 0
        while (end < wanted) | ((end < most) & (best[COLUMN] < 0)):
            first, end = end, smaller(end + GROUP, wanted if end < wanted else most)
            if first < wanted and not first_stripe <= _stripe(first // GROUP) < end_stripe:
                continue
            for i in range(end - first):
                offset, which = (origin + (first + i + 1) * stride) % n_candidates, my_ranges[0]
                while offset >= ranges[which, 1] - ranges[which, 0]:
                    offset -= ranges[which, 1] - ranges[which, 0]
                    which += 1
                columns[i] = candidates[ranges[which, 0] + offset]
            fill(histograms, bins, columns, end - first, mine, my_stats)
            for i in range(end - first):
                column, open_cuts = columns[i], _ALL_CUTS
                for draw in range(cut_halvings if n_bins[column] > 4 else 0):
                    open_cuts &= mix(seeds[node] + np.uint64(2 + (first + i) * cut_halvings + draw))
                score, cut, right = _best_cut(
                    histograms[i], n_bins[column], total, min_rows, l2, open_cuts, entropy, directions[column]
                )
                gain = (score - unsplit) * discounts[column]
                # Gains that differ by rounding alone are equal.
                rank = np.floor((gain - charges[column]) / (1e-12 * ceiling) + 0.37)
                if (rank > best[RANK]) | ((rank == best[RANK]) & (column < best[COLUMN])):
                    best[COLUMN], best[CUT], best[MISSING_RIGHT] = column, cut, right
                    best[GAIN], best[RANK] = gain, rank


@kernels.part
def _stripe(group: int) -> int:
    """The number's last bits reversed, so that any range of stripes gets its share of even a few groups."""
    return (group & 1) << 3 | (group & 2) << 1 | (group & 4) >> 1 | (group & 8) >> 3


def root_gains(bins: np.ndarray, n_bins: np.ndarray, stats: np.ndarray, min_rows: float, l2: float) -> np.ndarray:
    """Per column, the gain of its best split of all examples."""

    def score(start: int, stop: int) -> np.ndarray:
        return gains_in_one_thread(bins[start:stop], n_bins[start:stop], stats, min_rows, l2)

    return np.concatenate(budget.in_parts(score, len(bins), bins.size))


def gains_in_one_thread(
    bins: np.ndarray, n_bins: np.ndarray, stats: np.ndarray, min_rows: float, l2: float
) -> np.ndarray:
    rows, gains = np.arange(len(stats), dtype=np.uint32), np.empty(len(bins))
    _root_gains(bins, n_bins, rows, stats, float(min_rows), float(l2), *workspace(stats.shape[1]), gains)
    return gains


@kernels.kernel
def _root_gains(
    bins: np.ndarray,
    n_bins: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    min_rows: float,
    l2: float,
    histograms: np.ndarray,
    total: np.ndarray,
    columns: np.ndarray,
    gains: np.ndarray,
) -> None:
    _sum_up(stats, total)
    unsplit = 0.0
    for k in range(1, stats.shape[1]):
        unsplit += total[k] * total[k] / (total[0] + l2)
    for j in range(len(bins)):
        if j % GROUP == 0:
            for i in range(GROUP):
                columns[i] = j + i
            fill(histograms, bins, columns, smaller(GROUP, len(bins) - j), rows, stats)
        score, _, _ = _best_cut(histograms[j % GROUP], n_bins[j], total, min_rows, l2, _ALL_CUTS, False, np.int64(0))
        gains[j] = larger(score - unsplit, 0.0)
