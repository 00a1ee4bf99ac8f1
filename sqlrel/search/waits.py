"""Proportional hazards: all examples share one curve over the wait, and the trees learn each one's rate.

A target is a wait, or minus the time that was watched with no event. Given the curve, the rate's likelihood is
Poisson's, so the usual trees learn it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sqlrel.models.model import Ensemble
from sqlrel.models.readouts import Deadline, Hazard
from sqlrel.search.final_trees import Finishing, Known, Recipe, fit_recipe, fit_trees, sampled_block
from sqlrel.search.pooling import Columns
from sqlrel.search.start import fit_start
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import ExposedPoisson

_MOST_PIECES, _EVENTS_PER_PIECE = 16, 40
_LEAST_EXPOSURE = 1e-4  # of the mean


@dataclass(frozen=True)
class WaitFit:
    horizon: float
    deadlines: Mapping[str, float]
    shift: float  # from a wait in whole days to the middle of its day

    def surprises(self, labels: Labels) -> Labels:
        """Each example's event less the number expected in its time. It is what a log-rank test adds up."""
        expected = self._hazard(labels, np.ones(len(labels))).at(self._watched(labels))
        return replace(labels, targets=(labels.targets >= 0) - expected[:, None])

    def fit(self, finishing: Finishing, recipe: Recipe, columns: Columns, known: Known | None) -> Ensemble:
        """Mixing quick and slow examples makes the curve seem to fall, so it is fitted again beside their rates."""
        recipe, labels = replace(recipe, terms=recipe.terms._replace(is_factor=False)), finishing.labels
        rows, block = known = known or sampled_block(recipe, columns, labels)
        some = labels.take(rows)
        first = replace(
            finishing, labels=self._as_rates(some, self._hazard(some, np.ones(len(some)))), loss=ExposedPoisson()
        )
        draft = fit_trees(first, block, fit_start(block, recipe.terms, first.labels, first.loss), recipe.n_rounds)
        hazard = self._hazard(some, draft.numbers(block.values)[:, 0])
        final = fit_recipe(replace(first, labels=self._as_rates(labels, hazard)), recipe, columns, known)
        deadlines = (Deadline(length, float(hazard.at(wait))) for length, wait in self.deadlines.items())
        return replace(final, hazard=replace(hazard, deadlines=tuple(deadlines)))

    def _watched(self, labels: Labels) -> np.ndarray:
        targets = labels.targets[:, 0]
        return np.where(targets >= 0, targets + self.shift, -targets).clip(0, self.horizon)

    def _as_rates(self, labels: Labels, hazard: Hazard) -> Labels:
        exposure = hazard.at(self._watched(labels))
        exposure = np.maximum(exposure, _LEAST_EXPOSURE * exposure.mean())
        return replace(labels, targets=(labels.targets >= 0) / exposure[:, None], weights=labels.weights * exposure)

    def _hazard(self, labels: Labels, rates: np.ndarray) -> Hazard:
        """In each piece, the events over the time at risk."""
        watched, has_event = self._watched(labels), labels.targets[:, 0] >= 0
        n_pieces = int(np.clip(has_event.sum() // _EVENTS_PER_PIECE, 1, _MOST_PIECES))
        inner = (
            np.quantile(watched[has_event], np.arange(1, n_pieces) / n_pieces, method="lower") if n_pieces > 1 else []
        )
        edges = (float(f"{each + abs(self.shift):.6g}") for each in inner)  # whole days stay whole
        waits = np.unique(np.clip([0, *edges, self.horizon], 0, self.horizon))
        places = np.searchsorted(waits, watched[has_event]).clip(1, len(waits) - 1) - 1
        events = np.bincount(places, labels.weights[has_event], len(waits) - 1)
        at_risk = np.diff([(labels.weights * rates) @ np.minimum(watched, wait) for wait in waits])
        rises = np.divide(events * np.diff(waits), at_risk, out=np.zeros(len(events)), where=at_risk > 0)
        return Hazard(tuple(waits.tolist()), tuple(float(f"{each:.8g}") for each in np.append(0, rises.cumsum())))
