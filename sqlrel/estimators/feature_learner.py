"""Learned features for any other model."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from sqlrel.estimators.base import Estimator
from sqlrel.estimators.learning import Learned, TrainingSet
from sqlrel.estimators.wishes import Exclude
from sqlrel.export.scored_rows import Cutoff
from sqlrel.models.model import Ensemble, Label
from sqlrel.search.fit import fit_boosted
from sqlrel.search.options import SearchOptions, search_options
from sqlrel.search.params import TreeOptions
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.trees.losses import LogLoss, Loss


@dataclass(eq=False, repr=False)
class FeatureLearner(TransformerMixin, Estimator):
    """A transformer with the features that boosting would keep, at most `n_features`. NULL comes as NaN.

    A target of whole numbers with at most ten values is taken as classes.
    """

    task: Task
    _: KW_ONLY
    n_features: int = 50
    max_depth: int = 3
    time_limit: float | None = None
    random_state: Any = None
    backend: str = "auto"
    search_examples: int | str | None = None
    exclude: Exclude = None
    effort: str | None = None

    def _search_options(self) -> SearchOptions:
        inputs.check_whole("n_features", self.n_features, 1)
        return search_options(self.max_depth, "rich", self.backend, self.search_examples)

    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return inputs.read_classes(y, n) if inputs.looks_like_classes(y, n) else ((), inputs.read_numbers(y, n))

    def _learn(self, training: TrainingSet) -> Learned:
        labels, n_outputs = training.labels, training.labels.targets.shape[1]
        given = LogLoss(n_outputs) if training.classes else Loss(), training.options, TreeOptions(), self.n_features
        found = fit_boosted(training.examples, labels, training.classes, *given, training.random)
        features, importances = found.ensemble.features, found.ensemble.importances
        if best := found.context.best_of_none:  # the next step of a pipeline would refuse a frame with no columns
            features, importances = (best,), (1.0,)
        return training.conclude(found.context, Ensemble(features, importances, base=(0.0,) * n_outputs), {})

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """Unlike in `transform`, a row's weights per value are fitted without its label, as the next model needs."""
        positions, out_of_fold = self._fit(X, y, sample_weight, self._learn)
        frame = Estimator.transform(self, X)
        for i, feature in enumerate(self.features_):
            if feature in out_of_fold:
                frame.iloc[positions, i] = out_of_fold[feature]
        return frame

    def transform(self, X: Any) -> pd.DataFrame:
        # Defined here, as scikit-learn's set_output wraps only a transformer's own method.
        return super().transform(X)

    def to_sql(
        self, dialect: str = "duckdb", what: str = "features", table: str | None = None, cutoff: Cutoff | None = None
    ) -> str:
        return super().to_sql(dialect, what, table, cutoff)

    def to_text(self, max_trees: int | None = None) -> str:
        return "\n".join(map(str, self.fitted_model().ensemble.features))
