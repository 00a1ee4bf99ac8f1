"""The steps from a search to the few features that boosting and `FeatureLearner` keep."""

import numpy as np

from sqlrel.estimators.fit_context import FitContext
from sqlrel.features.config import SEARCH
from sqlrel.learners.boosting import BoostingParams
from sqlrel.learners.labels import Labels
from sqlrel.learners.pruning import Choice, choose_model
from sqlrel.learners.search import Search
from sqlrel.trees.losses import Loss


def find_small_model(fit: FitContext, labels: Labels, loss: Loss, params: BoostingParams, most: int) -> Choice:
    search = Search(fit.space, fit.search_labels, loss, fit.random, keep_all=not fit.is_sampled)
    ranked, pool, kept = search.ranked(), search.pool, np.arange(len(labels))
    if fit.is_sampled:
        # A sample may miss a rare flag or a tail, and the example's own columns cost little.
        pool, kept = fit.pool_of([*ranked[: max(most, SEARCH.finalists)], *search.own_columns(SEARCH.finalists)])
    fit.add_weights(pool, kept, ranked)
    splits = [(training[kept], held_out[kept]) for training, held_out in fit.splits]
    choice = choose_model(pool, labels.take(kept), splits, loss, params, most, fit.random)
    fit.best_of_none = next(iter(ranked), pool.feature(0)) if len(pool) and not len(choice.pool) else None
    return choice
