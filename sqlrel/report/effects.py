"""How the outcome and the prediction move with one feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from sqlrel.language.paths import is_exact
from sqlrel.language.terms import Value
from sqlrel.report.phrases import class_at, feature_value, names_a_class, rounded
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.search.sampling import evenly
from sqlrel.trees.thresholds import noise_of, quantile_thresholds
from sqlrel.wording.quantities import as_chosen, is_date, is_share, is_year
from sqlrel.wording.weights import describe_weights

MIN_GROUP = 5  # a smaller group would show what happened to one person
_MAX_GROUPS = 5
_N_THRESHOLDS = 20
_N_PROBES = 300
_STEADY = 0.6  # of all the steps from range to range, the share that is left when those against the trend cancel
_MISSING = "missing"

Span = tuple[float, float]  # over the first, and up to the second


@dataclass(frozen=True)
class Group:
    label: str
    size: int  # among the sample's examples
    actual: float
    modelled: float | None  # the mean prediction if all examples had this group's values: the partial dependence


@dataclass(frozen=True)
class Effect:
    feature: Value
    importance: float
    output: int  # the class that is shown
    overall: float
    groups: list[Group]
    is_term: bool = False  # of the model's start
    direction: int = 0  # 1 if the outcome rises with the feature, -1 if it falls, and 0 if it does neither steadily
    opposite: tuple[int, float, float] | None = None  # the class that gives way most; its shares in the extreme groups

    @property
    def extremes(self) -> tuple[Group, Group]:
        """The groups with the highest outcome, and with the lowest."""
        return max(self.groups, key=lambda group: group.actual), min(self.groups, key=lambda group: group.actual)

    @property
    def has_missing(self) -> bool:
        return any(group.label == _MISSING for group in self.groups) and not names_a_class(self.feature)

    @property
    def weights(self) -> list[str]:
        return describe_weights(self.feature)


def effect_of(sample: ScoredSample, index: int, class_names: Sequence[str]) -> Effect:
    feature, values, truth = sample.model.ensemble.features[index], sample.values[index], sample.truth
    groups = _by_class(values, class_names) if names_a_class(feature) else _by_range(feature, values, truth)
    output = 1 if len(sample.model.classes) == 2 else _told_apart(truth, [rows for _, rows in groups])
    probes = sample.values[:, evenly(len(values), _N_PROBES)]

    def modelled(rows: np.ndarray) -> float:
        probes[index] = np.random.default_rng(0).choice(values[rows], probes.shape[1])
        return float(sample.predict(probes)[:, output].mean())

    shown = [
        Group(label, int(rows.sum()), float(truth[rows, output].mean()), modelled(rows) if sample.predicts else None)
        for label, rows in groups
    ]
    ensemble = sample.model.ensemble
    is_term = ensemble.start is not None and index in ensemble.start.features
    direction = 0 if names_a_class(feature) else _direction([each.actual for each in shown if each.label != _MISSING])
    opposite = _opposite(truth, [rows for _, rows in groups], output) if sample.model.classes[2:] else None
    overall = float(truth[:, output].mean())
    return Effect(feature, ensemble.importances[index], output, overall, shown, is_term, direction, opposite)


def _told_apart(truth: np.ndarray, groups: Sequence[np.ndarray]) -> int:
    """The class with the most of its own variance explained. By plain differences, the commonest would always win."""
    between = sum(rows.sum() * (truth[rows].mean(axis=0) - truth.mean(axis=0)) ** 2 for rows in groups)
    return int(np.argmax(between / truth.var(axis=0).clip(1e-12)))


def _opposite(truth: np.ndarray, groups: Sequence[np.ndarray], output: int) -> tuple[int, float, float] | None:
    if len(groups) < 2:
        return None
    shares = np.array([truth[rows].mean(axis=0) for rows in groups])
    high, low = shares[shares[:, output].argmax()], shares[shares[:, output].argmin()]
    other = int(np.argmin(high - low))
    return (other, float(high[other]), float(low[other])) if high[other] < low[other] else None


def _direction(outcomes: Sequence[float]) -> int:
    steps = np.diff(outcomes)
    return int(np.sign(steps.sum())) if abs(steps.sum()) >= _STEADY * np.abs(steps).sum() else 0


def _by_range(feature: Value, values: np.ndarray, truth: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """The label and the mask of each group that is large enough."""
    large = [(span, rows) for span, rows in ranges_of(feature, values, truth) if rows.sum() >= MIN_GROUP]
    return [(_label(feature, *span, values[rows]) if span else _MISSING, rows) for span, rows in large]


def _by_class(places: np.ndarray, class_names: Sequence[str]) -> list[tuple[str, np.ndarray]]:
    """Likewise for a feature that names a class. Classes have no order, so ranges of them would mean nothing."""
    distinct, counts = np.unique(places[places > 0], return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:_MAX_GROUPS]]
    groups = [(class_at(place, class_names), places == place) for place in commonest]
    groups.append(("another or none", ~np.isin(places, commonest)))
    return [(label, rows) for label, rows in groups if rows.sum() >= MIN_GROUP]


def ranges_of(feature: Value, values: np.ndarray, truth: np.ndarray) -> list[tuple[Span | None, np.ndarray]]:
    """Ranges between which `truth` differs, each with a mask of its examples. The last is of the missing values."""
    known = ~np.isnan(values)
    edges = [-np.inf, *_cuts(values[known], truth[known], is_exact(feature)), np.inf] if known.any() else []
    return [*(((low, high), (values > low) & (values <= high)) for low, high in pairwise(edges)), (None, ~known)]


def _cuts(values: np.ndarray, truth: np.ndarray, exact: bool) -> list[float]:
    """Round numbers at which the outcome changes most. Quantiles would blur a rare tail that matters."""
    distinct, counts = np.unique(values, return_counts=True)
    whole = bool((distinct % 1 == 0).all())
    noise = 0.0 if whole or exact else noise_of(np.abs(distinct).max())
    offered = quantile_thresholds(distinct, counts, _N_THRESHOLDS, whole, noise)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_MAX_GROUPS, min_samples_leaf=max(MIN_GROUP, len(values) // 40), random_state=0
    ).fit(np.searchsorted(offered, values)[:, None], truth / (truth.std() or 1))
    return sorted({float(offered[int(cut)]) for cut in tree.tree_.threshold[tree.tree_.feature == 0]})


def _label(feature: Value, low: float, high: float, values: np.ndarray) -> str:
    if values.min() == values.max():
        only = float(values[0])
        return feature_value(feature, only if only.is_integer() or abs(only) >= 100 else rounded(only, 3))
    low, high = float(as_chosen(feature, low)), float(as_chosen(feature, high))
    if np.isinf(low) and np.isinf(high):
        return "known"
    if np.isinf(low):
        return f"up to {feature_value(feature, high)}"
    if np.isinf(high):
        return f"{'after' if is_date(feature) or is_year(feature, low) else 'over'} {feature_value(feature, low)}"
    is_whole = not is_share(feature) and (values % 1 == 0).all() and low.is_integer()
    starts_after = is_whole and (abs(low) < 100 or is_year(feature, low) or is_date(feature))
    return f"{feature_value(feature, low + starts_after)} to {feature_value(feature, high)}"
