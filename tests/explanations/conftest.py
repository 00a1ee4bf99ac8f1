from functools import cache

import pytest

from tests.estimators.support import fitted, open_task, write_small_shop


@pytest.fixture(scope="session")
def small_shop(tmp_path_factory):
    return write_small_shop(tmp_path_factory.mktemp("explained"))


@pytest.fixture(scope="session")
def learned(small_shop):
    """Gives a learner fitted to one of the shop's targets, with its X and y."""

    @cache
    def learn(name, target):
        task = open_task(*small_shop, target)
        return fitted(task, name), *task.examples()

    return learn
