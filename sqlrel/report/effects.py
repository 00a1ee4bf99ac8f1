"""How the outcome and the prediction move with one feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from sqlrel.language.paths import is_exact
from sqlrel.language.terms import Value
from sqlrel.report.phrases import class_at, feature_value, names_a_class
from sqlrel.report.scored_sample import Study
from sqlrel.search.sampling import evenly
from sqlrel.trees.thresholds import noise_of, quantile_thresholds
from sqlrel.wording.quantities import as_chosen, is_date, is_share, is_year
from sqlrel.wording.weights import describe_weights

MIN_GROUP = 5  # a smaller group would show what happened to one person
_N_FEATURES = (5, 8)
_MIN_IMPORTANCE = 0.01
_MAX_GROUPS = 5
_N_THRESHOLDS = 20
_N_PROBES = 300

Span = tuple[float, float]  # over the first, and up to the second


@dataclass(frozen=True)
class Group:
    label: str
    size: int  # among the study's examples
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

    @property
    def weights(self) -> list[str]:
        return describe_weights(self.feature)


def top_features(study: Study, class_names: Sequence[str]) -> list[Effect]:
    importances, (fewest, most) = np.array(study.model.ensemble.importances), _N_FEATURES
    n_shown = np.clip((importances >= _MIN_IMPORTANCE).sum(), fewest, most)
    return [effect_of(study, int(i), class_names) for i in np.argsort(-importances, kind="stable")[:n_shown]]


def effect_of(study: Study, index: int, class_names: Sequence[str]) -> Effect:
    feature, values, truth = study.model.ensemble.features[index], study.values[index], study.truth
    groups = _by_class(values, class_names) if names_a_class(feature) else _by_range(feature, values, truth)
    # Of several classes, the one whose share differs most between the groups.
    differences = sum(rows.sum() * (truth[rows].mean(axis=0) - truth.mean(axis=0)) ** 2 for _, rows in groups)
    output = 1 if len(study.model.classes) == 2 else int(np.argmax(differences))
    probes = study.values[:, evenly(len(values), _N_PROBES)]

    def modelled(rows: np.ndarray) -> float:
        probes[index] = np.random.default_rng(0).choice(values[rows], probes.shape[1])
        return float(study.predict(probes)[:, output].mean())

    shown = [
        Group(label, int(rows.sum()), float(truth[rows, output].mean()), modelled(rows) if study.predicts else None)
        for label, rows in groups
    ]
    ensemble = study.model.ensemble
    is_term = ensemble.start is not None and index in ensemble.start.features
    return Effect(feature, ensemble.importances[index], output, float(truth[:, output].mean()), shown, is_term)


def _by_range(feature: Value, values: np.ndarray, truth: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """The label and the mask of each group that is large enough."""
    large = [(span, rows) for span, rows in ranges_of(feature, values, truth) if rows.sum() >= MIN_GROUP]
    return [(_label(feature, *span, values[rows]) if span else "missing", rows) for span, rows in large]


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
        return feature_value(feature, float(values[0]))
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
