"""What acting on the top of a model's list would reach, beside the best simple rule."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sqlrel.models.model import Label
from sqlrel.report.performance import Performance, Refits
from sqlrel.report.phrases import dates
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.task.frames import entity_columns
from sqlrel.validation.baselines import OWN_FEATURES, SINGLE, from_one_feature, from_the_past

_SHARES = (0.1, 0.2, 0.5)
_FEWEST = 50  # so that the top tenth is no single person
_MAX_CLASSES = 4


@dataclass(frozen=True)
class Pick:
    """The top of a list. Its totals are of the outcome, and so for a class they count its cases."""

    share: float
    size: int
    by_model: float
    by_rule: float | None
    at_random: float


@dataclass(frozen=True)
class ClassReach:
    label: Label | None  # none for a number
    total: float
    picks: list[Pick]


@dataclass(frozen=True)
class Gains:
    n_tested: int
    when: str  # the one cutoff, if there is one
    is_each_once: bool  # no entity is counted twice
    reaches: list[ClassReach]


def measure_gains(sample: ScoredSample, tested: Performance, refits: Refits) -> Gains | None:
    """None for lists, for waits, some of which were not watched to their end, and for many classes."""
    model, classes = sample.model, tested.classes
    if model.ranking or model.ensemble.hazard or len(classes) > _MAX_CLASSES or not model.ensemble.features:
        return None
    X = refits.X.iloc[refits.held_out]
    if len(X) < _FEWEST:
        return None
    recurs = bool(model.problem.question.entity or entity_columns(model.problem, refits.X))
    latest = _latest_full_cutoff(X[model.problem.cutoff]) if recurs else None
    rows = np.ones(len(X), dtype=bool) if latest is None else latest
    truth = (np.eye(len(classes))[tested.truth] if classes else tested.truth[:, None])[rows]
    own, rule = tested.predicted.reshape(len(X), -1)[rows], _by_the_rule(sample, tested, refits)
    reaches = [
        ClassReach(
            classes[k] if classes else None,
            float(truth[:, k].sum()),
            [_pick(share, truth[:, k], own[:, k], None if rule is None else rule[rows, k]) for share in _SHARES],
        )
        for k in ([1] if len(classes) == 2 else range(truth.shape[1]))
        if truth[:, k].any()
    ]
    when = "" if latest is None else dates(X[model.problem.cutoff][rows])
    return Gains(len(truth), when, not recurs or latest is not None, reaches) if reaches else None


def _latest_full_cutoff(cutoffs: pd.Series) -> np.ndarray | None:
    """A mask of its examples. None where each has too few, as when examples have times of their own."""
    sizes = cutoffs.value_counts()
    full = sizes.index[sizes >= max(_FEWEST, sizes.max() / 2)]
    return (cutoffs == full.max()).to_numpy() if len(full) else None


def _by_the_rule(sample: ScoredSample, tested: Performance, refits: Refits) -> np.ndarray | None:
    """What the best simple rule predicts for the held-out examples, example by output."""
    if (rule := tested.rule) is None:
        return None
    task, X, y, classes = sample.estimator.task, refits.X, refits.y, tested.classes
    targets = np.column_stack([y == each for each in classes] or [y]).astype(float)
    if rule == OWN_FEATURES:
        return np.vstack([each.by_own_features.reshape(len(each.truth), -1) for each in refits.trials])
    if rule != SINGLE:
        return np.vstack([from_the_past(task, X, targets, classes, split)[rule] for split in refits.splits.masks])
    found = []
    for trial, split in zip(refits.trials, refits.splits.masks, strict=True):
        features = trial.model.features_
        if trial is refits.trials[-1]:  # its best is known, which spares computing the others
            features = [each for each in features if str(each) == tested.assessment.single_feature]
        found.append(from_one_feature(task, X, targets, features, split)[1])
    return np.vstack(found)


def _pick(share: float, outcomes: np.ndarray, own: np.ndarray, rule: np.ndarray | None) -> Pick:
    size = round(share * len(outcomes))
    by_rule = None if rule is None else total_of_top(size, outcomes, rule)
    return Pick(share, size, total_of_top(size, outcomes, own), by_rule, size * float(outcomes.mean()))


def total_of_top(size: int, outcomes: np.ndarray, scores: np.ndarray) -> float:
    """Those that tie for the last places count by their average, so that their order does not matter."""
    lowest = np.sort(scores)[-size]
    above = scores > lowest
    return float(outcomes[above].sum() + (size - above.sum()) * outcomes[scores == lowest].mean())
