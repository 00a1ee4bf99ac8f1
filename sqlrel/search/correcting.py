"""What trees see, and what they learn, when they correct a start."""

from dataclasses import dataclass, replace

import numpy as np

from sqlrel.models.model import Output
from sqlrel.models.start import Start
from sqlrel.search.config import TUNING
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import Booster, BoostingParams, new_booster
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss, PinballLoss
from sqlrel.trees.pool import Pool
from sqlrel.trees.thresholds import noise_of


@dataclass(frozen=True)
class Correction:
    pool: Pool
    labels: Labels
    loss: Loss

    @classmethod
    def of(cls, block: Block, start: Start | None, labels: Labels, loss: Loss, n_bins: int) -> "Correction":
        pool, (tested, estimate) = Pool(len(labels), n_bins), as_tested(block, start)
        pool.add(tested)
        return cls.of_pool(pool, start, estimate, labels, loss)

    @classmethod
    def of_pool(cls, pool: Pool, start: Start | None, estimate: np.ndarray, labels: Labels, loss: Loss) -> "Correction":
        """A factor is learned as the target's multiple of the amount, so that the largest amounts do not decide it."""
        if start and start.factor and loss.output is not Output.EXP:
            labels = replace(labels, targets=labels.targets / estimate)
            labels = labels if isinstance(loss, PinballLoss) else _without_freaks(labels)
        elif start:
            labels = replace(labels, offsets=np.log(estimate) if start.factor else estimate)
        return cls(pool, labels, loss.for_targets(labels.targets))

    def booster(self, params: BoostingParams, training: np.ndarray | None = None) -> Booster:
        return new_booster(self.pool, self.labels, self.loss, params, training)


def _without_freaks(labels: Labels) -> Labels:
    """One order of a hundred times the amount would multiply every large customer in its leaf. The mean is kept."""
    multiples = labels.targets[:, 0]
    usual = multiples.clip(*np.quantile(np.append(multiples[multiples != 0], 0), [TUNING.tail, 1 - TUNING.tail]))
    usual[multiples == 0] = 0
    before, after = labels.weights @ multiples, labels.weights @ usual
    return replace(labels, targets=usual[:, None] * before / after) if min(before, after) > 0 else labels


def as_tested(block: Block, start: Start | None) -> tuple[Block, np.ndarray]:
    """The features as the trees test them, and the start's estimate."""
    if not start:
        return block, np.zeros((block.values.shape[1], 1))
    estimate = start.estimate(block.values)
    divided = list(start.factor.divided) if start.factor else []
    whole, noise = block.whole.copy(), block.noise.copy()
    whole[divided], noise[divided] = False, noise_of(1.0)
    return replace(block, values=start.tested(block.values, estimate), whole=whole, noise=noise), estimate
