"""Gradient-boosted trees that search the language."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from sqlrel.errors import SqlrelError, check_choice
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.class_weights import ClassWeight
from sqlrel.estimators.predictors import Classifier, Regressor
from sqlrel.estimators.small_model import find_small_model
from sqlrel.models.model import Ensemble, Label
from sqlrel.search.context import FitContext
from sqlrel.search.options import SearchOptions, search_options
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.trees.boosting import default_params, fit_boosting
from sqlrel.trees.growing import MAX_TREE_DEPTH
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss, Quantile, Tweedie

_LOSSES = ("squared_error", "absolute_error", "poisson", "tweedie", "quantile")


@dataclass(eq=False, repr=False)
class _BoostedTrees(Estimator):
    task: Task
    _: KW_ONLY
    n_estimators: int | None = None
    learning_rate: float | None = None
    n_features: int = 250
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
        return replace(search_options(self.max_depth, "rich", self.backend, self.search_examples), holds_out=True)

    def _learn(self, fit: FitContext, labels: Labels, classify: bool) -> tuple[Ensemble, dict[str, float]]:
        loss = self._loss(labels.targets)
        params = default_params(labels, self.learning_rate, self.max_tree_depth, self.min_samples_leaf)
        choice = find_small_model(fit, labels, loss, params, self.n_features)
        n_rounds = self.n_estimators or choice.n_rounds
        ensemble = fit_boosting(choice.pool, choice.labels, loss, choice.params, n_rounds, fit.random)
        return ensemble, {"n_estimators": float(len(ensemble.trees))}


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesClassifier(Classifier, _BoostedTrees):
    """Boosting finds features, keeps the fewest that score as well as any, at most `n_features`, and fits trees.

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
