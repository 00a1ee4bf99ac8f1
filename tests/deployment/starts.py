"""Models with a random linear start, of each kind that there is."""

import random
from dataclasses import replace

import numpy as np

import sqlrel
from sqlrel.models.model import Model, Output
from sqlrel.models.start import Factor, LinearTerm, Start
from tests.deployment.awkward import random_ensemble
from tests.estimators.support import given

# The output, the classes, and whether the trees are a factor on the start.
KINDS = {
    "sum": (Output.SUM, (), False),
    "log": (Output.EXP, (), False),
    "logit": (Output.LOGISTIC, (False, True), False),
    "softmax": (Output.SOFTMAX, ("a", "b", "c"), False),
    "factor": (Output.SUM, (), True),
    "log factor": (Output.EXP, (), True),
}


def adopted(task, ensemble, classes=()):
    name = "BoostedTreesClassifier" if classes else "BoostedTreesRegressor"
    estimator = getattr(sqlrel, name)(task)
    estimator.adopt(Model(name, task.problem, ensemble, classes))
    return estimator


def with_start(task, features, kind, n_trees=4, depth=3):
    """The first three features are terms, with both limits, one and none. No tree tests the first.

    With a factor, every other feature is divided by the start, and some examples are at the floor.
    """
    (output, classes, is_factor), rng = KINDS[kind], random.Random(0)
    n_outputs, values = len(classes) if len(classes) > 2 else 1, given(task, *features).feature_values(task.all_rows())
    terms = []
    for i in range(3):
        low, centre, high = np.nanquantile(values[i], [0.2, 0.5, 0.8]).tolist()
        slopes = tuple(rng.uniform(-1, 1) / (np.nanstd(values[i]).item() or 1) for _ in range(n_outputs))
        terms.append(LinearTerm(i, slopes, centre - 0.3 * i, 0.25, *[low, high][: 2 - i]))
    start = Start(tuple(terms))
    if is_factor:
        floor = 9.0 + float(np.quantile(start.estimate(values), 0.25))
        start = replace(start, factor=Factor(9.0, floor, tuple(range(1, len(features), 2))))
    # A threshold that is a quotient's own value would fall on either side by rounding.
    tested = start.tested(values, start.estimate(values)) * 1.0137
    ensemble = random_ensemble(rng, features[1:], tested[1:], n_outputs, output, n_trees, depth)
    trees = tuple(replace(tree, feature=tree.feature + (tree.feature >= 0)) for tree in ensemble.trees)
    importances = (1 / len(features),) * len(features)
    ensemble = replace(ensemble, features=tuple(features), importances=importances, trees=trees, start=start)
    return adopted(task, ensemble, classes)
