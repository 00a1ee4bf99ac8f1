"""Makes a model's record of its training. It reads only what the examples see, so later rows never change it."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples
from sqlrel.errors import SqlrelError
from sqlrel.language.terms import Path
from sqlrel.models.model import Ensemble, Label, Model, Output, to_probabilities
from sqlrel.models.training import HeldOut, Training
from sqlrel.monitoring.dependencies import summarised_column
from sqlrel.monitoring.distributions import MAX_EXAMPLES, distributions_of, watched_values
from sqlrel.monitoring.times import as_stored, typed_cutoffs
from sqlrel.search.categories import entities_of
from sqlrel.search.sampling import evenly
from sqlrel.validation.assessment import Assessment


def training_day() -> str:
    """Today in UTC, unless SOURCE_DATE_EPOCH pins it, as it does in reproducible builds."""
    pinned = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        return (datetime.fromtimestamp(int(pinned), UTC) if pinned else datetime.now(UTC)).date().isoformat()
    except (ValueError, OverflowError, OSError):
        raise SqlrelError(f"SOURCE_DATE_EPOCH must be whole seconds since 1970, not {pinned!r}. Unset it.") from None


def record_training(
    day: str,
    examples: Examples,
    targets: np.ndarray,
    classes: Sequence[Label],
    ensemble: Ensemble,
    long_histories: Collection[Path],
) -> Training:
    problem, entities = examples.problem, entities_of(examples)
    usual = (to_probabilities(targets, Output.MEAN) if classes else targets).mean(axis=0)
    training = Training(day, len(examples), int(entities.max()) + 1, tuple(float(f"{each:.6g}") for each in usual))
    if problem.cutoff:
        times = typed_cutoffs(examples)
        training = replace(training, cutoffs=(as_stored(times.min()), as_stored(times.max())))
    if budget.time_used() > 1:  # monitoring can work the distributions out from the database instead
        return training
    progress.report("Recording the features' distributions")
    some = evenly(len(examples), MAX_EXAMPLES)
    values = watched_values(problem, ensemble)
    return replace(
        training, distributions=distributions_of(examples.take(some), entities[some], long_histories, values)
    )


def record_learning(estimator: Any, assessment: Assessment | None, sample: int | None) -> None:
    """Adds what is known only outside `fit`: the held-out score, and how many examples were asked for."""
    model: Model = estimator.fitted_model()
    assert model.training
    held_out = None
    if assessment:
        interval = tuple(_brief({end: assessment.interval.get(end, math.nan) for end in ("low", "high")}).values())
        held_out = HeldOut(assessment.method, _brief(assessment.scores), _brief(assessment.baseline), interval)
    estimator.amend(training=replace(model.training, held_out=held_out, sample=sample))


def _brief(figures: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{figure:.6g}") for name, figure in figures.items() if math.isfinite(figure)}


def for_summary(summary: Model) -> Training | None:
    """What still holds of the full model's record, which its summary starts out with."""
    if not (training := summary.training):
        return None
    features, problem = summary.ensemble.features, summary.problem
    kept = (each for each in training.distributions if each.value in features or summarised_column(problem, each.value))
    return replace(training, distributions=tuple(kept), held_out=None)
