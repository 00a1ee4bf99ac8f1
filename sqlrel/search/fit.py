"""The default fit: wide first, then refine. docs/learners.md describes its seven steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples
from sqlrel.language.terms import Value
from sqlrel.models.model import Ensemble, Label
from sqlrel.search.config import LIMITS, TUNING, Effort
from sqlrel.search.context import FitContext, open_search
from sqlrel.search.correcting import Correction
from sqlrel.search.final_trees import Finishing, Known, Recipe, fit_recipe
from sqlrel.search.options import SearchOptions
from sqlrel.search.params import TreeOptions
from sqlrel.search.plain import plain_features
from sqlrel.search.pooling import Columns
from sqlrel.search.refinement import Refiner
from sqlrel.search.sampling import sample_of
from sqlrel.search.signal import has_signal
from sqlrel.search.sizing import best_first, choose_features, worth_their_paths
from sqlrel.search.spread import spread_features
from sqlrel.search.start import Terms, choose_terms, fit_start
from sqlrel.search.weighing import learn_weights
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import gains_alone
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss

_RANKING_BINS, _MOST_HELD_OUT = 32, 0.55


@dataclass(frozen=True)
class Boosted:
    ensemble: Ensemble
    recipe: Recipe  # to fit the same features to other examples
    context: FitContext


class _Found(NamedTuple):
    finalists: list[Value]  # worth computing for more examples
    is_signal: bool  # whether any tells more than luck would
    spread: list[Value]  # those that tell how far off a prediction will be
    kept: list[Value]  # those that the user has asked for


def fit_boosted(
    examples: Examples,
    labels: Labels,
    classes: Sequence[Label],
    loss: Loss,
    options: SearchOptions,
    trees: TreeOptions,
    most: int | None,
    random: np.random.Generator,
    finish: Callable[[Recipe, Columns, Known], Ensemble] | None = None,
    seeks_spread: bool = False,
) -> Boosted:
    """`random` steers only the final trees, so that any seed finds the same features. `finish` replaces step 7."""
    effort = options.wishes.effort
    most, trees = most or effort.features, replace(trees, step=effort.step)

    # 1. Split first. The held-out examples say when the trees should stop, and take no part in the search.
    is_held_out = _held_out(labels)

    # 2. Groupings, and 3. their plain features. Neither reads a label.
    fit = open_search(examples, options, labels, random, classes, np.flatnonzero(~is_held_out))
    wide = Block.joined(plain_features(fit.space), len(fit.searched), np.float32)

    # 4. A start, and 5. refinements of the features that the trees use to correct it.
    finalists, is_signal, spread, kept = _rank_and_refine(
        fit, wide, labels.take(fit.searched), loss, effort, most, seeks_spread
    )
    del wide
    fit.note_leading(finalists)

    rows = fit.searched if budget.must_stop(LIMITS.picking_time) else sample_of(labels, _n_choosing(effort))
    candidates = fit.features_at(rows, [*finalists, *spread])
    of_spread = candidates.take(np.arange(len(finalists), len(candidates)))
    candidates = candidates.take(np.arange(len(finalists))) if spread else candidates
    weighted = learn_weights(fit, labels, finalists)
    candidates = Block.joined([candidates, fit.features_at(rows, weighted)], len(rows))
    if not len(candidates) or not (is_signal or len(weighted)):
        fit.best_of_none = None if spread else next(iter(finalists), None)
        candidates = candidates.take(np.arange(0))

    # 6. Size by a charge.
    trees = replace(trees, directions=fit.space.steering.directions(candidates))
    chosen, terms, n_quick = choose_features(candidates, labels.take(rows), is_held_out[rows], loss, trees, most, kept)
    chosen = _with_more(chosen, of_spread, most) if spread else chosen

    # 7. The same features, fitted to all examples.
    n_rounds = trees.rounds(n_quick, len(rows), labels, loss)
    recipe = Recipe.of(chosen, terms, n_rounds, fit.plan.long_histories, trees.directions)
    finish = finish or partial(fit_recipe, Finishing(labels, loss, trees, random))
    ensemble = finish(recipe, fit.columns, (rows, chosen)).without_unused(kept)
    return Boosted(ensemble, recipe.only(ensemble.features), fit)


def _with_more(chosen: Block, more: Block, most: int) -> Block:
    """They may take the places of the last ones, but never of the first half, which has the start's terms."""
    have = set(map(chosen.feature, range(len(chosen))))
    new = [i for i in range(len(more)) if more.feature(i) not in have][: most // 2]
    kept = chosen.take(np.arange(min(len(chosen), most - len(new))))
    return Block.joined([kept, more.take(np.array(new, dtype=int))], chosen.values.shape[1])


def _held_out(labels: Labels) -> np.ndarray:
    splits = labels.splits(1, np.random.default_rng(0)) if len(labels) >= TUNING.fewest_to_split else []
    is_worth_it = splits and (labels.take_time or splits[0][1].mean() <= _MOST_HELD_OUT)
    return splits[0][1] if is_worth_it else np.zeros(len(labels), dtype=bool)


def _n_choosing(effort: Effort) -> int:
    return min(
        int(effort.examples * LIMITS.choosing_examples),
        max(LIMITS.fewest_searched, 10 * budget.memory() // LIMITS.bytes_per_searched),
    )


def _rank_and_refine(
    fit: FitContext, wide: Block, labels: Labels, loss: Loss, effort: Effort, most: int, seeks_spread: bool
) -> _Found:
    progress.report("Ranking features")
    # Among thousands of features, classes need no start to show which matter. An amount's scale hides them.
    terms = Terms() if isinstance(loss, LogLoss) else choose_terms(wide, labels, loss, TUNING.terms)
    correction = Correction.of(wide, fit_start(wide, terms, labels, loss), labels, loss, _RANKING_BINS)
    pool, trees = correction.pool, TreeOptions(step=effort.step)
    params, n_trees = trees.quick(labels, loss), trees.n_trees(TUNING.ranking_trees)
    is_signal = has_signal(pool, labels)
    booster, random = correction.booster(params), np.random.default_rng(0)
    refiner, admitted = Refiner(fit.space, correction.labels, booster, params.limits), list[Value]()
    booster.add_trees(n_trees // 2, random, LIMITS.search_time)
    for done in range(effort.refinements):
        if not len(pool) or budget.must_stop(LIMITS.search_time):
            break
        progress.report("Refining features", done, effort.refinements)
        n_before = len(pool)
        pool.add(refiner.admitted(pool))
        if len(pool) == n_before:
            break
        admitted += map(pool.feature, range(n_before, len(pool)))
        booster.favour(np.arange(n_before, len(pool)))
        booster.add_trees(n_trees // 10, random, LIMITS.search_time)
    booster.add_trees(n_trees - len(booster.trees), random, LIMITS.search_time)
    alone = gains_alone(pool, correction.labels, correction.loss, params)
    n_finalists = max(round(effort.features * TUNING.finalists), 3 * most // 2)
    columns = [*best_first(alone, TUNING.terms), *worth_their_paths(pool, booster.gains(), n_finalists)]
    kept = fit.space.steering.kept(chain(map(wide.feature, range(len(wide))), admitted))
    finalists = [*kept, *map(wide.feature, terms.places), *map(pool.feature, columns), *admitted]
    # A sample may miss a rare flag or a tail, and the example's own columns cost little.
    own = fit.own_columns(n_finalists) if len(fit.examples) > 4 * len(fit.searched) else []
    spread = spread_features(correction, booster) if seeks_spread else []
    finalists, spread = (
        list(filter(fit.space.exports_cheaply, dict.fromkeys(each))) for each in ([*finalists, *own], spread)
    )
    return _Found(finalists, is_signal or bool(admitted), spread, kept)
