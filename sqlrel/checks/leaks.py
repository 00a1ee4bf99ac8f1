"""Notices a feature that nearly determines the target, which is more often a leak than a discovery."""

from collections import defaultdict

import numpy as np

from sqlrel.checks.dominance import own_columns
from sqlrel.findings import Finding, Severity
from sqlrel.language.terms import Holds, Value
from sqlrel.schema.problem import Problem
from sqlrel.trees.binning import MISSING, bin_block
from sqlrel.trees.block import Block
from sqlrel.trees.splitting import root_gains

_MIN_EXAMPLES = 40
_EXPLAINED = 0.97  # of the variance of the classes, or of the ranks of a numeric target


def near_copies(block: Block, targets: np.ndarray) -> list[Value]:
    n = len(targets)
    if n < _MIN_EXAMPLES or not len(block):
        return []
    ranks = np.column_stack([np.searchsorted(np.sort(target), target) / n for target in targets.T])
    centred = ranks - ranks.mean(axis=0)
    variance = (centred**2).sum()
    if not variance or (centred != np.median(centred, axis=0)).any(axis=1).sum() < 5:
        return []

    def explains(cells: np.ndarray) -> bool:
        sizes = np.bincount(cells)
        between = sum((np.bincount(cells, target) ** 2 / np.maximum(sizes, 1)).sum() for target in centred.T)
        n_cells = np.count_nonzero(sizes)
        return bool(n_cells <= n / 4 and (1 - between / variance) * (n - 1) / (n - n_cells) <= 1 - _EXPLAINED)

    fine = bin_block(block, MISSING)
    by_one_cut = root_gains(fine.bins, fine.n_bins, np.column_stack([np.ones(n), centred]), 1, 0.0) / variance
    coarse = fine.bins if n >= 8 * MISSING else bin_block(block, n // 8).bins
    found = [block.feature(i) for i in range(len(block)) if by_one_cut[i] >= _EXPLAINED or explains(coarse[i])]
    # A category arrives as a column per value, and determines the target through all of them together.
    categories: dict[Value, list[int]] = defaultdict(list)
    for i in range(len(block)):
        if isinstance(feature := block.feature(i), Holds) and feature.test.operator == "=":
            categories[feature.test.value].append(i)
    for value, rows in categories.items():
        cells = (np.arange(1, len(rows) + 1) @ block.values[rows]).astype(int)
        if explains(cells) and not any(block.feature(i) in found for i in rows):
            found.append(value)
    return found


def near_copy(problem: Problem, feature: Value) -> Finding:
    return Finding(
        "near_copy",
        Severity.LEAK,
        f'"{feature}" nearly determines the target.',
        tuple(f"{table}.{column}" for table, column in sorted(own_columns(problem, feature))),
        "If it would not be known at the time of prediction, list its column under ignore or late in the schema file, "
        "or give its table a time.",
    )
