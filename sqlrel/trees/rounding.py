"""Gives boosted trees' leaves few digits, which are most of a model's SQL."""

import math
from dataclasses import replace

from sqlrel.models.trees import LEAF
from sqlrel.trees.growing import ValuedTrees

_DIGITS = 3
_HALF = 0.4871  # a simple fraction would often be an exact tie, which noise would decide


def with_short_leaves(tree: ValuedTrees) -> ValuedTrees:
    """A leaf is a small step among many, so three significant digits of it are far finer than its own error."""
    values = tree.value.copy()
    is_leaf = tree.grown.column == LEAF
    values[is_leaf] = [[_short(value) for value in leaf] for leaf in values[is_leaf].tolist()]
    return replace(tree, value=values)


def _short(value: float) -> float:
    if not 1e-300 < abs(value) < 1e300:
        return value
    power = math.floor(math.log10(abs(value))) - _DIGITS + 1
    return math.copysign(float(f"{math.floor(abs(value) / 10.0**power + _HALF)}e{power}"), value)
