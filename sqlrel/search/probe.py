"""A quick look at a path on a few examples, to learn whether it and each of its columns tell about the target."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqlrel import budget
from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples
from sqlrel.compute.values import compute_numbers, open_history
from sqlrel.language import refinement
from sqlrel.language.bias import Bias
from sqlrel.language.inputs import comparison_of
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Age, Attribute, Path, Value, aggregates_in, over
from sqlrel.search.categories import MIN_ENTITIES, entities_of, groups_of
from sqlrel.search.config import SEARCH
from sqlrel.search.ordering import digest
from sqlrel.search.refining import SearchedPath
from sqlrel.search.sampling import evenly, tamed
from sqlrel.sql.compile.histories import OWNER
from sqlrel.trees.block import Block

_FEWEST_OWNERS = 10
_PROBED = ("count", "sum", "avg", "latest")  # with a count for each condition, these show most of what the others would
_EVERY_NTH_WINDOW = 4
_SHORTEST_START = 0.1  # of the cutoffs


@dataclass(frozen=True)
class Judge:
    """What a probe needs of the trees, which are a layer above it."""

    # Each feature's gain on a chi-squared scale, with a row for each version of the targets.
    gains: Callable[[Block, Sequence[np.ndarray]], np.ndarray]
    residuals: Callable[[Block, np.ndarray], np.ndarray]  # what the features leave of the targets


class Signal(NamedTuple):
    evidence: float  # how far the best simple feature beats the best under random targets
    best: list[Value]


class Probe:
    """It draws on the examples in these positions. `targets` is example by output, or None for a class-blind search.

    It reads few rows, and fetches them whatever the back end, so that both choose the same paths.
    """

    def __init__(
        self, examples: Examples, positions: np.ndarray, targets: np.ndarray | None, bias: Bias, judge: Judge
    ) -> None:
        self._all, self._positions, self._bias, self._judge = examples, positions, replace(bias, nested=False), judge
        self._targets = None if targets is None else targets[positions]
        self.is_blind = targets is None

    @cached_property
    def population(self) -> Examples:
        return self._all.take(self._positions)

    @cached_property
    def _cutoff_order(self) -> np.ndarray | None:
        return self.population.cutoff_order()

    @cached_property
    def _tamed(self) -> np.ndarray:
        assert self._targets is not None
        return tamed(self._targets)

    def unexplained_by(self, features: Sequence[Value], long_histories: Sequence[Path]) -> np.ndarray | None:
        """The part of the targets that these features and the example's own numbers miss."""
        problem, own = self._all.problem, self._all.own_values(self._bias)
        features = [*features, *(each for each in own if not is_category(problem, problem.table, each))]
        if not features:
            return None
        values, none = compute_numbers(self.population, long_histories, features), np.zeros(len(features))
        order = sorted(range(len(values)), key=lambda i: digest(values[i]))  # so that names play no part
        known = Block(values.astype(np.float32), features.__getitem__, none > 0, none).take(np.array(order))
        return self._judge.residuals(known, self._tamed)

    def look_at(self, path: Path, rows_per_example: float, residuals: np.ndarray | None = None) -> Signal:
        """What the path tells about the residuals or, without them, about the targets."""
        tested = refinement.attributes(self._all.problem, self._bias, path, (), [])
        tested = [each for each in tested if len(getattr(each.value, "via", ())) < 2]
        scored = self._scored(path, tested, rows_per_example, False, SEARCH.random_targets, residuals)
        gains = np.hstack([scores for _, scores in scored])
        by_chance = gains[1:].max(initial=0)
        places = [(block, i) for block, _ in scored for i in range(len(block))]
        best = np.argsort(-gains[0], kind="stable")[: SEARCH.explaining_features]
        features = [places[i][0].feature(places[i][1]) for i in best[gains[0, best] > by_chance]]
        return Signal(float(gains[0].max(initial=0) - by_chance), features)

    def column_evidence(
        self, path: Path, tested: Sequence[Attribute], rows_per_example: float
    ) -> dict[Attribute, float]:
        """For each that varies, the best of the features that read it."""
        found: dict[Attribute, float] = defaultdict(float)
        apart = self.population.unshareable(path, tested)
        for some in ([each for each in tested if each not in apart], [each for each in tested if each in apart]):
            for block, scores in self._scored(path, some, rows_per_example, bool(apart)) if some else ():
                for i, score in enumerate(scores[0].tolist()):
                    aggregate = next(aggregates_in(block.feature(i)))
                    for read in filter(None, (aggregate.measure, *(each.attribute for each in aggregate.conditions))):
                        found[read] = max(found[read], score)
        return found

    def _scored(
        self,
        path: Path,
        tested: list[Attribute],
        rows_per_example: float,
        may_join: bool,
        n_random: int = 0,
        residuals: np.ndarray | None = None,
    ) -> list[tuple[Block, np.ndarray]]:
        """Of the counts with one condition, the aggregates with none, and the averages in a few windows."""
        tested = list(dict.fromkeys([*tested, *refinement.time_attributes(self._all.problem, self._bias, path)]))
        problem, chosen = self._all.problem, self._within_budget(path, rows_per_example)
        examples, targets = self.population.take(chosen), None if self._targets is None else self._targets[chosen]
        shared = any(map(comparison_of, tested)) or examples.sharing(path) >= COSTS.shared_cutoffs
        if shared and (apart := examples.unshareable(path, tested)):
            shared, tested = (False, tested) if may_join else (True, [each for each in tested if each not in apart])
        history = open_history(examples, path, tested, shared, "arrays", COSTS.rows_memory * budget.memory())
        with closing(history):
            searched, count = SearchedPath(history, self._bias, tested, groups_of(examples, targets)), over(path)
            listed = refinement.summaries(problem, self._bias, path, searched.profile.varying)
            listed = [
                each for each in listed if each.function in (("min", "max") if isinstance(each.of, Age) else _PROBED)
            ]
            averages = [each for each in listed if each.function == "avg"]
            listed += [each.where(window) for window in searched.windows[1::_EVERY_NTH_WINDOW] for each in averages]
            if not history.has_histogram(count):
                listed += [count.where(each) for each in searched.conditions if each.test.operator != "<="]
            listed = [each for each in listed if history.holds(each) and not is_category(problem, problem.table, each)]
            noise = np.array([searched.noise(each) for each in listed])
            blocks = [Block(np.array(history.aggregate(listed)), listed.__getitem__, noise == 0, noise)]
            blocks += searched.refinements([count], False, True) if history.has_histogram(count) else []
        if self.is_blind:
            return [(block, _variety(block)[None]) for block in blocks]
        judged = (self._tamed if residuals is None else residuals)[chosen]
        versions = [judged, *(_random_signs(judged, _clusters(examples, path), n_random) if n_random else ())]
        return [(block, self._judge.gains(block, versions)) for block in blocks]

    def _within_budget(self, path: Path, rows_per_example: float) -> np.ndarray:
        """Examples of as many owners as have the rows that a probe may read. Of long histories, it reads the start."""
        owners, random = self.population.owners(path)[OWNER].to_numpy(), np.random.default_rng(0)
        names, n_owners = np.unique(owners), SEARCH.probed_rows / max(rows_per_example, 1)
        names = random.permutation(names)[: int(np.clip(n_owners, _FEWEST_OWNERS, SEARCH.probed_examples))]
        chosen = np.flatnonzero(np.isin(owners, names))
        if n_owners < len(names) and (order := self._cutoff_order) is not None:
            chosen = chosen[order[chosen] <= np.quantile(order[chosen], max(n_owners / len(names), _SHORTEST_START))]
        return chosen[evenly(len(chosen), SEARCH.probed_examples)]


def _clusters(examples: Examples, path: Path) -> np.ndarray:
    """Examples of one owner, or else of one entity, are not independent evidence. Too few clusters would show none."""
    for names in (examples.owners(path)[OWNER].to_numpy(), entities_of(examples)):
        distinct, cluster = np.unique(names, return_inverse=True)
        if len(distinct) >= MIN_ENTITIES:
            return cluster
    return np.arange(len(examples))


def _random_signs(targets: np.ndarray, clusters: np.ndarray, n: int) -> np.ndarray:
    """Targets that no feature can know: each cluster's are flipped about the mean, or not."""
    signs = np.random.default_rng(0).choice((-1, 1), (n, len(targets)))
    return signs[:, clusters, None] * (targets - targets.mean(axis=0))


def _variety(block: Block) -> np.ndarray:
    """With no target to ask, a feature is worth more the fewer examples have its middle value."""
    values = np.sort(np.nan_to_num(block.values).astype(np.float32), axis=1)
    return (values != values[:, values.shape[1] // 2, None]).mean(axis=1)
