"""Grows one tiny tree, which leaves the trees' kernels in Numba's cache. See `sqlrel.compilation`."""

import numpy as np

from sqlrel.language.terms import Field
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import BoostingParams, new_booster
from sqlrel.trees.growing import TreeParams, assemble
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool


def warm_up() -> None:
    values = np.arange(8.0)
    pool = Pool(len(values))
    pool.add(Block(values[None], lambda _: Field("x"), np.ones(1, bool), np.zeros(1)))
    labels = Labels(values[:, None], np.ones(len(values)))
    params = BoostingParams(1.0, TreeParams(max_depth=2, min_rows=1, l2=1.0), tried=1.0)
    booster = new_booster(pool, labels, Loss(), params)
    booster.add_tree(np.random.default_rng(0))
    assemble(pool, booster.trees, booster.base, Loss.output)


if __name__ == "__main__":
    warm_up()
