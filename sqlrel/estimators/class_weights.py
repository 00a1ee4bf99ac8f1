"""A classifier's `class_weight`, as weights of its examples."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from sqlrel.errors import SqlrelError
from sqlrel.models.model import Label, Output, to_probabilities

ClassWeight = Mapping[Any, float] | str | None


def weighted_by_class(
    class_weight: ClassWeight, classes: tuple[Label, ...], targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if class_weight is None:
        return weights
    positions = to_probabilities(targets, Output.MEAN).argmax(axis=1)
    totals = np.bincount(positions, weights, len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return weights / np.where(totals > 0, totals, 1.0)[positions]
    if not isinstance(class_weight, Mapping):
        raise SqlrelError(
            f"class_weight must be None, 'balanced' or a dict such as {{{classes[-1]!r}: 5}}, not {class_weight!r}."
        )
    _check(class_weight, classes)
    factors = np.array([class_weight.get(label, 1) for label in classes], dtype=float)
    if np.count_nonzero(factors * totals) < 2:
        raise SqlrelError("class_weight leaves fewer than two classes to learn from. Give two a weight above 0.")
    return weights * factors[positions]


def as_pairs(class_weight: Mapping[Any, float]) -> tuple[tuple[Label, float], ...]:
    """For the model file, as the keys of a JSON object could only be text."""
    return tuple((_plain(label), float(weight)) for label, weight in class_weight.items())


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _check(class_weight: Mapping[Any, object], classes: tuple[Label, ...]) -> None:
    # As in scikit-learn, a dict that covers every class may name more: a fold can lack a rare one.
    covers_all = all(label in class_weight for label in classes)
    for key, weight in class_weight.items():
        label = _plain(key)
        if label not in classes and not (covers_all and type(label) is type(classes[0])):
            known = ", ".join(map(repr, classes[:12])) + ", ..." * (len(classes) > 12)
            raise SqlrelError(f"class_weight names {label!r}, which is not a class of y. Choose from {known}.")
        if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise SqlrelError(f"class_weight for {label!r} must be a finite number of at least 0, not {weight!r}.")
