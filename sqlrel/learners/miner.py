"""Descriptive ILP: finds the clauses that enough examples satisfy, level by level and blind to the class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from sqlrel import progress
from sqlrel.language.terms import Aggregate, Holds, Test, Value, over
from sqlrel.learners.config import BREADTH
from sqlrel.learners.in_time import in_time
from sqlrel.search.space import Space
from sqlrel.trees import thresholds
from sqlrel.trees.block import Block


@dataclass(frozen=True)
class Rule:
    """A clause, and the number of examples that satisfy it."""

    feature: Value  # counts the clause's ground instantiations
    support: int

    def __str__(self) -> str:
        return str(Test(self.feature, ">", 0))


@dataclass(frozen=True)
class _Found:
    rule: Rule
    counts: np.ndarray

    @cached_property
    def priority(self) -> tuple[int, int]:
        return intricacy(self.rule.feature), -self.rule.support


def intricacy(rule: Value) -> int:
    """A clause's further to-many links, and its conditions other than that a column equals a category."""
    if not isinstance(rule, Aggregate):
        return 0
    n_thresholds = sum(test.operator != "=" or isinstance(test.value, Aggregate) for _, test in rule.conditions)
    return further_links(rule) + n_thresholds


def further_links(rule: Value) -> int:
    """The to-many links of a clause's path, beyond its first."""
    return max(sum(not step.up for step in rule.path) - 1, 0) if isinstance(rule, Aggregate) else 0


def mine(space: Space, max_conditions: int, min_support: int, max_rules: int) -> tuple[list[Rule], Block]:
    """The rules, simplest first, and their counts. Of clauses with identical counts only the first is kept."""
    seen: set[bytes] = set()

    def frequent(block: Block) -> Iterator[_Found]:
        block = space.steering.allowed(block)
        supports = np.count_nonzero(block.values, axis=1)
        counts = block.values.astype(np.float32)
        for i in np.flatnonzero(supports >= min_support).tolist():
            digest = blake2b(counts[i].data, digest_size=12).digest()
            if digest not in seen:
                seen.add(digest)
                yield _Found(Rule(block.feature(i), int(supports[i])), block.values[i].copy())

    roots: list[Value] = [over(path, "instances") for path in space.paths]
    found = [*frequent(space.evaluate(roots)), *(frequent(_own_conditions(space.direct)) if max_conditions else ())]
    frontier = roots
    for level in range(max_conditions):
        progress.report("Mining rules, by length", level, max_conditions)
        room = max(0, (max_rules - len(found)) // (max_conditions - level))
        fresh: list[_Found] = []
        for block in in_time(space.refine(frontier, shares=False)):
            fresh += frequent(block)
            if len(fresh) > 4 * room:
                fresh = sorted(fresh, key=lambda each: each.priority)[:room]
        fresh = sorted(fresh, key=lambda each: each.priority)[:room]
        found += fresh
        frontier = _frontier(space, [each.rule.feature for each in fresh])
    found = found[:max_rules]
    rules = [each.rule for each in found]
    counts = np.array([each.counts for each in found]).reshape(len(found), space.n_examples)
    return rules, Block(counts, lambda i: rules[i].feature, np.ones(len(rules), dtype=bool), np.zeros(len(rules)))


def _frontier(space: Space, clauses: list[Value]) -> list[Value]:
    """The clauses to refine next. Longer paths were roots already, so only branches are added as links."""
    cheap = [clause for clause in clauses if space.has_histogram(clause)]
    fewest, most = BREADTH.mined_per_level
    branched = [
        longer
        for clause in clauses[:most]
        if isinstance(clause, Aggregate)
        for longer in space.extensions(clause)
        if not space.has_histogram(longer)
    ]
    costly = [clause for clause in clauses if not space.has_histogram(clause)]
    limit = min(most, max(fewest, BREADTH.mined_examples // space.n_examples))
    return [*cheap[:limit], *costly[: BREADTH.costly_mined], *branched[: BREADTH.costly_mined]]


def _own_conditions(block: Block) -> Block:
    """Conditions on the example's own row, each with one instantiation or none."""
    features: list[Value] = []
    counts = []
    for i, values in enumerate(block.values):
        if isinstance(feature := block.feature(i), Holds):
            features.append(feature)
            counts.append(values)
            continue
        distinct, n = np.unique(values[~np.isnan(values)], return_counts=True)
        for threshold in thresholds.quantile_thresholds(
            distinct, n, BREADTH.own_thresholds, block.whole[i], block.noise[i]
        ):
            features.append(Holds(Test(feature, ">", threshold)))
            counts.append(values > threshold)
    matrix = np.array(counts, dtype=float).reshape(len(features), block.values.shape[1])
    return Block(matrix, features.__getitem__, np.ones(len(features), dtype=bool), np.zeros(len(features)))
