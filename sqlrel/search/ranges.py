"""Several quantiles from one search: trees for each tail on the median's start, and a stretch that calibrates them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sqlrel.models.model import Ensemble
from sqlrel.models.readouts import MEDIAN, Quantile, QuantileRange
from sqlrel.search.final_trees import Finishing, Known, Recipe, fit_recipe, fit_trees, sampled_block
from sqlrel.search.pooling import Columns
from sqlrel.search.start import fit_start
from sqlrel.trees import losses
from sqlrel.trees.block import Block

_STRETCHES = np.geomspace(0.5, 4, 85)
_FEWEST_HELD_OUT = 30


def fit_range(
    shares: Sequence[float], finishing: Finishing, recipe: Recipe, columns: Columns, known: Known | None
) -> Ensemble:
    """The tails learn from as many examples as chose the features."""
    rows, block = known = known or sampled_block(recipe, columns, finishing.labels)
    median = fit_recipe(finishing, recipe, columns, known)
    finishing, order = replace(finishing, labels=finishing.labels.take(rows)), median.features
    found = _with_tails(median.with_features(recipe.features), shares, finishing, block, recipe.n_rounds, None)
    assert found.range
    stretch = _stretch(shares, finishing, recipe, block)
    return replace(found, range=replace(found.range, stretch=stretch)).with_features(order)


def _with_tails(
    median: Ensemble,
    shares: Sequence[float],
    finishing: Finishing,
    block: Block,
    n_rounds: int,
    training: np.ndarray | None,
) -> Ensemble:
    targets = finishing.labels.targets

    def quantile(share: float) -> Quantile:
        if share == MEDIAN:
            return Quantile(share)
        aimed = replace(finishing, loss=losses.PinballLoss(share, targets))
        tail = fit_trees(aimed, block, median.start, n_rounds, training)
        return Quantile(share, tail.base[0], tail.trees)

    return replace(
        median, range=QuantileRange(tuple(map(quantile, sorted(shares))), is_floored=bool(targets.min() >= 0))
    )


def _stretch(shares: Sequence[float], finishing: Finishing, recipe: Recipe, block: Block) -> float:
    """One for both sides. A shift of the held-out period is learned by the final fit, and must not count twice."""
    labels = finishing.labels
    splits = labels.enough_splits(np.random.default_rng(0))
    if sum(held_out.sum() for _, held_out in splits) < _FEWEST_HELD_OUT:
        return 1.0
    is_high, is_low = np.array(sorted(shares)) > MEDIAN, np.array(sorted(shares)) < MEDIAN
    n_beyond, weight = np.zeros(len(_STRETCHES)), 0.0
    for training, held_out in splits:
        seen = np.flatnonzero(training)
        start = fit_start(replace(block, values=block.values[:, seen]), recipe.terms, labels.take(seen), finishing.loss)
        median = fit_trees(finishing, block, start, recipe.n_rounds, training)
        trial = _with_tails(median, shares, finishing, block, recipe.n_rounds, training)
        assert trial.range
        scores, truth = trial.widened.scores(block.values[:, held_out]), labels.targets[held_out]
        for i, stretch in enumerate(_STRETCHES):
            values = replace(trial.range, stretch=stretch).values(scores)
            n_beyond[i] += labels.weights[held_out] @ (is_high & (truth > values) | is_low & (truth < values)).sum(
                axis=1
            )
        weight += labels.weights[held_out].sum()
    wanted = sum(min(share, 1 - share) for share in shares if share != MEDIAN)
    misses = np.abs(n_beyond / weight - wanted) + 1e-6 * np.abs(np.log(_STRETCHES))  # of equals, the gentlest
    return round(float(_STRETCHES[misses.argmin()]), 3)
