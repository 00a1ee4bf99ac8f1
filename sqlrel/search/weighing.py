"""Chooses the columns and paths that get weights per value, and fits them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sqlrel import budget, progress
from sqlrel.language.terms import Aggregate, Attribute, Constant, Field, Path, Value, Weight, Words, aggregates_in, over
from sqlrel.search.bag import Bag
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.context import FitContext
from sqlrel.search.gathering import own_bags, path_bags
from sqlrel.search.left_out import Omission
from sqlrel.search.ordering import by_form, digest
from sqlrel.search.plan import Reach
from sqlrel.search.pooling import Columns
from sqlrel.search.target_encoding import Weighted, fit_weights
from sqlrel.trees.labels import Labels


def learn_weights(fit: FitContext, labels: Labels, ranked: Sequence[Value]) -> list[Value]:
    """The tables that tell something, and features of their most telling words. `fit.columns` gets the values."""
    found: dict[Value, np.ndarray] = {}
    words: dict[Value, np.ndarray] = {}
    for bag in _bags(fit, labels, ranked):
        if budget.must_stop(LIMITS.weighing_time):
            break
        progress.report("Weighing values")
        for weighted in fit_weights(bag, labels, fit.classes, TUNING.confirmation):
            found[weighted.feature] = weighted.values
            words.update(map(bag.with_value, weighted.telling_values))
    in_order = sorted(found, key=lambda each: (by_form(each), digest(found[each])))
    fit.columns.out_of_fold |= found | words
    return list(filter(fit.space.steering.allows, [*in_order, *words]))


def _bags(fit: FitContext, labels: Labels, ranked: Sequence[Value]) -> Iterator[Bag]:
    """Those of the example, and then those of the paths that the search found the most use for."""
    if budget.must_stop(LIMITS.weighing_time):
        return
    space, plan, n = fit.space, fit.plan, len(fit.examples)
    used = dict.fromkeys([*(part.path for feature in ranked for part in aggregates_in(feature)), *space.paths])
    near = [path for path in used if path in space.paths and plan.paths[path].reach in (Reach.OWN, Reach.CHAIN)]
    own: list[Value] = list(space.weighable(()))
    chosen, room = list[Path](), _most_rows(n)
    for path in filter(space.weighable, near):
        if (n_rows := plan.paths[path].per_example * n) <= room and len(chosen) < LIMITS.weighted_paths:
            chosen.append(path)
            room -= n_rows
        else:
            plan.left_out.add(path, Omission.UNWEIGHTED, "weights per value")
    if labels.targets.shape[1] > LIMITS.max_weighted_classes:
        own += [over(path, "mode", Attribute(len(path) - 1, each)) for path in chosen for each in space.weighable(path)]
    yield from own_bags(fit.examples, plan.long_histories, own, labels.clusters)
    for path in chosen:
        if not budget.must_stop(LIMITS.weighing_time):
            yield from path_bags(fit.examples, path, space.weighable(path), labels.clusters, 2 * _most_rows(n))


def _most_rows(n_examples: int) -> float:
    floor, per_example = LIMITS.weighted_rows
    return min(max(floor, per_example * n_examples), LIMITS.searched_rows)


def weighed_again(
    features: Sequence[Value], columns: Columns, labels: Labels, classes: Sequence[Constant]
) -> tuple[Value, ...] | None:
    """The same features, with each table of weights fitted to these examples. `columns` gets their values.

    None if some table cannot be, as for too many rows. The old one has seen these labels, and would mislead the trees.
    """
    sources = {each: source for each in features if (source := _source(each))}
    wanted = [label for _, _, label in sources.values() if label is not None]
    refitted: dict[object, Weighted] = {}
    for path, of in dict.fromkeys((path, of.text if isinstance(of, Words) else of) for path, of, _ in sources.values()):
        if path and isinstance(of, Field):
            bags = path_bags(columns.examples, path, [of], labels.clusters, 2 * LIMITS.searched_rows)
        else:
            bags = own_bags(columns.examples, columns.long_histories, [of], labels.clusters)
        for weighted in (each for bag in bags for each in fit_weights(bag, labels, classes, -np.inf, wanted)):
            if (source := _source(weighted.feature)) in sources.values():
                refitted[source] = weighted
    if any(source not in refitted for source in sources.values()):
        return None
    columns.out_of_fold |= {each.feature: each.values for each in refitted.values()}
    return tuple(refitted[sources[each]].feature if each in sources else each for each in features)


def _source(feature: Value) -> tuple[Path, Value, Constant | None] | None:
    """Of a table of weights: the path that it is averaged over, what it weighs, and for which class."""
    path, weight = (feature.path, feature.of) if isinstance(feature, Aggregate) else ((), feature)
    if not isinstance(weight, Weight):
        return None
    # Other examples may show other punctuation.
    return path, replace(weight.of, separators="") if isinstance(weight.of, Words) else weight.of, weight.label
