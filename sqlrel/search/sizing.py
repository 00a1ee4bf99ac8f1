"""Chooses a model's features by a charge: a split pays for the first use of a feature, and of a path."""

import numpy as np

from sqlrel import budget, progress
from sqlrel.language.terms import Path, Value, aggregates_in
from sqlrel.search.config import LIMITS, TUNING, X
from sqlrel.search.correcting import Correction
from sqlrel.search.params import TreeOptions
from sqlrel.search.start import choose_terms, fit_start
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import BoostingParams, gains_alone
from sqlrel.trees.gain import dispersion
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import MAX_BINS, bins_for

_PATIENCE = 15  # trees with no gain on the held-out examples


def best_first(gains: np.ndarray, most: int) -> list[int]:
    return np.argsort(-gains, kind="stable")[: min(most, np.count_nonzero(gains > 0))].tolist()


def choose_features(
    candidates: Block, labels: Labels, is_held_out: np.ndarray, loss: Loss, trees: TreeOptions, most: int
) -> tuple[Block, int, int]:
    """The features, how many of the first are the start's terms, and the number of trees to fit."""
    if not len(candidates):
        return candidates, 0, 0
    most = min(most, TUNING.size)
    terms = choose_terms(candidates, labels, loss, min(TUNING.terms + labels.targets.shape[1] - 1, most // 2))
    start = fit_start(candidates, terms, labels, loss)
    correction = Correction.of(candidates, start, labels, loss, max(MAX_BINS, bins_for(labels) * X("fine", 1)))
    place = {candidates.feature(i): i for i in reversed(range(len(candidates)))}
    gains, n_trees = _charged_gains(
        correction, [*map(candidates.feature, terms)], is_held_out, trees.quick(labels, loss)
    )
    used = (place[correction.pool.feature(column)] for column in best_first(gains, most))
    chosen = candidates.take(np.array(list(dict.fromkeys([*terms, *used]))[:most], dtype=np.int64))
    fewest, usual, most_rounds = TUNING.rounds
    slower = TUNING.quick_rate / trees.final(labels, loss).learning_rate
    n_rounds = int(np.clip(TUNING.more_rounds * slower * n_trees, fewest, most_rounds)) if is_held_out.any() else usual
    return chosen, len(terms), n_rounds


def _charged_gains(
    correction: Correction, free: list[Value], is_held_out: np.ndarray, params: BoostingParams
) -> tuple[np.ndarray, int]:
    """Each column's gain, and the number of trees that did best on the held-out examples.

    Beside one decisive feature, another must show more than luck would. Where many weak ones add up, it pays less.
    """
    pool, labels, loss = correction.pool, correction.labels, correction.loss
    held_out, random = np.flatnonzero(is_held_out), np.random.default_rng(X("seed", 0))
    booster = correction.booster(params, ~is_held_out if 0 < len(held_out) < len(labels) else None)
    share, most = TUNING.charge
    charge = min(most, share * gains_alone(pool, labels, loss, params).max(initial=0))
    features = list(map(pool.feature, range(len(pool))))
    is_paid = np.array([each in free for each in features], dtype=bool)
    joins = _joins(features)
    losses: list[float] = []
    for done in range(int(TUNING.rounds[2] / TUNING.more_rounds / 2) if len(pool) else 0):
        progress.report("Choosing the features")
        n_new_paths = joins[:, ~joins[is_paid].any(axis=0)].sum(axis=1)
        booster.charges = charge * dispersion(booster.weighted_stats()) * (~is_paid) * (1 + X("pc", 0.5) * n_new_paths)
        is_paid[booster.add_tree(random)] = True
        losses.append(labels.weights[held_out] @ loss.of(labels.targets[held_out], booster.scores[held_out]))
        is_past_best = done >= TUNING.ranking_trees and done - np.argmin(losses) > _PATIENCE
        if is_past_best or (done >= _PATIENCE and budget.must_stop(LIMITS.choosing_time)):
            break
    return booster.gains(), int(np.argmin(losses)) + 1 if losses else 0


def _joins(features: list[Value]) -> np.ndarray:
    """Feature by path: whether it reads that path."""
    paths: list[set[Path]] = [{part.path for part in aggregates_in(each)} for each in features]
    every = list({path for some in paths for path in some})
    return np.array([[path in some for path in every] for some in paths], dtype=bool).reshape(len(paths), len(every))
