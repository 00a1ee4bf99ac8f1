"""How much single columns tell about a target."""

import numpy as np

from sqlrel.features.block import Block
from sqlrel.features.config import SEARCH
from sqlrel.trees.binning import Binned, bin_block
from sqlrel.trees.growing import TreeParams
from sqlrel.trees.pool import Pool
from sqlrel.trees.splitting import root_gains

_SHARPNESS = 100  # a column that tells 1% less than the best gets about a third of its merit
_DECISIVENESS = 3


def normalised_gain(columns: Binned | Pool, stats: np.ndarray, limits: TreeParams) -> np.ndarray:
    """Each column's best split of the gradients, in units of what one split gains by chance: a chi-squared scale."""
    dispersion = (stats[:, 1:] ** 2).sum() / stats[:, 0].sum()
    gains = root_gains(columns.bins, columns.n_bins, stats, limits.min_rows, limits.l2)
    return gains / dispersion if dispersion else gains


def gain_about(block: Block, targets: np.ndarray) -> np.ndarray:
    """The same for features that are not binned yet, before any tree. `targets` is example by output."""
    if targets.shape[1] == 1 and len(np.unique(targets)) > 2:  # ranks, as one huge value would look like a signal
        targets = np.searchsorted(np.sort(targets[:, 0]), targets) / len(targets)
    stats = np.column_stack([np.ones(len(targets)), targets - targets.mean(axis=0)])
    return normalised_gain(bin_block(block, SEARCH.scoring_bins), stats, TreeParams(1, max(1, len(targets) // 50)))


def sampling_weights(pool: Pool, alone: np.ndarray, limits: TreeParams) -> np.ndarray:
    """From each column's evidence about the target, shares that go to the shortest of the best.

    They add up to 1 where a column decides alone, and to almost nothing where many must add up.
    """
    if not alone.any():
        return np.zeros(len(alone))
    discounted = alone * limits.discount**pool.lengths
    lead = (discounted / discounted.max()) ** _SHARPNESS
    return lead / lead.sum() * min(alone.max() / pool.bins.shape[1], 1.0) ** _DECISIVENESS
