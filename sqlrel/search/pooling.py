"""Computes a search's finds for more examples than it saw, and bins them, within the memory and the time."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples
from sqlrel.compute.values import batch_size, group_by_path
from sqlrel.language.terms import Value
from sqlrel.search.space import Space
from sqlrel.trees.binning import edge_sample
from sqlrel.trees.block import Block
from sqlrel.trees.pool import Pool, final_bins

STAGE = "Computing the chosen features"


def bin_features(space: Space, examples: Examples, features: Sequence[Value], until: float) -> tuple[Pool, np.ndarray]:
    """Also the positions of the pool's examples, which are fewer if the share `until` of the time runs out."""
    n, size = len(examples), batch_size(len(features))
    if budget.is_timed():
        size = min(size, max(space.n_examples, n // 8))
    # One path at a time joins each path once; some examples at a time join a shared history for each batch.
    by_path = group_by_path(examples.problem, features).values()
    features = [features[i] for places in by_path for i in places]
    if features and n > (size if budget.is_timed() else batch_size(max(map(len, by_path)))):
        return Pool.of_batches(_batches(space, examples, features, -(-n // size), until), n)
    pool = Pool(n, final_bins(n))
    for start, stop in pairwise([0, *accumulate(map(len, by_path))]):
        progress.report(STAGE)
        pool.add(space.on(examples, features[start:stop]))
    return pool, np.arange(n)


def _batches(
    space: Space, examples: Examples, features: Sequence[Value], n_batches: int, until: float
) -> Iterator[tuple[np.ndarray, Block]]:
    """Neighbours share rows and so are faster together, but under a time limit each batch must be a fair sample."""
    n = len(examples)
    order = np.random.default_rng(0).permutation(n) if budget.is_timed() else np.arange(n)
    batches = [edge_sample(n, final_bins(n)), *map(np.sort, np.array_split(order, n_batches))]
    for done, positions in enumerate(batches):
        if done > 1 and budget.must_stop(until):
            return
        progress.report(STAGE, done, n_batches + 1)
        yield positions, space.on(examples.take(positions), features)
