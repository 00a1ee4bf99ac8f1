"""How much single columns tell about a target."""

from collections.abc import Sequence

import numpy as np

from sqlrel.features.block import Block
from sqlrel.features.config import SEARCH
from sqlrel.trees.binning import Binned, bin_block
from sqlrel.trees.growing import TreeParams
from sqlrel.trees.pool import Pool
from sqlrel.trees.splitting import root_gains

_SHARPNESS = 100  # a column that tells 1% less than the best gets about a third of its sampling weight
_DECISIVENESS = 3


def normalised_gain(columns: Binned | Pool, stats: np.ndarray, limits: TreeParams) -> np.ndarray:
    """Each column's best split of the gradients, in units of what one split gains by chance: a chi-squared scale."""
    dispersion = (stats[:, 1:] ** 2).sum() / stats[:, 0].sum()
    gains = root_gains(columns.bins, columns.n_bins, stats, limits.min_rows, limits.l2)
    return gains / dispersion if dispersion else gains


def gain_about(block: Block, versions: Sequence[np.ndarray]) -> np.ndarray:
    """The same for features that are not binned yet, with a row for each version of the targets."""
    n = block.values.shape[1]
    binned, limits = bin_block(block, SEARCH.scoring_bins), TreeParams(1, max(1, n // 50))
    stats = (np.column_stack([np.ones(n), targets - targets.mean(axis=0)]) for targets in versions)
    return np.array([normalised_gain(binned, each, limits) for each in stats])


def sampling_weights(pool: Pool, alone: np.ndarray, limits: TreeParams) -> np.ndarray:
    """From each column's normalised gain about the target, shares that go to the shortest of the best.

    They add up to 1 where a column decides alone, and to almost nothing where many must add up.
    """
    if not alone.any():
        return np.zeros(len(alone))
    discounted = alone * pool.discounts(limits.discount)
    shares = (discounted / discounted.max()) ** _SHARPNESS
    return shares / shares.sum() * min(alone.max() / pool.bins.shape[1], 1.0) ** _DECISIVENESS
