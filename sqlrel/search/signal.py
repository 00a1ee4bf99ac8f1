"""Whether any of many features tells more about the target than luck would."""

import numpy as np

from sqlrel import budget
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.params import TreeOptions
from sqlrel.search.sampling import tamed
from sqlrel.trees.boosting import new_booster
from sqlrel.trees.gain import normalised_gain, sketched
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss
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
    limits, random = TreeOptions().final(labels, LogLoss(1)).limits, np.random.default_rng(0)

    def shown(targets: np.ndarray) -> tuple[float, float]:
        gains = normalised_gain(pool, np.column_stack([labels.weights, targets]), limits)
        return gains.max(), gains.mean()

    centred = sketched(labels.targets - labels.targets.mean(axis=0), random)
    found = np.array(shown(centred))
    n_unusual = np.count_nonzero((labels.targets != np.median(labels.targets, axis=0)).any(axis=1))
    n_entities = labels.clusters.max() + 1
    if min(found[0], n_unusual) * n_entities / len(labels) > _BEYOND_DOUBT:  # a few positives can gain as much by luck
        return True

    def shuffled() -> np.ndarray:
        """An entity's examples are alike, so they are flipped together."""
        if labels.entities is None:
            return random.permutation(centred)
        flipped = centred * random.choice([-1, 1], n_entities)[labels.clusters, None]
        return flipped - flipped.mean(axis=0)

    by_luck = np.array([shown(shuffled()) for _ in range(_SHUFFLES)])
    return bool((found > by_luck.mean(axis=0) + np.array(TUNING.signal) * by_luck.std(axis=0)).any())


def _predicts_other_folds(pool: Pool, labels: Labels) -> bool:
    """Two features may tell much together, and nothing alone."""
    if budget.must_stop(LIMITS.search_time):
        return True  # with no time to ask, the charge on features decides alone
    random, loss, predicted = np.random.default_rng(0), Loss(), np.zeros(labels.targets.shape)
    for training, held_out in labels.splits(_FOLDS, random):
        booster = new_booster(pool, labels, loss, TreeOptions().quick(labels, loss), training)
        booster.add_trees(TUNING.ranking_trees // 2, random)
        predicted[held_out] = booster.scores[held_out] - booster.base
    agreement = np.bincount(labels.clusters, (predicted * (labels.targets - labels.targets.mean(axis=0))).sum(axis=1))
    return bool(agreement.sum() > TUNING.confirmation * np.sqrt((agreement**2).sum()))
