"""Splits a model's score among its features, by following each example down each tree and through the start."""

import numpy as np

from sqlrel.models.model import Ensemble, Output
from sqlrel.models.start import Start
from sqlrel.models.trees import LEAF


def contributions(ensemble: Ensemble, values: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The base of each example's chosen output, and what each feature adds to it, feature by example."""
    if not (start := ensemble.start):
        return _of_trees(ensemble, values, outputs)
    estimate = start.estimate(values)
    base, by_trees = _of_trees(ensemble, start.tested(values, estimate), outputs)
    by_terms = _of_terms(start, values, outputs)
    if not start.factor:
        return base, by_trees + by_terms
    amount, level = estimate[:, 0], max(start.factor.level, start.factor.floor)
    gain = amount - level
    # What the floor adds is spread over the terms, in proportion.
    is_floored = (amount == start.factor.floor) | (level > start.factor.level)
    by_terms *= np.where(is_floored, _quotient(gain, by_terms.sum(axis=0), 0.0), 1.0)
    if ensemble.output is Output.EXP:
        return base + np.log(level), by_trees + by_terms * _quotient(np.log1p(gain / level), gain, 1 / level)
    return base * level, by_trees * amount + by_terms * base


def _quotient(above: np.ndarray, below: np.ndarray, if_zero: float) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), if_zero), where=below != 0)


def _of_terms(start: Start, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    added = np.zeros(values.shape)
    for term in start.terms:
        added[term.feature] += term.offsets(values[term.feature]) * np.array(term.slopes)[outputs]
    return added


def _of_trees(ensemble: Ensemble, values: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A step from a node to its child changes the mean score, and the change goes to the feature that it tests."""
    base, added = np.array(ensemble.base), np.zeros(values.shape)
    for tree in ensemble.trees:
        base += tree.value[0]
        parent = np.zeros(len(tree.feature), dtype=np.intp)
        inner = np.flatnonzero(tree.feature != LEAF)
        parent[tree.left[inner]] = parent[tree.left[inner] + 1] = inner
        examples, node = np.arange(values.shape[1]), tree.leaves_of(values)
        while node.any():
            examples, node = examples[node > 0], node[node > 0]
            above, output = parent[node], outputs[examples]
            added[tree.feature[above], examples] += tree.value[node, output] - tree.value[above, output]
            node = above
    n_averaged = len(ensemble.trees) if ensemble.output is Output.MEAN else 1
    return base[outputs] / n_averaged, added / n_averaged
