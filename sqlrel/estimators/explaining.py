"""A fitted estimator's account of itself."""

from typing import Any

import numpy as np

from sqlrel.errors import SqlrelError, check_choice
from sqlrel.explain.explanation import Explanations
from sqlrel.explain.text import model_clauses, model_text
from sqlrel.export.queries import dialect_named, makes_predictions
from sqlrel.export.rules import select_covered, select_values
from sqlrel.language.ranges import Range
from sqlrel.language.terms import Test, Value
from sqlrel.language.validity import check_feature
from sqlrel.learners.miner import Rule
from sqlrel.models.model import Label, Model
from sqlrel.models.summary import SummaryRule
from sqlrel.sql.printing import printed
from sqlrel.task import inputs
from sqlrel.task.task import Task
from sqlrel.wording.notation import feature_clause, rule_clause


class Explainable:
    task: Task

    def _fitted(self) -> Model:
        raise NotImplementedError

    def _values(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def to_text(self, max_trees: int | None = None) -> str:
        """The model in plain English."""
        return model_text(self._fitted(), max_trees)

    def to_clauses(self, max_trees: int | None = None) -> str:
        """The model as logical clauses, one for each leaf that adds to the score."""
        model = self._fitted()
        if not makes_predictions(model):
            return "\n".join(map(feature_clause, model.ensemble.features))
        return model_clauses(model, max_trees)

    def describe(self, item: Any, form: str = "english", dialect: str = "duckdb") -> str:
        """A feature or a rule in one of three forms: "english", "clause" or "sql".

        The SQL gives a feature's value for each row of the example table, or the rows for which a rule holds.
        """
        model = self._fitted()
        check_choice("form", form, ("english", "clause", "sql"))
        engine = dialect_named(dialect)
        conditions = () if isinstance(item, Value) else _conditions(item)
        for feature in [condition.value for condition in conditions] or [item]:
            try:
                check_feature(model.problem, feature)
            except ValueError as error:
                raise SqlrelError(
                    f"'{feature}' is not a feature of this model's task: {str(error).rstrip('.')}."
                ) from None
        if form == "english":
            return ", and ".join(map(str, conditions or [item]))
        if form == "clause":
            return rule_clause("rule", (), conditions) if conditions else feature_clause(item)
        query = select_covered(model, engine, conditions) if conditions else select_values(model, engine, [item])
        return printed(engine, query)

    def explain(self, X: Any, label: Label | None = None) -> Explanations:
        """For each row of X, what each feature added to its score, and the way to the rows behind that.

        `label` is the class whose score is explained: by default the second of two, or else the predicted one.
        """
        model, X = self._predictor("explain"), inputs.as_table(X)
        values = self._values(X)
        return Explanations(model, self.task.db, X, values, label)

    def summarize(self, X: Any, y: Any, *, max_rules: int = 10, max_conditions: int = 3, held_out: Any = True) -> Any:
        """A fitted model of at most `max_rules` rules that imitates this one on X. `y` gives their precision.

        To score it on unseen rows, this model is fitted again on splits of X. `held_out=(X_test, y_test)` uses
        rows that it has not seen instead, and `held_out=False` measures nothing.
        """
        from sqlrel.estimators.summary import summarize  # a summary is an estimator, and so inherits this class

        self._predictor("summarize")
        return summarize(self, X, y, max_rules, max_conditions, held_out)  # type: ignore[arg-type]

    def _predictor(self, verb: str) -> Model:
        if not makes_predictions(model := self._fitted()):
            raise SqlrelError(f"A {model.estimator} makes no predictions to {verb}. Use a classifier or a regressor.")
        return model


def _conditions(rule: Any) -> tuple[Range, ...]:
    """Of a summary's rule, a boosted one or a mined one."""
    if isinstance(rule, SummaryRule):
        return rule.conditions
    if isinstance(getattr(rule, "test", None), Test):
        return (Range(rule.test.value, low=rule.test.operand),)
    if isinstance(rule, Rule):
        return (Range(rule.feature, low=0),)
    raise SqlrelError(f"describe takes one of a model's features_ or rules_, not {rule!r}.")
