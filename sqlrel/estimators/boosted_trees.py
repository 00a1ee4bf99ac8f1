"""Gradient-boosted trees that search the language."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sqlrel.errors import SqlrelError, check_choice, warn
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.class_weights import ClassWeight
from sqlrel.estimators.learning import Learned, TrainingSet
from sqlrel.estimators.predictors import Classifier, Regressor
from sqlrel.estimators.wishes import Exclude, Monotone
from sqlrel.language.terms import UserFeature
from sqlrel.models.model import Ensemble, Label
from sqlrel.models.readouts import MEDIAN
from sqlrel.search.final_trees import Finisher, Finishing, Known, Recipe, fit_recipe
from sqlrel.search.fit import fit_boosted
from sqlrel.search.options import SearchOptions, search_options
from sqlrel.search.params import TreeOptions
from sqlrel.search.pooling import Columns
from sqlrel.search.ranges import fit_range
from sqlrel.search.weighing import weighed_again
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.trees.growing import MAX_TREE_DEPTH
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss, PinballLoss, Tweedie

# The findings of a search.
_OF_A_SEARCH = ("left_out", "identifiers", "near_copy", "dominant_column", "no_signal", "unmet_name", "time_limit")
_MOST_QUANTILES = 19
_LOSSES = ("squared_error", "absolute_error", "poisson", "tweedie", "quantile")


@dataclass(eq=False, repr=False)
class BoostedTrees(Estimator, internal="refit_from"):
    task: Task
    _: KW_ONLY
    n_estimators: int | None = None
    learning_rate: float | None = None
    n_features: int | None = None
    max_depth: int = 3
    max_tree_depth: int | None = None
    min_samples_leaf: int | None = None
    time_limit: float | None = None
    random_state: Any = None
    backend: str = "auto"
    search_examples: int | str | None = None
    exclude: Exclude = None
    monotone: Monotone = None
    effort: str | None = None

    def _loss(self, targets: np.ndarray) -> Loss:
        return LogLoss(targets.shape[1])

    def _search_options(self) -> SearchOptions:
        inputs.check_whole("n_estimators", self.n_estimators, 1, also=(None,))
        inputs.check_share("learning_rate", self.learning_rate, also=(None,))
        inputs.check_whole("n_features", self.n_features, 1, also=(None,))
        inputs.check_whole("max_tree_depth", self.max_tree_depth, 1, MAX_TREE_DEPTH, also=(None,))
        inputs.check_whole("min_samples_leaf", self.min_samples_leaf, 1, also=(None,))
        return search_options(self.max_depth, "rich", self.backend, self.search_examples)

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(self.n_estimators, self.learning_rate, self.max_tree_depth, self.min_samples_leaf)

    def _searched(self, labels: Labels) -> Labels:
        """What the features are chosen to predict."""
        return labels

    def _finisher(self, labels: Labels) -> Finisher:
        """What fits the model to the chosen features."""
        return fit_recipe

    def _shares(self) -> list[float]:
        """The quantiles of a range."""
        return []

    def _finish(self, training: TrainingSet) -> Callable[[Recipe, Columns, Known | None], Ensemble]:
        labels = training.labels
        if training.options.wishes.monotone and (labels.targets.shape[1] > 1 or self._shares()):
            raise SqlrelError(
                "monotone needs a single score: that of a yes or no, a number or a wait. "
                f"Leave it out, or learn {'each quantile' if self._shares() else 'each class against the rest'} apart."
            )

        def finish(recipe: Recipe, columns: Columns, known: Known | None) -> Ensemble:
            trees = recipe.directing(replace(self._tree_options(), step=training.options.wishes.effort.step))
            finishing = Finishing(labels, self._loss(labels.targets), trees, training.random)
            return self._finisher(labels)(finishing, recipe, columns, known)

        return finish

    def _learn(self, training: TrainingSet) -> Learned:
        finish, training = self._finish(training), replace(training, labels=self._searched(training.labels))
        examples, labels, classes = training.examples, training.labels, training.classes
        given = self._loss(labels.targets), training.options, self._tree_options(), self.n_features, training.random
        found = fit_boosted(examples, labels, classes, *given, finish, seeks_spread=bool(self._shares()))
        return training.conclude(found.context, found.ensemble, _measures(found.ensemble), found.recipe)

    def refit_from(self, scored: "BoostedTrees", X: Any, y: Any) -> None:
        """Fits the features of a model that has learned from some of these rows, with no new search if it can."""

        def learn(training: TrainingSet) -> Learned:
            recipe = scored._recipe  # noqa: SLF001
            assert recipe
            columns = Columns(training.examples, recipe.long_histories, self.backend)
            features = weighed_again(recipe.features, columns, self._searched(training.labels), training.classes)
            if features is None:
                return self._learn(training)
            ensemble = self._finish(training)(replace(recipe, features=features), columns, None)
            own = (each for each in scored.features_ if isinstance(each, UserFeature))
            ensemble = ensemble.with_features(list(dict.fromkeys([*ensemble.features, *own])))
            for finding in (each for each in scored.findings_ if each.kind in _OF_A_SEARCH):
                warn(finding)
            return Learned(ensemble, columns, _measures(ensemble), scored.left_out_, scored._recipe)  # noqa: SLF001

        self._fit(X, y, None, learn)


def _measures(ensemble: Ensemble) -> dict[str, float]:
    return {"n_estimators": float(len(ensemble.trees))}


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesClassifier(Classifier, BoostedTrees):
    """Boosting finds features, keeps those that earn their place, at most `n_features`, and fits a start and trees.

    Options left at None follow from `effort` and the data. `exclude` lists features or kinds to leave out, and
    `monotone` gives features or columns a direction.
    """

    class_weight: ClassWeight = None


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesRegressor(Regressor, BoostedTrees):
    """`BoostedTreesClassifier` for a numeric target.

    `loss` is "squared_error", "absolute_error", "poisson" for counts, "tweedie" for amounts that are often 0, or
    "quantile" for the value that a share `quantile` of the targets stay under. A list of shares gives a range: a
    column for each, which never cross.
    """

    loss: str = "squared_error"
    tweedie_power: float = 1.5
    quantile: float | Sequence[float] = 0.5

    def _search_options(self) -> SearchOptions:
        check_choice("loss", self.loss, _LOSSES)
        inputs.check_between("tweedie_power", self.tweedie_power, 1, 2)
        for share in self.quantile if np.ndim(self.quantile) == 1 else [self.quantile]:  # type: ignore[union-attr]
            inputs.check_between("quantile", share, 0, 1)
        if np.ndim(self.quantile) and self.loss != "quantile":
            raise SqlrelError(f'A list of quantiles needs loss="quantile", not {self.loss!r}.')
        shares = self._shares()
        if np.ndim(self.quantile) and not (0 < len(shares) <= _MOST_QUANTILES and shares == sorted(set(shares))):
            raise SqlrelError(f"quantile must list 1 to {_MOST_QUANTILES} rising shares, not {self.quantile!r}.")
        return super()._search_options()

    def _shares(self) -> list[float]:
        return np.asarray(self.quantile, dtype=float).tolist() if np.ndim(self.quantile) else []

    def _finisher(self, labels: Labels) -> Finisher:
        return partial(fit_range, shares) if (shares := self._shares()) else fit_recipe

    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        classes, targets = super().read_labels(y, n)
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
            is_single = self.loss == "quantile" and not self._shares()
            return PinballLoss(float(self.quantile) if is_single else MEDIAN, targets)  # type: ignore[arg-type]
        return Loss()
