"""The model in a few rules, and how much of it they keep."""

from dataclasses import dataclass
from typing import Any

from sqlrel import progress
from sqlrel.explain.summary import compare_on_trials
from sqlrel.models.summary import SummaryRule
from sqlrel.report.performance import Refits, thinned
from sqlrel.report.study import MAX_SAMPLE, Study

MAX_CLASSES = 11  # ten rules tell no more apart, and the search for them slows with every class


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
    masks = [(thinned(seen, MAX_SAMPLE), thinned(unseen, MAX_SAMPLE)) for seen, unseen in refits.splits.masks]
    return compare_on_trials(refits.trials, masks, refits.X, refits.y)
