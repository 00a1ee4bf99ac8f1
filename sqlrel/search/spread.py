"""The features that tell how far off a prediction will be. A search for the median alone would pass them over."""

import numpy as np

from sqlrel.language.terms import Value
from sqlrel.search.config import TUNING
from sqlrel.search.correcting import Correction
from sqlrel.search.params import TreeOptions
from sqlrel.search.sampling import tamed
from sqlrel.search.signal import has_signal
from sqlrel.search.sizing import best_first
from sqlrel.trees.boosting import Booster, new_booster
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss

_MOST, _LEAST_SHARE = 6, 0.05  # of the best one's gain


def spread_features(correction: Correction, median: Booster) -> list[Value]:
    known, pool = correction.labels, correction.pool
    labels = Labels(tamed(np.abs(known.targets - median.scores)), known.weights, entities=known.entities)
    if not has_signal(pool, labels):
        return []
    booster = new_booster(pool, labels, Loss(), TreeOptions().quick(labels, Loss()))
    booster.add_trees(TUNING.ranking_trees // 2, np.random.default_rng(0))
    gains = booster.gains()
    return list(map(pool.feature, best_first(gains * (gains > _LEAST_SHARE * gains.max()), _MOST)))
