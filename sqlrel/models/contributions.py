"""Splits a model's score among its features, by following each example down each tree."""

import numpy as np

from sqlrel.models.model import Ensemble, Output
from sqlrel.models.trees import LEAF


def contributions(ensemble: Ensemble, values: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The base of each example's chosen output, and what each feature adds to it, feature by example.

    A step from a node to its child changes the mean score, and the change goes to the feature that the node tests.
    """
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
