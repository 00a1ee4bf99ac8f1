"""Chooses the sources of candidates, and how many items to take from each, by what they recall."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sqlrel.models.ranking import Source

SIZES = (10, 20, 30, 50, 75, 100)  # that a source can have
_CANDIDATES_PER_PLACE, _FEWEST_CANDIDATES = 12, 100  # the most for an example, on average
_LEAST_GAIN = 0.01  # of the recall so far
_LEAST_YIELD = 0.05  # hits per candidate, as a share of those of the candidates so far


def choose_sources(
    offered: Sequence[Source], ranks: np.ndarray, worth: np.ndarray, n_examples: int, top: int
) -> list[Source]:
    """`ranks` is source by candidate, with NaN where it offers none. A hit has some `worth`, and a miss none.

    Each round takes the further items of one source that bring the most hits per candidate, while that pays.
    """
    sizes = [SIZES[0] * each.is_for_everyone for each in offered]
    is_taken = (ranks <= np.array(sizes)[:, None]).any(axis=0)
    while is_taken.sum() < n_examples * max(_CANDIDATES_PER_PLACE * top, _FEWEST_CANDIDATES):
        so_far, options = worth[is_taken].sum(), []
        left, their_worth = ranks[:, ~is_taken], worth[~is_taken]
        for i, size in ((i, size) for i in range(len(offered)) for size in SIZES if size > sizes[i]):
            if (gain := their_worth[added := left[i] <= size].sum()) > _LEAST_GAIN * so_far:
                options.append((gain / added.sum(), -i, -size))
        if not options or max(options)[0] < _LEAST_YIELD * so_far / max(is_taken.sum(), 1):
            break
        i, size = (-each for each in max(options)[1:])
        sizes[i], is_taken = size, is_taken | (ranks[i] <= size)
    return [replace(each, size=size) for each, size in zip(offered, sizes, strict=True) if size]
