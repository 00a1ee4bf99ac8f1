"""Whether any of many features tells more about the target than luck would."""

import numpy as np

from sqlrel.search.config import TUNING
from sqlrel.search.params import TreeOptions
from sqlrel.search.sampling import tamed
from sqlrel.trees.boosting import new_booster
from sqlrel.trees.gain import normalised_gain
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool

_BEYOND_DOUBT = 100.0  # on a chi-squared scale
_SHUFFLES, _FOLDS = 40, 3


def has_signal(pool: Pool, labels: Labels) -> bool:
    """Numbers count by their ranks, so that one huge value can neither make a signal nor hide one."""
    targets = tamed(labels.targets)
    if np.ptp(labels.weights):  # a heavier example lies further from the mean, so that shuffles carry its weight along
        targets = targets.mean(axis=0) + labels.weights[:, None] * (targets - np.average(targets, 0, labels.weights))
    ranked = Labels(targets, np.ones(len(labels)), entities=labels.entities)
    return bool(len(pool)) and (_beats_shuffles(pool, ranked) or _predicts_other_folds(pool, ranked))


def _beats_shuffles(pool: Pool, labels: Labels) -> bool:
    """By the best feature alone, which shows one strong cause, or by their mean, which shows many weak ones."""
    limits, random = TreeOptions().final(labels, Loss()).limits, np.random.default_rng(0)

    def shown(targets: np.ndarray) -> tuple[float, float]:
        gains = normalised_gain(pool, np.column_stack([labels.weights, targets - targets.mean(axis=0)]), limits)
        return gains.max(), gains.mean()

    found = np.array(shown(labels.targets))
    rarest = np.minimum(labels.targets.sum(axis=0), (1 - labels.targets).sum(axis=0)).min()
    if found[0] > _BEYOND_DOUBT and rarest > _BEYOND_DOUBT:
        return True
    by_luck = np.array([shown(random.permutation(labels.targets)) for _ in range(_SHUFFLES)])
    # The best of many has a long tail, so it needs the wider margin.
    return bool((found > by_luck.mean(axis=0) + TUNING.signal * np.array([1.5, 1]) * by_luck.std(axis=0)).any())


def _predicts_other_folds(pool: Pool, labels: Labels) -> bool:
    """Two features may tell much together, and nothing alone."""
    random, loss, predicted = np.random.default_rng(0), Loss(), np.zeros(labels.targets.shape)
    for training, held_out in labels.inner_splits(_FOLDS, random):
        booster = new_booster(pool, labels, loss, TreeOptions().quick(labels, loss), training)
        booster.add_trees(TUNING.ranking_trees // 2, random)
        predicted[held_out] = booster.scores[held_out] - booster.base
    agreement = np.bincount(labels.clusters, (predicted * (labels.targets - labels.targets.mean(axis=0))).sum(axis=1))
    return bool(agreement.sum() > TUNING.confirmation * np.sqrt((agreement**2).sum()))
