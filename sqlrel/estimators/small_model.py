"""The steps from a search to the few features that boosting and `FeatureLearner` keep."""

import numpy as np

from sqlrel import budget
from sqlrel.learners.pruning import Choice, choose_model, choose_rounds
from sqlrel.learners.search import Search
from sqlrel.search.config import SEARCH
from sqlrel.search.context import FitContext
from sqlrel.trees.boosting import BoostingParams
from sqlrel.trees.folds import Split
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss


def find_small_model(fit: FitContext, labels: Labels, loss: Loss, params: BoostingParams, most: int) -> Choice:
    """Of very many examples, a sample chooses the features. Only those are then computed for all."""
    search = Search(fit.space, fit.search_labels, loss, fit.random, keep_all=not fit.is_sampled)
    ranked, everyone = search.ranked(), np.arange(len(labels))
    rows, judging = everyone, labels
    if len(labels) > 1.25 * SEARCH.pruned_examples:
        rows, chances = labels.sample(SEARCH.pruned_examples, fit.random)
        judging = labels.take(rows).weighted(1 / chances / (1 / chances).mean())
    if fit.is_sampled:
        # A sample may miss a rare flag or a tail, and the example's own columns cost little.
        finalists = [*ranked[: max(most, SEARCH.finalists)], *search.own_columns(SEARCH.finalists)]
        pool, kept = fit.pool_of(finalists, rows)
    elif rows is everyone:
        pool, kept = search.pool, rows
    else:
        pool, kept = search.pool.only(np.arange(len(search.pool)), rows), rows
    del search  # frees its pool, where another has taken its place
    is_late = len(kept) < len(rows)
    fit.fit_weights(kept if is_late else everyone, ranked)
    fit.add_weights(pool, kept)
    judging = judging.take(np.searchsorted(rows, kept))
    choice = choose_model(pool, judging, _splits_of(fit, kept), loss, params, most, fit.random)
    fit.best_of_none = next(iter(ranked), pool.feature(0)) if len(pool) and not len(choice.pool) else None
    if rows is everyone or is_late or budget.must_stop(SEARCH.weighing_time):
        return choice
    chosen = list(map(choice.pool.feature, range(len(choice.pool))))
    pool, kept = fit.pool_of([each for each in chosen if each not in fit.weighted], until=SEARCH.pruning_time)
    if len(kept) < len(rows):
        return choice
    fit.add_weights(pool, kept, chosen)
    return choose_rounds(choice, pool, labels.take(kept), _splits_of(fit, kept), loss, fit.random)


def _splits_of(fit: FitContext, kept: np.ndarray) -> list[Split]:
    return [(training[kept], held_out[kept]) for training, held_out in fit.splits]
