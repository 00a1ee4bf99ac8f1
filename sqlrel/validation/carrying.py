"""Carries a threshold over to a model that has learned from more rows, and whose probabilities therefore differ."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.validation.thresholds import Cut, Goal, as_stored, flagging

_FEWEST_ROWS = 30


def carry_over(cut: Cut, goal: Goal, scored: list[Any], model: Any, held_out: pd.DataFrame) -> Cut:
    """Sets the threshold at which `model` flags as many rows as the goal, or else the `scored` models, would."""
    rows, position = _rows_to_flag(model, held_out), model.fitted_model().classes.index(cut.label)
    shares = (np.mean(each.predict(rows) == cut.label) for each in scored)
    share = goal.value if goal.kind == "share" else np.mean(list(shares))
    threshold = flagging(model.predict_proba(rows)[:, position], share, is_limit=goal.kind == "share")
    model.amend(threshold=as_stored(threshold, position))
    return replace(cut, threshold=threshold)


def keep_share(share: float, model: Any, X: pd.DataFrame) -> None:
    """Sets the threshold that gives the second class that share."""
    threshold = flagging(model.predict_proba(_rows_to_flag(model, X))[:, 1], share, is_limit=False)
    model.amend(threshold=threshold, flagged_share=share)


def _rows_to_flag(model: Any, otherwise: pd.DataFrame) -> pd.DataFrame:
    """Those that `predict` would score now. Only a question has any that the model has not learned from."""
    problem = model.fitted_model().problem
    if problem.question.entity and model.task.db.dialect != "spark":
        rows = model.list_predictions()[list(problem.examples.key)]
        return rows if len(rows) >= _FEWEST_ROWS else otherwise
    return otherwise
