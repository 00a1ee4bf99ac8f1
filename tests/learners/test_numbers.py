"""Bins, thresholds and splits against their plain definitions."""

import numpy as np
import pytest

from sqlrel.language.terms import Field
from sqlrel.trees import thresholds
from sqlrel.trees.binning import MISSING
from sqlrel.trees.block import Block
from sqlrel.trees.folds import latest_near
from sqlrel.trees.growing import SameEverywhere, TreeParams, grow
from sqlrel.trees.losses import PinballLoss
from sqlrel.trees.pool import Pool


def pool_of(values, noise=0.0, whole=False):
    pool = Pool(values.shape[1])
    pool.add(Block(values, lambda i: Field(str(i)), np.full(len(values), whole), np.full(len(values), noise)))
    return pool


@pytest.mark.parametrize("seed", range(12))
def test_a_threshold_splits_the_values_as_its_bin_does(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([30, 3000])
    whole = seed % 3 == 0
    values = rng.lognormal(0, rng.choice([0.1, 5]), (4, n)) * rng.choice([-1, 1e-9, 1e12]) + rng.choice([0, 1.7e9])
    values = np.where(rng.random((4, n)) < 0.1, np.nan, values.round() if whole else values)
    pool = pool_of(values, whole=whole)
    for column, bins in enumerate(pool.bins):
        raw = values[int(pool.feature(column).column)]
        assert np.array_equal(bins == MISSING, np.isnan(raw))
        for cut in range(pool.n_bins[column] - 1):
            assert np.array_equal(raw > pool.threshold(column, cut), (bins > cut) & (bins != MISSING))


def test_summation_noise_moves_no_bin_and_no_threshold():
    rng = np.random.default_rng(0)
    terms = rng.choice([0.1, 0.2, -0.3, 0.7], (400, 9))
    sums = [np.cumsum(rng.permuted(terms, axis=1), axis=1)[None, :, -1] for _ in range(2)]
    assert not np.array_equal(*sums)
    first, second = (pool_of(each, thresholds.noise_of(0.7)) for each in sums)
    assert np.array_equal(first.bins, second.bins)
    assert first.n_bins[0] == len(np.unique(sums[0].round(6)))
    assert all(first.threshold(0, cut) == second.threshold(0, cut) for cut in range(first.n_bins[0] - 1))


@pytest.mark.parametrize(
    ("below", "above", "whole", "expected"),
    [(2, 3, True, 2), (4700, 5600, True, 5000), (0.1, 0.2, False, 0.15), (-3, 8, False, 0)],
)
def test_thresholds_are_round(below, above, whole, expected):
    assert thresholds.threshold_between(below, above, whole, 0.0) == expected


def test_windows_are_lengths_that_people_say():
    assert thresholds.windows(np.arange(1.0, 401), np.ones(400), in_days=True) == [1, 2, 3, 7, 14, 30, 60, 90, 180, 365]
    assert thresholds.windows(np.arange(1.0, 26), np.ones(25), in_days=False) == [1, 2, 3, 5, 10, 20]


@pytest.mark.parametrize("entropy", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_root_split_is_the_best_one(seed, entropy):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((5, 60)) < 0.2, np.nan, rng.integers(0, 6, (5, 60)))
    targets, weights = np.eye(3)[rng.integers(0, 3, 60)], rng.uniform(0.5, 2, 60)

    def impurity(rows):
        shares = np.average(targets[rows], axis=0, weights=weights[rows])
        shares = shares[shares > 0]
        return weights[rows].sum() * (-shares @ np.log(shares) if entropy else 1 - shares @ shares)

    sides = [np.where(np.isnan(row), nulls, row > cut) for row in values for cut in range(5) for nulls in (False, True)]
    best = impurity(np.ones(60, dtype=bool)) - min(impurity(side) + impurity(~side) for side in sides)
    stats = np.column_stack([weights, targets * weights[:, None]])
    grown = grow(
        pool_of(values), [np.arange(60)], stats, SameEverywhere(np.arange(5)), TreeParams(1, 1, entropy=entropy), rng
    )
    assert grown.gain[0] == pytest.approx(best)


def test_absolute_error_steps_to_each_leafs_median():
    leaf, targets = np.array([1, 2, 1, 2, 1, 2]), np.array([[1.0], [10], [2], [20], [900], [30]])
    steps = PinballLoss(0.5, np.ones(1)).steps(
        leaf, np.array([[0, 0], [3, 3], [7, 7]]), targets, np.zeros((6, 1)), np.array([1, 1, 1, 1, 1, 5.0]), 1e-12
    )
    assert steps[:, 0] == pytest.approx([0, 2, 30])


def test_the_latest_examples_are_held_out_without_splitting_a_tie():
    times = np.repeat([3, 1, 2, 0, 4], 20)
    assert np.array_equal(latest_near(times, 0.2), times == 4)
    assert latest_near(np.zeros(50), 0.2) is None
