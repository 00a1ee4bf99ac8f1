"""The model in a few rules, and how much of it they keep."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sqlrel import progress
from sqlrel.estimators.summary import MAX_RULES
from sqlrel.explain.distillation import distil
from sqlrel.explain.summary import compare_on_trials
from sqlrel.language.ranges import Range
from sqlrel.models.model import Label
from sqlrel.models.rule_trees import rule_of
from sqlrel.models.summary import SummaryRule, summary_rules
from sqlrel.report.performance import Refits, thinned
from sqlrel.report.phrases import rounded
from sqlrel.report.scored_sample import MAX_SAMPLE, ScoredSample
from sqlrel.search.sampling import evenly
from sqlrel.wording.quantities import is_date, is_share, is_year

MAX_CLASSES = 11  # ten rules tell no more apart, and the search for them slows with every class
_N_SEARCHED = 2500  # examples; the rules imitate smooth predictions, so more add little but time
_N_CONDITIONS = 3
_ENOUGH_HELD_OUT = 1000  # to compare the rules with the model; further splits are left out
_MOVED = 0.01  # the share of a condition's examples that rounding a limit may move across it


@dataclass(frozen=True)
class ShownRule:
    """With what happened to the sample's examples, whichever examples it was made from."""

    rule: SummaryRule
    conditions: list[Range]  # with rounder limits than the rule's own
    label: Label | None  # of two classes the second, so that all rules compare; else the one that it favours most
    amount: float  # that it adds to the score of `label`
    size: int
    actual: float  # the share of `label` where it holds, or the average
    overall: float


@dataclass(frozen=True)
class RulesSection:
    rules: list[ShownRule]
    start: float  # the score before any rule, of the last class
    is_the_model: bool
    held_out: dict[str, float]  # means over the splits; empty if there were none


def summarize(sample: ScoredSample, refits: Refits | None) -> RulesSection | None:
    if sample.model.ensemble.hazard or (len(sample.model.classes) > MAX_CLASSES and not sample.is_summary):
        return None
    progress.report("Summarizing")
    model, features = sample.model, sample.model.ensemble.features
    if not sample.is_summary:
        searched = sample.values[:, evenly(len(sample.y), _N_SEARCHED)]
        model = replace(model, ensemble=distil(model.ensemble, searched, bool(model.classes), MAX_RULES, _N_CONDITIONS))
    ensemble = model.ensemble
    values = sample.values[[features.index(feature) for feature in ensemble.features]]
    rules = [
        _measured(sample, rule, tree.leaves_of(values) == rule_of(ensemble.features, tree)[0])
        for rule, tree in zip(summary_rules(model), ensemble.trees, strict=True)
    ]
    held_out = _held_out(refits) if refits and not sample.is_summary else {}
    return RulesSection(rules, ensemble.base[-1], sample.is_summary, held_out)


def _measured(sample: ScoredSample, rule: SummaryRule, holds: np.ndarray) -> ShownRule:
    classes = sample.model.classes
    label = classes[1] if len(classes) == 2 else rule.label
    truth = sample.truth[:, classes.index(label) if classes else 0]
    actual = float(truth[holds].mean()) if holds.any() else np.nan
    amount = rule.weight if label == rule.label else -rule.weight
    features = sample.model.ensemble.features
    conditions = [with_round_limits(each, sample.values[features.index(each.value)]) for each in rule.conditions]
    return ShownRule(rule, conditions, label, amount, int(holds.sum()), actual, float(truth.mean()))


def with_round_limits(condition: Range, values: np.ndarray) -> Range:
    """Each limit with the fewest digits that select all but the same examples."""
    known = values[~np.isnan(values)]
    held = ((known > condition.low) & (known <= condition.high)).sum()
    most_moved = _MOVED * min(held, len(known) - held)

    def round_limit(limit: float) -> float:
        if not math.isfinite(limit) or not len(known):
            return limit
        if (known % 1 == 0).all() and not is_share(condition.value):
            return float(math.floor(limit))
        fewest = 5 if is_date(condition.value) else 4 if is_year(condition.value, limit) else 2
        choices = (rounded(limit, digits) for digits in range(fewest, 12))
        return next((each for each in choices if ((known > each) != (known > limit)).sum() <= most_moved), limit)

    return replace(condition, low=round_limit(condition.low), high=round_limit(condition.high))


def _held_out(refits: Refits) -> dict[str, float]:
    """Summarizes the models that were fitted for the score, which spares fitting them all again."""
    masks = [(thinned(seen, _N_SEARCHED), thinned(unseen, MAX_SAMPLE)) for seen, unseen in refits.splits.masks]
    n_splits = 1 + int(np.searchsorted(np.cumsum([unseen.sum() for _, unseen in masks]), _ENOUGH_HELD_OUT))
    return compare_on_trials(refits.trials[:n_splits], masks[:n_splits], refits.X, refits.y, MAX_RULES, _N_CONDITIONS)
