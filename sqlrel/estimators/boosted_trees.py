"""Gradient-boosted trees that search the language."""

from dataclasses import replace
from typing import Any

from sqlrel.errors import check_choice
from sqlrel.estimators.base import Classifier, Estimator, Regressor
from sqlrel.estimators.fit_context import FitContext, SearchOptions, search_options
from sqlrel.learners.boosting import Labels, choose_rounds, default_params, first_weights, fit_boosting
from sqlrel.learners.search import Search
from sqlrel.models.model import Ensemble
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.trees.growing import MAX_TREE_DEPTH
from sqlrel.trees.losses import AbsoluteError, LogLoss, Loss

_LOSSES = {"squared_error": Loss, "absolute_error": AbsoluteError}


class _BoostedTrees(Estimator):
    def __init__(
        self,
        task: Task,
        *,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        n_features: int = 250,
        max_depth: int = 3,
        max_tree_depth: int | None = None,
        min_samples_leaf: int | None = None,
        time_limit: float | None = None,
        random_state: Any = None,
        backend: str = "auto",
        search_examples: int | str | None = None,
    ) -> None:
        self.task = task
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.n_features = n_features
        self.max_depth = max_depth
        self.max_tree_depth = max_tree_depth
        self.min_samples_leaf = min_samples_leaf
        self.time_limit = time_limit
        self.random_state = random_state
        self.backend = backend
        self.search_examples = search_examples

    def _loss(self, n_outputs: int) -> Loss:
        return LogLoss(n_outputs)

    def _search_options(self) -> SearchOptions:
        inputs.check_whole("n_estimators", self.n_estimators, 1, also=(None,))
        inputs.check_share("learning_rate", self.learning_rate, also=(None,))
        inputs.check_whole("n_features", self.n_features, 1)
        inputs.check_whole("max_tree_depth", self.max_tree_depth, 1, MAX_TREE_DEPTH, also=(None,))
        inputs.check_whole("min_samples_leaf", self.min_samples_leaf, 1, also=(None,))
        return search_options(self.max_depth, "rich", self.backend, self.search_examples)

    def _learn(self, fit: FitContext, labels: Labels, classify: bool) -> tuple[Ensemble, dict[str, float]]:
        loss = self._loss(labels.targets.shape[1])
        search = Search(fit.space, labels.take(fit.searched), loss, fit.random, not fit.is_sampled)
        pool = search.pool
        if fit.is_sampled:
            pool, labels = fit.pool_of(search.ranked()[: self.n_features], labels)
        params = default_params(labels, self.learning_rate, self.max_tree_depth, self.min_samples_leaf)
        params = replace(params, max_columns=self.n_features)
        merit = first_weights(pool, labels, loss, params)
        n_trees = self.n_estimators or choose_rounds(pool, labels, loss, params, merit, fit.random)
        ensemble = fit_boosting(pool, labels, loss, params, merit, n_trees, fit.random)
        return ensemble, {"n_estimators": float(len(ensemble.trees))}


class BoostedTreesClassifier(Classifier, _BoostedTrees):
    """Boosting finds up to `n_features` features, refining those that help, then fits trees on them.

    Options left at None follow from the data: `n_estimators` by early stopping, the rest by the number of examples.
    """


class BoostedTreesRegressor(Regressor, _BoostedTrees):
    """`BoostedTreesClassifier` for a numeric target. `loss` is "squared_error" or "absolute_error"."""

    def __init__(
        self,
        task: Task,
        *,
        loss: str = "squared_error",
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        n_features: int = 250,
        max_depth: int = 3,
        max_tree_depth: int | None = None,
        min_samples_leaf: int | None = None,
        time_limit: float | None = None,
        random_state: Any = None,
        backend: str = "auto",
        search_examples: int | str | None = None,
    ) -> None:
        self.loss = loss
        super().__init__(
            task,
            n_estimators=n_estimators,
            learning_rate=learning_rate,
            n_features=n_features,
            max_depth=max_depth,
            max_tree_depth=max_tree_depth,
            min_samples_leaf=min_samples_leaf,
            time_limit=time_limit,
            random_state=random_state,
            backend=backend,
            search_examples=search_examples,
        )

    def _search_options(self) -> SearchOptions:
        check_choice("loss", self.loss, _LOSSES)
        return super()._search_options()

    def _loss(self, n_outputs: int) -> Loss:
        return _LOSSES[self.loss]()
