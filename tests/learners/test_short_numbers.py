"""Boosted trees' numbers have few digits, so that their SQL is short."""

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.models.trees import LEAF
from sqlrel.trees.thresholds import noise_of, threshold_between


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
@pytest.mark.parametrize("scale", [1e-7, 3e9])
def test_leaves_have_three_digits_at_any_scale(scale):
    x = np.random.default_rng(0).normal(size=300)
    y = (1000 + np.sign(np.sin(2 * x))) * scale
    task = sqlrel.Task(sqlrel.connect({"item": pd.DataFrame({"id": range(300), "x": x, "y": y})}), "item", "y")
    X, y = task.examples()
    model = sqlrel.BoostedTreesRegressor(task, random_state=0).fit(X, y)
    leaves = np.concatenate([tree.value[tree.feature == LEAF, 0] for tree in model.fitted_model().ensemble.trees])
    assert leaves.any() and leaves.tolist() == [float(f"{each:.3g}") for each in leaves]
    assert model.score(X, y) > 0.8


def test_a_threshold_on_sums_is_one_digit_over_a_round_number():
    assert threshold_between(8.61, 8.69, False, noise_of(50)) == 8.6500000001
