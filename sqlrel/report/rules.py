"""The model in a few rules, and how much of it they keep."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from sqlrel import progress
from sqlrel.models.summary import SummaryRule
from sqlrel.report.performance import Refits, thinned
from sqlrel.report.study import MAX_SAMPLE, Study

MAX_CLASSES = 11  # ten rules tell no more apart, and the search for them slows with every class
_MEASURES = ("held_out_score", "full_model_score", "agreement")


@dataclass(frozen=True)
class Summary:
    rules: list[SummaryRule]
    start: float  # the score before any rule, of the last class
    n_examples: float  # that the rules were made from
    is_the_model: bool
    held_out: dict[str, float]  # means over the splits; empty if there were none


def summarize(study: Study, refits: Refits | None) -> Summary | None:
    if len(study.model.classes) > MAX_CLASSES and not study.is_summary:
        return None
    progress.report("Summarizing")
    summary: Any = study.estimator
    if not study.is_summary:
        summary = summary.summarize(study.X, study.y, held_out=False)
    ensemble = summary._fitted().ensemble
    n_examples = max((tree.weight[0] for tree in ensemble.trees), default=0)
    held_out = _held_out(refits) if refits and not study.is_summary else {}
    return Summary(summary.rules_, ensemble.base[-1], n_examples, study.is_summary, held_out)


def _held_out(refits: Refits) -> dict[str, float]:
    """Summarizes the models that were fitted for the score, which spares fitting them all again."""
    X, y, found = refits.X, refits.y, []
    for (seen, unseen), trial in zip(refits.splits.masks, refits.trials, strict=True):
        seen, unseen = thinned(seen, MAX_SAMPLE), thinned(unseen, MAX_SAMPLE)
        classes = getattr(trial.model, "classes_", None)
        if trial.model is not None and (classes is None or y[unseen].isin(classes).any()):
            summary = trial.model.summarize(X[seen], y[seen], held_out=(X[unseen], y[unseen]))
            found.append({name: getattr(summary, f"{name}_", float("nan")) for name in _MEASURES})
    return pd.DataFrame(found).mean().to_dict()
