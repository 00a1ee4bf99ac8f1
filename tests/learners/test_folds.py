"""Random folds, where the examples are few, their classes rare, or their targets numbers."""

import numpy as np
import pytest

from sqlrel.trees.folds import inner_folds, latest_near

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("sizes", [(1,), (1, 1), (2, 2), (3, 2, 1), (50, 2), (1, 97, 4, 33)])
def test_folds_are_never_empty_and_share_out_every_class_evenly(sizes):
    classes = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    folds = np.array(inner_folds(classes, 5, np.random.default_rng(1)))
    assert len(folds) == min(5, len(classes)) and folds.any(axis=1).all() and (folds.sum(axis=0) == 1).all()
    for among in (classes >= 0, *(classes == k for k in range(len(sizes)))):
        assert np.ptp(folds[:, among].sum(axis=1)) <= 1


@pytest.mark.parametrize("n", [40, 5000])
def test_each_fold_gets_its_share_of_every_range_of_a_numeric_target(n):
    numbers = np.random.default_rng(0).lognormal(size=n)
    folds = np.array(inner_folds(numbers, 4, np.random.default_rng(1)))
    for quartile in np.split(np.argsort(numbers), 4):
        assert np.ptp(folds[:, quartile].sum(axis=1)) <= 1


def test_the_seed_decides_the_folds():
    first, again, other = (inner_folds(np.arange(60) % 2, 3, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_latest_time_that_most_examples_have_is_held_out_whole():
    times = np.repeat([0, 1], [10, 90])
    assert np.array_equal(latest_near(times, 0.2), times == 1)
