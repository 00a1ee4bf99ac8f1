"""Chooses the columns and paths that get weights per value, and fits them."""

from collections.abc import Iterator, Sequence

import numpy as np

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples
from sqlrel.language.terms import Attribute, Constant, Path, Value, aggregates_in, over
from sqlrel.search.bag import Bag
from sqlrel.search.config import SEARCH
from sqlrel.search.gathering import own_bags, path_bags
from sqlrel.search.left_out import Reason
from sqlrel.search.ordering import by_form, digest
from sqlrel.search.plan import Plan
from sqlrel.search.space import Space
from sqlrel.search.target_encoding import fit_weights
from sqlrel.trees.labels import Labels


def learn_weights(
    examples: Examples, labels: Labels, classes: Sequence[Constant], space: Space, plan: Plan, ranked: Sequence[Value]
) -> dict[Value, np.ndarray]:
    """The tables that tell something, with their training values; and then features of their most telling words."""
    found: dict[Value, np.ndarray] = {}
    words: dict[Value, np.ndarray] = {}
    for bag in _bags(examples, labels, space, plan, ranked):
        if budget.must_stop(SEARCH.weighing_time):
            break
        progress.report("Weighing values")
        for weighted in fit_weights(bag, labels, classes):
            found[weighted.feature] = weighted.values
            words.update(map(bag.with_word, weighted.telling_words))
    in_order = sorted(found, key=lambda each: (by_form(each), digest(found[each])))
    return {each: found[each] for each in in_order} | words


def _bags(examples: Examples, labels: Labels, space: Space, plan: Plan, ranked: Sequence[Value]) -> Iterator[Bag]:
    """Those of the example, and then those of the paths that the search found the most use for."""
    if budget.must_stop(SEARCH.weighing_time):
        return
    used = dict.fromkeys([*(part.path for feature in ranked for part in aggregates_in(feature)), *space.paths])
    paths = [path for path in used if path in space.paths and space.weighable(path)]
    own: list[Value] = list(space.weighable(()))
    chosen: list[Path] = []
    for path in paths:
        if plan.paths[path].per_example * len(examples) <= SEARCH.weighted_rows and len(chosen) < SEARCH.weighted_paths:
            chosen.append(path)
        else:
            plan.left_out.add(path, Reason.UNWEIGHTED, "weights per value")
    if labels.targets.shape[1] > SEARCH.max_weighted_classes:
        own += [over(path, "mode", Attribute(len(path) - 1, each)) for path in chosen for each in space.weighable(path)]
    yield from own_bags(examples, plan.long_histories, own, labels.clusters)
    for path in chosen:
        if not budget.must_stop(SEARCH.weighing_time):
            yield from path_bags(examples, path, space.weighable(path), labels.clusters)
