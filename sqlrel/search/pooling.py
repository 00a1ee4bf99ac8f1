"""Computes a search's finds for more examples than it saw, and bins them, within the memory and the time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples
from sqlrel.compute.values import batch_size, compute_numbers
from sqlrel.language.terms import Path, Value
from sqlrel.trees.binning import edge_sample
from sqlrel.trees.block import Block
from sqlrel.trees.pool import Pool

STAGE = "Computing the chosen features"


@dataclass
class Columns:
    """Gives features' values for any of a fit's examples, as training must see them."""

    examples: Examples
    long_histories: Sequence[Path]
    backend: str
    # For all examples, the values of weights per value from tables that were fitted without them.
    out_of_fold: dict[Value, np.ndarray] = field(default_factory=dict)

    def values(self, positions: np.ndarray, features: Sequence[Value]) -> np.ndarray:
        progress.report(STAGE)
        plain, some = [each for each in features if each not in self.out_of_fold], self.examples.take(positions)
        values = compute_numbers(some, self.long_histories, plain, self.backend)
        if len(plain) == len(features):
            return values
        computed = dict(zip(plain, values, strict=True))
        return np.array(
            [computed[each] if each in computed else self.out_of_fold[each][positions] for each in features]
        )


def pool_of(
    block_at: Callable[[np.ndarray], Block], n: int, width: int, n_bins: int, at_hand: np.ndarray, until: float
) -> tuple[Pool, np.ndarray]:
    """Also the positions of the pool's examples, which are fewer if the share `until` of the time runs out.

    `block_at` gives `width` features for the examples at some positions, and most cheaply for those `at_hand`.
    """
    size = min(batch_size(width), max(len(at_hand), n // 8)) if budget.is_timed() else batch_size(width)
    if width and len(at_hand) < n and budget.must_stop(until):
        rows = at_hand
    elif width and len(at_hand) < n > size:
        return Pool.of_batches(_batches(block_at, n, -(-n // size), n_bins, until), n, n_bins)
    else:
        rows = np.arange(n)
    pool = Pool(len(rows), n_bins)
    pool.add(block_at(rows))
    return pool, rows


def _batches(
    block_at: Callable[[np.ndarray], Block], n: int, n_batches: int, n_bins: int, until: float
) -> Iterator[tuple[np.ndarray, Block]]:
    """Neighbours share rows and so are faster together, but under a time limit each batch must be a fair sample."""
    order = np.random.default_rng(0).permutation(n) if budget.is_timed() else np.arange(n)
    batches = [edge_sample(n, n_bins), *map(np.sort, np.array_split(order, n_batches))]
    for done, positions in enumerate(batches):
        if done > 1 and budget.must_stop(until):
            return
        progress.report(STAGE, done, n_batches + 1)
        yield positions, block_at(positions)
