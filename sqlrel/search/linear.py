"""Linear models of a few features under any of the losses, by weighted least squares."""

from copy import copy

import numpy as np

from sqlrel.models.model import Output
from sqlrel.search.config import TUNING
from sqlrel.search.sampling import evenly
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss, PinballLoss, Tweedie

_STEPS = 6
_MAX_STEP = 4.0  # on a log scale; where a class is rare, a whole step overshoots
_N_PERIODS = 20
_SORTED_EXAMPLES = 1000


class Standardised:
    """Features in spreads from their centres, with the median for NULL. A share `tail` lies beyond `low` and `high`."""

    def __init__(self, values: np.ndarray, tail: float, clips: bool | np.ndarray) -> None:
        ordered = np.sort(values[:, evenly(values.shape[1], _SORTED_EXAMPLES)], axis=1)
        last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
        places = np.outer(last, [tail, 0.5, 1 - tail]).round().astype(int)
        self.low, self.middle, self.high = np.nan_to_num(np.take_along_axis(ordered, places, axis=1)).T
        low, high = np.where(clips, self.low, -np.inf), np.where(clips, self.high, np.inf)
        self.design = design = values.clip(*(each[:, None].astype(values.dtype) for each in (low, high)))
        np.copyto(design, self.middle[:, None], where=np.isnan(design))
        with np.errstate(all="ignore"):
            self.centre = design.mean(axis=1)
            design -= self.centre[:, None]
            self.spread = np.sqrt(np.einsum("ij,ij->i", design, design) / design.shape[1])
            is_flat = ~(np.isfinite(self.spread) & (self.spread > 1e-6 * np.abs(self.centre)))
        self.spread[is_flat], self.centre[is_flat], design[is_flat] = 1, 0, 0
        design /= self.spread[:, None]


def is_skewed(labels: Labels, loss: Loss) -> bool:
    """Whether errors grow with the amount, so that a correction had better be a factor."""
    y = labels.targets
    has_tail = y.mean() > TUNING.skew * np.median(y) >= 0 and np.mean(y < 0) < np.mean(y > 0) / 10
    return bool(not isinstance(loss, LogLoss) and (y > 0).any() and (has_tail or loss.output is Output.EXP))


class Linear:
    """A design is feature by example, and scores are example by output. With `is_factor` they are amounts."""

    def __init__(self, labels: Labels, loss: Loss, is_factor: bool) -> None:
        self.labels, self.is_factor, y = labels, is_factor, labels.targets
        self.floor = TUNING.floor * float(np.median(y[y > 0])) if is_factor else 0.0
        self._loss = Loss() if is_factor and loss.output is Output.EXP else loss
        self.is_on_log_scale = self._loss.output is not Output.SUM
        self._base = self._loss.base(y, labels.weights)
        self._least_error = 0.1 * float(np.abs(y - self._base).mean()) or 1.0
        self.periods = None
        if labels.times is not None:
            places = np.searchsorted(np.sort(labels.times), labels.times) * _N_PERIODS // len(labels)
            self.periods = np.unique(places, return_inverse=True)[1]

    def weighted(self, factors: np.ndarray) -> "Linear":
        other = copy(self)
        other.labels = self.labels.weighted(factors)
        return other

    def loss_of(self, scores: np.ndarray) -> float:
        """A mean amount is judged as a count is, or the few largest targets would decide alone."""
        if self.is_factor and not isinstance(self._loss, PinballLoss):
            y = self.labels.targets.clip(0)
            return float(self.labels.weights @ Tweedie(1.0, y).of(y, np.log(scores.clip(self.floor / 10))))
        return float(self.labels.weights @ self._loss.of(self.labels.targets, scores))

    def solve(self, design: np.ndarray, near: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The intercept and slopes, by output, and the scores that they give. It sets out from the scores `near`."""
        design = self._with_intercept(design)
        near = np.tile(self._base, (len(self.labels), 1)) if near is None else near
        slopes = np.linalg.lstsq(design @ design.T, design @ near)[0]
        for _ in range(_STEPS):
            weights, errors = self._weighted_errors(design.T @ slopes)
            ridge = np.diag([0, *[2.0 * self.is_on_log_scale + 1e-6 * weights.sum()] * (len(design) - 1)])
            step = np.linalg.lstsq(design * weights @ design.T + ridge, design @ errors - ridge @ slopes)[0]
            slopes += step / max(1, self.is_on_log_scale * np.abs(design.T @ step).max() / _MAX_STEP)
        return slopes, design.T @ slopes

    def promise(self, design: np.ndarray, picked: list[int], scores: np.ndarray) -> np.ndarray:
        """What one step along each feature would gain, beside those picked. An amount only takes rising terms."""
        known = self._with_intercept(design[picked])
        weights, errors, inverse = self._beside(known, scores)
        products = design @ np.column_stack([errors, (known * weights).T]).astype(design.dtype)
        pulls, shared = np.hsplit(products.astype(float), [errors.shape[1]])
        sizes = np.einsum("ij,ij,j->i", design, design, weights.astype(design.dtype))
        gains = (pulls**2).sum(axis=1) / (1.001 * sizes - (shared @ inverse * shared).sum(axis=1) + 1e-12)
        gains[picked] = 0
        return gains * (pulls[:, 0] > 0) if self.is_factor else gains

    def evidence(self, feature: np.ndarray, picked: np.ndarray, scores: np.ndarray) -> float:
        """For that step, on a chi-squared scale. The examples of one entity or period may share their luck."""
        known = self._with_intercept(picked)
        weights, errors, inverse = self._beside(known, scores)
        pulls = (feature - known * weights @ feature @ inverse @ known)[:, None] * errors
        if self.is_factor and not len(picked):  # a few large entities would swamp it, and ranks are not swayed
            ranks = [np.argsort(np.argsort(each, kind="stable")) for each in (feature, errors[:, 0])]
            pulls = np.prod([each - each.mean() for each in ranks], axis=0)[:, None]
        spread = (pulls**2).sum()
        for groups in (self.labels.clusters, self.periods) if len(picked) else ():
            if groups is not None and groups.max() >= 4:
                spread = max(spread, sum(np.bincount(groups, each).var() * (groups.max() + 1) for each in pulls.T))
        return float((pulls.sum(axis=0) ** 2).sum() / (spread or 1))

    def _with_intercept(self, design: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(len(self.labels)), design])

    def _beside(self, known: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, the errors that the known features leave, and the inverse of their products."""
        weights, errors = self._weighted_errors(scores)
        inverse = np.linalg.pinv(known * weights @ known.T)
        return weights, errors - weights[:, None] * (known.T @ (inverse @ (known @ errors))), inverse

    def _weighted_errors(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each example's weight in the least squares that a step of the loss comes to, and its weighted errors."""
        y, given = self.labels.targets, self.labels.weights
        gradients, curvatures = self._loss.gradients(y, scores)
        if self.is_on_log_scale:
            return given * curvatures.mean(axis=1) * (1 + (y.shape[1] > 1)), given[:, None] * gradients
        errors = (y - scores)[:, 0]
        if isinstance(self._loss, PinballLoss):
            weights = np.where(errors, np.abs(gradients[:, 0]), 1) / np.maximum(np.abs(errors), self._least_error)
        else:
            weights = 1 / np.maximum(scores[:, 0], self.floor) if self.is_factor else np.ones(len(errors))
        return given * weights, (given * weights * errors)[:, None]
