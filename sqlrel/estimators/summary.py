"""A few rules that stand in for a fitted model, and how well they do."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self
from warnings import catch_warnings

import numpy as np

from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.boosted_trees import BoostedTreesClassifier, BoostedTreesRegressor
from sqlrel.estimators.predictors import Classifier, Regressor
from sqlrel.explain.summary import compare, compare_on_trials, summarize
from sqlrel.explain.text import threshold_lines
from sqlrel.models.model import Model
from sqlrel.models.summary import RULE_MEASURE, SummaryRule, summary_rules, summary_text
from sqlrel.monitoring.recording import for_summary
from sqlrel.notebook.results import Rules
from sqlrel.task import inputs
from sqlrel.task.frames import as_frame, with_cutoff
from sqlrel.task.task import Task
from sqlrel.validation.assessment import run_trials
from sqlrel.validation.splits import Splits, make_splits

MAX_RULES = 10
MAX_CONDITIONS = 4


@dataclass(eq=False, repr=False)
class _Summary(Estimator, internal="imitate"):
    task: Task
    _: KW_ONLY
    max_rules: int = MAX_RULES
    max_conditions: int = 3
    time_limit: float | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Summarizes boosted trees with their default options. Any other model has `summarize`."""
        self._check_options()
        kind = BoostedTreesClassifier if isinstance(self, Classifier) else BoostedTreesRegressor
        full = kind(self.task, time_limit=self.time_limit, random_state=self.random_state).fit(X, y, sample_weight)
        return self.imitate(full, X, y, held_out=False)

    def _check_options(self) -> None:
        inputs.check_whole("max_rules", self.max_rules, 1, MAX_RULES)
        inputs.check_whole("max_conditions", self.max_conditions, 1, MAX_CONDITIONS)

    def imitate(self, full: Estimator, X: Any, y: Any, held_out: Any) -> Self:
        self._check_options()
        is_given = isinstance(held_out, tuple) and len(held_out) == 2
        if not is_given and not isinstance(held_out, bool | Splits):
            raise SqlrelError("held_out must be True, False, or a pair (X, y) of rows that the model has not seen.")
        model = summarize(full.scorer(), X, y, self.max_rules, self.max_conditions)
        if is_given:
            measures = compare(model, full.scorer(), *held_out)
        else:
            measures = self._compare_on_refits(full, X, y, held_out) if held_out else {}
        model = replace(model, training=for_summary(model))
        measures = model.measures | {name: value for name, value in measures.items() if not np.isnan(value)}
        self.adopt(replace(model, estimator=type(self).__name__, options=self.stored_options(), measures=measures))
        self._note_columns(X)
        return self

    def _compare_on_refits(self, full: Estimator, X: Any, y: Any, splits: Any) -> dict[str, float]:
        """The full model has seen all of X, so each split fits it again, and summarizes that."""
        if isinstance(full, _Summary):
            raise SqlrelError("A summary cannot be fitted again as it was. Summarize the full model, or pass held_out.")
        X = as_frame(with_cutoff(full.task.problem, X))
        y = inputs.read_y(y, len(X))
        if not isinstance(splits, Splits):
            splits = make_splits(full.task, X, y, None, None, seed=0, quick=True)
        with catch_warnings(action="ignore", category=SqlrelWarning):  # the first fit has warned already
            trials = run_trials(full, X, y, splits)
            return compare_on_trials(trials, splits.masks, X, y, self.max_rules, self.max_conditions)

    def adopt(self, model: Model) -> None:
        overall = {name: value for name, value in model.measures.items() if not name.startswith(RULE_MEASURE)}
        super().adopt(replace(model, measures=overall))
        self._model = model
        figures = ("label", "weight", "support", "precision") if model.classes else ("weight", "support", "mean")
        self.rules_: list[SummaryRule] = Rules(summary_rules(model), *figures)

    def to_text(self, max_trees: int | None = None) -> str:
        return "\n".join([summary_text(self.fitted_model(), max_trees), *threshold_lines(self.fitted_model())])


class SummaryClassifier(Classifier, _Summary):
    """At most `max_rules` rules, each adding to the score of a class where it holds. `summarize` makes one.

    `rules_` lists them with their support and precision.
    """


class SummaryRegressor(Regressor, _Summary):
    """`SummaryClassifier` for a numeric target: each rule adds to the prediction."""
