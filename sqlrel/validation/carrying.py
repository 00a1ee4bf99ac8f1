"""Carries a threshold over to a model that has learned from more rows, and whose probabilities therefore differ."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.validation.thresholds import Cut, Goal, flagging

_FEWEST_ROWS = 30


def carry_over(cut: Cut, goal: Goal, scored: list[Any], model: Any, held_out: pd.DataFrame) -> Cut:
    """Sets the threshold at which `model` flags as many rows as the goal, or else the `scored` models, would.

    The rows are those that `predict` would score now. Only a question has any that the model has not learned from.
    """
    rows, position = _current_rows(model), model._fitted().classes.index(cut.label)
    rows = rows if len(rows) >= _FEWEST_ROWS else held_out
    shares = (np.mean(each.predict(rows) == cut.label) for each in scored)
    share = goal.value if goal.kind == "share" else np.mean(list(shares))
    threshold = flagging(model.predict_proba(rows)[:, position], share, is_limit=goal.kind == "share")
    model.set_threshold(threshold, cut.label)
    return replace(cut, threshold=threshold)


def _current_rows(model: Any) -> pd.DataFrame:
    problem = model._fitted().problem
    if not problem.question.entity:
        return pd.DataFrame()
    return model.list_predictions()[list(problem.examples.key)]
