"""Gradient-boosted trees that search the language."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from sqlrel.errors import SqlrelError, check_choice, warn
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.class_weights import ClassWeight
from sqlrel.estimators.learning import Learned, TrainingSet
from sqlrel.estimators.predictors import Classifier, Regressor
from sqlrel.models.model import Ensemble, Label
from sqlrel.search.fit import fit_boosted, refit_boosted
from sqlrel.search.options import SearchOptions, search_options
from sqlrel.search.params import TreeOptions
from sqlrel.search.pooling import Columns
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.trees.growing import MAX_TREE_DEPTH
from sqlrel.trees.losses import LogLoss, Loss, Quantile, Tweedie

_OF_A_SEARCH = ("left_out", "identifiers", "near_copy", "dominant_column", "no_signal", "time_limit")  # its findings
_LOSSES = ("squared_error", "absolute_error", "poisson", "tweedie", "quantile")


@dataclass(eq=False, repr=False)
class _BoostedTrees(Estimator):
    task: Task
    _: KW_ONLY
    n_estimators: int | None = None
    learning_rate: float | None = None
    n_features: int = 60
    max_depth: int = 3
    max_tree_depth: int | None = None
    min_samples_leaf: int | None = None
    time_limit: float | None = None
    random_state: Any = None
    backend: str = "auto"
    search_examples: int | str | None = None

    def _loss(self, targets: np.ndarray) -> Loss:
        return LogLoss(targets.shape[1])

    def _search_options(self) -> SearchOptions:
        inputs.check_whole("n_estimators", self.n_estimators, 1, also=(None,))
        inputs.check_share("learning_rate", self.learning_rate, also=(None,))
        inputs.check_whole("n_features", self.n_features, 1)
        inputs.check_whole("max_tree_depth", self.max_tree_depth, 1, MAX_TREE_DEPTH, also=(None,))
        inputs.check_whole("min_samples_leaf", self.min_samples_leaf, 1, also=(None,))
        return search_options(self.max_depth, "rich", self.backend, self.search_examples)

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(self.n_estimators, self.learning_rate, self.max_tree_depth, self.min_samples_leaf)

    def _learn(self, training: TrainingSet) -> Learned:
        examples, labels, classes = training.examples, training.labels, training.classes
        given = self._loss(labels.targets), training.options, self._tree_options(), self.n_features, training.random
        found = fit_boosted(examples, labels, classes, *given)
        return training.conclude(found.context, found.ensemble, _measures(found.ensemble), found.recipe)

    def _refit(self, scored: "_BoostedTrees", X: Any, y: Any) -> None:
        """Fits the features of a model that has learned from some of these rows, with no new search if it can."""

        def learn(training: TrainingSet) -> Learned:
            assert scored._recipe
            columns = Columns(training.examples, scored._recipe.long_histories, self.backend)
            given = training.labels, training.classes, self._loss(training.labels.targets), self._tree_options()
            if (ensemble := refit_boosted(scored._recipe, columns, *given, training.random)) is None:
                return self._learn(training)
            for finding in (each for each in scored.findings_ if each.kind in _OF_A_SEARCH):
                warn(finding)
            return Learned(ensemble, columns, _measures(ensemble), scored.left_out_, scored._recipe)

        self._fit(X, y, None, learn)


def _measures(ensemble: Ensemble) -> dict[str, float]:
    return {"n_estimators": float(len(ensemble.trees))}


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesClassifier(Classifier, _BoostedTrees):
    """Boosting finds features, keeps those that earn their place, at most `n_features`, and fits a start and trees.

    Options left at None follow from the data: `n_estimators` by early stopping, the rest by the number of examples.
    """

    class_weight: ClassWeight = None


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesRegressor(Regressor, _BoostedTrees):
    """`BoostedTreesClassifier` for a numeric target.

    `loss` is "squared_error", "absolute_error", "poisson" for counts, "tweedie" for amounts that are often 0, or
    "quantile" for the value that a share `quantile` of the targets stay under.
    """

    loss: str = "squared_error"
    tweedie_power: float = 1.5
    quantile: float = 0.5

    def _search_options(self) -> SearchOptions:
        check_choice("loss", self.loss, _LOSSES)
        inputs.check_between("tweedie_power", self.tweedie_power, 1, 2)
        inputs.check_between("quantile", self.quantile, 0, 1)
        return super()._search_options()

    def _read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        classes, targets = super()._read_labels(y, n)
        if self.loss in ("poisson", "tweedie") and (n_negative := int((targets < 0).sum())):
            raise SqlrelError(
                f"loss={self.loss!r} needs targets of 0 or more, but {n_negative:,} of {n:,} are negative, down to "
                f"{targets.min():g}. Raise them to 0, as with greatest(..., 0) in the target, "
                "or use loss='squared_error' or 'absolute_error'."
            )
        return classes, targets

    def _loss(self, targets: np.ndarray) -> Loss:
        if self.loss in ("poisson", "tweedie"):
            return Tweedie(1.0 if self.loss == "poisson" else float(self.tweedie_power), targets)
        if self.loss in ("quantile", "absolute_error"):
            return Quantile(float(self.quantile) if self.loss == "quantile" else 0.5, targets)
        return Loss()
