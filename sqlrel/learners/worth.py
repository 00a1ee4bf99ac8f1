"""What some features leave unexplained, and whether others add enough to be worth depending on."""

from collections.abc import Iterator, Sequence

import numpy as np

from sqlrel.search.config import SEARCH
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import default_params, new_booster
from sqlrel.trees.folds import Split
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool


def residuals(known: Block, targets: np.ndarray) -> np.ndarray:
    """What a few trees on these features leave of the targets."""
    pool, labels = Pool(len(targets)), Labels(targets, np.ones(len(targets)))
    pool.add(known)
    [scores] = _scores(pool, labels, [None])
    return targets - scores


def adds_enough(known: Block, added: list[Block], labels: Labels, splits: list[Split]) -> bool:
    """By the squared error of a few trees on held-out examples, with them and without."""
    pool = Pool(len(labels))
    pool.add(known)
    before = _errors(pool, labels, splits)
    for block in added:
        pool.add(block)
    gains = before - _errors(pool, labels, splits)
    share, n_standard_errors = SEARCH.worthwhile
    return bool(gains.mean() > max(share * before.mean(), n_standard_errors * gains.std() / np.sqrt(len(gains))))


def _errors(pool: Pool, labels: Labels, splits: list[Split]) -> np.ndarray:
    fitted = _scores(pool, labels, [training for training, _ in splits])
    errors = (labels.weights * ((scores - labels.targets) ** 2).sum(axis=1) for scores in fitted)
    return np.concatenate([each[held_out] for each, (_, held_out) in zip(errors, splits, strict=True)])


def _scores(pool: Pool, labels: Labels, trainings: Sequence[np.ndarray | None]) -> Iterator[np.ndarray]:
    n_trees, rate = SEARCH.worth_trees
    loss, params = Loss(), default_params(labels, rate)
    random = np.random.default_rng(0)
    for training in trainings:
        booster = new_booster(pool, labels, loss, params, training)
        for _ in range(n_trees if len(pool) else 0):
            booster.add_tree(random)
        yield booster.scores
