"""Notices a feature that nearly determines the target, which is more often a leak than a discovery."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from sqlrel.checks.dominance import is_settled, own_columns
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity, setting
from sqlrel.language.terms import Holds, Value
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.trees.binning import MISSING, bin_block
from sqlrel.trees.block import Block
from sqlrel.trees.splitting import root_gains

_MIN_EXAMPLES = 40
_EXPLAINED = 0.97  # of the variance of the classes, or of the ranks of a numeric target
_SAME_ORDER, _COMPARED = 0.9999, 1000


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


class CopiedTarget(Exception):
    """Stops a search, so that it can start again without these columns."""

    def __init__(self, columns: list[tuple[str, str]]) -> None:
        self.columns = columns

    def mended(self, problem: Problem) -> Problem:
        schema = problem.schema
        for holder, name in self.columns:
            table = schema.table(holder)
            for each in (name, *table.computed_from([name]) - {table.time, problem.cutoff}):
                table = table.with_column(replace(table.column(str(each)), kind=Kind.NONE))
            schema = schema.with_table(table)
            evidence = f"{table.name}.{name} alone all but gives the target, so it may be a copy of it. It is left out."
            advice, fix = "If it is known at the time of prediction", setting(table.name, "trusted", [name])
            warn(Finding("near_copy", Severity.HANDLED, evidence, (f"{table.name}.{name}",), advice, fix))
        return replace(problem, schema=schema)


def stop_at_copies(
    problem: Problem, direct: Block, targets: np.ndarray, classify: bool, trusted: Set[tuple[str, str]]
) -> None:
    """For the columns of the example, and of the rows that it looks up. An amount may rightly be close to another."""
    found = _class_copies(direct, targets) if classify else _in_the_same_order(direct, targets[:, 0])
    columns = {place for feature in found for place in own_columns(problem, feature)} - trusted
    if columns := {place for place in columns if not is_settled(problem, *place)}:
        raise CopiedTarget(sorted(columns))


def _class_copies(block: Block, targets: np.ndarray) -> Iterator[Value]:
    """A cut through a quantity may be the real rule. A copy is a category, or has one value for a whole class."""
    classes = np.column_stack([targets, 1 - targets.sum(axis=1)]).T > 0
    copies, places = near_copies(block, targets), {block.feature(i): i for i in range(len(block))}
    for feature in copies:
        values = (
            np.nan_to_num(block.values[places[feature]], nan=np.inf) if feature in places else np.zeros(len(targets))
        )
        counts = (np.unique(values[each], return_counts=True)[1] for each in classes if each.any())
        if any(each.max() >= _EXPLAINED * each.sum() for each in counts):
            yield feature


def _in_the_same_order(block: Block, target: np.ndarray) -> Iterator[Value]:
    some = slice(None, None, 1 + len(target) // _COMPARED)
    if len(target) >= _MIN_EXAMPLES:
        own, theirs = (rankdata(np.nan_to_num(each[..., some]), axis=-1) for each in (target, block.values))
        own, theirs = own - own.mean(), theirs - own.mean()
        is_same = (theirs @ own) ** 2 > _SAME_ORDER * (own @ own) * (theirs**2).sum(axis=1)
        yield from map(block.feature, np.flatnonzero(is_same).tolist())


def near_copy(problem: Problem, feature: Value) -> Finding:
    """It is no plain copy of the target, and so may well be the rule behind it."""
    return Finding(
        "near_copy",
        Severity.QUESTION,
        f'"{feature}" nearly determines the target.',
        tuple(f"{table}.{column}" for table, column in sorted(own_columns(problem, feature))),
        "If it would not be known at the time of prediction, list its column under ignore or late in the schema file, "
        "or give its table a time.",
    )
