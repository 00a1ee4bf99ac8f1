"""The forest's own options."""

import pytest

import sqlrel


def test_bootstrap_must_be_true_or_false(shop_task):
    with pytest.raises(sqlrel.SqlrelError, match="bootstrap must be True or False"):
        sqlrel.ForestClassifier(shop_task, n_estimators=1, max_depth=0, bootstrap="no").fit(*shop_task.examples())
