"""How much single columns tell about a target."""

from collections.abc import Sequence

import numpy as np

from sqlrel import budget
from sqlrel.trees.binning import Binned, bin_values
from sqlrel.trees.block import Block
from sqlrel.trees.growing import TreeParams
from sqlrel.trees.histograms import GROUP
from sqlrel.trees.pool import Pool
from sqlrel.trees.splitting import gains_in_one_thread, root_gains

SKETCH = 12
SCORING_BINS = 16
_CACHED_VALUES = 200_000
_SHARPNESS = 100  # a column that tells 1% less than the best gets about a third of its sampling weight
_DECISIVENESS = 3


def sketched(gradients: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With many classes, a few random sums of their gradients, on which a split gains about as much."""
    if gradients.shape[1] <= SKETCH:
        return gradients
    return gradients @ random.choice((-1.0, 1.0), (gradients.shape[1], SKETCH)) / np.sqrt(SKETCH)


def normalised_gain(columns: Binned | Pool, stats: np.ndarray, limits: TreeParams) -> np.ndarray:
    """Each column's best split of the gradients, in units of what one split gains by chance: a chi-squared scale."""
    return root_gains(columns.bins, columns.n_bins, stats, limits.min_rows, limits.l2) / dispersion(stats)


def dispersion(stats: np.ndarray) -> float:
    """About what one split gains by chance."""
    return (stats[:, 1:] ** 2).sum() / stats[:, 0].sum() or 1.0


def block_gains(block: Block, versions: Sequence[np.ndarray], limits: TreeParams) -> np.ndarray:
    """The same for features that are not binned yet, with a row for each version of the stats.

    A few features at a time are binned and scored while they are in the cache, and their bins are not kept.
    """
    n, gains = block.values.shape[1], np.empty((len(versions), len(block)))
    size = GROUP * max(1, _CACHED_VALUES // GROUP // max(n, 1))

    def score(start: int, stop: int) -> None:
        for some in (slice(first, first + size) for first in range(start * size, stop * size, size)):
            binned = bin_values(block.values[some], block.noise[some], SCORING_BINS)
            for found, stats in zip(gains, versions, strict=True):
                found[some] = gains_in_one_thread(binned.bins, binned.n_bins, stats, limits.min_rows, limits.l2)

    budget.in_parts(score, -(-len(block) // size), (2 + len(versions)) * block.values.size)
    return gains / np.array([[dispersion(each)] for each in versions])


def gain_about(block: Block, versions: Sequence[np.ndarray]) -> np.ndarray:
    """With a row for each version of the targets."""
    n = block.values.shape[1]
    centred = (sketched(targets - targets.mean(axis=0), np.random.default_rng(0)) for targets in versions)
    stats = [np.column_stack([np.ones(n), each]) for each in centred]
    return block_gains(block, stats, TreeParams(1, max(1, n // 50)))


def sampling_weights(pool: Pool, alone: np.ndarray, limits: TreeParams) -> np.ndarray:
    """From each column's normalised gain about the target, shares that go to the shortest of the best.

    They add up to 1 where a column decides alone, and to almost nothing where many must add up.
    """
    if not alone.any():
        return np.zeros(len(alone))
    discounted = alone * pool.discounts(limits.discount)
    shares = (discounted / discounted.max()) ** _SHARPNESS
    return shares / shares.sum() * min(alone.max() / pool.bins.shape[1], 1.0) ** _DECISIVENESS
