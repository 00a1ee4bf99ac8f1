"""Makes a model's summary, and measures how much of the model it keeps."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError
from sqlrel.explain.distillation import distil
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Model
from sqlrel.models.summary import measure_rules
from sqlrel.task import inputs
from sqlrel.validation.assessment import Trial
from sqlrel.validation.metrics import r2, roc_auc
from sqlrel.validation.splits import Masks


def summarize(full: Scorer, X: Any, y: Any, max_rules: int, max_conditions: int) -> Model:
    model, values = full.model, full.values(X)
    if not values.shape[1]:
        raise SqlrelError("X has no rows to summarize the model on.")
    truth = _truth(model, y, values.shape[1])
    summary = replace(model, ensemble=distil(model.ensemble, values, bool(model.classes), max_rules, max_conditions))
    return replace(summary, measures=measure_rules(summary, _own_values(summary, model, values), truth))


def compare(summary: Model, full: Scorer, X: Any, y: Any) -> dict[str, float]:
    """Both models' AUC or R² on rows that neither has seen, and how far they agree there."""
    model, values = full.model, full.values(X)
    if not values.shape[1]:
        raise SqlrelError("held_out has no rows. Pass some that the model has not seen, or held_out=False.")
    truth, own = _truth(model, y, values.shape[1]), _own_values(summary, model, values)
    if model.classes:
        mine, theirs = summary.ensemble.probabilities(own), model.ensemble.probabilities(values)
        score, agreement = roc_auc, float(np.mean(summary.decide(mine) == model.decide(theirs)))
    else:
        mine, theirs = summary.ensemble.numbers(own)[:, 0], model.ensemble.numbers(values)[:, 0]
        score, agreement = r2, r2(theirs, mine)
    return {
        "held_out_score": score(truth, mine),
        "full_model_score": score(truth, theirs),
        "agreement": agreement,
        "n_held_out": len(truth),
    }


def compare_on_trials(
    trials: list[Trial], masks: Masks, X: pd.DataFrame, y: pd.Series, max_rules: int = 10, max_conditions: int = 3
) -> dict[str, float]:
    """`compare`, averaged over the splits, for the model that was fitted on each and its summary."""
    found = []
    for trial, (seen, unseen) in zip(trials, masks, strict=True):
        full = trial.model and trial.model.scorer()
        if full and (not full.model.classes or y[unseen].isin(full.model.classes).any()):
            summary = summarize(full, X[seen], y[seen], max_rules, max_conditions)
            found.append(compare(summary, full, X[unseen], y[unseen]))
    totals = {"n_held_out": sum(each["n_held_out"] for each in found), "n_refits": len(found)}
    return pd.DataFrame(found).mean().to_dict() | totals if found else {}


def _own_values(summary: Model, full: Model, values: np.ndarray) -> np.ndarray:
    return values[[full.ensemble.features.index(feature) for feature in summary.ensemble.features]]


def _truth(model: Model, y: Any, n: int) -> np.ndarray:
    """Numbers, or positions among the model's classes: -1 for a class that it has not seen."""
    if not model.classes:
        return inputs.read_numbers(y, n)[:, 0]
    labels, positions = inputs.read_y(y, n).tolist(), {label: i for i, label in enumerate(model.classes)}
    if positions.keys().isdisjoint(labels):
        raise SqlrelError(
            f"y holds none of the model's classes {list(model.classes)}. Pass the labels it learned from."
        )
    return np.array([positions.get(label, -1) for label in labels])
