"""Chooses a model's features by a charge: a split pays for the first use of a feature, and of a path."""

from collections.abc import Sequence

import numpy as np

from sqlrel import budget, progress
from sqlrel.language.terms import Path, Value, aggregates_in
from sqlrel.models.start import Start
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.correcting import Correction
from sqlrel.search.params import TreeOptions
from sqlrel.search.sampling import tamed
from sqlrel.search.start import Terms, choose_terms, fit_start
from sqlrel.trees.block import Block
from sqlrel.trees.gain import dispersion, gain_about
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss
from sqlrel.trees.pool import Pool, bins_for

_PATIENCE = 15  # trees with no gain on the held-out examples


def best_first(gains: np.ndarray, most: int) -> list[int]:
    return np.argsort(-gains, kind="stable")[: min(most, np.count_nonzero(gains > 0))].tolist()


def worth_their_paths(pool: Pool, gains: np.ndarray, most: int) -> list[int]:
    """The best columns, but for those that need a join which too little of the gain depends on."""
    best = np.array(best_first(gains, most), dtype=np.int64)
    joins = _joins(list(map(pool.feature, best.tolist())))
    share = min(TUNING.path_share, 0.5 / max(joins.shape[1], 1))  # many paths may each bring a little
    # Beside a few great features, every other path would look slight.
    is_slight = gains[best] @ joins < share * gains[best[len(best) // 10 :]].sum()
    return best[~joins[:, is_slight].any(axis=1)].tolist()


def choose_features(
    candidates: Block,
    labels: Labels,
    is_held_out: np.ndarray,
    loss: Loss,
    trees: TreeOptions,
    most: int,
    kept: Sequence[Value] = (),
) -> tuple[Block, Terms, int | None]:
    """The features, the start's terms among them, and the number of trees that did best on any held-out examples.

    Those in `kept` are chosen whatever they gain.
    """
    if not len(candidates):
        return candidates, Terms(), None
    n_outputs = labels.targets.shape[1]  # each class may need a term of its own
    most_terms = min(TUNING.terms + n_outputs - 1, most // 2) if n_outputs <= LIMITS.max_weighted_classes else 0
    terms = _undirected_terms(candidates, labels, loss, most_terms, trees)
    start = fit_start(candidates, terms, labels, loss)
    correction = Correction.of(candidates, start, labels, loss, bins_for(labels))
    place = {candidates.feature(i): i for i in reversed(range(len(candidates)))}
    first = list(dict.fromkeys([*terms.places, *(place[each] for each in kept if each in place)]))
    free, charge = list(map(candidates.feature, first)), _charge(candidates, start, labels)
    gains, n_trees = _charged_gains(correction, free, charge, is_held_out, trees)
    used = (place[correction.pool.feature(column)] for column in best_first(gains, most))
    chosen = candidates.take(np.array(list(dict.fromkeys([*first, *used]))[: max(most, len(first))], dtype=np.int64))
    return chosen, terms._replace(places=range(len(terms.places))), n_trees if is_held_out.any() else None


def _undirected_terms(candidates: Block, labels: Labels, loss: Loss, most: int, trees: TreeOptions) -> Terms:
    """The trees test other features against the start, so a feature in it would move the score in any direction."""
    if not trees.directions:
        return choose_terms(candidates, labels, loss, most)
    free = np.flatnonzero([candidates.feature(i) not in trees.directions for i in range(len(candidates))])
    terms = choose_terms(candidates.take(free), labels, loss, most)
    return terms._replace(places=free[list(terms.places)].tolist())


def _charge(candidates: Block, start: Start | None, labels: Labels) -> float:
    """On a chi-squared scale, by the share of the target that one split explains.

    Beside something decisive, a feature must show more than luck would. Where only many weak ones add up, it pays less.
    """
    estimates = start.estimate(candidates.values).T if start else np.empty((0, len(labels)))
    values = np.vstack([candidates.values, estimates])
    tried = Block(
        values, candidates.feature, np.zeros(len(values), bool), np.append(candidates.noise, [1e-9] * len(estimates))
    )
    explained = float(gain_about(tried, [tamed(labels.targets)]).max()) / len(labels)
    most = min(TUNING.charge, TUNING.ample_gain * len(labels))  # with few examples, no real gain could pay it all
    return most * min(explained / TUNING.decisive, 1) ** 2


def _charged_gains(
    correction: Correction, free: list[Value], charge: float, is_held_out: np.ndarray, trees: TreeOptions
) -> tuple[np.ndarray, int]:
    """Each column's gain, and the number of trees that did best on the held-out examples."""
    pool, labels, loss = correction.pool, correction.labels, correction.loss
    held_out, random = np.flatnonzero(is_held_out), np.random.default_rng(0)
    booster = correction.booster(
        trees.choosing(labels, loss), ~is_held_out if 0 < len(held_out) < len(labels) else None
    )
    # Classes have a scale of their own, which a start that is seldom wrong must not shrink.
    charge *= max(dispersion(booster.weighted_stats()), float(isinstance(loss, LogLoss)))
    features = list(map(pool.feature, range(len(pool))))
    is_paid = np.array([each in free for each in features], dtype=bool)
    joins = _joins(features)
    losses: list[float] = []
    for done in range(trees.n_trees(int(TUNING.rounds[2] / TUNING.more_rounds / 2)) if len(pool) else 0):
        progress.report("Choosing the features")
        n_new_paths = joins[:, ~joins[is_paid].any(axis=0)].sum(axis=1)
        booster.charges = charge * ~is_paid * (1 + n_new_paths / 2)
        is_paid[booster.add_tree(random)] = True
        losses.append(labels.weights[held_out] @ loss.of(labels.targets[held_out], booster.scores[held_out]))
        is_past_best = done >= trees.n_trees(TUNING.ranking_trees) and done - np.argmin(losses) > trees.n_trees(
            _PATIENCE
        )
        if is_past_best or (done >= _PATIENCE and budget.must_stop(LIMITS.choosing_time)):
            break
    return booster.gains(), int(np.argmin(losses)) + 1 if losses else 0


def _joins(features: list[Value]) -> np.ndarray:
    """Feature by path: whether it reads that path."""
    paths: list[set[Path]] = [{part.path for part in aggregates_in(each)} for each in features]
    every = list({path for some in paths for path in some})
    return np.array([[path in some for path in every] for some in paths], dtype=bool).reshape(len(paths), len(every))
