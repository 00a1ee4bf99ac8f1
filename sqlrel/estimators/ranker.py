"""Boosted trees that rank items for each entity."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from sqlrel.compute.examples import require_columns
from sqlrel.errors import SqlrelError
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.budgeted import budgeted, load_rows
from sqlrel.estimators.wishes import Exclude, Monotone
from sqlrel.explain.asking import MAX_TOP
from sqlrel.export.list_scoring import listed_columns
from sqlrel.findings import collecting
from sqlrel.models.model import Ensemble, Label, Model, ranking_of
from sqlrel.monitoring.recording import record_training, training_day
from sqlrel.ranking.fit import fit_ranker
from sqlrel.ranking.labels import ListedItems
from sqlrel.ranking.listing import as_lists
from sqlrel.search.params import TreeOptions
from sqlrel.sql.labels.lists import is_ranking
from sqlrel.task import inputs
from sqlrel.task.frames import warn_of_foreign_columns
from sqlrel.task.samples import refuse_inexact
from sqlrel.task.task import Task
from sqlrel.trees.growing import MAX_TREE_DEPTH
from sqlrel.validation.lists import list_metrics


@dataclass(eq=False, repr=False)
class BoostedTreesRanker(Estimator):
    """Lists the `top` items that each entity is likeliest to have next, for a target such as "list(line.item)".

    It finds candidates from the schema, and boosted trees score each pair of an entity and a candidate.
    """

    task: Task
    top: int = 10
    _: KW_ONLY
    n_estimators: int | None = None
    learning_rate: float | None = None
    n_features: int | None = None
    max_tree_depth: int | None = None
    min_samples_leaf: int | None = None
    time_limit: float | None = None
    random_state: Any = None
    exclude: Exclude = None
    monotone: Monotone = None
    effort: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from entities with their cutoffs, and a list of items for each. An empty list teaches nothing."""
        self.check_question()
        refuse_inexact(self.task.problem, ())
        with collecting() as found:
            model = self._fit_lists(inputs.as_table(X), y, sample_weight)
        self.adopt(replace(model, findings=tuple(dict.fromkeys([*self.task.findings, *found]))))
        self._note_columns(X)
        return self

    def check_question(self) -> None:
        if not isinstance(self.task, Task) or not is_ranking(self.task.problem):
            raise SqlrelError(
                'BoostedTreesRanker needs a sqlrel.Task with a horizon, and a target such as "list(TABLE.COLUMN)".'
            )

    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return (), inputs.read_lists(y, n).to_numpy()[:, None]

    def _fit_lists(self, X: Any, y: Any, sample_weight: Any) -> Model:
        inputs.check_whole("top", self.top, 1, MAX_TOP)
        inputs.check_whole("n_estimators", self.n_estimators, 1, also=(None,))
        inputs.check_share("learning_rate", self.learning_rate, also=(None,))
        inputs.check_whole("n_features", self.n_features, 1, also=(None,))
        inputs.check_whole("max_tree_depth", self.max_tree_depth, 1, MAX_TREE_DEPTH, also=(None,))
        inputs.check_whole("min_samples_leaf", self.min_samples_leaf, 1, also=(None,))
        inputs.check_seconds("time_limit", self.time_limit)
        trees = TreeOptions(self.n_estimators, self.learning_rate, self.max_tree_depth, self.min_samples_leaf)
        random, day, key = inputs.make_random(self.random_state), training_day(), self.task.problem.examples.key
        require_columns(self.task.problem, key, inputs.column_names(X))
        warn_of_foreign_columns(self.task.problem, X)
        rows = inputs.read_x(X, key)
        true, weights = inputs.read_lists(y, rows.num_rows), inputs.read_weights(sample_weight, max(rows.num_rows, 1))
        if not len(
            kept := np.flatnonzero([bool(len(each) and weight) for each, weight in zip(true, weights, strict=False)])
        ):
            raise SqlrelError("X has no row with an item in its list, so there is nothing to learn from.")
        lists = ListedItems.of(true.iloc[kept].tolist(), weights[kept])
        with budgeted(self.task, self.time_limit) as (session, problem):
            examples = load_rows(session, problem, rows.take(kept))
            ranking, ensemble = fit_ranker(
                examples, lists, int(self.top), trees, self.n_features, self._wishes(), random
            )
            training = record_training(day, examples, lists.sizes[:, None], (), Ensemble((), ()), ())
        training = replace(training, is_weighted=bool(np.ptp(lists.weights)))
        measures = {"n_estimators": float(len(ensemble.trees))}
        return Model(
            type(self).__name__,
            problem,
            ensemble,
            options=self.stored_options(),
            measures=measures,
            training=training,
            ranking=ranking,
        )

    def adopt(self, model: Model) -> None:
        super().adopt(model)
        self.sources_ = {each.name: each.recall for each in ranking_of(model).sources}
        self.recall_ = ranking_of(model).recall

    def predict(self, X: Any) -> list[list[Any]]:
        """For each row of X, its `top` items, the best first."""
        examples, _, (items, _) = listed_columns(self.scorer(), X)
        return as_lists(len(inputs.as_table(X)), examples, items).tolist()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean average precision at `top`, over the rows whose list in `y` has an item."""
        n, top = len(inputs.as_table(X)), ranking_of(self.fitted_model()).top
        true, weights = inputs.read_lists(y, n), inputs.read_weights(sample_weight, n)
        scores = list_metrics(true, self.predict(X), top)["map"]
        if not weights[is_scored := ~np.isnan(scores)].any():
            raise SqlrelError("Every list in y is empty, so there is nothing to score.")
        return float(np.average(scores[is_scored], weights=weights[is_scored]))

    def transform(self, X: Any) -> NoReturn:
        raise SqlrelError(
            "A ranker's features belong to pairs of an entity and an item, not to the rows of X. "
            'Use explain(X).values for the listed pairs, or to_sql(what="features") for all candidates.'
        )
