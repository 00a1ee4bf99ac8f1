"""A column earns its place by what it gains on other periods and entities."""

import numpy as np
import pytest

from sqlrel.language.terms import Field
from sqlrel.learners.out_of_bag import OutOfBagBooster
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import Booster, default_params, new_booster
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool


def share_of_the_true_cause(kind, grouped_by):
    """The examples of a group share much luck, and five columns tell the groups apart."""
    rng, group = np.random.default_rng(0), np.repeat(np.arange(100), 60)
    cause = rng.normal(size=len(group))
    values = np.vstack([cause, rng.normal(size=(5, 100))[:, group]])
    target = 0.5 * cause + rng.normal(size=100)[group]
    labels, pool = Labels(target[:, None], np.ones(len(group)), **{grouped_by: group}), Pool(len(group))
    pool.add(Block(values, lambda i: Field(f"column{i}"), np.zeros(6, bool), np.zeros(6)))
    booster = new_booster(pool, labels, Loss(), default_params(labels, 0.2), kind=kind)
    for _ in range(60):
        booster.add_tree(rng)
    return booster.gains()[0] / booster.gains().sum()


@pytest.mark.parametrize("grouped_by", ["times", "entities"])
def test_columns_that_only_tell_the_groups_apart_lose_to_a_true_cause(grouped_by):
    assert share_of_the_true_cause(Booster, grouped_by) < 0.35
    assert share_of_the_true_cause(OutOfBagBooster, grouped_by) > 0.7
