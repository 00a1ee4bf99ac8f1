"""First-order random forests."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from sqlrel.errors import check_choice
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.class_weights import ClassWeight
from sqlrel.estimators.learning import Learned, TrainingSet
from sqlrel.estimators.predictors import Classifier, Regressor
from sqlrel.estimators.wishes import Exclude
from sqlrel.learners.forest import TildeCandidates, fit_forest, in_batches
from sqlrel.models.model import Output, to_probabilities
from sqlrel.search.options import SearchOptions, search_options
from sqlrel.search.weighing import learn_weights
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.trees.growing import MAX_TREE_DEPTH, SameEverywhere, TreeParams
from sqlrel.trees.labels import Labels
from sqlrel.trees.pool import FINE_BINS, MAX_BINS, Pool
from sqlrel.trees.splitting import SQRT

_FEATURES_FOR_ALL_EXAMPLES = 200  # of those that a forest on a sample finds
_EXAMPLES_PER_LEAF_ROW = 500  # keeps a tree to a few hundred leaves, which SQL can hold


@dataclass(eq=False, repr=False)
class _Forest(Estimator):
    task: Task
    _: KW_ONLY
    n_estimators: int = 100
    max_features: float | str = "sqrt"
    aggregates: str = "refined"
    max_depth: int = 2
    max_tree_depth: int = 16
    min_samples_leaf: int | None = None
    bootstrap: bool = True
    language: str = "rich"
    time_limit: float | None = None
    random_state: Any = None
    backend: str = "sql"
    search_examples: int | str | None = None
    exclude: Exclude = None

    def _search_options(self) -> SearchOptions:
        inputs.check_whole("n_estimators", self.n_estimators, 1)
        inputs.check_share("max_features", self.max_features, also=("sqrt",))
        inputs.check_whole("max_tree_depth", self.max_tree_depth, 1, MAX_TREE_DEPTH)
        inputs.check_whole("min_samples_leaf", self.min_samples_leaf, 1, also=(None,))
        inputs.check_flag("bootstrap", self.bootstrap)
        check_choice("aggregates", self.aggregates, ("none", "simple", "refined"))
        return search_options(
            self.max_depth, self.language, self.backend, self.search_examples, nested=self.aggregates == "refined"
        )

    def _learn(self, training: TrainingSet) -> Learned:
        fit, labels, classify = training.open_search(), training.labels, bool(training.classes)

        def limits(n: int) -> TreeParams:
            min_rows = self.min_samples_leaf or max(1, int(n**0.5 / 3 - 1), n // _EXAMPLES_PER_LEAF_ROW)
            share = SQRT if self.max_features == "sqrt" else float(self.max_features)
            return TreeParams(self.max_tree_depth, min_rows, share, entropy=classify)

        space = fit.space
        pool, searched = (
            Pool(space.n_examples, FINE_BINS if len(training.classes) > MAX_BINS // 2 else MAX_BINS),
            labels.take(fit.searched),
        )
        n_trees = min(self.n_estimators, 20) if fit.is_sampled else self.n_estimators
        if not fit.is_sampled:
            pool.add(fit.features_at(fit.searched, learn_weights(fit, labels, ())))
        candidates = TildeCandidates(space, pool, self.aggregates, n_trees)
        # Where labels take time they overlap, and out-of-bag examples would flatter the forest.
        calibrates = labels.targets.shape[1] > 1 and self.language != "papers" and not labels.take_time
        grow = partial(fit_forest, bootstrap=self.bootstrap, random=fit.random)
        is_final = not fit.is_sampled
        forest = grow(pool, candidates, searched, [n_trees], limits(len(searched)), calibrates=calibrates and is_final)
        if fit.is_sampled:
            found = forest.ensemble.features[:_FEATURES_FOR_ALL_EXAMPLES]
            pool, kept = fit.pool_of([*found, *learn_weights(fit, labels, found)], labels)
            labels = labels.take(kept)
            everywhere, batches = SameEverywhere(np.arange(len(pool))), in_batches(self.n_estimators, len(labels))
            forest = grow(pool, everywhere, labels, batches, limits(len(labels)), calibrates=calibrates)
        return training.conclude(fit, forest.ensemble, _out_of_bag_score(forest.out_of_bag, labels, classify))


def _out_of_bag_score(predicted: np.ndarray, labels: Labels, classify: bool) -> dict[str, float]:
    known = ~np.isnan(predicted[:, 0])
    predicted, targets, weights = predicted[known], labels.targets[known], labels.weights[known]
    if labels.take_time or not known.any() or not (classify or np.ptp(targets)):
        return {}
    if classify:
        guess, truth = (to_probabilities(each, Output.MEAN).argmax(axis=1) for each in (predicted, targets))
        return {"oob_score": float(accuracy_score(truth, guess, sample_weight=weights))}
    return {"oob_score": float(r2_score(targets, predicted, sample_weight=weights))}


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(Classifier, _Forest):
    """Bagged relational trees. Each node tries a random share `max_features` of its tests.

    `aggregates` is "none" (existence tests only), "simple" (also aggregates with no conditions) or "refined".
    After `fit`, `oob_score_` is the out-of-bag accuracy.
    """

    class_weight: ClassWeight = None


class ForestRegressor(Regressor, _Forest):
    """`ForestClassifier` for a numeric target; `oob_score_` is the out-of-bag R²."""
