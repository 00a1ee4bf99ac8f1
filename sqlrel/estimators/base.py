"""What all estimators share: fitting around a learner, its features and words, and the model file."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from sqlrel import budget
from sqlrel.checks.audit import trusted_columns
from sqlrel.checks.leaks import CopiedTarget
from sqlrel.compute.examples import Examples, require_columns, take_rows
from sqlrel.compute.shared_joins import with_shared_joins
from sqlrel.compute.values import keeping_histories
from sqlrel.errors import SqlrelError
from sqlrel.estimators.budgeted import affordable, budgeted, load_rows
from sqlrel.estimators.class_weights import as_pairs, weighted_by_class
from sqlrel.estimators.deploying import Deploying
from sqlrel.estimators.learning import Learned, TrainingSet
from sqlrel.estimators.listing import Listing
from sqlrel.estimators.wishes import steering_options, wishes_of
from sqlrel.explain.asking import explain_rows, require_predictions
from sqlrel.explain.describing import describe_item
from sqlrel.explain.explanation import Explanations
from sqlrel.explain.importances import Features
from sqlrel.explain.text import model_clauses, model_text
from sqlrel.export.model_query import reads_of
from sqlrel.files import PathLike
from sqlrel.findings import collecting, record
from sqlrel.language.terms import Value
from sqlrel.models.column_names import feature_names
from sqlrel.models.file import write_model
from sqlrel.models.model import Label, Model, Option
from sqlrel.monitoring.recording import record_training, training_day
from sqlrel.notebook import model_html
from sqlrel.notebook.results import Findings
from sqlrel.search.categories import repeated_entities
from sqlrel.search.options import SearchOptions
from sqlrel.search.steering import Steering, Wishes
from sqlrel.sql.labels.lists import is_ranking
from sqlrel.sql.labels.waits import is_wait
from sqlrel.task import inputs
from sqlrel.task.families import find_families, missing_horizon
from sqlrel.task.frames import input_columns, to_pandas, warn_of_foreign_columns, with_cutoff
from sqlrel.task.task import Task
from sqlrel.task.user_features import check_user_features
from sqlrel.trees.labels import Labels

# The public estimators by name. They inherit from the classes here, so the package's `__init__` fills it in.
ESTIMATORS: dict[str, Any] = {}


class Estimator(Deploying, Listing, internal="read_labels check_question adopt stored_options feature_values"):
    """Subclasses declare their options as dataclass fields, and leave equality and repr to scikit-learn."""

    random_state: Any
    time_limit: float | None

    def _search_options(self) -> SearchOptions:
        """Checks all the options, and returns those of the search."""
        raise NotImplementedError

    def _wishes(self) -> Wishes:
        return wishes_of(self)

    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        """The classes, if any, and the targets as example by output."""
        raise NotImplementedError

    def _learn(self, training: TrainingSet) -> Learned:
        raise NotImplementedError

    def check_question(self) -> None:
        if is_ranking(self.task.problem):
            raise SqlrelError(f"The target {self.task.target!r} is a list of items. Use BoostedTreesRanker.")
        if is_wait(self.task.problem):
            raise SqlrelError(
                f"The target {self.task.target!r} is a wait, which has not ended for every example. "
                "Use BoostedTreesSurvival, which counts those too."
            )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from rows shaped like the example table, and their labels."""
        self._fit(X, y, sample_weight, self._learn)
        return self

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, learn: Callable[[TrainingSet], Learned]
    ) -> tuple[np.ndarray, dict[Value, np.ndarray]]:
        """Gives the positions of the rows that were learned from, and their out-of-fold values of weights per value."""
        if not isinstance(self.task, Task):
            raise SqlrelError(f"The first argument of {type(self).__name__} must be a sqlrel.Task.")
        with collecting() as found:
            model, learned, kept = self._fit_model(X, y, sample_weight, learn)
        self.adopt(replace(model, findings=tuple(dict.fromkeys([*self.task.findings, *found]))))
        self._note_columns(X)
        self.left_out_, self._recipe = learned.left_out, learned.recipe
        return kept, learned.columns.out_of_fold

    def _fit_model(
        self, X: Any, y: Any, sample_weight: Any, learn: Callable[[TrainingSet], Learned]
    ) -> tuple[Model, Learned, np.ndarray]:
        inputs.check_seconds("time_limit", self.time_limit)
        options, random, day = self._search_options(), inputs.make_random(self.random_state), training_day()
        self.check_question()
        X, readable = with_cutoff(self.task.problem, X), input_columns(self.task.problem)
        # A column left out of X is just not learned from, so a misspelled one would vanish in silence.
        require_columns(self.task.problem, inputs.in_another_case(X, readable), inputs.column_names(X))
        warn_of_foreign_columns(self.task.problem, X)
        rows = inputs.read_x(X, readable)
        if not rows.num_rows:
            raise SqlrelError("X has no rows to learn from.")
        classes, targets = self.read_labels(y, rows.num_rows)
        weights = inputs.read_weights(sample_weight, rows.num_rows)
        is_weighted = bool(np.ptp(weights[weights > 0]))
        weights = weighted_by_class(getattr(self, "class_weight", None), classes, targets, weights)
        kept = np.flatnonzero(weights)
        trusted = frozenset(trusted_columns(self.task.problem.schema, self.task.db.settings))
        options = replace(options, trusted=trusted, wishes=self._wishes())
        Steering(self.task.problem, options.wishes)  # refuses a wrong name before any work
        with budgeted(self.task, self.time_limit) as (session, problem):
            kept = kept[affordable(Labels(targets[kept], weights[kept]), budget.memory(), random)]
            examples = load_rows(session, problem, take_rows(rows, kept))
            labels = self._labels(examples, targets[kept], weights[kept])
            while True:
                try:
                    examples = keeping_histories(with_shared_joins(examples, self.task.db.engine))
                    learned = learn(TrainingSet(examples, labels, classes, options, random))
                    break
                except CopiedTarget as copied:
                    with collecting() as found:
                        examples = load_rows(session, copied.mended(examples.problem), examples.rows)
                    check_user_features(self.task.db, examples.problem, found)
            ensemble, long_histories = learned.ensemble, tuple(learned.columns.long_histories)
            training = record_training(day, examples, labels.targets, classes, ensemble, long_histories)
        kind = type(self).__name__
        model = Model(
            kind, examples.problem, ensemble, classes, long_histories, self.stored_options(), learned.measures
        )
        withheld = tuple(name for name in readable if name not in rows.column_names)
        return replace(model, training=replace(training, withheld=withheld, is_weighted=is_weighted)), learned, kept

    def _labels(self, examples: Examples, targets: np.ndarray, weights: np.ndarray) -> Labels:
        labels = Labels(targets, weights / weights.mean(), *examples.label_times(), repeated_entities(examples))
        if labels.take_time:
            return labels
        problem, X = examples.problem, to_pandas(examples.rows)
        families = find_families(self.task.db, problem, X, labels.strata)
        if finding := missing_horizon(problem, X, families):
            record(finding)  # `Task.examples` has warned of it
        return labels.in_families(families.numbers, families.span_cutoffs) if families else labels

    def adopt(self, model: Model) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:  # what an earlier fit found
            delattr(self, name)
        for name, value in model.measures.items():
            setattr(self, f"{name}_", int(value) if name.startswith("n_") else value)
        self._model = model
        self._reads = reads_of(model)
        self.features_: list[Value] = Features(model)
        self.findings_ = Findings(model.findings)
        self.feature_importances_ = np.array(model.ensemble.importances)
        if model.classes:
            self.classes_ = np.array(model.classes, dtype=object if isinstance(model.classes[0], str) else None)

    def stored_options(self) -> dict[str, Option]:
        def plain(value: object) -> Option:
            if isinstance(value, bool | np.bool_):
                return bool(value)
            if isinstance(value, Real):
                return int(value) if isinstance(value, Integral) else float(value)
            if isinstance(value, Mapping):
                return as_pairs(value)
            if isinstance(value, list | tuple | np.ndarray):
                return tuple(map(plain, value))  # type: ignore[arg-type]
            return value if isinstance(value, str) else None

        options = self.get_params(deep=False) | steering_options(self)
        return {name: plain(value) for name, value in options.items() if name != "task"}

    def feature_values(self, X: Any) -> np.ndarray:
        return self.scorer().values(X)

    def transform(self, X: Any) -> pd.DataFrame:
        """The features that the model uses, a column each, as its features view has them."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self.feature_values(X).T, columns=feature_names(self.fitted_model()), index=index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(feature_names(self.fitted_model()), dtype=object)

    def to_text(self, max_trees: int | None = None) -> str:
        """The model in plain English."""
        return model_text(self.fitted_model(), max_trees)

    def to_clauses(self, max_trees: int | None = None) -> str:
        """The model as logical clauses, one for each leaf that adds to the score."""
        return model_clauses(self.fitted_model(), max_trees)

    def describe(self, item: Any, form: str = "english", dialect: str = "duckdb") -> str:
        """A feature or a rule in one of three forms: "english", "clause" or "sql".

        The SQL gives a feature's value for each row of the example table, or the rows for which a rule holds.
        """
        return describe_item(self.fitted_model(), item, form, dialect)

    def explain(self, X: Any, label: Label | None = None) -> Explanations:
        """For each row of X, what each feature added to its score, and the way to the rows behind that.

        `label` is the class whose score is explained: by default the second of two, or else the predicted one.
        A ranker explains each listed item.
        """
        return explain_rows(self.scorer(), X, label)

    def summarize(self, X: Any, y: Any, *, max_rules: int = 10, max_conditions: int = 3, held_out: Any = True) -> Any:
        """A fitted model of at most `max_rules` rules that imitates this one on X. `y` gives their precision.

        To score it on unseen rows, this model is fitted again on splits of X. `held_out=(X_test, y_test)` uses
        rows that it has not seen instead, and `held_out=False` measures nothing.
        """
        if self.fitted_model().ranking:
            raise SqlrelError(
                "A ranker has no summary, as a few rules would give most candidates the same score, and so no order. "
                "Use `sqlrel report`, or `sqlrel predict --reasons 2`."
            )
        if self.fitted_model().ensemble.hazard:
            raise SqlrelError(
                "A summary's rules predict a class or a number, and cannot give a wait. Summarize a model of whether "
                'the wait ends in time, with a target such as "count(TABLE.*) > 0".'
            )
        require_predictions(self.fitted_model(), "summarize")
        kind = ESTIMATORS["SummaryClassifier" if self.fitted_model().classes else "SummaryRegressor"]
        shared = {"time_limit": self.time_limit, "random_state": self.random_state}
        summary = kind(self.task, max_rules=max_rules, max_conditions=max_conditions, **shared)
        return summary.imitate(self, X, y, held_out)

    def save(self, path: PathLike) -> None:
        """Writes the model file. An older file is replaced only once the new one is whole."""
        write_model(self.fitted_model(), path)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # scikit-learn still draws unfitted models, and heeds display="text"
        return (lambda: model_html(self._model)) if hasattr(self, "_model") else diagram

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), **({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})}
