"""What an estimator hands to its learner, and what it gets back."""

from dataclasses import dataclass, field

import numpy as np

from sqlrel.compute.examples import Examples
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.models.model import Ensemble, Label
from sqlrel.search.context import FitContext, open_search
from sqlrel.search.final_trees import Recipe
from sqlrel.search.options import SearchOptions
from sqlrel.search.pooling import Columns
from sqlrel.search.suspicion import warn_of_leaks
from sqlrel.trees.labels import Labels


@dataclass(frozen=True)
class Learned:
    ensemble: Ensemble
    columns: Columns
    measures: dict[str, float] = field(default_factory=dict)  # what was measured on the way
    left_out: dict[str, str] = field(default_factory=dict)
    recipe: Recipe | None = None  # from a learner that can fit the same features again


@dataclass(frozen=True)
class TrainingSet:
    examples: Examples
    labels: Labels
    classes: tuple[Label, ...]  # none for a number
    options: SearchOptions
    random: np.random.Generator

    def open_search(self) -> FitContext:
        return open_search(self.examples, self.options, self.labels, self.random, self.classes)

    def conclude(
        self, fit: FitContext, ensemble: Ensemble, measures: dict[str, float], recipe: Recipe | None = None
    ) -> Learned:
        """Ends a search, and warns of what it found that is too good to be true, or of finding nothing."""
        warn_of_leaks(fit, self.labels, ensemble, self.options.trusted)
        fit.space.release()
        if not ensemble.features or fit.best_of_none:
            warn(Finding("no_signal", Severity.WARNING, _why_nothing(fit)))
        steering = fit.space.steering
        steering.warn_of_unmet_names()
        ensemble = ensemble.with_features(list(dict.fromkeys([*ensemble.features, *steering.own])))
        left_out = {name: str(reason) for name, reason in fit.plan.left_out.reasons.items()}
        return Learned(ensemble, fit.columns, measures, left_out, recipe)


def _why_nothing(fit: FitContext) -> str:
    if not len(fit.space.direct) and not fit.space.paths:
        reason = "the examples have no usable column, and no link leads to rows that they can see"
    elif fit.best_of_none:
        return (
            "No signal found: no features told more about the target than they would by luck. More examples, or tables "
            "that bear on the target, may change that."
        )
    else:
        reason = "no feature separates the examples; they may be too few, or their rows all after the cutoffs"
    return f"The model learned nothing, and predicts the same for every row: {reason}."
